/* The elementwise operators and their slopes, from libm in long double. */
#pragma once

#include "tests/support/harness.h"

enum { OPERATOR_COUNT = DIOID_OP_FLOOR + 1 };

long double operator_value(dioid_operator op, long double a, long double b);
long double operator_slope(dioid_operator op, int side, long double a, long double b);

/* The error that the operator's value may have, in ULP. It is 0.5 for correct rounding. */
double operator_bound(dioid_operator op);

/* The spacing of the numbers of the precision under test at x. */
long double ulp_at(long double x);

/* Calls the unary, binary or comparing entry point, as `op` needs. A unary operator ignores `b`. */
dioid_status run_operator(dioid_operator op, const dioid_tensor *a, const dioid_tensor *b,
                          const dioid_tensor *out, uint32_t flags);
dioid_status run_operator_backward(dioid_operator op, const dioid_tensor *a, const dioid_tensor *b,
                                   const dioid_tensor *grad_out, const dioid_tensor *grad_a,
                                   const dioid_tensor *grad_b, uint32_t flags);
