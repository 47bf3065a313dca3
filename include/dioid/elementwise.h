/* Elementwise operators. The operator is an argument, such as DIOID_OP_EXP.
 *
 * - Operands are floats of one dtype, and broadcast by NumPy's rules. A scalar has rank 0.
 * - `out` has the shape that the operands broadcast to, and may be the same view as an operand.
 * - Special values follow Annex F of the C standard, and subnormals are kept. An element's result
 *   depends on its operands alone, not on its position or its neighbours.
 * - A gradient has the shape of its operand, and is summed over the axes that were broadcast. It
 *   may be the same view as `grad_out`. Each term is `grad_out` times the operator's derivative,
 *   and is 0 if either factor is 0, even if the other is infinite or NaN.
 *
 * Flags: DIOID_ACCUMULATE, which adds the rounded result to an output of floats.
 */
#ifndef DIOID_ELEMENTWISE_H
#define DIOID_ELEMENTWISE_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dioid_operator;
enum {
    /* For dioid_binary() */
    DIOID_OP_ADD = 0,
    DIOID_OP_SUB = 1,
    DIOID_OP_MUL = 2,
    DIOID_OP_DIV = 3,
    DIOID_OP_POW = 4,       /* d/da is 0 where b is 0, and d/db is 0 where a is 0 */
    DIOID_OP_MINIMUM = 5,   /* NaN wins; -0 < +0; in a tie or with a NaN, d/da = d/db = 1/2 */
    DIOID_OP_MAXIMUM = 6,   /* with the rules of DIOID_OP_MINIMUM */
    DIOID_OP_LOGADDEXP = 7, /* its derivatives are those of dioid_logsumexp() */

    /* For dioid_compare(). With a NaN operand, only DIOID_OP_NE is true. */
    DIOID_OP_LT = 8,
    DIOID_OP_LE = 9,
    DIOID_OP_GT = 10,
    DIOID_OP_GE = 11,
    DIOID_OP_EQ = 12,
    DIOID_OP_NE = 13,

    /* For dioid_unary() */
    DIOID_OP_ABS = 14, /* its derivative at 0 is 0 */
    DIOID_OP_NEG = 15,
    DIOID_OP_SQUARE = 16,
    DIOID_OP_CUBE = 17,
    DIOID_OP_SQRT = 18,
    DIOID_OP_RSQRT = 19,
    DIOID_OP_RECIPROCAL = 20,
    DIOID_OP_EXP = 21,
    DIOID_OP_EXPM1 = 22,
    DIOID_OP_LOG = 23,
    DIOID_OP_LOG2 = 24,
    DIOID_OP_LOG1P = 25,
    DIOID_OP_SIN = 26,
    DIOID_OP_COS = 27,
    DIOID_OP_TANH = 28,
    DIOID_OP_SIGMOID = 29,  /* 1 / (1 + exp(-x)) */
    DIOID_OP_SOFTPLUS = 30, /* log(1 + exp(x)) */
    DIOID_OP_SIGN = 31,     /* -1, +0, 1 or NaN */
    DIOID_OP_CEIL = 32,
    DIOID_OP_FLOOR = 33
};

/* The operator's name, such as "log1p". The operators are numbered from 0 without gaps, and the
 * name is NULL past the last one. */
DIOID_API const char *dioid_operator_name(dioid_operator op);

/* The number of operands, 1 or 2; or 0 for an unknown operator. */
DIOID_API int32_t dioid_operator_arity(dioid_operator op);

/* 1 if the operator is for dioid_compare(), and otherwise 0. */
DIOID_API int32_t dioid_operator_compares(dioid_operator op);

/* 1 if operand number `input`, counted from 0, has a gradient, and otherwise 0. Comparisons, sign,
 * ceil and floor have none, and their backward passes are refused. */
DIOID_API int32_t dioid_operator_differentiable(dioid_operator op, int32_t input);

/* Describes a dense `out`, with NULL data for the caller to fill in, or refuses operands that do
 * not fit the operator. The operands need no data, and `b` is NULL for a unary operator. A
 * comparison gets DIOID_U8. */
DIOID_API dioid_status dioid_operator_shape(dioid_context *ctx, dioid_operator op,
                                            const dioid_tensor *a, const dioid_tensor *b,
                                            dioid_tensor *out);

DIOID_API dioid_status dioid_unary(dioid_context *ctx, dioid_operator op, const dioid_tensor *x,
                                   const dioid_tensor *out, uint32_t flags);

DIOID_API dioid_status dioid_unary_backward(dioid_context *ctx, dioid_operator op,
                                            const dioid_tensor *x, const dioid_tensor *grad_out,
                                            const dioid_tensor *grad_x, uint32_t flags);

DIOID_API dioid_status dioid_binary(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                                    const dioid_tensor *b, const dioid_tensor *out, uint32_t flags);

/* Either gradient may be NULL. */
DIOID_API dioid_status dioid_binary_backward(dioid_context *ctx, dioid_operator op,
                                             const dioid_tensor *a, const dioid_tensor *b,
                                             const dioid_tensor *grad_out,
                                             const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                             uint32_t flags);

/* Writes 1 or 0. `out` is DIOID_U8, or has the dtype of the operands. */
DIOID_API dioid_status dioid_compare(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                                     const dioid_tensor *b, const dioid_tensor *out,
                                     uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
