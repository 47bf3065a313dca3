/* What a reduction keeps for each line: its state between blocks, and its results. */
#pragma once

#include "kernels/reduce.h"
#include "preconditions.h"
#include "simd/simd.h"

/* The index, in vectors, of the first field for the LANES lines that include `line`. */
INLINE int64_t state_offset(int64_t line, int fields) {
    return (int64_t)((uint64_t)line / LANES) * fields;
}

INLINE real *state_lane(vec *state, int fields, int64_t line, int field) {
    return (real *)(state + state_offset(line, fields) + field) + (uint64_t)line % LANES;
}

INLINE void fill_field(vec *state, int fields, int64_t lines, int field, real value) {
    for (int64_t line = 0; line < lines; line += LANES)
        state[state_offset(line, fields) + field] = vec_splat(value);
}

/* Loads a state as a step of reduce/walk.h sees it: for ROWS, the fields of `line` in every lane;
 * for COLUMNS, one line in each lane. The compiler drops the fields that the step does not use. */
INLINE void view_state(form f, const vec *group, int fields, int64_t line, vec *view) {
    UNROLL
    for (int i = 0; i < fields; i++)
        view[i] =
            f == ROWS ? vec_splat(((const real *)&group[i])[(uint64_t)line % LANES]) : group[i];
}

/* The values of up to LANES lines from `line` on, out of `lines`; 0 if the series is absent. */
INLINE vec series_load(series s, int64_t line, int64_t lines) {
    if (!s.data)
        return vec_zero();
    const real *from = (const real *)s.data + line * s.stride;
    if (s.stride == 1)
        return vec_load_upto(from, lines - line, vec_zero());
    vec v = vec_zero();
    for (int i = 0; i < least(lines - line, LANES); i++)
        v[i] = from[i * s.stride];
    return v;
}

INLINE void series_store(series s, int64_t line, int64_t lines, vec v) {
    real *target = (real *)s.data + line * s.stride;
    if (s.stride == 1) {
        vec_store_upto(target, lines - line, v);
        return;
    }
    for (int i = 0; i < least(lines - line, LANES); i++)
        target[i * s.stride] = v[i];
}

INLINE series line_of(plane p, int64_t line) {
    return (series){(real *)p.data + line * p.line_stride, p.step};
}

INLINE void store_result(const results *to, int component, int64_t line, int64_t lines, vec v) {
    const series s = to->values[component];
    series_store(s, line, lines, to->accumulate ? v + series_load(s, line, lines) : v);
}

/* Compensated summation, by Dekker's fast two-sum. The sum is sum[0] + sum[1], where sum[1]
 * collects the rounding errors of sum[0]; the error is captured exactly if |sum[0]| >= |term|.
 * Without compensation, a line with one large term and a long flat tail is wrong by about its
 * length in ULPs. */

INLINE void sum_add(vec *sum, vec term) {
    const vec high = sum[0] + term;
    sum[1] += term - (high - sum[0]);
    sum[0] = high;
}

/* The value of a compensated sum. If sum[0] is infinite, sum[1] is meaningless and is left out. */
INLINE vec sum_value(const vec *sum) {
    const vec total = sum[0] + sum[1];
    return vec_select(vec_is_nan(total), sum[0], total);
}

/* Adds up the lanes of a compensated sum with about one rounding. Each lane is split into a
 * multiple of 2^-8 and a small remainder. The largest term is usually near 1, so the multiples add
 * up exactly. */
INLINE real sum_across_lanes(const vec *sum) {
    const vec rounder = vec_splat(BY_PRECISION(0x1.8p15F, 0x1.8p44));
    const vec whole = (sum[0] + rounder) - rounder, rest = (sum[0] - whole) + sum[1];
    return vec_sum_lanes(whole) + vec_sum_lanes(vec_keep(vec_eq(rest, rest), rest));
}

/* Lane i of the result folds the lanes of rows[i]. */
INLINE vec across_lanes(bool takes_maximum, const vec *rows) {
#ifdef HAS_FOLD_ROWS
    return vec_fold_rows(takes_maximum, rows);
#else
    vec v[LANES];
    vec_load_transposed((const real *)rows, LANES, v);
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++)
            v[i] = takes_maximum ? vec_max(v[i], v[i + half]) : v[i] + v[i + half];
    }
    return v[0];
#endif
}

/* A state that is one compensated sum. */
enum { SUM_FIELDS = 2 };

static inline void merge_sums(void *earlier, const void *later, int64_t lines) {
    assert(can_merge(earlier, later, lines));
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += SUM_FIELDS, b += SUM_FIELDS)
        sum_add(a, sum_value(b));
}

/* a * b, where 0 times anything is 0, even times inf or NaN. For products with a weight or an
 * upstream gradient. */
INLINE vec times(vec a, vec b) { return vec_keep(mask_and(vec_nonzero(a), vec_nonzero(b)), a * b); }
