/* A float32 exp that spends some of the entropies' wider error bound on speed, for the ISAs that
 * have ivec_lookup().
 *
 * With n = round(4x / ln 2), exp(x) = 2^(n / 4) P(x - n ln 2 / 4), where a table has the four
 * fractional powers and P is a cubic. It returns exp(x) / (2^N COARSE_UNIT), for a whole N near the
 * line's peak, which needs no subtraction from x, and so rounds no shift.
 */
#pragma once

#include "math/exp.h"

#define COARSE_EXP_ERROR_BOUND 5.5 /* relative, in epsilons */
#define COARSE_EXP_REACH 4096.0F   /* of the peak, beyond which n would be picked badly */

typedef struct coarse_origin {
    vec floor, rounder;
} coarse_origin;

/* N, as a real. */
INLINE vec coarse_exponent(vec peak) {
    return vec_fma(peak, vec_splat(LOG2_E), vec_splat(0x1.8p23F)) - 0x1.8p23F;
}

/* Adding the rounder leaves the biased exponent, and then the table's index, in the lowest bits. At
 * the floor they are all 0. */
INLINE coarse_origin coarse_origin_for(vec peak) {
    const vec lowest = coarse_exponent(peak) - EXPONENT_BIAS;
    return (coarse_origin){lowest * LN2, 0x1.8p23F - 4 * lowest};
}

INLINE vec coarse_clamp(coarse_origin o, vec x) { return vec_max(o.floor, x); }

INLINE exp_parts coarse_reduce(coarse_origin o, vec clamped) {
    /* The mantissas of 2^(i / 4), less what the shift puts there. */
    static const lane_int powers[] = {0, 0x1837f0 - 0x200000, 0x3504f3 - 0x400000,
                                      0x5744fd - 0x600000};
    const vec biased = vec_fma(clamped, vec_splat(4 * LOG2_E), o.rounder);
    return (exp_parts){
        vec_fma(biased - o.rounder, vec_splat(-LN2 / 4), clamped),
        (vec)(((uvec)biased << (MANTISSA_BITS - 2)) + (uvec)ivec_lookup(powers, (ivec)biased))};
}

/* Taylor's series to r^5, with Chebyshev's economy on |r| <= ln 2 / 8. It is divided by its leading
 * term, which turns an FMA into an addition. */
#define REACH_SQUARED (0x1.62e43p-4 * 0x1.62e43p-4)
#define COARSE_UNIT (1. / 6 + REACH_SQUARED / 96)

INLINE vec coarse_polynomial(vec r) {
    const double h2 = REACH_SQUARED,
                 terms[] = {0.5 + h2 / 24, 1 - h2 * h2 / 384, 1 - h2 * h2 / 192};
    const vec high = r + (real)(terms[0] / COARSE_UNIT);
    return vec_fma(vec_fma(high, r, vec_splat((real)(terms[1] / COARSE_UNIT))), r,
                   vec_splat((real)(terms[2] / COARSE_UNIT)));
}

INLINE vec coarse_exp(coarse_origin o, vec x) {
    const exp_parts parts = coarse_reduce(o, coarse_clamp(o, x));
    return coarse_polynomial(parts.r) * parts.scale;
}
