/* A float32 exp that spends some of the entropies' wider error bound on speed, for the ISAs that
 * have ivec_lookup().
 *
 *     n = round(4x / ln 2),    exp(x) = 2^(n / 4) P(x - n ln 2 / 4)
 *
 * A table has the four fractional powers, and P is a cubic. coarse_exp() returns exp(x) / (2^N
 * COARSE_UNIT), where N = round(peak / ln 2) and the peak is the line's maximum. Scaling by 2^N
 * takes the place of subtracting the peak from x, and so saves the rounding of that difference.
 */
#pragma once

#include "math/exp.h"

#define COARSE_EXP_ERROR_BOUND 5.5 /* relative, in epsilons */
#define COARSE_EXP_REACH 4096.0F   /* the largest |peak| for which n is picked well enough */

/* What depends on the peak alone. Any x below `floor` gives 0. */
typedef struct coarse_origin {
    vec floor, rounder;
} coarse_origin;

/* N, as a real. */
INLINE vec coarse_exponent(vec peak) {
    return vec_fma(peak, vec_splat(LOG2_E), vec_splat(0x1.8p23F)) - 0x1.8p23F;
}

/* Adding the rounder to 4x / ln 2 leaves the table's index in the lowest two bits, and the biased
 * exponent above those. At x = floor, all of these bits are 0. */
INLINE coarse_origin coarse_origin_for(vec peak) {
    const vec lowest = coarse_exponent(peak) - EXPONENT_BIAS;
    return (coarse_origin){lowest * LN2, 0x1.8p23F - 4 * lowest};
}

INLINE vec coarse_clamp(coarse_origin o, vec x) { return vec_max(o.floor, x); }

INLINE exp_parts coarse_reduce(coarse_origin o, vec clamped) {
    /* The mantissa bits of 2^(i / 4), less the bits that shifting the index i puts there. */
    static const lane_int powers[] = {0, 0x1837f0 - 0x200000, 0x3504f3 - 0x400000,
                                      0x5744fd - 0x600000};
    const vec biased = vec_fma(clamped, vec_splat(4 * LOG2_E), o.rounder);
    return (exp_parts){
        vec_fma(biased - o.rounder, vec_splat(-LN2 / 4), clamped),
        (vec)(((uvec)biased << (MANTISSA_BITS - 2)) + (uvec)ivec_lookup(powers, (ivec)biased))};
}

/* P is Taylor's series to r^5, lowered to a cubic by Chebyshev economisation on |r| <= ln 2 / 8. It
 * is divided by its leading coefficient, COARSE_UNIT, which turns an FMA into an addition. */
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
