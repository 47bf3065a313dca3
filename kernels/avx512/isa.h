/* AVX-512 F, DQ, BW and VL: 512-bit vectors and mask registers. */
#pragma once

#include "simd/real.h"

#include <immintrin.h>

#define HAS_FMA 1
#define VECTOR_REGISTERS 32
#define OP(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define INT_OP(name) BY_PRECISION(_mm512_##name##_epi32, _mm512_##name##_epi64)
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define INT_COMPARE BY_PRECISION(_mm512_cmp_epi32_mask, _mm512_cmp_epi64_mask)
#define MASK_OP(name) BY_PRECISION(_k##name##_mask16, _k##name##_mask8)

typedef real vec __attribute__((vector_size(64)));
typedef lane_int ivec __attribute__((vector_size(64)));
typedef BY_PRECISION(__mmask16, __mmask8) mask;

INLINE vec vec_load_first(const real *from, int count, vec rest) {
    return OP(mask_loadu)(rest, (mask)((1U << count) - 1), from);
}

INLINE void vec_store_first(real *to, int count, vec v) {
    OP(mask_storeu)(to, (mask)((1U << count) - 1), v);
}

#if REAL_BITS == 64
#define HAS_FLOAT_ACCESS
INLINE vec vec_load_floats(const float *from, int count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((mask)((1U << count) - 1), from));
}

INLINE void vec_store_floats(float *to, int count, vec v) {
    _mm256_mask_storeu_ps(to, (mask)((1U << count) - 1), _mm512_cvtpd_ps(v));
}
#endif

/* 256 bits from each of two places. */
INLINE __m512 load_halves(const real *from, int64_t stride) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps((const float *)from)),
                              _mm256_loadu_ps((const float *)(from + stride)), 1);
}

/* The loads cross the 256-bit halves, which saves a round of shuffles. */
INLINE void vec_load_transposed(const real *from, int64_t stride, vec *columns) {
    enum { QUARTER = 16 / sizeof(real) };
    UNROLL
    for (int j = 0; j < 4 * QUARTER; j += QUARTER) {
        vec rows[QUARTER];
        UNROLL
        for (int i = 0; i < QUARTER; i++) {
            const real *first = from + i * stride + (j & 2 * QUARTER);
            const __m512 upper = load_halves(first, QUARTER * stride);
            const __m512 lower = load_halves(first + stride * 2 * QUARTER, QUARTER * stride);
            rows[i] = (vec)(j & QUARTER ? _mm512_shuffle_f32x4(upper, lower, 0xdd)
                                        : _mm512_shuffle_f32x4(upper, lower, 0x88));
        }
        const vec low = OP(unpacklo)(rows[0], rows[1]), high = OP(unpackhi)(rows[0], rows[1]);
#if REAL_BITS == 32
        const vec low2 = OP(unpacklo)(rows[2], rows[3]), high2 = OP(unpackhi)(rows[2], rows[3]);
        columns[j] = OP(shuffle)(low, low2, 0x44);
        columns[j + 1] = OP(shuffle)(low, low2, 0xee);
        columns[j + 2] = OP(shuffle)(high, high2, 0x44);
        columns[j + 3] = OP(shuffle)(high, high2, 0xee);
#else
        columns[j] = low;
        columns[j + 1] = high;
#endif
    }
}

INLINE vec vec_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }
INLINE vec vec_sqrt(vec v) { return OP(sqrt)(v); }
INLINE vec vec_floor(vec v) { return OP(floor)(v); }

#define SLEEF_SUFFIXED(name, ulps) BY_PRECISION(name##f16_##ulps##avx512f, name##d8_##ulps##avx512f)

#define HAS_SCALE
INLINE vec vec_scale(vec v, vec n) { return OP(scalef)(v, n); }

#define HAS_MANTISSA
INLINE vec vec_exponent(vec v) { return OP(getexp)(v); }
INLINE vec vec_mantissa(vec v) {
    return OP(getmant)(v, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan);
}

#define HAS_STREAM
INLINE void vec_stream(real *to, vec v) { OP(stream)(to, v); }
INLINE void end_streaming(void) { _mm_sfence(); }

INLINE real vec_sum_lanes(vec v) { return OP(reduce_add)(v); }
INLINE real vec_max_lanes(vec v) { return OP(reduce_max)(v); }

INLINE mask vec_eq(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
INLINE mask vec_ne(vec a, vec b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
INLINE mask vec_lt(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
INLINE mask vec_le(vec a, vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
INLINE mask vec_not_le(vec a, vec b) { return COMPARE(a, b, _CMP_NLE_UQ); }
INLINE mask vec_either_nan(vec a, vec b) { return COMPARE(a, b, _CMP_UNORD_Q); }

INLINE vec vec_select(mask m, vec a, vec b) { return OP(mask_blend)(m, b, a); }
INLINE vec vec_keep(mask m, vec a) { return OP(maskz_mov)(m, a); }

INLINE mask mask_and(mask a, mask b) { return MASK_OP(and)(a, b); }
INLINE mask mask_or(mask a, mask b) { return MASK_OP(or)(a, b); }
INLINE mask mask_not(mask m) { return MASK_OP(not )(m); }
INLINE bool mask_any(mask m) { return m != 0; }

/* The barrier keeps gcc 12 from fusing the widening into the comparison. If it then spills the
 * mask, it stores 8 or 16 bits and reloads 32. */
INLINE unsigned mask_bits(mask m) {
    __asm__("" : "+k"(m));
    return m;
}

INLINE int mask_count(mask m) { return __builtin_popcount(mask_bits(m)); }

INLINE mask ivec_eq(ivec a, ivec b) { return INT_COMPARE((__m512i)a, (__m512i)b, _MM_CMPINT_EQ); }
INLINE mask ivec_gt(ivec a, ivec b) { return INT_COMPARE((__m512i)a, (__m512i)b, _MM_CMPINT_NLE); }
INLINE ivec ivec_max(ivec a, ivec b) { return (ivec)INT_OP(max)((__m512i)a, (__m512i)b); }
INLINE ivec ivec_min(ivec a, ivec b) { return (ivec)INT_OP(min)((__m512i)a, (__m512i)b); }

INLINE ivec ivec_increment(mask m, ivec v) {
    return (ivec)INT_OP(mask_sub)((__m512i)v, m, (__m512i)v, _mm512_set1_epi32(-1));
}

/* In a register, since compressing straight to memory is microcoded on Zen 4. */
INLINE ivec ivec_compress(mask m, ivec v) {
    return (ivec)INT_OP(mask_compress)((__m512i)v, m, (__m512i)v);
}

/* Lane by lane, gcc would make it one chain of masked loads. */
#define HAS_GATHER
INLINE vec vec_gather(const real *base, const lane_int *offsets) {
#define FOUR(i)                                                                                    \
    base[offsets[i]], base[offsets[(i) + 1]], base[offsets[(i) + 2]], base[offsets[(i) + 3]]
#if REAL_BITS == 32
    return (vec){FOUR(0), FOUR(4), FOUR(8), FOUR(12)};
#else
    return (vec){FOUR(0), FOUR(4)};
#endif
#undef FOUR
}

/* Compilers take four instructions for the last two. */
#define HAS_SHIFT_IN
INLINE uint64_t shift_in_all_le(uint64_t bits, bool negated, vec a, vec b) {
    const mask m = negated ? COMPARE(b, a, _CMP_NGE_UQ) : COMPARE(b, a, _CMP_GE_OQ);
    __asm__(BY_PRECISION("kortestw", "kortestb") " %1, %1; adc %0, %0"
            : "+r"(bits)
            : "k"(m)
            : "cc");
    return bits;
}

#if REAL_BITS == 32
INLINE vec folded(bool takes_maximum, vec a, vec b) {
    return takes_maximum ? vec_max(a, b) : a + b;
}

/* Each stage of the transposition halves the vectors for the next. */
#define HAS_FOLD_ROWS
INLINE vec vec_fold_rows(bool takes_maximum, const vec *rows) {
    vec v[8];
    UNROLL
    for (int64_t i = 0; i < 8; i++)
        v[i] = folded(takes_maximum, OP(unpacklo)(rows[2 * i], rows[2 * i + 1]),
                      OP(unpackhi)(rows[2 * i], rows[2 * i + 1]));
    UNROLL
    for (int64_t i = 0; i < 4; i++)
        v[i] = folded(takes_maximum, OP(shuffle)(v[2 * i], v[2 * i + 1], 0x44),
                      OP(shuffle)(v[2 * i], v[2 * i + 1], 0xee));
    UNROLL
    for (int64_t i = 0; i < 3; i++) /* the last of these takes the results of the first two */
        v[i] = folded(takes_maximum, _mm512_shuffle_f32x4(v[2 * i % 4], v[2 * i % 4 + 1], 0x88),
                      _mm512_shuffle_f32x4(v[2 * i % 4], v[2 * i % 4 + 1], 0xdd));
    return v[2];
}

#define HAS_LOOKUP
INLINE ivec ivec_lookup(const lane_int *table, ivec index) {
    const __m512i twice = _mm512_broadcast_i32x8(_mm256_loadu_si256((const __m256i *)table));
    return (ivec)_mm512_permutexvar_epi32((__m512i)index, twice);
}
#endif

#define HAS_PIN
INLINE vec vec_pinned(vec v) {
    __asm__("" : "+v"(v));
    return v;
}

#define HAS_WIDE_LOOKUP
INLINE vec vec_lookup(const real *table, ivec index) {
    const vec *halves = (const vec *)table;
    return OP(permutex2var)(halves[0], (__m512i)index, halves[1]);
}

#define HAS_FRACTIONAL_POWERS
INLINE vec vec_fractional_power(ivec steps) {
    static const _Alignas(vec) real powers[] = {
#if REAL_BITS == 32
        0x1p0F,
        0x1.059b0ep0F,
        0x1.0b5586p0F,
        0x1.11301ep0F,
        0x1.172b84p0F,
        0x1.1d4874p0F,
        0x1.2387a6p0F,
        0x1.29e9ep0F,
        0x1.306fep0F,
        0x1.371a74p0F,
        0x1.3dea64p0F,
        0x1.44e086p0F,
        0x1.4bfdaep0F,
        0x1.5342b6p0F,
        0x1.5ab07ep0F,
        0x1.6247ecp0F,
        0x1.6a09e6p0F,
        0x1.71f75ep0F,
        0x1.7a1148p0F,
        0x1.82589ap0F,
        0x1.8ace54p0F,
        0x1.93737cp0F,
        0x1.9c4918p0F,
        0x1.a5503cp0F,
        0x1.ae89fap0F,
        0x1.b7f77p0F,
        0x1.c199bep0F,
        0x1.cb720ep0F,
        0x1.d5818ep0F,
        0x1.dfc974p0F,
        0x1.ea4afap0F,
        0x1.f50766p0F,
#else
        0x1p0,
        0x1.0b5586cf9890fp0,
        0x1.172b83c7d517bp0,
        0x1.2387a6e756238p0,
        0x1.306fe0a31b715p0,
        0x1.3dea64c123422p0,
        0x1.4bfdad5362a27p0,
        0x1.5ab07dd485429p0,
        0x1.6a09e667f3bcdp0,
        0x1.7a11473eb0187p0,
        0x1.8ace5422aa0dbp0,
        0x1.9c49182a3f09p0,
        0x1.ae89f995ad3adp0,
        0x1.c199bdd85529cp0,
        0x1.d5818dcfba487p0,
        0x1.ea4afa2a490dap0,
#endif
    };
    return vec_lookup(powers, steps);
}
