/* Sizes of elements that are moved without arithmetic. They are as wide as a real, or in float32's
 * tables also 1 or 2 bytes. */
#pragma once

#include "simd/real.h"

#include <string.h>

/* Calls function(size, ...) with `size` as a constant, so that an inline function is compiled once
 * for each size. */
#define WITH_CONSTANT_SIZE(function, size, ...)                                                    \
    (REAL_BITS == 32 && (size) == 1   ? function(1, __VA_ARGS__)                                   \
     : REAL_BITS == 32 && (size) == 2 ? function(2, __VA_ARGS__)                                   \
                                      : function(sizeof(real), __VA_ARGS__))

INLINE lane_int load_element(const void *from, int size) {
    return size == 1   ? *(const uint8_t *)from
           : size == 2 ? *(const uint16_t *)from
                       : *(const lane_int *)from;
}
