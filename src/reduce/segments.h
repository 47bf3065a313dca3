/* Sums over ranges of an axis, and their gradient. The arguments have been checked. */
#pragma once

#include "reduce/semiring.h"

typedef struct segmenting {
    dioid_semiring semiring;
    const argument *x, *reduced, *where, *grad_x; /* all but `reduced` may have no tensor */
    int axis;
    bool accumulate;
    index_plane ranges;
    int64_t count, total, longest; /* of the ranges, and of their lengths */
    bool disjoint;                 /* known to be, since they are in order */
    bool adjoin;                   /* known to, since they are contiguous offsets */
} segmenting;

dioid_status dio_sum_segments(dioid_context *ctx, const segmenting *s);
