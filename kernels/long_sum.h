/* Sums of scores in fixed point, as in Kulisch's long accumulator. Scores of any sizes can cancel
 * in one, and the smallest keep their digits.
 *
 * A sum is an array of *limbs*, which are doubles. Limb j > 0 is a whole number of units of
 * 2^(LIMB_BITS (j - 1)), and limb 0 has the fractions and whatever is not finite. Nothing is
 * carried, as a limb has room for 2^25 terms. So a sum of one limb is a plain double. */
#pragma once

#include "kernels/wide_scalars.h"

enum { LIMB_BITS = 28, FLOAT_LIMBS = 2 + 127 / LIMB_BITS, MOST_LIMBS = 2 + 1023 / LIMB_BITS };

typedef struct long_sum {
    double limbs[MOST_LIMBS];
} long_sum;

/* The limbs that a sum needs, if no term is larger than the finite `x`. */
static inline int limbs_for(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int exponent = (int)(bits << 1 >> 53) - 1023;
    return exponent < LIMB_BITS ? 2 : 2 + exponent / LIMB_BITS;
}

static inline void add_to_limbs(double *limbs, double x) {
    for (int j = isfinite(x) ? limbs_for(x) - 1 : 0; j > 0 && x != 0; j--) {
        const double units = (double)(int64_t)(x * power_of_two(-LIMB_BITS * (j - 1)));
        limbs[j] += units;
        x -= units * power_of_two(LIMB_BITS * (j - 1));
    }
    limbs[0] += x;
}

/* to += sign * from */
static inline void add_limbs(double *to, double sign, const double *from, int count) {
    for (int j = 0; j < count; j++)
        to[j] += sign * from[j];
}

/* a - b. Horner's rule is exact until the result is too large for the lower limbs to cancel it. */
static inline double limb_difference(const double *a, const double *b, int count) {
    double whole = 0;
    for (int j = count - 1; j > 0; j--)
        whole = whole * (1 << LIMB_BITS) + (a[j] - b[j]);
    const double rest = a[0] - b[0];
    return isfinite(rest) ? whole + rest : rest;
}

static inline double limb_value(const double *limbs, int count) {
    static const long_sum zero;
    return limb_difference(limbs, zero.limbs, count);
}

static inline double long_difference(const long_sum *a, const long_sum *b) {
    return limb_difference(a->limbs, b->limbs, MOST_LIMBS);
}

static inline double long_value(const long_sum *sum) { return limb_value(sum->limbs, MOST_LIMBS); }
