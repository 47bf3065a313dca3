/* Checking and reading tensors of indices. */
#pragma once

#include "tensor/check.h"

/* Checks that every index is from `low` to limit - 1. An absent tensor passes. */
dioid_status dio_check_index_range(dioid_context *ctx, const argument *indices, int64_t low,
                                   int64_t limit);

/* Checks for a view of integers with the shape [n, width], or [n] if `width` is 0. */
dioid_status dio_check_index_table(dioid_context *ctx, argument *a, int64_t width);

/* Checks that `offsets` is [rows + 1] integers that start at 0, never fall, and end at `pairs`. */
dioid_status dio_check_offsets(dioid_context *ctx, argument *offsets, int64_t pairs);

/* Reads a checked tensor of rank 1 or 2 as a plane with a line for each row. */
static inline index_plane index_table(const dioid_tensor *t) {
    return (index_plane){{t->data, t->shape[0] > 1 ? t->strides[0] : 0,
                          t->rank > 1 && t->shape[1] > 1 ? t->strides[1] : 0},
                         t->dtype == DIOID_I64};
}
