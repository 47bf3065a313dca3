/* AVX-512 F, DQ, BW and VL: 512-bit vectors and mask registers. */
#pragma once

#include "real.h"

#include <immintrin.h>
#include <sleef.h>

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

/* 128 bits from each of four places. */
INLINE vec load_quarters(const real *from, int64_t stride) {
    __m512 v = _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)from));
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(from + stride)), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(from + 2 * stride)), 2);
    return (vec)_mm512_insertf32x4(v, _mm_loadu_ps((const float *)(from + 3 * stride)), 3);
}

/* The loads cross the 128-bit quarters, which spares Intel's one shuffle port half the work. */
INLINE void vec_load_transposed(const real *from, int64_t stride, vec *columns) {
    enum { QUARTER = 16 / sizeof(real) };
    UNROLL
    for (int j = 0; j < 4 * QUARTER; j += QUARTER) {
        vec rows[QUARTER];
        UNROLL
        for (int i = 0; i < QUARTER; i++)
            rows[i] = load_quarters(from + i * stride + j, QUARTER * stride);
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

INLINE vec vec_log(vec v) {
    return BY_PRECISION(Sleef_logf16_u10avx512f, Sleef_logd8_u10avx512f)(v);
}

INLINE real vec_sum_lanes(vec v) { return OP(reduce_add)(v); }
INLINE real vec_max_lanes(vec v) { return OP(reduce_max)(v); }

INLINE mask vec_eq(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
INLINE mask vec_ne(vec a, vec b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
INLINE mask vec_lt(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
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
