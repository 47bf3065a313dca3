/* Gathers and scatters among the rows of several matrices. Their arguments have been checked. */
#pragma once

#include "loop/move.h"

typedef struct routing {
    const dioid_tensor *dense, *matrices;
    int64_t count;
    index_plane offsets, pairs; /* the offsets may be absent */
    int64_t pair_count;
    transfer how;
    bool clears; /* each row of `dense` before a gather adds to it */
    uint64_t fill;
} routing;

/* They need no scratch. */
void dio_gather_rows(const dioid_context *ctx, const routing *r);
void dio_scatter_rows(const dioid_context *ctx, const routing *r);

/* Replaces the pairs by a copy in ctx->held, in which each that a later one repeats is none. */
dioid_status dio_keep_last_pairs(dioid_context *ctx, routing *r);
