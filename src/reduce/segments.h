/* Sums over ranges (segments) of an axis, and their gradient. The arguments have been checked. */
#pragma once

#include "reduce/semiring.h"

typedef struct segmenting {
    dioid_semiring semiring;
    /* Only `reduced`, the output or its gradient, always has a tensor. */
    const argument *x, *reduced, *where, *grad_x;
    int axis;
    bool accumulate;
    index_plane ranges;
    /* The number of ranges, and the sum and maximum of their lengths. */
    int64_t count, total, longest;
    bool disjoint; /* the ranges are in order, and so known not to overlap */
    bool adjoin;   /* the ranges are a view of contiguous offsets */
} segmenting;

/* Runs the backward pass if `grad_x` has a tensor, and otherwise the forward pass. */
dioid_status dio_sum_segments(dioid_context *ctx, const segmenting *s);
