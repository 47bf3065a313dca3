/* The scalar types of the precision being compiled, which REAL_BITS selects. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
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
#define REAL_INF BY_PRECISION(HUGE_VALF, HUGE_VAL)
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define LANE_INT_MAX BY_PRECISION(INT32_MAX, INT64_MAX)

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* UNROLL is for loops over arrays of registers, whose bounds are constant once inlined. */
#if defined(DIOID_SANITIZED) /* instrumenting it all inlined takes ten minutes */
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
