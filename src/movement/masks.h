/* The drivers of the operations in <dioid/mask.h>. Their arguments have been checked. */
#pragma once

#include "loop/move.h"

typedef enum masked_operation { SELECT, POSITIONS, EXPAND, FILL } masked_operation;

typedef struct masking {
    masked_operation operation;
    transfer how;
    const dioid_tensor *mask, *x, *out; /* all of one shape; an absent `x` counts as zeros */
    const argument *list; /* an element for each true entry: EXPAND reads it, and FILL has none */
    bool clears_rest;     /* SELECT writes zeros to the rest of the list */
    uint64_t value;       /* the bytes that FILL writes */
} masking;

/* Refuses a list that is too short. `count` is NULL, or receives the number of true entries.
 * After one call, another with the same shape and element size needs no more scratch, and so
 * cannot run out of memory. */
dioid_status dio_mask(dioid_context *ctx, const masking *m, int64_t *count);

dioid_status dio_count_true(dioid_context *ctx, const dioid_tensor *mask, int64_t *count);

/* Reserves the scratch of any dio_mask() on up to `elements`, so that none can run out of
 * memory. */
dioid_status dio_reserve_for_masks(dioid_context *ctx, int64_t elements);
