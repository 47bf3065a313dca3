/* AVX2 with FMA: 256-bit vectors, with masks held in vectors. */
#pragma once

#include "simd/real.h"

#include <immintrin.h>

#define HAS_FMA 1
#define VECTOR_REGISTERS 16
#define OP(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#define HALF_OP(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)

typedef real vec __attribute__((vector_size(32)));
typedef real half_vec __attribute__((vector_size(16)));
typedef lane_int ivec __attribute__((vector_size(32)));
typedef vec mask;

INLINE half_vec low_half(vec v) {
    return BY_PRECISION(_mm256_castps256_ps128, _mm256_castpd256_pd128)(v);
}

INLINE half_vec high_half(vec v) { return OP(extractf128)(v, 1); }

INLINE vec vec_load_first(const real *from, int count, vec rest) {
    const ivec live = (ivec)(BY_PRECISION(((ivec){0, 1, 2, 3, 4, 5, 6, 7}), ((ivec){0, 1, 2, 3})) <
                             (lane_int)count);
    return OP(blendv)(rest, OP(maskload)(from, (__m256i)live), (vec)live);
}

/* In pieces, because a masked store is microcoded on Zen. */
INLINE void vec_store_first(real *to, int count, vec v) {
    const int half = sizeof(half_vec) / sizeof(real);
    half_vec piece = low_half(v);
    if (count >= half) {
        HALF_OP(storeu)(to, piece);
        piece = high_half(v);
        to += half;
        count -= half;
    }
    if (count == half) {
        HALF_OP(storeu)(to, piece);
        return;
    }
#if REAL_BITS == 32
    if (count & 2) {
        _mm_storeu_si64(to, (__m128i)piece);
        piece = _mm_movehl_ps(piece, piece);
        to += 2;
    }
#endif
    if (count & 1)
        *to = piece[0];
}

/* gcc 12 would widen each half by way of the stack. */
#if REAL_BITS == 64
#define HAS_FLOAT_ACCESS
INLINE vec vec_load_floats(const float *from, int count) {
    const __m128i live = _mm_cmplt_epi32(_mm_setr_epi32(0, 1, 2, 3), _mm_set1_epi32(count));
    const bool is_whole = __builtin_constant_p(count) && count == 4;
    return _mm256_cvtps_pd(is_whole ? _mm_loadu_ps(from) : _mm_maskload_ps(from, live));
}

INLINE void vec_store_floats(float *to, int count, vec v) {
    const __m128 floats = _mm256_cvtpd_ps(v);
    if (count == 4) {
        _mm_storeu_ps(to, floats);
        return;
    }
    if (count & 2)
        _mm_storeu_si64(to, (__m128i)floats);
    if (count & 1)
        to[count - 1] = count & 2 ? floats[2] : floats[0];
}
#endif

/* The loads cross the 128-bit halves, which leaves only the cheap shuffles within them. */
INLINE void vec_load_transposed(const real *from, int64_t stride, vec *columns) {
    enum { HALF = sizeof(half_vec) / sizeof(real) };
    UNROLL
    for (int j = 0; j < 2 * HALF; j += HALF) {
        vec rows[HALF];
        UNROLL
        for (int i = 0; i < HALF; i++)
            rows[i] = BY_PRECISION(_mm256_loadu2_m128, _mm256_loadu2_m128d)(
                from + (i + HALF) * stride + j, from + i * stride + j);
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
INLINE vec vec_floor(vec v) { return OP(round)(v, _MM_FROUND_FLOOR); }

#define SLEEF_SUFFIXED(name, ulps) BY_PRECISION(name##f8_##ulps##avx2, name##d4_##ulps##avx2)

#define HAS_STREAM
INLINE void vec_stream(real *to, vec v) { OP(stream)(to, v); }
INLINE void end_streaming(void) { _mm_sfence(); }

INLINE real vec_sum_lanes(vec v) {
    half_vec sum = low_half(v) + high_half(v);
#if REAL_BITS == 32
    sum += _mm_movehl_ps(sum, sum);
#endif
    return sum[0] + sum[1];
}

INLINE real vec_max_lanes(vec v) {
    half_vec best = HALF_OP(max)(low_half(v), high_half(v));
#if REAL_BITS == 32
    best = _mm_max_ps(best, _mm_movehl_ps(best, best));
#endif
    return HALF_OP(max)(best, HALF_OP(permute)(best, 1))[0];
}

INLINE mask vec_eq(vec a, vec b) { return OP(cmp)(a, b, _CMP_EQ_OQ); }
INLINE mask vec_ne(vec a, vec b) { return OP(cmp)(a, b, _CMP_NEQ_UQ); }
INLINE mask vec_lt(vec a, vec b) { return OP(cmp)(a, b, _CMP_LT_OQ); }
INLINE mask vec_le(vec a, vec b) { return OP(cmp)(a, b, _CMP_LE_OQ); }
/* Swapped, because only the second operand can be in memory, and `a` is the one that varies. */
INLINE mask vec_not_le(vec a, vec b) { return OP(cmp)(b, a, _CMP_NGE_UQ); }
INLINE mask vec_either_nan(vec a, vec b) { return OP(cmp)(a, b, _CMP_UNORD_Q); }

INLINE vec vec_select(mask m, vec a, vec b) { return OP(blendv)(b, a, m); }
INLINE vec vec_keep(mask m, vec a) { return (vec)((ivec)m & (ivec)a); }

#if REAL_BITS == 32
#define HAS_KEEP_UNLESS_ZERO
INLINE vec vec_keep_unless_zero(vec weight, vec a) {
    return (vec)_mm256_sign_epi32((__m256i)a, (__m256i)weight);
}
#endif

#define HAS_DROP
INLINE vec vec_drop(mask m, vec a) {
    __asm__("" : "+x"(m)); /* or gcc 12 makes this a blend, which takes two of the FMA's pipes */
    return (vec)(~(ivec)m & (ivec)a);
}

INLINE mask mask_and(mask a, mask b) { return (mask)((ivec)a & (ivec)b); }
INLINE mask mask_or(mask a, mask b) { return (mask)((ivec)a | (ivec)b); }
INLINE mask mask_not(mask m) { return (mask) ~(ivec)m; }
INLINE unsigned mask_bits(mask m) { return (unsigned)OP(movemask)(m); }
INLINE bool mask_any(mask m) { return mask_bits(m) != 0; }
INLINE int mask_count(mask m) { return __builtin_popcount(mask_bits(m)); }

INLINE mask ivec_eq(ivec a, ivec b) { return (mask)(a == b); }
INLINE mask ivec_gt(ivec a, ivec b) { return (mask)(a > b); }
INLINE ivec ivec_increment(mask m, ivec v) { return v - (ivec)m; }

#if REAL_BITS == 32
INLINE ivec ivec_max(ivec a, ivec b) { return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE ivec ivec_min(ivec a, ivec b) { return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b); }
#else
INLINE ivec ivec_max(ivec a, ivec b) { return (ivec)vec_select(ivec_gt(a, b), (vec)a, (vec)b); }
INLINE ivec ivec_min(ivec a, ivec b) { return (ivec)vec_select(ivec_gt(a, b), (vec)b, (vec)a); }
#endif

/* For each mask of eight 32-bit lanes, the numbers of its true lanes, a nibble each. A table,
 * because pext is microcoded before Zen 3. */
#define NIBBLE(m, i) (((m) >> (i)&1U) * (i) << 4 * __builtin_popcount((m) & ((1U << (i)) - 1)))
#define ORDER(m)                                                                                   \
    (NIBBLE(m, 1) | NIBBLE(m, 2) | NIBBLE(m, 3) | NIBBLE(m, 4) | NIBBLE(m, 5) | NIBBLE(m, 6) |     \
     NIBBLE(m, 7))
#define FOR_4(f, m) f(m), f((m) + 1), f((m) + 2), f((m) + 3)
#define FOR_16(f, m) FOR_4(f, m), FOR_4(f, (m) + 4), FOR_4(f, (m) + 8), FOR_4(f, (m) + 12)
#define FOR_64(f, m) FOR_16(f, m), FOR_16(f, (m) + 16), FOR_16(f, (m) + 32), FOR_16(f, (m) + 48)
#define FOR_256(f) FOR_64(f, 0U), FOR_64(f, 64U), FOR_64(f, 128U), FOR_64(f, 192U)
static const uint32_t compress_orders[256] = {FOR_256(ORDER)};

INLINE ivec permuted(ivec v, uint32_t nibbles) {
    const __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32((int)nibbles),
                                            _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return (ivec)_mm256_permutevar8x32_epi32((__m256i)v, order);
}

INLINE ivec ivec_compress(mask m, ivec v) {
    return permuted(v, compress_orders[_mm256_movemask_ps((__m256)m)]);
}

#if REAL_BITS == 32
INLINE vec folded(bool takes_maximum, vec a, vec b) {
    return takes_maximum ? vec_max(a, b) : a + b;
}

/* Each stage of the transposition halves the vectors for the next. */
#define HAS_FOLD_ROWS
INLINE vec vec_fold_rows(bool takes_maximum, const vec *rows) {
    vec v[4];
    UNROLL
    for (int64_t i = 0; i < 4; i++)
        v[i] = folded(takes_maximum, OP(unpacklo)(rows[2 * i], rows[2 * i + 1]),
                      OP(unpackhi)(rows[2 * i], rows[2 * i + 1]));
    UNROLL
    for (int64_t i = 0; i < 2; i++)
        v[i] = folded(takes_maximum, OP(shuffle)(v[2 * i], v[2 * i + 1], 0x44),
                      OP(shuffle)(v[2 * i], v[2 * i + 1], 0xee));
    return folded(takes_maximum, OP(blend)(v[0], v[1], 0xf0), OP(permute2f128)(v[0], v[1], 0x21));
}

/* If gcc 12 sees where a mask came from, it turns each AND with the mask into a blend. */
#define HAS_MASK_PIN
INLINE mask mask_pinned(mask m) {
    __asm__("" : "+x"(m));
    return m;
}

#define HAS_LOOKUP
INLINE ivec ivec_lookup(const lane_int *table, ivec index) {
    return (ivec)_mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)table),
                                             (__m256i)index);
}
#endif
