/* The scalar types of the precision being compiled, which REAL_BITS selects. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if REAL_BITS == 32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define BY_PRECISION(f32, f64) f32
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define BY_PRECISION(f32, f64) f64
#endif

#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)
#define REAL_MIN BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define REAL_INF BY_PRECISION(HUGE_VALF, HUGE_VAL)
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define LANE_INT_MAX BY_PRECISION(INT32_MAX, INT64_MAX)

#define LN2 ((real)0x1.62e42fefa39efp-1)
#define LOG2_E ((real)0x1.71547652b82fep0)
/* ln 2 = LN2_HIGH + LN2_LOW. LN2_HIGH ends in enough zero bits that n * LN2_HIGH is exact for every
 * exponent n (Cody and Waite's range reduction). */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1F, 0x1.62e42fefa38p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20F, 0x1.ef35793c7673p-45)

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* UNROLL is for loops over arrays of registers, whose bounds are constant once inlined. */
#if defined(DIOID_NO_FORCED_INLINING) /* unoptimised and sanitized builds compile far sooner so */
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#endif
#define UNROLL_BY(count) _Pragma(AS_TEXT(GCC unroll count))
#define AS_TEXT(words) #words

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
