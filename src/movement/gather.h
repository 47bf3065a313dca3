/* Gathers and scatters along an axis. Their arguments have been checked. */
#pragma once

#include "loop/move.h"

/* The indices point into `table`. A gather reads it and writes `dense`; a scatter does the
 * reverse. The three tensors have one rank, of at least 1. */
typedef struct indexing {
    dioid_tensor table, dense;
    dioid_tensor indices; /* with the shape of `dense` */
    int axis;
    int64_t wrap; /* added to a negative index */
    transfer how;
    uint64_t fill;
} indexing;

/* Neither needs scratch. */
void dio_gather_along(const dioid_context *ctx, const indexing *args);
void dio_scatter_along(const dioid_context *ctx, const indexing *args);

/* Replaces the indices by a copy in ctx->held, in which an index is -1 if a later one of its
 * line repeats it. What is left are the elements that an overwriting scatter kept. */
dioid_status dio_keep_last(dioid_context *ctx, indexing *args);
