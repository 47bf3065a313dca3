/* The inside pass: each cell's weight, summed over its derivations, and on request the mean that
 * means.h defines. With m and e for the mantissas and exponents of a term's operands:
 *
 *     top    = max over the terms of e_a + e_b
 *     mass   = sum over the terms of m_a m_b 2^(e_a + e_b - top)
 *     weight = exp(score) mass 2^top
 */
#include "preconditions.h"
#include "structures/means.h"

/* Sets the tops and the masses of a row, from the offset `at`, and for a mean its centres. The
 * loads of cells limit these loops' speed, so each term's exponent is kept from the first loop, and
 * the means are summed in the same loop as the masses. */
INLINE void sum_terms_of(expectation of, const averaging *s, const rule *r, int64_t at) {
    const chart *c = s->c;
    const inside_weights w = *s->p;
    const int64_t terms = r->terms;
    vec *exponents = c->term_values[0];
    for (int64_t i = 0; i < r->count; i += LANES) {
        const terms_at first = locate_terms(c, r, i);
        vec top = vec_splat(terms ? -REAL_MAX : 0), mass = vec_splat(terms ? 0 : 1);
        terms_at t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t))
            top = vec_max(top, exponents[k] = both(w.exponents, t));
        const vec q_top = of == CROSS_ENTROPY ? vec_load(c->q.tops + at + i) : top;
        vec sum = vec_zero();
        t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t)) {
            const vec exponent = exponents[k] - top;
            const vec weight = scaled(term_mantissa(&w, t), exponent);
            mass += weight;
            if (of != NO_MEAN)
                sum += vec_keep_unless_zero(weight, weight * term_mean(of, s, t, exponent, q_top));
        }
        vec_store(w.tops + at + i, top);
        vec_store(w.masses + at + i, mass);
        if (of != NO_MEAN)
            vec_store(c->centres + at + i, sum / mass);
    }
}

static void sum_terms(const averaging *s, const rule *r, int64_t at) {
    switch (s->of) {
    case NO_MEAN: sum_terms_of(NO_MEAN, s, r, at); break;
    case OF_QUANTITY: sum_terms_of(OF_QUANTITY, s, r, at); break;
    case ENTROPY: sum_terms_of(ENTROPY, s, r, at); break;
    default: sum_terms_of(CROSS_ENTROPY, s, r, at);
    }
}

/* Sums a STEP as a real vector-matrix product of plain weights. Returns false if underflow may have
 * cost accuracy in a cell that is not forbidden anyway. */
static bool sum_plainly(const chart *c, const inside_weights *w, const rule *r, int64_t at,
                        real shift, const real *scores) {
    const int64_t from = cell_at(c, r->a.first);
    real *line = c->lines[1];
    for (int64_t k = 0; k < r->terms; k += LANES)
        vec_store(line + k, plain_weight(w, from + k, shift));
    EXPORTED(times_matrix)(line, 1, w->matrix, c->pitch, r->terms, r->count, w->masses + at);
    for (int64_t i = 0; i < r->count; i += LANES) {
        vec_store(w->tops + at + i, vec_zero());
        const mask low = vec_lt(vec_load(w->masses + at + i), vec_splat(PLAIN_FLOOR));
        if (UNLIKELY(mask_any(low))) {
            const mask allowed =
                mask_and(vec_ne(load_scores(scores, r->count, i), vec_splat(-REAL_INF)),
                         vec_lt(vec_splat(-REAL_MAX), vec_load(w->column_tops + i)));
            if (mask_any(mask_and(mask_and(low, allowed), lanes_below(r->count, i))))
                return false;
        }
    }
    return true;
}

/* Sums a STEP, in plain weights if possible. The largest exponent of a is taken out at each step,
 * which keeps the exponents small, and so exact. */
INLINE void sum_step(const averaging *s, const rule *r, int64_t row, const real *scores) {
    const chart *c = s->c;
    const inside_weights *w = s->p;
    const expectation of = s->of;
    const real top = row_maximum(w->exponents + cell_at(c, r->a.first), r->terms);
    const real shift = w->shifts[row] = UNLIKELY(top == -REAL_INF) ? 0 : top;
    if (of != NO_MEAN)
        c->pivots[row] = choose_pivot(s, r);
    w->plain[row] = s->item->shares_matrix &&
                    sum_plainly(c, w, r, sums_at(c, row), shift, scores) &&
                    (of == NO_MEAN || average_plainly(s, r, row));
    if (w->plain[row])
        return;
    stage_step(s, r, row);
    sum_terms(s, r, sums_at(c, row));
}

/* Multiplies a row's sums by exp(score), and splits them into mantissas and exponents. Returns
 * `checksum` with the scores added. */
INLINE vec finish_row(const chart *c, const inside_weights *w, const rule *r, int64_t row,
                      const real *scores, const real *column_tops, vec checksum) {
    const int64_t at = sums_at(c, row), count = r->count;
    real *mantissas = w->mantissas + row_at(c, row), *exponents = w->exponents + row_at(c, row);
    for (int64_t i = 0; i < count; i += LANES) {
        wide own = {vec_splat(1), vec_zero()};
        if (scores) {
            own = wide_exp(load_scores(scores, count, i));
            /* The exponent is +inf for the largest finite scores too, which have to be centred. */
            checksum = add_to_checksum(checksum, own.exponent);
        }
        if (column_tops)
            own.exponent += vec_load(column_tops + i);
        const vec weight = vec_load(w->masses + at + i) * own.mantissa;
        const log_parts parts = log_reduce(weight);
        const vec exponent = (vec_load(w->tops + at + i) + own.exponent) + parts.n;
        mask live = mask_and(lanes_below(count, i), vec_nonzero(weight));
        if (r->forbids_first && i == 0)
            live = mask_and(live, mask_not(mask_first(1)));
        vec_store(mantissas + i, parts.r + 1);
        vec_store(exponents + i, vec_select(live, exponent, vec_splat(-REAL_INF)));
        if (w->log_normalisers)
            vec_store(w->log_normalisers + at + i,
                      vec_fma(parts.n, vec_splat(LN2), -own.log_mantissa));
    }
    return checksum;
}

/* log(mantissa 2^exponent), with its rounding error. */
static totals log_of_weight(double exponent, double mantissa) {
    const double ln2 = 0x1.62e42fefa39efp-1, rest_of_ln2 = 0x1.abc9e3b39803fp-56;
    const double whole = exponent * ln2, fraction = log(mantissa), total = whole + fraction;
    const double product_error = fma(exponent, ln2, -whole) + exponent * rest_of_ln2;
    return (totals){total, .rounding = ((whole - total) + fraction) + product_error};
}

totals EXPORTED(inside)(chart *c, const model_item *item, bool others, expectation of) {
    assert(item->rows >= 1 && (others ? c->q.mantissas : c->p.mantissas));
    assert(of == NO_MEAN || (c->means && !others));
    assert(of < ENTROPY || c->p.log_normalisers);
    assert(of <= ENTROPY || c->q.mantissas);
    inside_weights *w = others ? &c->q : &c->p;
    const score_view *views = others ? item->others : item->scores;
    const averaging s = begin_averaging(c, item, w, of);
    c->pitch = pitch_for(item->width);
    vec checksums = vec_zero();
    real checksum = 0;
    double shifts = 0, pivots = 0;
    bool is_staged = false;
    for (int64_t row = 0; row < item->rows; row++) {
        rule r;
        item->grammar->describe(&item->sentence, row, &r);
        const real *scores = row_scores(c, views, &r);
        if (r.form != PAIRS && !is_staged) {
            checksum += EXPORTED(stage_weights)(c, w, item, views, &r);
            if (of != NO_MEAN)
                stage_means(&s, &r);
            is_staged = item->shares_matrix;
        }
        if (r.form == STEP) {
            sum_step(&s, &r, row, scores);
            shifts += w->shifts[row];
            pivots += of == NO_MEAN ? 0 : c->pivots[row];
        } else {
            sum_terms(&s, &r, sums_at(c, row));
        }
        const real *column_tops = r.form == STEP && item->shares_matrix ? w->column_tops : NULL;
        checksums = finish_row(c, w, &r, row, scores, column_tops, checksums);
        if (of != NO_MEAN)
            finish_means(&s, &r, row);
    }
    checksum += vec_sum_lanes(checksums);
    if (is_nan_or_plus_inf(checksum))
        return (totals){checksum, NAN};
    const int64_t goal = row_at(c, item->rows - 1);
    totals found = log_of_weight(shifts + w->exponents[goal], w->mantissas[goal]);
    found.mean = of == NO_MEAN ? 0 : mean_at_goal(&s, goal, pivots);
    return found;
}
