/* The checks of the operations on two tensors of elements. */
#pragma once

#include "algebra/drivers.h"

/* The call: dioid_add, dioid_mul, dioid_dot or dioid_matmul. */
typedef enum pairing { ADDED, MULTIPLIED, DOTTED, MATRICES } pairing;

/* A call's tensors, indexed by slot. */
typedef const dioid_tensor *const pair_tensors[SLOTS];

/* A checked call. For MATRICES, op.shape is [..., M, K, N] if that rank is allowed, but the
 * operands keep their shapes [..., M, K] and [..., K, N]. */
typedef struct pair_call {
    argument arguments[SLOTS];
    broadcast_op op;
} pair_call;

/* Describes the result in `out`. `axis` is read only if `how` is DOTTED. */
dioid_status dio_pair_shape(dioid_context *ctx, dioid_semiring semiring, pairing how,
                            const dioid_tensor *a, const dioid_tensor *b, int32_t axis,
                            dioid_tensor *out);

typedef dioid_status pair_check(dioid_context *ctx, pair_call *c, dioid_semiring semiring,
                                pairing how, int32_t axis, uint32_t flags, pair_tensors tensors);
pair_check dio_check_pair, dio_check_pair_backward;

/* Checks that the k of a k-best argument, its length along axis 0, is at most DIOID_MAX_K. */
dioid_status dio_check_k(dioid_context *ctx, const argument *a);
