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
    bool is_packed;       /* `mask` is a list of words, which has a bit for each entry */
} masking;

/* Refuses a list that is too short. `count` is NULL, or receives the number of true entries.
 * A FILL after any call with the same shape needs no more scratch, and so cannot run out of
 * memory. */
dioid_status dio_mask(dioid_context *ctx, const masking *m, int64_t *count);

dioid_status dio_count_true(dioid_context *ctx, const dioid_tensor *mask, int64_t *count);

/* `words` has a bit for each entry of `mask`. `count` may be NULL. */
dioid_status dio_pack_mask(dioid_context *ctx, const dioid_tensor *mask, const dioid_tensor *words,
                           int64_t *count);

/* Reserves the scratch of any FILL of up to `elements`, so that none can run out of memory. */
dioid_status dio_reserve_for_fills(dioid_context *ctx, int64_t elements);
