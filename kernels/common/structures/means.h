/* Means in the inside pass: the expectation semiring, normalised in each cell. A cell's mean is
 * that of the quantity over the cell's derivations:
 *
 *     P(term) = m_a m_b 2^(e_a + e_b - top) / mass
 *     centre  = sum over the terms of P(term) (mean of a + mean of b)
 *     mean    = centre + the cell's own quantity
 *
 * m and e are the mantissas and exponents of a term's operands, as in inside.c.
 *
 * The entropy and the cross-entropy are means of the surprisal -log q, which for a derivation is
 * the sum of -log P(term) under q over its choices. A cell's mean leaves out the log of its own
 * mantissa, which would cancel in its parent. So no term needs a log, and no large numbers cancel,
 * as they do in log Z minus the mean score. The divergence subtracts the surprisal under p term by
 * term.
 */
#pragma once

#include "math/log.h"
#include "structures/chart.h"

typedef struct averaging {
    chart *c;
    const model_item *item; /* the first of the bundle */
    expectation of;
    inside_weights *p, *q; /* q is NULL for a quantity, and equals p for the entropy */
} averaging;

INLINE averaging begin_averaging(chart *c, const model_item *item, inside_weights *p,
                                 expectation of) {
    return (averaging){c, item, of, p, of < ENTROPY ? NULL : of == ENTROPY ? p : &c->q};
}

/* The part of a surprisal that comes from exponents: -of_q ln 2, or for the divergence (of_p -
 * of_q) ln 2. */
INLINE vec surprisal(const averaging *s, vec of_p, vec of_q) {
    return ((s->of == DIVERGENCE ? of_p : vec_zero()) - of_q) * LN2;
}

/* The mean given a term, whose `exponent` is e_a + e_b - top under p. `of` is a constant, in which
 * CROSS_ENTROPY stands for the divergence too. */
INLINE vec term_mean(expectation of, const averaging *s, terms_at t, vec exponent, vec q_top) {
    const vec mean = both(s->c->means, t);
    if (of == ENTROPY)
        return vec_fma(exponent, vec_splat(-LN2), mean);
    return of == CROSS_ENTROPY ? mean + surprisal(s, exponent, both(s->q->exponents, t) - q_top)
                               : mean;
}

/* The mean of the cells or matrix entries at `at`, less `pivot`. It includes the surprisal of their
 * exponents, less `p_shift` and `q_shift`. */
INLINE vec whole_mean(const averaging *s, int64_t at, real pivot, real p_shift, real q_shift) {
    const vec mean = vec_load(s->c->means + at) - pivot;
    return s->q ? mean + surprisal(s, vec_load(s->p->exponents + at) - p_shift,
                                   vec_load(s->q->exponents + at) - q_shift)
                : mean;
}

/* Stages the means of the entries of a rule's matrix, and for a shared matrix c->weighted too. */
static inline void stage_means(const averaging *s, const rule *r) {
    chart *c = s->c;
    if (!s->q)
        EXPORTED(stage_scores)(c, s->item->others, r, c->means);
    else if (s->q != s->p)
        EXPORTED(stage_weights)(c, s->q, s->item, s->item->others, r);
    const staged_area area = area_of(c, r);
    for (int64_t i = 0; i < area.count; i += LANES) {
        for (int64_t at = i; at < area.end; at += area.pitch) {
            if (s->q) {
                const vec of_q = vec_load(s->q->mantissas + at);
                vec_store(c->means + at,
                          -log_of_normal(s->of == DIVERGENCE ? of_q / vec_load(s->p->mantissas + at)
                                                             : of_q));
            }
            if (has_plain_matrix(c, s->item)) {
                const vec weight = vec_load(s->p->matrix + at);
                vec_store(c->weighted + at,
                          vec_keep(vec_nonzero(weight), weight * whole_mean(s, at, 0, 0, 0)));
            }
        }
    }
}

/* Stages every field of a STEP's a that the loop over its terms reads. */
static inline void stage_step(const averaging *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    EXPORTED(stage_cells)(c, r, s->p->mantissas, 0);
    EXPORTED(stage_cells)(c, r, s->p->exponents, s->p->shifts[row]);
    if (s->of != NO_MEAN)
        EXPORTED(stage_cells)(c, r, c->means, c->pivots[row]);
    if (s->of > ENTROPY)
        EXPORTED(stage_cells)(c, r, s->q->exponents, s->q->shifts[row]);
}

/* Stages every field of the product of b and the matrix, which is in `views`. Returns its checksum.
 */
checksum EXPORTED(stage_triples)(const averaging *s, const score_view *views, const rule *r);

/* The centres of a STEP, by two real products of plain weights:
 *
 *     mass * centre = weights of a x (matrix * its means) + (weights * means of a) x matrix
 *
 * Returns false if a result is not finite: a weight of 0 in the matrix may then have met an
 * infinite mean, which it should have cancelled.
 */
static inline bool average_plainly(const averaging *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    const int64_t from = cell_at(c, r->a.first), at = sums_at(c, row);
    const real shift = s->p->shifts[row], q_shift = s->q ? s->q->shifts[row] : 0;
    real *weights = c->lines[1], *weighted = c->lines[2], *centres = c->centres + at;
    for (int64_t k = 0; k < r->terms; k += LANES) {
        const vec weight = plain_weight(s->p, from + k, shift);
        const vec mean = whole_mean(s, from + k, c->pivots[row], shift, q_shift);
        vec_store(weights + k, weight);
        vec_store(weighted + k, vec_keep(vec_nonzero(weight), weight * mean));
    }
    EXPORTED(times_matrix)(weights, 1, c->weighted, c->pitch, r->terms, r->count, centres);
    EXPORTED(times_matrix)(weighted, 1, s->p->matrix, c->pitch, r->terms, r->count, weights);
    for (int64_t i = 0; i < r->count; i += LANES) {
        const vec sum = vec_load(centres + i) + vec_load(weights + i);
        const mask odd = vec_not_le(vec_abs(sum), vec_splat(REAL_MAX));
        if (UNLIKELY(mask_any(mask_and(odd, lanes_below(r->count, i)))))
            return false;
        const vec centre = sum / vec_load(s->p->masses + at + i);
        vec_store(centres + i, s->q ? centre + vec_load(s->q->tops + at + i) * LN2 : centre);
    }
    return true;
}

/* The constant to take out of the means of a STEP's a. Means grow along a chain, and would lose the
 * digits of their differences. The pivot is the value nearest to 0 in their range, so that
 * subtracting it makes none of them larger, even if a cell that leads nowhere has a huge mean. */
static inline real choose_pivot(const averaging *s, const rule *r) {
    const int64_t from = cell_at(s->c, r->a.first);
    vec highest = vec_splat(-REAL_INF), negated_lowest = highest;
    for (int64_t at = from; at < from + r->terms; at += LANES) {
        const vec mean = vec_load(s->c->means + at);
        const mask counts = mask_and(vec_ne(vec_load(s->p->exponents + at), vec_splat(-REAL_INF)),
                                     vec_le(vec_abs(mean), vec_splat(REAL_MAX)));
        highest = vec_select(counts, vec_max(highest, mean), highest);
        negated_lowest = vec_select(counts, vec_max(negated_lowest, -mean), negated_lowest);
    }
    const real high = vec_max_lanes(highest), low = -vec_max_lanes(negated_lowest);
    return high < low ? 0 : low > 0 ? low : high < 0 ? high : 0;
}

INLINE void finish_means(const averaging *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    const real *quantities = s->q ? NULL : row_scores(c, s->item, true, r);
    real *means = c->means + row_at(c, row);
    for (int64_t i = 0, at = sums_at(c, row); i < r->count; i += LANES, at += LANES) {
        vec own =
            s->q ? vec_load(s->q->log_normalisers + at) : load_scores(quantities, r->count, i);
        if (s->of == DIVERGENCE)
            own -= vec_load(s->p->log_normalisers + at);
        vec_store(means + i, vec_load(c->centres + at) + own);
    }
}

/* The mean of the whole item. `pivots` is the sum of all that the steps took out. */
INLINE double mean_at_goal(const averaging *s, int64_t goal, double pivots) {
    const double mean = pivots + s->c->means[goal];
    if (!s->q)
        return mean;
    const double total = mean + log((double)s->q->mantissas[goal] /
                                    (s->of == DIVERGENCE ? s->p->mantissas[goal] : 1));
    return total < 0 ? 0 : total;
}
