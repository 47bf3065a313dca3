#pragma once

/* A carry sets the top bit of each byte that is not 0, and a product collects those. */
INLINE uint64_t nonzero_bytes(const uint8_t *bytes) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7fU;
    uint64_t bits = 0;
    UNROLL
    for (int i = 0; i < 64; i += 8) {
        uint64_t word;
        memcpy(&word, bytes + i, sizeof word);
        bits |= (((((word & low) + low) | word) & ~low) * 0x2040810204081U >> 56) << i;
    }
    return bits;
}

INLINE void store_truths(uint8_t *to, const mask *m) {
    typedef int32_t words __attribute__((vector_size(4 * sizeof(mask))));
    typedef int16_t shorts __attribute__((vector_size(2 * sizeof(mask))));
    typedef uint16_t byte_pairs __attribute__((vector_size(sizeof(mask))));
    typedef uint8_t bytes __attribute__((vector_size(sizeof(mask))));
    typedef uint8_t half_bytes __attribute__((vector_size(sizeof(mask) / 2)));
    words all;
    memcpy(&all, m, sizeof all);
    const bytes each = __builtin_convertvector(__builtin_convertvector(all, shorts), bytes) & 1;
    const half_bytes halved = __builtin_convertvector((byte_pairs)each, half_bytes);
    memcpy(to, REAL_BITS == 32 ? (const void *)&each : &halved, (size_t)4 * LANES);
}

INLINE mask mask_of_bits(unsigned bits) {
    const mask each = BY_PRECISION(((mask){1, 2, 4, 8}), ((mask){1, 1, 2, 2}));
    return ((int32_t)bits & each) == each;
}

INLINE ivec ivec_pack(unsigned bits, ivec v) { return ivec_compress(mask_of_bits(bits), v); }

/* Opens the gaps from the bottom up. */
INLINE ivec ivec_unpack(unsigned bits, ivec v) {
    const mask m = mask_of_bits(bits);
#if REAL_BITS == 32
    v = ivec_select((mask){m[0], m[0], m[0], m[0]}, v, (ivec){v[0], v[0], v[1], v[2]});
    v = ivec_select((mask){m[1], m[1], m[1], m[1]}, v, (ivec){v[0], v[1], v[1], v[2]});
    return ivec_select((mask){m[2], m[2], m[2], m[2]}, v, (ivec){v[0], v[1], v[2], v[2]});
#else
    return ivec_select((mask){m[0], m[0], m[0], m[0]}, v, (ivec){v[0], v[0]});
#endif
}
