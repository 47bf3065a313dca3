/* The drivers of mask.h's operations. Their arguments have been checked. */
#pragma once

#include "loop/move.h"

typedef enum masked_operation { SELECT, POSITIONS, EXPAND, FILL } masked_operation;

typedef struct masking {
    masked_operation operation;
    transfer how;
    const dioid_tensor *mask, *x, *out; /* of one shape; an absent `x` is 0 */
    const argument *list;               /* what is selected to, or expanded from */
    bool clears_rest;                   /* of the list, in a selection */
    uint64_t value;                     /* of a fill */
} masking;

/* It refuses a list that is too short. `count` is NULL, or receives the number of true entries.
 * After one call, another on elements of the same size and the same shape needs no more scratch. */
dioid_status dio_mask(dioid_context *ctx, const masking *m, int64_t *count);

dioid_status dio_count_true(dioid_context *ctx, const dioid_tensor *mask, int64_t *count);

/* Reserves the scratch of any dio_mask() on up to that many elements, so that none can fail. */
dioid_status dio_reserve_for_masks(dioid_context *ctx, int64_t elements);
