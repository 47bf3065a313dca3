/* The logarithm inside pow(). precise_log(x, extra) is log(x) + extra ln 2 for a positive normal x,
 * as a sum high + low that has some seven bits more than one real. `low` can reach a thirtieth of
 * `high`. It needs an FMA, and scripts/fit_polynomials.py gives its constants. */
#pragma once

#include "math/log.h"
#include "math/whole_exp.h"

typedef struct two_part {
    vec high, low;
} two_part;

/* As in log.h, with x = 2^n (1 + r) and s = r / (2 + r):
 *
 *     log x = n ln 2 + 2s + 2 s^3 / 3 + s^5 tail(s^2)
 *
 * The rounding errors of s and of the first three terms are collected in `low`.
 */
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
    if (REAL_BITS == 64) { /* in float32, b log a is small enough to do without these errors */
        low = vec_fma(vec_fma(vec_fma(s, s, -z), s, vec_fma(z, s, -cube)), two_thirds, low);
        slope = vec_fma(slope, z, vec_splat(2));
    }
    low = vec_fma(s_low, slope, low);
    const vec high = vec_fma(n, vec_splat(LN2_HIGH), leading);
    low += vec_fma(n, vec_splat(LN2_HIGH), -high) + leading;
    low = vec_fma(n, vec_splat(LN2_LOW), low);
    return (two_part){high, vec_fma(cube, vec_fma(tail, z, two_thirds_low), low)};
}

/* quicker_log() can stand in for precise_log() in pow(a, b) while |b| is below this. */
#define MODEST_EXPONENT 1024

#if defined(HAS_WIDE_LOOKUP) && REAL_BITS == 32
/* With x = 2^n m, and c a rough inverse of m from a table:
 *
 *     r = m c - 1,    log x = n ln 2 - log c + log(1 + r)
 *
 * r is exact and under 1/32. The error is small in absolute terms, but not relative to a log near
 * 0, which is why the exponent of pow() has to be modest.
 */
INLINE two_part quicker_log(vec x, vec extra) {
    static const _Alignas(vec) real inverses[] = {
        0x1.68p0F,  0x1.6p0F,   0x1.58p0F,  0x1.5p0F,  0x1.48p0F,  0x1.4p0F,   0x1.38p0F,
        0x1.38p0F,  0x1.3p0F,   0x1.28p0F,  0x1.28p0F, 0x1.2p0F,   0x1.18p0F,  0x1.18p0F,
        0x1.1p0F,   0x1.1p0F,   0x1.08p0F,  0x1.08p0F, 0x1p0F,     0x1.fp-1F,  0x1.ep-1F,
        0x1.d8p-1F, 0x1.c8p-1F, 0x1.b8p-1F, 0x1.bp-1F, 0x1.a8p-1F, 0x1.98p-1F, 0x1.9p-1F,
        0x1.88p-1F, 0x1.8p-1F,  0x1.78p-1F, 0x1.7p-1F,
    };
    static const _Alignas(vec) real high_logs[] = {
        -0x1.5d1cp-2F,
        -0x1.4618p-2F,
        -0x1.2e9p-2F,
        -0x1.1674p-2F,
        -0x1.fb9p-3F,
        -0x1.c9p-3F,
        -0x1.9528p-3F,
        -0x1.9528p-3F,
        -0x1.5ffp-3F,
        -0x1.2958p-3F,
        -0x1.2958p-3F,
        -0x1.e27p-4F,
        -0x1.6f1p-4F,
        -0x1.6f1p-4F,
        -0x1.f0ap-5F,
        -0x1.f0ap-5F,
        -0x1.f84p-6F,
        -0x1.f84p-6F,
        0,
        0x1.042p-5F,
        0x1.086p-4F,
        0x1.4d3p-4F,
        0x1.da7p-4F,
        0x1.366p-3F,
        0x1.5bf8p-3F,
        0x1.824p-3F,
        0x1.d1p-3F,
        0x1.f99p-3F,
        0x1.1178p-2F,
        0x1.2698p-2F,
        0x1.3c24p-2F,
        0x1.522cp-2F,
    };
    static const _Alignas(vec) real low_logs[] = {
        0x1.2053fcp-21F,
        -0x1.78438cp-19F,
        0x1.d451eep-18F,
        -0x1.cababap-18F,
        -0x1.86d5e4p-19F,
        0x1.070cacp-20F,
        0x1.2b185ep-18F,
        0x1.2b185ep-18F,
        -0x1.83853cp-18F,
        0x1.683fp-18F,
        0x1.683fp-18F,
        -0x1.db8abcp-22F,
        0x1.6ba8d4p-19F,
        0x1.6ba8d4p-19F,
        -0x1.86008cp-20F,
        -0x1.86008cp-20F,
        0x1.64f188p-18F,
        0x1.64f188p-18F,
        0,
        -0x1.44ec32p-18F,
        -0x1.9d2988p-18F,
        0x1.15d208p-20F,
        0x1.3b1c22p-19F,
        -0x1.a7f538p-22F,
        -0x1.fca55ep-18F,
        -0x1.f4d572p-18F,
        0x1.bf932ap-18F,
        0x1.c6cb3cp-19F,
        0x1.d044fcp-19F,
        -0x1.deecb2p-18F,
        0x1.277334p-18F,
        -0x1.1f8c76p-18F,
    };
    static const real terms[] = {-1.F / 6, 1.F / 5, -1.F / 4, 1.F / 3, -1.F / 2};
    const ivec above = (ivec)((uvec)x - 0x3f360000), index = above >> (MANTISSA_BITS - 5);
    const vec m = (vec)((uvec)x - ((uvec)above & ~0U << MANTISSA_BITS));
    const vec n = __builtin_convertvector(above >> MANTISSA_BITS, vec) + extra;
    const vec r = vec_fma(m, vec_lookup(inverses, index), vec_splat(-1)), square = r * r;
    const vec exact = vec_fma(n, vec_splat(LN2_HIGH), vec_lookup(high_logs, index)),
              high = exact + r;
    const vec low =
        (exact - high + r) + vec_fma(n, vec_splat(LN2_LOW), vec_lookup(low_logs, index));
    return (two_part){high, vec_fma(square, polynomial(terms, 5, r, square), low)};
}

#else
INLINE two_part quicker_log(vec x, vec extra) { return precise_log(x, extra); }
#endif
