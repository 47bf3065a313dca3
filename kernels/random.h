/* The random numbers of everything that samples. */
#pragma once

#include <stdint.h>

/* Output number `index` of SplitMix64 (Steele, Lea and Flood), which can be computed without the
 * outputs before it. */
static inline uint64_t random_bits(uint64_t seed, int64_t index) {
    uint64_t z = seed + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* The same as a number from 0 up to, but without, 1. */
static inline double random_fraction(uint64_t seed, int64_t index) {
    return (double)(random_bits(seed, index) >> 11) * 0x1p-53;
}

/* The index at which the running sum of `shares`, which add up to about 1, passes `fraction`. It is
 * never one whose share is 0. */
static inline int64_t draw_in_proportion(const double *shares, int64_t count, double fraction) {
    int64_t drawn = 0;
    for (int64_t i = 0; i < count && fraction >= 0; i++) {
        drawn = shares[i] > 0 ? i : drawn;
        fraction -= shares[i];
    }
    return drawn;
}
