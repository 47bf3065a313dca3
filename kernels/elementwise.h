/* The elementwise operators, and their kernels. */
#pragma once

#include "kernels/kernels.h"

#include <dioid/elementwise.h>

/* A STEPPED operator is a step function, such as floor: it is unary, and has no gradient. */
typedef enum operator_kind { UNARY, STEPPED, BINARY, COMPARISON } operator_kind;

/* A CHEAP operator runs as fast as the caches deliver, and so needs more elements than a COSTLY one
 * to pay for a thread. */
typedef enum operator_cost { CHEAP, COSTLY } operator_cost;

/* X(constant, name, kind, cost). kernels/common/math/formulas.h has the formulas, by `name`.
 */
#define OPERATORS(X)                                                                               \
    X(DIOID_OP_ADD, add, BINARY, CHEAP)                                                            \
    X(DIOID_OP_SUB, sub, BINARY, CHEAP)                                                            \
    X(DIOID_OP_MUL, mul, BINARY, CHEAP)                                                            \
    X(DIOID_OP_DIV, div, BINARY, CHEAP)                                                            \
    X(DIOID_OP_POW, pow, BINARY, COSTLY)                                                           \
    X(DIOID_OP_MINIMUM, minimum, BINARY, CHEAP)                                                    \
    X(DIOID_OP_MAXIMUM, maximum, BINARY, CHEAP)                                                    \
    X(DIOID_OP_LOGADDEXP, logaddexp, BINARY, COSTLY)                                               \
    X(DIOID_OP_LT, lt, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_LE, le, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_GT, gt, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_GE, ge, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_EQ, eq, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_NE, ne, COMPARISON, CHEAP)                                                          \
    X(DIOID_OP_ABS, abs, UNARY, CHEAP)                                                             \
    X(DIOID_OP_NEG, neg, UNARY, CHEAP)                                                             \
    X(DIOID_OP_SQUARE, square, UNARY, CHEAP)                                                       \
    X(DIOID_OP_CUBE, cube, UNARY, CHEAP)                                                           \
    X(DIOID_OP_SQRT, sqrt, UNARY, COSTLY)                                                          \
    X(DIOID_OP_RSQRT, rsqrt, UNARY, COSTLY)                                                        \
    X(DIOID_OP_RECIPROCAL, reciprocal, UNARY, CHEAP)                                               \
    X(DIOID_OP_EXP, exp, UNARY, COSTLY)                                                            \
    X(DIOID_OP_EXPM1, expm1, UNARY, COSTLY)                                                        \
    X(DIOID_OP_LOG, log, UNARY, COSTLY)                                                            \
    X(DIOID_OP_LOG2, log2, UNARY, COSTLY)                                                          \
    X(DIOID_OP_LOG1P, log1p, UNARY, COSTLY)                                                        \
    X(DIOID_OP_SIN, sin, UNARY, COSTLY)                                                            \
    X(DIOID_OP_COS, cos, UNARY, COSTLY)                                                            \
    X(DIOID_OP_TANH, tanh, UNARY, COSTLY)                                                          \
    X(DIOID_OP_SIGMOID, sigmoid, UNARY, COSTLY)                                                    \
    X(DIOID_OP_SOFTPLUS, softplus, UNARY, COSTLY)                                                  \
    X(DIOID_OP_SIGN, sign, STEPPED, CHEAP)                                                         \
    X(DIOID_OP_CEIL, ceil, STEPPED, CHEAP)                                                         \
    X(DIOID_OP_FLOOR, floor, STEPPED, CHEAP)

/* How an output is written. STREAM overwrites with non-temporal stores where the ISA has them. */
typedef enum writing { OVERWRITE, ADD_TO, STREAM } writing;

/* The step of an output is 1, and that of an input 1 or 0. An output may be an input. The forward
 * pass writes only out[0]. The backward pass writes the gradient of `a` to out[0] and that of `b`
 * to out[1], of which one may be absent. */
typedef struct elementwise_tile {
    plane a, b, upstream, out[2];
    writing how[2];
    int64_t lines, length;
} elementwise_tile;

typedef void elementwise_kernel(const elementwise_tile *t);

/* A kernel is NULL where the operator's kind has none. A comparison's `forward` writes reals, and
 * its `to_bytes` writes bools. */
typedef struct operator_kernels {
    operator_cost cost;
    elementwise_kernel *forward, *backward, *to_bytes;
} operator_kernels;
