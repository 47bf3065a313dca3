/* The reductions of one line, written naively from their definitions in long double. It shares no
 * code with the library. */
#pragma once

#include "tests/support/operations.h"

typedef long double wide;

/* A value, and how far from it the library may be. */
typedef struct bounded {
    wide value, tolerance;
} bounded;

/* Components come one after another: x[component * n + i]. Returns the winner's position, or -1. */
int64_t reference_forward(const operation *op, const wide *x, int64_t n, bounded *out);

/* For the softmaxes, `x` is their output. Tolerances are relative to the largest entry that the
 * gradient would have if its terms did not cancel. */
void reference_backward(const operation *op, const wide *x, int64_t n, const wide *upstream,
                        bounded *gradient);

/* The bound on a gradient's relative error, in epsilons. */
double gradient_bound(const operation *op);
