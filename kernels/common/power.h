/* pow(a, b) = exp(b log a). It is inline because SLEEF's takes about three times as long.
 *
 * The product reaches 745 in float64, and its absolute error is the result's relative one, so the
 * log is carried in two numbers. As in log.h it is n ln 2 + 2 atanh(s), and here the first two
 * terms of atanh keep their rounding errors. scripts/fit_polynomials.py fits the rest.
 */
#pragma once

#include "log.h"
#include "whole_exp.h"

#if HAS_FMA
typedef struct two_part {
    vec high, low;
} two_part;

/* log(x) + extra ln 2 for a positive normal x. The low part can reach 1/5000 of the high one. */
INLINE two_part precise_log(vec x, vec extra) {
    static const real terms[] = {
#if REAL_BITS == 32
        0x1.df9b6p-3F,
        0x1.2452a2p-2F,
        0x1.999ap-2F,
#else
        0x1.0e41aa02ac64bp-3,
        0x1.0f80087c52dc4p-3,
        0x1.3b1eea9402e31p-3,
        0x1.745ce9ec4eec9p-3,
        0x1.c71c722d49b8ap-3,
        0x1.2492492457ec2p-2,
        0x1.9999999999b2fp-2,
#endif
    };
    const vec two_thirds = vec_splat((real)2 / 3);
    const vec two_thirds_low = vec_splat(BY_PRECISION(-0x1.555556p-26F, 0x1.5555555555555p-55));
    const log_parts p = log_reduce(x);
    const vec n = p.n + extra, inverse = 1 / (2 + p.r), s = p.r * inverse, twice = s + s;
    const vec s_low = vec_fma(-s, p.r, p.r - twice) * inverse;
    const vec z = s * s, cube = z * s, z2 = z * z;
    const vec leading = vec_fma(cube, two_thirds, twice);

    const vec tail = polynomial(terms, sizeof terms / sizeof *terms, z, z2);
    vec low = vec_fma(cube, two_thirds, twice - leading),
        slope = vec_fma(z, vec_splat(2), vec_splat(2));
    if (REAL_BITS == 64) { /* float32's products are small enough to do without */
        low = vec_fma(vec_fma(vec_fma(s, s, -z), s, vec_fma(z, s, -cube)), two_thirds, low);
        slope = vec_fma(slope, z, vec_splat(2));
    }
    low = vec_fma(s_low, slope, low);
    const vec high = vec_fma(n, vec_splat(LN2_HIGH), leading);
    low += vec_fma(n, vec_splat(LN2_HIGH), -high) + leading;
    low = vec_fma(n, vec_splat(LN2_LOW), low);
    return (two_part){high, vec_fma(cube, vec_fma(tail, z, two_thirds_low), low)};
}

/* If the product is `moderate`, under a million, scaling may get its overflow and underflow right.
 */
INLINE vec exp_of_product(vec b, two_part log, bool moderate) {
    const vec high = b * log.high, low = vec_fma(b, log.low, vec_fma(b, log.high, -high));
    const vec in_range = exp_of_split(split_sum(high + low, high, low));
    if (moderate && SCALES_FAR)
        return in_range;
    return vec_keep(vec_not_le(high, vec_splat(-EXP_REACH)),
                    vec_select(vec_lt(high, vec_splat(EXP_REACH)), in_range, high * REAL_INF));
}

static vec power_of_any(vec a, vec b) {
    const vec one = vec_splat(1), infinity = vec_splat(REAL_INF), size = vec_abs(a);
    const mask subnormal = vec_lt(size, vec_splat(REAL_MIN));
    two_part log = precise_log(vec_select(subnormal, size / REAL_EPSILON, size),
                               vec_keep(subnormal, vec_splat(-MANTISSA_BITS)));
    log.high = vec_select(vec_nonzero(size), vec_select(vec_lt(size, infinity), log.high, size),
                          -infinity);
    const mask whole = vec_eq(vec_floor(b), b);
    const mask odd = mask_and(whole, vec_ne(vec_floor(b / 2), b / 2));
    const mask is_one = mask_or(vec_eq(vec_select(whole, size, a), one), vec_eq(b, vec_zero()));
    const mask complex =
        mask_and(mask_not(whole), mask_and(vec_lt(a, vec_zero()), vec_lt(size, infinity)));
    const vec result = vec_select(is_one, one, exp_of_product(b, log, false));
    return vec_select(complex, vec_splat(NAN), vec_with_sign(result, vec_keep(odd, a)));
}

/* Where is_plain_power() holds. */
INLINE vec plain_power(vec a, vec b) {
    return exp_of_product(b, precise_log(a, -vec_zero()), true);
}

#else /* two-part arithmetic would be slower than libm */
static vec power_of_any(vec a, vec b) {
    for (int i = 0; i < LANES; i++)
        a[i] = BY_PRECISION(powf, pow)(a[i], b[i]);
    return a;
}

INLINE vec plain_power(vec a, vec b) { return power_of_any(a, b); }
#endif

/* The usual exponents have quicker formulas. They hold lane by lane, so that a lane's bits do not
 * depend on the others. */
INLINE vec power_of_half(vec a) {
    return vec_select(vec_eq(a, vec_splat(-REAL_INF)), -a, vec_sqrt(a + 0));
}

/* Only the powers of two, and 1.5 times those, have no other bit in their mantissas. */
INLINE mask is_round(vec b) {
    return ivec_eq((ivec)b & (((lane_int)1 << (MANTISSA_BITS - 1)) - 1), ivec_splat(0));
}

INLINE mask is_plain_power(vec a, vec b) {
    const mask normal = mask_and(vec_lt(vec_splat(REAL_MIN), a), vec_lt(a, vec_splat(REAL_INF)));
    return mask_and(mask_and(normal, vec_lt(vec_abs(b), vec_splat(1024))), mask_not(is_round(b)));
}

static __attribute__((noinline)) vec power_of_mixed(vec a, vec b) {
    if (mask_all(is_plain_power(a, b)))
        return plain_power(a, b);
    if (mask_all(vec_eq(b, vec_splat(0.5F))))
        return power_of_half(a);
    if (mask_all(vec_eq(b, vec_splat(-1))))
        return 1 / a;
    const vec raised = vec_select(vec_eq(b, vec_splat(3)), a * a * a, a * a);
    const mask multiplies = mask_or(vec_eq(b, vec_splat(2)), vec_eq(b, vec_splat(3)));
    if (mask_all(multiplies))
        return raised;
    vec result = vec_select(multiplies, raised, power_of_any(a, b));
    if (mask_any(vec_eq(b, vec_splat(0.5F))))
        result = vec_select(vec_eq(b, vec_splat(0.5F)), power_of_half(a), result);
    return vec_select(vec_eq(b, vec_splat(-1)), 1 / a, result);
}

INLINE vec power(vec a, vec b) {
    return mask_all(vec_eq(b, vec_splat(2))) ? a * a : power_of_mixed(a, b);
}

/* a^(b - 1). A huge b is even, and so is b - 1 once it has been rounded. */
static vec lowered_power(vec a, vec b) {
    const vec y = power_of_mixed(a, b - 1);
    return vec_select(vec_lt(vec_abs(b), vec_splat(2 / REAL_EPSILON)), y,
                      vec_with_sign(vec_abs(y), a));
}
