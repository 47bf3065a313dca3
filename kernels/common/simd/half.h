/* Loading and storing 16-bit floats, in float32 only. A store rounds to nearest even, and a NaN
 * stays a NaN. Neither depends on whether subnormals are flushed. */
#pragma once

#include "kernels/kernels.h"
#include "simd/bit_lanes.h"

#ifndef HAS_FLOAT16 /* an ISA that has these as instructions defines them in isa_bits.h */
enum { DROPPED_BITS = 23 - 10, EXPONENT_GAP = (127 - 15) << 23 };

INLINE vec load_float16(const uint16_t *from) {
    const ivec bits = load_narrow(from, 2), magnitude = bits & 0x7fff;
    const ivec special = ivec_select(ivec_gt(magnitude, ivec_splat(0x7bff)),
                                     ivec_splat(2 * EXPONENT_GAP), ivec_splat(EXPONENT_GAP));
    const vec value = vec_select(ivec_gt(magnitude, ivec_splat(0x3ff)),
                                 (vec)((magnitude << DROPPED_BITS) + special),
                                 __builtin_convertvector(magnitude, vec) * 0x1p-24F);
    return vec_with_sign(value, (vec)((uvec)bits << 16));
}

INLINE void store_float16(uint16_t *to, vec v) {
    const vec size = vec_abs(v);
    const uvec bits = (uvec)size, half_a_place = 0xfff + (bits >> DROPPED_BITS & 1);
    const ivec normal = (ivec)((bits - EXPONENT_GAP + half_a_place) >> DROPPED_BITS);
    /* The last place of 0.5 is that of a subnormal float16, so the addition rounds. */
    const ivec subnormal = (ivec)(size + 0.5F) - (ivec)vec_splat(0.5F);
    const ivec rounded = ivec_select(vec_lt(size, vec_splat(0x1p-14F)), subnormal,
                                     ivec_min(normal, ivec_splat(0x7c00)));
    const ivec sign = (ivec)((uvec)v >> 16 & 0x8000);
    store_narrow(to, 2, ivec_select(vec_is_nan(v), ivec_splat(0x7e00), rounded) | sign);
}
#endif

#ifndef HAS_BFLOAT16_LOAD
INLINE vec load_bfloat16(const uint16_t *from) { return (vec)((uvec)load_narrow(from, 2) << 16); }
#endif

INLINE void store_bfloat16(uint16_t *to, vec v) {
    const uvec bits = (uvec)v, rounded = bits + (0x7fff + (bits >> 16 & 1));
    store_narrow(to, 2,
                 (ivec)((uvec)vec_select(vec_is_nan(v), vec_splat(NAN), (vec)rounded) >> 16));
}

INLINE vec load_half_floats(half_format format, const uint16_t *from) {
    return format == BFLOAT16 ? load_bfloat16(from) : load_float16(from);
}

INLINE void store_half_floats(half_format format, uint16_t *to, vec v) {
    if (format == BFLOAT16)
        store_bfloat16(to, v);
    else
        store_float16(to, v);
}
