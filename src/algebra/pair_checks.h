/* The checks of the operations on two tensors of elements. */
#pragma once

#include "algebra/algebra.h"

typedef enum pairing { ADDED, MULTIPLIED, DOTTED, MATRICES } pairing;

/* In the order of the slots. */
typedef const dioid_tensor *const pair_tensors[SLOTS];

/* For MATRICES, the problem's shape is [..., M, K, N] if that fits, but its operands are as given.
 */
typedef struct pair_call {
    argument arguments[SLOTS];
    broadcast_op problem;
} pair_call;

/* `axis` counts only if they are DOTTED. */
dioid_status dio_pair_shape(dioid_context *ctx, dioid_semiring semiring, pairing how,
                            const dioid_tensor *a, const dioid_tensor *b, int32_t axis,
                            dioid_tensor *out);

typedef dioid_status pair_check(dioid_context *ctx, pair_call *c, dioid_semiring semiring,
                                pairing how, int32_t axis, uint32_t flags, pair_tensors tensors);
pair_check dio_check_pair, dio_check_pair_backward;

/* Of a k-best argument. */
dioid_status dio_check_k(dioid_context *ctx, const argument *a);
