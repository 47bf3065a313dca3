/* The contract that each kernels/<isa>/isa_bits.h fulfils: vectors under masks that are held as
 * bits, with lane i as bit i. The bits past the last lane are 0. */
#pragma once

#include "simd/simd.h"

#include <string.h>

/* Elements that are narrower than a lane. */
typedef uint8_t byte_lanes __attribute__((vector_size(LANES), aligned(1)));
typedef uint16_t short_lanes __attribute__((vector_size(2 * LANES), aligned(2)));

#include "isa_bits.h"

// NOLINTBEGIN(readability-redundant-declaration)

/* Bit i is set if bytes[i] != 0, for 64 bytes. */
INLINE uint64_t nonzero_bytes(const uint8_t *bytes);

/* Writes 4 * LANES bytes: 1 or 0 for each lane of m[0] to m[3]. */
INLINE void store_truths(uint8_t *to, const mask *m);

INLINE mask mask_of_bits(unsigned bits);

/* ivec_pack() moves the lanes whose bit is set to the front, in order. ivec_unpack() is its
 * inverse. The other lanes are unspecified. */
INLINE ivec ivec_pack(unsigned bits, ivec v);
INLINE ivec ivec_unpack(unsigned bits, ivec v);

// NOLINTEND(readability-redundant-declaration)

/* The number of set bits. The ISAs with up to four lanes have no quick population count, and look
 * it up in a constant of 16 nibbles. */
INLINE int count_lanes(unsigned bits) {
    return LANES <= 4 ? (int)(0x4332322132212110U >> 4 * bits & 7) : __builtin_popcount(bits);
}

#ifndef HAS_NARROW_LANES
/* Loads LANES elements of `size` 1 or 2 bytes, each zero-extended into a lane. */
INLINE ivec load_narrow(const void *from, int size) {
    return __builtin_convertvector(
        size == 1 ? __builtin_convertvector(*(const byte_lanes *)from, short_lanes)
                  : *(const short_lanes *)from,
        ivec);
}

INLINE void store_narrow(void *to, int size, ivec v) {
    const short_lanes shorts = __builtin_convertvector(v, short_lanes);
    if (size == 1)
        *(byte_lanes *)to = __builtin_convertvector(shorts, byte_lanes);
    else
        *(short_lanes *)to = shorts;
}
#endif
