/* The mean of a quantity, given each cell.
 *
 * Entropies are means of surprise: -log q of a derivation is the sum of -log q of its choices, and
 * the choice of a term has the probability m_a m_b 2^(e_a + e_b - top) / mass. A cell's mean leaves
 * out the log of its own mantissa, which cancels in its parent. So no term needs a log, and no
 * large numbers cancel, as they do in log Z minus the mean score. The divergence subtracts p's own
 * surprise term by term.
 */
#pragma once

#include "math/log.h"
#include "structures/chart.h"

typedef struct averaging {
    chart *c;
    const model_item *item;
    expectation of;
    inside_weights *p, *q; /* q is NULL unless it is a surprise, and p for the entropy */
} averaging;

INLINE averaging begin_averaging(chart *c, const model_item *item, inside_weights *p,
                                 expectation of) {
    return (averaging){c, item, of, p, of < ENTROPY ? NULL : of == ENTROPY ? p : &c->q};
}

/* The surprise in these exponents. */
INLINE vec surprise(const averaging *s, vec of_p, vec of_q) {
    return ((s->of == DIVERGENCE ? of_p : vec_zero()) - of_q) * LN2;
}

/* A term's mean, given its exponent below the top. `of` is a constant, in which CROSS_ENTROPY
 * stands for the divergence too. */
INLINE vec term_mean(expectation of, const averaging *s, terms_at t, vec exponent, vec q_top) {
    const vec mean = both(s->c->means, t);
    if (of == ENTROPY)
        return vec_fma(exponent, vec_splat(-LN2), mean);
    return of == CROSS_ENTROPY ? mean + surprise(s, exponent, both(s->q->exponents, t) - q_top)
                               : mean;
}

/* The mean of a cell of the chart or the matrix, with its exponents below these shifts. */
INLINE vec whole_mean(const averaging *s, int64_t at, real pivot, real p_shift, real q_shift) {
    const vec mean = vec_load(s->c->means + at) - pivot;
    return s->q ? mean + surprise(s, vec_load(s->p->exponents + at) - p_shift,
                                  vec_load(s->q->exponents + at) - q_shift)
                : mean;
}

static inline void stage_means(const averaging *s, const rule *r) {
    chart *c = s->c;
    if (!s->q)
        EXPORTED(stage_scores)(c, s->item->others, r, c->means);
    else if (s->q != s->p)
        EXPORTED(stage_weights)(c, s->q, s->item, s->item->others, r);
    for (int64_t i = 0; i < r->count; i += LANES) {
        for (int64_t at = i; at < r->terms * c->pitch; at += c->pitch) {
            if (s->q) {
                const vec of_q = vec_load(s->q->mantissas + at);
                vec_store(c->means + at,
                          -log_of_normal(s->of == DIVERGENCE ? of_q / vec_load(s->p->mantissas + at)
                                                             : of_q));
            }
            if (s->item->shares_matrix) {
                const vec weight = vec_load(s->p->matrix + at);
                vec_store(c->weighted + at,
                          vec_keep(vec_nonzero(weight), weight * whole_mean(s, at, 0, 0, 0)));
            }
        }
    }
}

/* All that the loop over a STEP's terms reads of a. */
static inline void stage_step(const averaging *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    EXPORTED(stage_splats)(c, r, s->p->mantissas, 0);
    EXPORTED(stage_splats)(c, r, s->p->exponents, s->p->shifts[row]);
    if (s->of != NO_MEAN)
        EXPORTED(stage_splats)(c, r, c->means, c->pivots[row]);
    if (s->of > ENTROPY)
        EXPORTED(stage_splats)(c, r, s->q->exponents, s->q->shifts[row]);
}

/* A STEP as two real products. Returns false if a mean is not finite: the matrix's zeros may then
 * have failed to cancel it. */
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

/* Means grow along a chain, and their differences would be lost. Taking out the value nearest to 0
 * in their range makes none of them larger, whatever a cell without a future holds. */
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
    const real *quantities = s->q ? NULL : row_scores(c, s->item->others, r);
    real *means = c->means + row_at(c, row);
    for (int64_t i = 0, at = sums_at(c, row); i < r->count; i += LANES, at += LANES) {
        vec own = s->q ? vec_load(s->q->surpluses + at) : load_scores(quantities, r->count, i);
        if (s->of == DIVERGENCE)
            own -= vec_load(s->p->surpluses + at);
        vec_store(means + i, vec_load(c->centres + at) + own);
    }
}

INLINE double mean_at_goal(const averaging *s, int64_t goal, double pivots) {
    const double mean = pivots + s->c->means[goal];
    if (!s->q)
        return mean;
    const double total = mean + log((double)s->q->mantissas[goal] /
                                    (s->of == DIVERGENCE ? s->p->mantissas[goal] : 1));
    return total < 0 ? 0 : total;
}
