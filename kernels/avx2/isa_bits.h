#pragma once

INLINE uint64_t nonzero_bytes(const uint8_t *bytes) {
    uint64_t zeros = 0;
    UNROLL
    for (int i = 0; i < 64; i += 32) {
        const __m256i v = _mm256_loadu_si256((const __m256i *)(bytes + i));
        zeros |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(v, (__m256i){0})) << i;
    }
    return ~zeros;
}

/* Packing keeps to each half of a vector, which a permutation undoes. */
INLINE void store_truths(uint8_t *to, const mask *m) {
    const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)m[0], (__m256i)m[1]),
                                              _mm256_packs_epi32((__m256i)m[2], (__m256i)m[3]));
    const vec ordered = (vec)permuted((ivec)packed, 0x73625140);
#if REAL_BITS == 32
    _mm256_storeu_si256((__m256i *)to, _mm256_abs_epi8((__m256i)ordered));
#else
    const __m128i halved = _mm_packs_epi16((__m128i)low_half(ordered), (__m128i)high_half(ordered));
    _mm_storeu_si128((__m128i *)to, _mm_abs_epi8(halved));
#endif
}

INLINE mask mask_of_bits(unsigned bits) {
    const ivec each = 1 << ivec_iota();
    return ivec_eq((lane_int)bits & each, each);
}

/* For each mask of eight 32-bit lanes, how many true lanes lie below each, a nibble each. */
#define RANK(m, i) ((unsigned)__builtin_popcount((m) & ((1U << (i)) - 1)) << 4 * (i))
#define RANKS(m)                                                                                   \
    (RANK(m, 1) | RANK(m, 2) | RANK(m, 3) | RANK(m, 4) | RANK(m, 5) | RANK(m, 6) | RANK(m, 7))
static const uint32_t expand_orders[256] = {FOR_256(RANKS)};

/* A 64-bit lane is two of the tables'. */
INLINE unsigned table_index(unsigned bits) {
    static const uint8_t doubled[] = {0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
                                      0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff};
    return REAL_BITS == 32 ? bits : doubled[bits];
}

INLINE ivec ivec_pack(unsigned bits, ivec v) {
    return permuted(v, compress_orders[table_index(bits)]);
}

INLINE ivec ivec_unpack(unsigned bits, ivec v) {
    return permuted(v, expand_orders[table_index(bits)]);
}

#if REAL_BITS == 32
#define HAS_NARROW_LANES
INLINE ivec load_narrow(const void *from, int size) {
    return (ivec)(size == 1 ? _mm256_cvtepu8_epi32(_mm_loadu_si64(from))
                            : _mm256_cvtepu16_epi32(_mm_loadu_si128(from)));
}

/* The lanes have to fit, since packing saturates. */
INLINE void store_narrow(void *to, int size, ivec v) {
    const __m128i shorts = _mm_packus_epi32((__m128i)low_half((vec)v), (__m128i)high_half((vec)v));
    if (size == 1)
        _mm_storeu_si64(to, _mm_packus_epi16(shorts, shorts));
    else
        _mm_storeu_si128(to, shorts);
}

/* One shuffle in place of a widening and a shift. An index of -1 gives a byte of 0. */
#define HAS_BFLOAT16_LOAD
INLINE vec load_bfloat16(const uint16_t *from) {
    const ivec pairs = (ivec_iota() * 0x0202 + 0x0100) << 16 | 0xffff;
    return (vec)_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from)), (__m256i)pairs);
}

#define HAS_FLOAT16
INLINE vec load_float16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE void store_float16(uint16_t *to, vec v) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#endif
