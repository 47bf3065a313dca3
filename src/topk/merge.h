/* Runs a merge of sorted lists. */
#pragma once

#include "loop/loop_nest.h"

/* In `values` and `ids`, `step` runs along a list, and `second_step` from list to list. */
typedef struct merge {
    const kernels *kernels;
    const operand *values, *ids, *out_values, *out_ids, *where; /* NULL if absent */
    int64_t lists, length, k;
    bool smallest;
    loop_nest loops;
} merge;

/* Refuses lists that are out of order, before it writes anything. */
dioid_status dio_merge(dioid_context *ctx, merge *m);
