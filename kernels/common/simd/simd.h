/* The contract that each kernels/<isa>/isa.h fulfils, and the functions that are built on it.
 *
 * A `vec` is LANES reals, an `ivec` is as many lane_ints, and a `mask` is as many truth values.
 * `vec` and `ivec` are GCC vector types: they take C's operators and subscripts, and a cast between
 * them keeps the bits. HAS_FMA and VECTOR_REGISTERS describe the ISA. tests/simd checks every
 * function here against scalar code.
 */
#pragma once

#include "isa.h"
#include "simd/math_library.h"

// NOLINTBEGIN(readability-redundant-declaration)

/* Load or store the first `count` (1 ... LANES) lanes, and touch no other byte. A load takes the
 * other lanes from `rest`. */
INLINE vec vec_load_first(const real *from, int count, vec rest);
INLINE void vec_store_first(real *to, int count, vec v);

#ifdef HAS_FLOAT_ACCESS
/* The same for floats in memory, whatever the precision. A load gives 0 in the other lanes. */
INLINE vec vec_load_floats(const float *from, int count);
INLINE void vec_store_floats(float *to, int count, vec v);
#endif

/* columns[j][i] = from[i * stride + j], for a square of LANES. */
INLINE void vec_load_transposed(const real *from, int64_t stride, vec *columns);

/* a * b + c, rounded once if HAS_FMA. HAS_ACCUMULATING_FMA says that the instruction can only
 * overwrite c, so a c that is needed again has to be copied. */
INLINE vec vec_fma(vec a, vec b, vec c);

/* NaN if b is NaN. If only a is, the result is NaN or b, depending on the ISA. */
INLINE vec vec_max(vec a, vec b);
INLINE vec vec_min(vec a, vec b);

INLINE vec vec_sqrt(vec v);
INLINE vec vec_floor(vec v);

/* If SLEEF has code for the ISA, the macro SLEEF_SUFFIXED(name, ulps) completes the name of one of
 * its functions: see math_library.h. */

/* HAS_COSTLY_SPLAT says that vec_splat() of a number in memory takes one of the pipes that do the
 * arithmetic, which vec_load() does not. */

/* Horizontal reductions. The sum goes by a fixed balanced tree; the maximum may drop a NaN. */
INLINE real vec_sum_lanes(vec v);
INLINE real vec_max_lanes(vec v);

/* As in C: a NaN makes eq, lt and le false, and ne and not_le true. */
INLINE mask vec_eq(vec a, vec b);
INLINE mask vec_ne(vec a, vec b);
INLINE mask vec_lt(vec a, vec b);
INLINE mask vec_le(vec a, vec b);
INLINE mask vec_not_le(vec a, vec b);
INLINE mask vec_either_nan(vec a, vec b);

/* m ? a : b, and m ? a : +0, keeping every bit. */
INLINE vec vec_select(mask m, vec a, vec b);
INLINE vec vec_keep(mask m, vec a);

INLINE mask mask_and(mask a, mask b);
INLINE mask mask_or(mask a, mask b);
INLINE mask mask_not(mask m);
INLINE bool mask_any(mask m);
INLINE int mask_count(mask m);
/* Lane i is bit i. */
INLINE unsigned mask_bits(mask m);

INLINE mask ivec_eq(ivec a, ivec b);
INLINE mask ivec_gt(ivec a, ivec b);
INLINE ivec ivec_max(ivec a, ivec b);
INLINE ivec ivec_min(ivec a, ivec b);
/* m ? v + 1 : v */
INLINE ivec ivec_increment(mask m, ivec v);
/* The true lanes, in order, moved to the front. The rest are unspecified. */
INLINE ivec ivec_compress(mask m, ivec v);

#ifdef HAS_SCALE
/* v 2^floor(n), rounded once. */
INLINE vec vec_scale(vec v, vec n);
#endif

#ifdef HAS_MANTISSA
/* floor(log2 |v|), which is infinite for 0 and the infinities. */
INLINE vec vec_exponent(vec v);
/* v times the power of 2 that brings it into [3/4, 3/2). 1 for 0 and +inf, and NaN below 0. */
INLINE vec vec_mantissa(vec v);
#endif

#ifdef HAS_STREAM
/* A non-temporal store to an aligned address. Other threads see it after end_streaming(). */
INLINE void vec_stream(real *to, vec v);
INLINE void end_streaming(void);
#endif

#ifdef HAS_LOOKUP
/* table[index & 7], where that is one instruction. */
INLINE ivec ivec_lookup(const lane_int *table, ivec index);
#endif

#ifdef HAS_FOLD_ROWS
/* Lane i is the sum, or the maximum, of the lanes of rows[i], for a square of LANES. */
INLINE vec vec_fold_rows(bool takes_maximum, const vec *rows);
#endif

#ifdef HAS_WIDE_LOOKUP
/* table[index % (2 LANES)], for an aligned table. */
INLINE vec vec_lookup(const real *table, ivec index);
#endif

#ifdef HAS_SHIFT_IN
/* Returns 2 * bits + t, where t is 1 if a <= b holds in all lanes, or, if `negated`, in no lane.
 * Only for an ISA whose vector is a cache line. */
INLINE uint64_t shift_in_all_le(uint64_t bits, bool negated, vec a, vec b);
#endif

#ifdef HAS_FRACTIONAL_POWERS
/* 2^(i / (2 LANES)), correctly rounded, where i is steps % (2 LANES). */
INLINE vec vec_fractional_power(ivec steps);
#endif

// NOLINTEND(readability-redundant-declaration)

enum {
    LANES = sizeof(vec) / sizeof(real),
    CACHE_LINE_VECTORS = 64 / sizeof(vec),
    CACHE_LINE_REALS = 64 / sizeof(real)
};

/* The generic ISA does without some second copies of a loop. Few CPUs run it, and without an FMA
 * one vector of a long formula fills the registers, so that unrolling gains little. */
enum { FAVOURS_SIZE = !HAS_FMA, LIGHT_UNROLLING = FAVOURS_SIZE ? 1 : 2 };

typedef lane_uint uvec __attribute__((vector_size(sizeof(vec))));
typedef real unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(real))));
typedef lane_int unaligned_ivec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(real))));

INLINE vec vec_load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void vec_store(real *to, vec v) { *(unaligned_vec *)to = v; }
INLINE ivec ivec_load(const lane_int *from) { return *(const unaligned_ivec *)from; }
INLINE void ivec_store(lane_int *to, ivec v) { *(unaligned_ivec *)to = v; }

INLINE vec vec_zero(void) { return (vec){0}; }
INLINE vec vec_splat(real x) { return x - vec_zero(); } /* x + 0 would lose the sign of -0 */
INLINE ivec ivec_splat(lane_int x) { return x + (ivec){0}; }

INLINE ivec ivec_iota(void) {
    static const lane_int lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return ivec_load(lanes);
}

INLINE mask mask_first(int64_t count) { return ivec_gt(ivec_splat((lane_int)count), ivec_iota()); }
INLINE bool mask_all(mask m) { return !mask_any(mask_not(m)); }
INLINE mask vec_is_nan(vec v) { return vec_either_nan(v, v); }
INLINE mask vec_nonzero(vec v) { return vec_ne(v, vec_zero()); }
INLINE vec vec_abs(vec v) { return (vec)((ivec)v & LANE_INT_MAX); }
INLINE mask is_finite(vec v) { return vec_lt(vec_abs(v), vec_splat(REAL_INF)); }
INLINE vec vec_log(vec v) { return FROM_LIBRARY(log, u10, v); }
INLINE ivec ivec_select(mask m, ivec a, ivec b) { return (ivec)vec_select(m, (vec)a, (vec)b); }

/* copysign(), for a `magnitude` whose sign bit is clear. */
INLINE vec vec_with_sign(vec magnitude, vec sign) {
    return (vec)((ivec)magnitude | ((ivec)sign & ~LANE_INT_MAX));
}

#ifndef HAS_STREAM
INLINE void vec_stream(real *to, vec v) { vec_store(to, v); }
INLINE void end_streaming(void) {}
#endif

#ifndef HAS_FLOAT_ACCESS
typedef float stored_floats __attribute__((vector_size(LANES * sizeof(float)), aligned(4)));

INLINE vec vec_load_floats(const float *from, int count) {
    if (count == LANES)
        return __builtin_convertvector(*(const stored_floats *)from, vec);
    vec v = vec_zero();
    for (int i = 0; i < count; i++)
        v[i] = from[i];
    return v;
}

INLINE void vec_store_floats(float *to, int count, vec v) {
    if (count == LANES)
        *(stored_floats *)to = __builtin_convertvector(v, stored_floats);
    for (int i = 0; i < count && count < LANES; i++)
        to[i] = (float)v[i];
}
#endif

#ifndef HAS_PIN
/* v, kept in a register. gcc 12 would load a 512-bit vector again for each use. */
INLINE vec vec_pinned(vec v) { return v; }
#endif

#ifndef HAS_MASK_PIN
/* m, with its origin hidden from the compiler, for a mask that a loop uses again and again. */
INLINE mask mask_pinned(mask m) { return m; }
#endif

#ifndef HAS_DROP
/* m ? +0 : a */
INLINE vec vec_drop(mask m, vec a) { return vec_keep(mask_not(m), a); }
#endif

#ifndef HAS_KEEP_UNLESS_ZERO
/* +0 where the weight is +0, and `a` where it is positive. */
INLINE vec vec_keep_unless_zero(vec weight, vec a) { return vec_keep(vec_nonzero(weight), a); }
#endif

/* As vec_load_first and vec_store_first, where `count` is often LANES or more. */
INLINE vec vec_load_upto(const real *from, int64_t count, vec rest) {
    return count >= LANES ? vec_load(from) : vec_load_first(from, (int)count, rest);
}

INLINE void vec_store_upto(real *to, int64_t count, vec v) {
    if (count >= LANES)
        vec_store(to, v);
    else
        vec_store_first(to, (int)count, v);
}

#ifndef HAS_GATHER
/* base[offsets[i]] in lane i, by scalar loads: the gather instructions are microcoded on Zen, and
 * on Intel cores with the fix for Downfall. */
INLINE vec vec_gather(const real *base, const lane_int *offsets) {
    vec v = vec_zero();
    UNROLL
    for (int i = 0; i < LANES; i++)
        v[i] = base[offsets[i]];
    return v;
}
#endif

/* Stores lanes that scalar code is about to read, and keeps the compiler from extracting them one
 * by one instead, which takes longer. */
INLINE void ivec_spill(lane_int *to, ivec v) {
    ivec_store(to, v);
    __asm__("" : "+m"(*(unaligned_ivec *)to));
}

/* The address is an integer because it may lie outside every object. */
INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3); // NOLINT(performance-no-int-to-ptr)
}
