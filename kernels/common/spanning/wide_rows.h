/* Rows of weights with exponents of their own (see structures/weights.h), which are only added,
 * multiplied and divided. Each may carry a *mean*: the derivative of its log along a quantity.
 *
 * A row has its mantissas, then `pitch` further on its exponents, and then its means. */
#pragma once

#include "math/log.h"
#include "structures/scores.h"
#include "structures/weights.h"

typedef struct row_form {
    int64_t pitch;
    bool has_means;
} row_form;

typedef struct dual {
    real mantissa, exponent, mean;
} dual;

static const dual NO_WEIGHT = {1, -REAL_INF}, UNIT_WEIGHT = {1};

INLINE real *row_at(row_form f, real *rows, int64_t index) { return rows + 3 * f.pitch * index; }

INLINE dual weight_at(row_form f, const real *row, int64_t i) {
    return (dual){row[i], row[f.pitch + i], row[2 * f.pitch + i]};
}

INLINE void set_weight(row_form f, real *row, int64_t i, dual w) {
    row[i] = w.mantissa, row[f.pitch + i] = w.exponent, row[2 * f.pitch + i] = w.mean;
}

/* The functions below write whole vectors. */

INLINE void fill_row(row_form f, real *row, int64_t count, dual w) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec_store(row + i, vec_splat(w.mantissa));
        vec_store(row + f.pitch + i, vec_splat(w.exponent));
        vec_store(row + 2 * f.pitch + i, vec_splat(w.mean));
    }
}

/* to += factor * from. The sums' mantissas are not normalised, and grow by under 4 each time. */
INLINE void add_multiple(row_form f, real *to, dual factor, const real *from, int64_t count) {
    if (factor.exponent == -REAL_INF)
        return;
    const wide_scalar c = wide_of(factor.mantissa, factor.exponent);
    for (const real *end = from + count; from < end; from += LANES, to += LANES) {
        const vec old = vec_load(to + f.pitch), added = vec_load(from + f.pitch) + c.exponent;
        const vec exponent = vec_max(old, added), top = vec_max(exponent, vec_splat(-REAL_MAX));
        const vec x = scaled(vec_load(to), old - top),
                  y = scaled(vec_load(from) * c.mantissa, added - top);
        vec_store(to, x + y);
        vec_store(to + f.pitch, exponent);
        if (f.has_means) {
            const vec sum = vec_fma(x, vec_load(to + 2 * f.pitch),
                                    y * (vec_load(from + 2 * f.pitch) + factor.mean));
            vec_store(to + 2 * f.pitch, sum / vec_max(x + y, vec_splat(REAL_MIN)));
        }
    }
}

INLINE vec exponents_below(row_form f, const real *row, int64_t count, int64_t i) {
    return vec_select(lanes_below(count, i), vec_load(row + f.pitch + i), vec_splat(-REAL_INF));
}

static inline dual sum_of_row(row_form f, const real *row, int64_t count) {
    vec top = vec_splat(-REAL_MAX), mass = vec_zero(), sum = vec_zero();
    for (int64_t i = 0; i < count; i += LANES)
        top = vec_max(top, exponents_below(f, row, count, i));
    const real exponent = vec_max_lanes(top);
    for (int64_t i = 0; i < count; i += LANES) {
        const mask counts = lanes_below(count, i);
        const vec own =
            vec_keep(counts, scaled(vec_load(row + i), vec_load(row + f.pitch + i) - exponent));
        mass += own;
        sum += vec_keep(counts, own * vec_load(row + 2 * f.pitch + i));
    }
    const real total = vec_sum_lanes(mass);
    return total > 0 ? (dual){total, exponent, vec_sum_lanes(sum) / total} : NO_WEIGHT;
}

/* Divides and normalises. The lanes past `count` get the weight 0. */
static inline void divide_row(row_form f, real *row, int64_t count, dual by) {
    const real exponent = by.exponent == -REAL_INF ? 0 : by.exponent;
    for (int64_t i = 0; i < count; i += LANES) {
        const mask counts = lanes_below(count, i);
        const log_parts parts = log_reduce(vec_load(row + i) / by.mantissa);
        vec_store(row + i, parts.mantissa);
        vec_store(row + f.pitch + i, exponents_below(f, row, count, i) + (parts.n - exponent));
        vec_store(row + 2 * f.pitch + i,
                  vec_keep(counts, vec_load(row + 2 * f.pitch + i) - by.mean));
    }
}
