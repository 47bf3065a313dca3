/* The inside pass: each cell's weight, summed over its derivations. */
#include "chart.h"
#include "log.h"

static void sum_terms(const chart *c, const weighing *shared, const rule *r, int64_t at) {
    const weighing w = *shared;
    const int64_t terms = r->terms;
    for (int64_t i = 0; i < r->count; i += LANES) {
        const terms_at first = locate_terms(c, r, i);
        vec top = vec_splat(terms ? -REAL_MAX : 0), mass = vec_splat(terms ? 0 : 1);
        terms_at t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t))
            top = vec_max(top, both(w.exponents, t));
        t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t))
            mass += term_weight(&w, t, top);
        vec_store(w.tops + at + i, top);
        vec_store(w.masses + at + i, mass);
    }
}

/* A STEP as a real product. Returns false if underflow may have cost a cell that is not forbidden
 * its accuracy. */
static bool sum_plainly(const chart *c, const weighing *w, const rule *r, int64_t at, real shift,
                        const real *scores) {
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

/* Taking a's largest exponent out at each step keeps the exponents small, and so exact. */
static void sum_step(const chart *c, weighing *w, const model_item *item, const rule *r,
                     int64_t row, const real *scores) {
    const real top = row_maximum(w->exponents + cell_at(c, r->a.first), r->terms);
    const bool is_dead = top == -REAL_INF;
    const real shift = w->shifts[row] = UNLIKELY(is_dead) ? 0 : top;
    w->plain[row] = item->shares_matrix && sum_plainly(c, w, r, row_at(c, row), shift, scores);
    if (w->plain[row])
        return;
    EXPORTED(stage_splats)(c, r, w->mantissas, 0);
    EXPORTED(stage_splats)(c, r, w->exponents, shift);
    sum_terms(c, w, r, row_at(c, row));
}

INLINE vec finish_row(const weighing *w, const rule *r, int64_t at, const real *scores,
                      const real *column_tops, vec probe) {
    for (int64_t i = 0; i < r->count; i += LANES) {
        wide own = {vec_splat(1), vec_zero()};
        if (scores) {
            const vec v = load_scores(scores, r->count, i);
            probe = probed(probe, v);
            own = wide_exp(v);
        }
        if (column_tops)
            own.exponent += vec_load(column_tops + i);
        const vec weight = vec_load(w->masses + at + i) * own.mantissa;
        const log_parts parts = log_reduce(weight);
        const vec exponent = (vec_load(w->tops + at + i) + own.exponent) + parts.n;
        mask live = mask_and(lanes_below(r->count, i), vec_nonzero(weight));
        if (r->bars_first && i == 0)
            live = mask_and(live, mask_not(mask_first(1)));
        vec_store(w->mantissas + at + i, parts.r + 1);
        vec_store(w->exponents + at + i, vec_select(live, exponent, vec_splat(-REAL_INF)));
    }
    return probe;
}

double EXPORTED(weigh)(chart *c, const model_item *item, bool others) {
    weighing *w = others ? &c->q : &c->p;
    const score_view *views = others ? item->others : item->scores;
    c->pitch = pitch_for(item->width);
    vec probes = vec_zero();
    real probe = 0;
    double shifted = 0;
    for (int64_t row = 0; row < item->rows; row++) {
        rule r;
        item->grammar->describe(&item->sentence, row, &r);
        const real *scores = row_scores(c, views, &r);
        if (r.form != PAIRS)
            probe += EXPORTED(stage_weights)(c, w, item, views, &r);
        if (r.form == STEP) {
            sum_step(c, w, item, &r, row, scores);
            shifted += w->shifts[row];
        } else {
            sum_terms(c, w, &r, row_at(c, row));
        }
        const bool has_tops = r.form == STEP && item->shares_matrix;
        probes =
            finish_row(w, &r, row_at(c, row), scores, has_tops ? w->column_tops : NULL, probes);
    }
    probe += vec_sum_lanes(probes);
    if (is_spoilt(probe))
        return probe;
    const int64_t goal = row_at(c, item->rows - 1);
    return (shifted + w->exponents[goal]) * 0x1.62e42fefa39efp-1 + log((double)w->mantissas[goal]);
}
