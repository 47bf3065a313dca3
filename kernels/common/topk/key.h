/* Top-k's order as integer *keys*: the better of two values has the larger key, and ties have equal
 * keys.
 *
 * A key is the bits of the value's magnitude, negated for a negative value, so -0 and +0 both have
 * the key 0. All NaNs share the key just above that of +inf. For `smallest`, keys are negated.
 */
#pragma once

#include "simd/simd.h"

#include <string.h>

#define KEY_NAN (((lane_int)(2 * EXPONENT_BIAS + 1) << MANTISSA_BITS) + 1)
/* Worse than every value: the key of padding. */
#define KEY_NONE (-KEY_NAN - 1)

INLINE ivec keys_of(vec x, bool smallest) {
    const ivec magnitude = ivec_min((ivec)vec_abs(x), ivec_splat(KEY_NAN));
    const mask negative = vec_lt(x, vec_zero());
    return smallest ? ivec_select(negative, magnitude, -magnitude)
                    : ivec_select(negative, -magnitude, magnitude);
}

INLINE lane_int key_of(const real *x, bool smallest) {
    lane_int bits;
    memcpy(&bits, x, sizeof bits);
    const lane_int magnitude = bits & LANE_INT_MAX, sign = bits >> (REAL_BITS - 1);
    const lane_int key = UNLIKELY(magnitude >= KEY_NAN) ? KEY_NAN : (magnitude ^ sign) - sign;
    return smallest ? -key : key;
}

/* The value that has this key, in every lane; NaN for KEY_NONE. */
INLINE vec value_of(lane_int key, bool smallest) {
    const vec magnitude = (vec)ivec_splat(key < 0 ? -key : key);
    return (key < 0) != smallest ? -magnitude : magnitude;
}

/* The value for the places of a result that no entry fills. */
INLINE real padding_value(bool smallest) { return smallest ? REAL_INF : -REAL_INF; }
