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

/* A bit for each of 64 bytes. */
INLINE uint64_t nonzero_bytes(const uint8_t *bytes);

/* A byte of 1 or 0 for each lane of four masks. */
INLINE void store_truths(uint8_t *to, const mask *m);

INLINE mask mask_of_bits(unsigned bits);

/* The lanes of the set bits, in order, moved to the front; and its inverse. The other lanes are
 * unspecified. */
INLINE ivec ivec_pack(unsigned bits, ivec v);
INLINE ivec ivec_unpack(unsigned bits, ivec v);

// NOLINTEND(readability-redundant-declaration)

/* The ISAs with few lanes have no quick population count. */
INLINE int count_lanes(unsigned bits) {
    return LANES <= 4 ? (int)(0x4332322132212110U >> 4 * bits & 7) : __builtin_popcount(bits);
}

#ifndef HAS_NARROW_LANES
/* LANES elements of 1 or 2 bytes, one to a lane. */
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
