/* Gathers and scatters among the rows of several matrices. Their arguments have been checked. */
#pragma once

#include "loop/move.h"

/* A pair is (matrix, row), or (-1, -1) for none. Row i of `dense` goes with the pairs from
 * offsets[i] to before offsets[i + 1], or without offsets with pair i. */
typedef struct routing {
    const dioid_tensor *dense, *matrices;
    int64_t count;
    index_plane offsets, pairs; /* the offsets may be absent */
    int64_t pair_count;
    transfer how;
    bool clears; /* a gather sets each row of `dense` to 0 before it adds to it */
    uint64_t fill;
} routing;

/* Neither needs scratch. */
void dio_gather_rows(const dioid_context *ctx, const routing *r);
void dio_scatter_rows(const dioid_context *ctx, const routing *r);

/* Replaces the pairs by a copy in ctx->held, in which a pair is none if a later one repeats it. */
dioid_status dio_keep_last_pairs(dioid_context *ctx, routing *r);
