/* Weights, which are exponentials of scores, in a form that cannot overflow or underflow:
 *
 *     weight = mantissa * 2^exponent
 *
 * The mantissa is near 1. The exponent is a whole number in a real of its own, and -inf for the
 * weight 0. That has the range of a log and the precision of a probability, and a sum needs neither
 * exp nor log. A *plain* weight is an ordinary real, without such an exponent.
 */
#pragma once

#include "kernels/wide_scalars.h"
#include "math/whole_exp.h"

/* Adding this to a whole number leaves its biased exponent in the lowest bits. */
#define EXPONENT_ROUNDER (BY_PRECISION(0x1.8p23F, 0x1.8p52) + EXPONENT_BIAS)

INLINE vec scaled_by_rounded(vec x, vec rounded) {
    return x * (vec)((uvec)vec_max(rounded, vec_splat(EXPONENT_ROUNDER - EXPONENT_BIAS))
                     << MANTISSA_BITS);
}

/* x 2^n, for a whole n up to EXPONENT_BIAS, or -inf. Callers flush subnormals. */
INLINE vec scaled(vec x, vec n) {
#ifdef HAS_SCALE
    return vec_scale(x, n);
#else
    return scaled_by_rounded(x, n + EXPONENT_ROUNDER);
#endif
}

/* Whether an exponent is *moderate*: small enough to add up exactly, also with the rounder. */
INLINE mask adds_exactly(vec x) {
    return vec_lt(vec_abs(x), vec_splat(BY_PRECISION(0x1p21F, 0x1p50)));
}

/* scaled(x, n - top) to the bit, for a moderate `top`. It is one addition less in a loop over n. */
INLINE vec scaled_from(vec x, vec n, vec top) {
#ifdef HAS_SCALE
    return vec_scale(x, n - top);
#else
    return scaled_by_rounded(x, n - (top - EXPONENT_ROUNDER));
#endif
}

/* A weight mantissa * 2^exponent, with the log of its mantissa. */
typedef struct wide {
    vec mantissa, exponent, log_mantissa;
} wide;

#if !HAS_FMA
enum { FAR_SCORE = BY_PRECISION(256, 1024) };

/* Without an FMA, n ln 2 is not exact for the n of a mask such as -1e4. This
 * mends those lanes of `w`, which is exp(x), and leaves the bits of the others. */
INLINE void mend_far_lanes(vec x, wide *w) {
    const mask is_far = vec_lt(vec_splat(FAR_SCORE), vec_abs(x));
    vec r = x;
    for (int i = 0; i < LANES; i++) {
        const double n = w->exponent[i];
        r[i] = (real)(REAL_BITS == 32 ? x[i] - n * WIDE_LN2
                                      : fma(n, -WIDE_LN2, x[i]) - n * WIDE_LN2_REST);
    }
    const exp_split s = split(vec_keep(is_far, r));
    *w = (wide){vec_select(is_far, 1 + s.rest, w->mantissa), w->exponent + s.n,
                vec_select(is_far, r - s.n * LN2, w->log_mantissa)};
}
#endif

/* exp(x) as a wide weight. For a huge x, only the exponent means anything, and the mantissa is 1.
 * Without an FMA it is too long to have a copy in each loop: see FAVOURS_SIZE. */
#if HAS_FMA
INLINE
#else
static __attribute__((noinline, unused))
#endif
wide wide_exp(vec x) {
    const mask moderate = adds_exactly(x);
    const vec kept = vec_keep(moderate, x);
    const exp_split s = split(kept);
    wide w = {1 + s.rest, vec_select(moderate, s.n, vec_floor(x * LOG2_E)),
              vec_fma(s.n, vec_splat(-LN2_LOW), vec_fma(s.n, vec_splat(-LN2_HIGH), kept))};
#if !HAS_FMA
    if (UNLIKELY(mask_any(vec_lt(vec_splat(FAR_SCORE), vec_abs(kept)))))
        mend_far_lanes(kept, &w);
#endif
    return w;
}

/* As wide_exp(), without the log, and the exponent of a huge x need not be whole. The caller rules
 * such an x out, or makes sure that its weight is 0 beside others. */
INLINE wide rough_wide_exp(vec x) {
    if (!HAS_FMA)
        return wide_exp(x);
    const exp_split s = split(x);
    return (wide){1 + vec_keep(adds_exactly(x), s.rest), s.n};
}
