/* log(x) for a positive normal x, such as a mass, or NaN. A call to SLEEF's takes four times as
 * long, which shows wherever there is a log for every few terms.
 *
 * With x = 2^n (1 + r) and s = r / (2 + r), the log is n ln 2 + 2 atanh(s). Since 2s = r - sr, the
 * rounding of s touches only a correction to r. log(1) is exactly 0.
 */
#pragma once

#include "simd.h"

#define LOG_ERROR_BOUND 1.5 /* relative, in epsilons */

INLINE vec log_of_normal(vec x) {
    const uvec one = (uvec)vec_splat(1), low_end = (uvec)vec_splat((real)0x1.6a09e667f3bcdp-1);
    const uvec raised = (uvec)x + (one - low_end);
    const real integers = BY_PRECISION(0x1p23F, 0x1p52);
    const vec n =
        (vec)(raised >> MANTISSA_BITS | (uvec)vec_splat(integers)) - (integers + EXPONENT_BIAS);
    const vec r = (vec)((raised & (((lane_uint)1 << MANTISSA_BITS) - 1)) + low_end) - 1;

    /* The series of atanh is short enough, as s^2 < 0.03. */
    enum { LAST = BY_PRECISION(9, 21) };
    const vec s = r / (2 + r), square = s * s;
    vec sum = vec_splat((real)2 / LAST);
    UNROLL
    for (int power = LAST - 2; power >= 3; power -= 2)
        sum = vec_fma(sum, square, vec_splat((real)2 / (real)power));
    const vec of_mantissa = vec_fma(s, vec_fma(sum, square, -r), r);
    return vec_fma(n, vec_splat((real)0x1.62e42fefa39efp-1), vec_fma(x, vec_zero(), of_mantissa));
}
