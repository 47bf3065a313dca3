/* The log fold for short rows. Vectors run along the rows, so nothing is packed. One transposition
 * folds the lanes of LANES rows, where a fold of each row by itself would take longer than its
 * exps. Each stage runs over many rows before the next begins, so none waits for another's results.
 * The notation is that of log_domain.h.
 *
 * The peaks' weights are counted apart from the others. That keeps the digits of a mass near 1, and
 * lets so few terms do without a compensated sum. */
#pragma once

#include "reduce/log_domain.h"

enum { SHORT_ROW = 12 * LANES, ABREAST = LANES < 4 ? LANES : 4, ROWS_AT_ONCE = 4 * LANES };

/* These three take ABREAST rows, from the first of the plane `x` on. */

INLINE const real *row_at(plane x, int row) { return (const real *)x.data + row * x.line_stride; }

INLINE void find_peaks_abreast(plane x, int64_t length, vec *peaks) {
    vec peak[ABREAST];
    UNROLL
    for (int j = 0; j < ABREAST; j++) /* the last vector may overlap the others */
        peak[j] = vec_load(row_at(x, j) + length - LANES);
    for (int64_t i = 0; i + LANES < length; i += LANES) {
        UNROLL
        for (int j = 0; j < ABREAST; j++)
            peak[j] = vec_max(peak[j], vec_load(row_at(x, j) + i));
    }
    UNROLL
    for (int j = 0; j < ABREAST; j++)
        peaks[j] = peak[j];
}

typedef struct lane_sums {
    vec rest[ABREAST]; /* of each row's weights, without its peaks */
    ivec peaks;        /* of all rows together */
} lane_sums;

/* Adds `width` positions from `i` on. It reads before it writes, as the weights may replace x. */
INLINE void add_weights(bool keeps, plane x, plane kept, const real *shifts, int64_t i,
                        int64_t width, uintptr_t ahead, lane_sums *s) {
    exp_parts parts[ABREAST];
    mask is_peak[ABREAST];
    UNROLL
    for (int j = 0; j < ABREAST; j++) {
        const vec d = vec_load_upto(row_at(x, j) + i, width, vec_splat(-REAL_INF)) - shifts[j];
        prefetch((uintptr_t)(row_at(x, j) + i) + ahead);
        is_peak[j] = is_at_peak(d);
        s->peaks = ivec_increment(is_peak[j], s->peaks);
        parts[j] = exp_reduce(exp_clamp(d));
        if (!keeps)
            parts[j].scale = vec_drop(is_peak[j], parts[j].scale);
    }
    UNROLL
    for (int j = 0; j < ABREAST; j++) {
        if (keeps) {
            const vec e = exp_finish(parts[j]);
            vec_store_upto((real *)row_at(kept, j) + i, width, e);
            s->rest[j] += vec_drop(is_peak[j], e);
        } else {
            s->rest[j] = vec_fma(exp_polynomial(parts[j].r), parts[j].scale, s->rest[j]);
        }
    }
}

INLINE plane rows_from(plane p, int64_t first) {
    return (plane){(real *)p.data + first * p.line_stride, p.line_stride, 1};
}

/* For rows with ties or without a finite peak. Once the weights have replaced the scores, only a
 * peak's weight is sure to be 1, so `x` has to be the scores. */
static __attribute__((noinline)) vec count_peaks(plane x, int64_t length, const real *shifts) {
    vec counts[LANES];
    for (int row = 0; row < LANES; row++) {
        ivec count = ivec_splat(0);
        for (int64_t i = 0; i < length; i += LANES) {
            const vec score = vec_load_upto(row_at(x, row) + i, length - i, vec_splat(-REAL_INF));
            count = ivec_increment(is_at_peak(score - shifts[row]), count);
        }
        counts[row] = __builtin_convertvector(count, vec);
    }
    return across_lanes(false, counts);
}

/* Absorbs `count` rows from `first` on into `state`, which is theirs. They are whole vectors of
 * rows, and ROWS_AT_ONCE at most. With `keeps`, it leaves their weights in t->weights[0]. Returns
 * false if a score is +inf. */
INLINE bool absorb_short_rows(bool keeps, const tile *t, int64_t first, int64_t count, vec *state) {
    assert(t->form == ROWS && t->length >= LANES && t->length <= SHORT_ROW);
    assert(count % LANES == 0 && count <= ROWS_AT_ONCE);
    const int64_t length = t->length, whole = length & -(int64_t)LANES;
    const plane x = rows_from(t->in[0], first), kept = keeps ? rows_from(t->weights[0], first) : x;
    vec lanes[ROWS_AT_ONCE], peak_counts[ROWS_AT_ONCE / LANES];
    _Alignas(vec) real shifts[ROWS_AT_ONCE];
    for (int64_t row = 0; row < count; row += ABREAST)
        find_peaks_abreast(rows_from(x, row), length, lanes + row);
    mask infinite = mask_first(0), masked = infinite;
    for (int64_t row = 0; row < count; row += LANES) {
        const vec peak = state[state_offset(row, LOG_FIELDS) + PEAK] =
            across_lanes(true, lanes + row);
        infinite = mask_or(infinite, vec_eq(peak, vec_splat(REAL_INF)));
        masked = mask_or(masked, mask_not(is_finite(peak)));
        vec_store(shifts + row, shift_of(peak));
    }
    if (UNLIKELY(mask_any(infinite)))
        return false;
    const bool overwrites = keeps && kept.data == x.data;
    for (int64_t row = 0; row < count; row += LANES)
        peak_counts[row / LANES] =
            overwrites ? count_peaks(rows_from(x, row), length, shifts + row) : vec_splat(1);

    const uintptr_t ahead = (uintptr_t)x.line_stride * ROWS_AT_ONCE * sizeof(real);
    lane_sums s = {0};
    for (int64_t row = 0; row < count; row += ABREAST) {
        const plane own = rows_from(x, row), own_kept = rows_from(kept, row);
        for (int64_t i = 0; i < whole; i += LANES)
            add_weights(keeps, own, own_kept, shifts + row, i, LANES, ahead, &s);
        if (whole < length)
            add_weights(keeps, own, own_kept, shifts + row, whole, length - whole, ahead, &s);
        UNROLL
        for (int j = 0; j < ABREAST; j++)
            lanes[row + j] = s.rest[j], s.rest[j] = vec_zero();
    }

    const bool has_one_peak_each =
        !mask_any(masked) && vec_sum_lanes(__builtin_convertvector(s.peaks, vec)) == (real)count;
    for (int64_t row = 0; row < count; row += LANES) {
        const vec peaks = has_one_peak_each || overwrites
                              ? peak_counts[row / LANES]
                              : count_peaks(rows_from(x, row), length, shifts + row);
        set_mass(state + state_offset(row, LOG_FIELDS), peaks, across_lanes(false, lanes + row));
    }
    return true;
}
