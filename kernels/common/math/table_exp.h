/* A float32 exp for scores that lie around a known *pivot*, on the ISAs that have ivec_lookup().
 *
 *     n = round(8x / ln 2),    exp(x) = 2^(n / 8) P(x - n ln 2 / 8)
 *
 * A table has the eight fractional powers, and P is a cubic. table_exp() returns exp(x) times a
 * factor that brings the pivot's result near 6, for any x up to 86 past the pivot. The factor comes
 * for nothing with the rounding constant. It takes the place of subtracting a line's peak from x,
 * which costs a rounding, and on Zen 3 a tenth of the time. Callers divide by the peak's result.
 */
#pragma once

#include "math/exp.h"

#define TABLE_EXP_ERROR_BOUND 4.0 /* of the ratio of two results: relative, in epsilons */
#define TABLE_EXP_REACH 65536.0F  /* the largest |pivot| for which n is picked well enough */

/* What depends on the pivot. Any x below `floor` gives 0. */
typedef struct exp_origin {
    vec floor, rounder;
} exp_origin;

/* Adding the rounder to 8x / ln 2 leaves the table's index in the lowest three bits, and a biased
 * exponent above those. That exponent is 0 at the pivot. At the floor, all of these bits are 0. */
INLINE exp_origin exp_origin_for(vec pivot) {
    const real whole = 0x1.8p23F;
    const vec rounder =
        vec_fma(pivot, vec_splat(-8 * LOG2_E), vec_splat(whole + 8 * EXPONENT_BIAS));
    return (exp_origin){(whole - rounder) * (LN2 / 8), rounder};
}

INLINE mask is_out_of_reach(vec pivot) {
    return vec_not_le(vec_abs(pivot), vec_splat(TABLE_EXP_REACH));
}

INLINE vec table_clamp(exp_origin o, vec x) { return vec_max(o.floor, x); }

INLINE exp_parts table_reduce(exp_origin o, vec clamped) {
    /* The mantissa bits of 2^(i / 8), less the bits that shifting the index i puts there. */
    static const lane_int powers[] = {0,
                                      0x0b95c2 - 0x100000,
                                      0x1837f0 - 0x200000,
                                      0x25fed7 - 0x300000,
                                      0x3504f3 - 0x400000,
                                      0x45672a - 0x500000,
                                      0x5744fd - 0x600000,
                                      0x6ac0c7 - 0x700000};
    const vec biased = vec_fma(clamped, vec_splat(8 * LOG2_E), o.rounder);
    return (exp_parts){
        vec_fma(biased - o.rounder, vec_splat(-LN2 / 8), clamped),
        (vec)(((uvec)biased << (MANTISSA_BITS - 3)) + (uvec)ivec_lookup(powers, (ivec)biased))};
}

/* P is Taylor's series to r^5, lowered to a cubic by Chebyshev economisation on |r| <= ln 2 / 16.
 * It is divided by its leading coefficient, which turns an FMA into an addition. */
INLINE vec table_polynomial(vec r) {
    const double h2 = 0x1.62e43p-5 * 0x1.62e43p-5, leading = 1. / 6 + h2 / 96,
                 terms[] = {0.5 + h2 / 24, 1 - h2 * h2 / 384, 1 - h2 * h2 / 192};
    const vec high = r + (real)(terms[0] / leading);
    return vec_fma(vec_fma(high, r, vec_splat((real)(terms[1] / leading))), r,
                   vec_splat((real)(terms[2] / leading)));
}

INLINE vec table_exp(exp_origin o, vec x) {
    const exp_parts parts = table_reduce(o, table_clamp(o, x));
    return table_polynomial(parts.r) * parts.scale;
}
