/* 128-bit vectors in portable C, which compilers map to SSE2 or whatever the baseline offers. */
#pragma once

#include "simd/real.h"

#define HAS_FMA 0
#define VECTOR_REGISTERS 16
#define EACH_LANE(i)                                                                               \
    UNROLL                                                                                         \
    for (int(i) = 0; (i) < (int)(sizeof(vec) / sizeof(real)); (i)++)

typedef real vec __attribute__((vector_size(16)));
typedef lane_int ivec __attribute__((vector_size(16)));
/* In 32-bit lanes at either precision: on SSE2, gcc 12 crashes on some logic of 64-bit masks. */
typedef int32_t mask __attribute__((vector_size(16)));

/* These two are a branch for each lane, and too large to stand at each use. */
#define OUT_OF_LINE static __attribute__((noinline, unused))

OUT_OF_LINE vec load_first_lanes(const real *from, int count, vec rest) {
    EACH_LANE(i) {
        if (i < count)
            rest[i] = from[i];
    }
    return rest;
}

OUT_OF_LINE void store_first_lanes(real *to, int count, vec v) {
    EACH_LANE(i) {
        if (i < count)
            to[i] = v[i];
    }
}

INLINE vec vec_load_first(const real *from, int count, vec rest) {
    return load_first_lanes(from, count, rest);
}

INLINE void vec_store_first(real *to, int count, vec v) { store_first_lanes(to, count, v); }

INLINE void vec_load_transposed(const real *from, int64_t stride, vec *columns) {
    EACH_LANE(j) {
        vec column = {0};
        EACH_LANE(i) { column[i] = from[i * stride + j]; }
        columns[j] = column;
    }
}

INLINE mask vec_eq(vec a, vec b) { return (mask)(a == b); }
INLINE mask vec_ne(vec a, vec b) { return (mask)(a != b); }
INLINE mask vec_lt(vec a, vec b) { return (mask)(a < b); }
INLINE mask vec_le(vec a, vec b) { return (mask)(a <= b); }
INLINE mask vec_not_le(vec a, vec b) { return ~vec_le(a, b); }
INLINE mask vec_either_nan(vec a, vec b) { return vec_ne(a, a) | vec_ne(b, b); }

INLINE vec vec_select(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE vec vec_keep(mask m, vec a) { return (vec)(m & (mask)a); }

INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }

/* gcc does not see that these selections are single instructions. */
#ifdef __SSE2__
#define OP(name) BY_PRECISION(__builtin_ia32_##name##ps, __builtin_ia32_##name##pd)
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }
#else
INLINE vec vec_max(vec a, vec b) { return vec_select(vec_lt(b, a), a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(vec_lt(a, b), a, b); }
#endif

INLINE vec vec_sqrt(vec v) {
    EACH_LANE(i) { v[i] = BY_PRECISION(sqrtf, sqrt)(v[i]); }
    return v;
}

/* From `whole` up, all numbers are whole, so adding it rounds. */
INLINE vec vec_floor(vec v) {
    const vec whole = (vec){0} + BY_PRECISION(0x1p23F, 0x1p52), one = (vec){0} + 1;
    const ivec sign = (ivec)v & ~LANE_INT_MAX;
    const vec size = (vec)((ivec)v ^ sign), nearest = (vec)((ivec)(size + whole - whole) | sign);
    return vec_select(vec_lt(size, whole), nearest - vec_keep(vec_lt(v, nearest), one), v);
}

INLINE real vec_sum_lanes(vec v) {
    return BY_PRECISION((v[0] + v[2]) + (v[1] + v[3]), v[0] + v[1]);
}

INLINE real vec_max_lanes(vec v) {
    real best = v[0];
    EACH_LANE(i) { best = best > v[i] ? best : v[i]; }
    return best;
}

INLINE mask mask_and(mask a, mask b) { return a & b; }
INLINE mask mask_or(mask a, mask b) { return a | b; }
INLINE mask mask_not(mask m) { return ~m; }

INLINE int mask_count(mask m) {
    int count = 0;
    EACH_LANE(i) { count -= (int)((ivec)m)[i]; }
    return count;
}

#ifdef __SSE2__
INLINE unsigned mask_bits(mask m) { return (unsigned)OP(movmsk)((vec)m); }
INLINE bool mask_any(mask m) { return mask_bits(m) != 0; }
#else
INLINE unsigned mask_bits(mask m) {
    unsigned bits = 0;
    EACH_LANE(i) { bits |= (unsigned)((ivec)m)[i] & 1U << i; }
    return bits;
}

INLINE bool mask_any(mask m) {
    typedef int64_t halves __attribute__((vector_size(16)));
    return (((halves)m)[0] | ((halves)m)[1]) != 0;
}
#endif

#if defined(__SSE2__) && REAL_BITS == 64
/* SSE2 compares only 32-bit integers, and gcc would move each lane to a scalar register. */
INLINE mask ivec_eq(ivec a, ivec b) {
    const mask halves = (mask)a == (mask)b;
    return halves & (mask){halves[1], halves[0], halves[3], halves[2]};
}

/* The upper halves decide. If they are equal, the upper half of b - a is the borrow of the lower.
 */
INLINE mask ivec_gt(ivec a, ivec b) {
    typedef uint64_t wrapping __attribute__((vector_size(16)));
    const mask borrow = (mask)((wrapping)b - (wrapping)a);
    const mask upper = ((mask)a > (mask)b) | (((mask)a == (mask)b) & borrow);
    return (mask){upper[1], upper[1], upper[3], upper[3]};
}
#else
INLINE mask ivec_eq(ivec a, ivec b) { return (mask)(a == b); }
INLINE mask ivec_gt(ivec a, ivec b) { return (mask)(a > b); }
#endif

INLINE ivec ivec_max(ivec a, ivec b) { return b ^ ((ivec)ivec_gt(a, b) & (a ^ b)); }
INLINE ivec ivec_min(ivec a, ivec b) { return a ^ ((ivec)ivec_gt(a, b) & (a ^ b)); }
INLINE ivec ivec_increment(mask m, ivec v) { return v - (ivec)m; }

/* Closes the gaps from the top down, so that everything stays in registers. */
INLINE ivec ivec_compress(mask m, ivec v) {
#if REAL_BITS == 32
    ivec down = {v[1], v[2], v[3], v[3]};
    v = (ivec)vec_select((mask){-1, -1, m[2], -1}, (vec)v, (vec)down);
    down = (ivec){v[1], v[2], v[3], v[3]};
    v = (ivec)vec_select((mask){-1, m[1], m[1], -1}, (vec)v, (vec)down);
    down = (ivec){v[1], v[2], v[3], v[3]};
    return (ivec)vec_select((mask){m[0], m[0], m[0], m[0]}, (vec)v, (vec)down);
#else
    return (ivec)vec_select(m, (vec)v, (vec)(ivec){v[1], v[1]});
#endif
}
