/* The inside pass: each cell's weight, summed over its derivations, and on request the mean that
 * means.h defines. With m and e for the mantissas and exponents of a term's operands:
 *
 *     top    = max over the terms of e_a + e_b
 *     mass   = sum over the terms of m_a m_b 2^(e_a + e_b - top)
 *     weight = exp(score) mass 2^top
 */
#include "preconditions.h"
#include "simd/state.h"
#include "structures/means.h"

/* Sets the tops and the masses of one or two `vectors` of cells at the offset `at`, and for a mean
 * their centres. The means are summed in the same loop as the masses, which has their weights. */
INLINE void sum_vectors(expectation of, int vectors, const averaging *s, terms_at first,
                        int64_t at) {
    const chart *c = s->c;
    const inside_weights w = *s->p;
    vec tops[2], q_tops[2], masses[2] = {0}, sums[2] = {0};
    tops[0] = tops[1] = vec_splat(-REAL_MAX);
    terms_at t = first;
    for (int64_t left = first.count; left > 0; left--, next_term(&t)) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            tops[v] = vec_max(tops[v], both(w.exponents + v * LANES, t));
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        q_tops[v] = of == CROSS_ENTROPY ? vec_load(c->q.tops + at + v * LANES) : tops[v];
    t = first;
    int64_t k = 0;
    if (of == NO_MEAN && vectors == 2 &&
        mask_all(mask_and(adds_exactly(tops[0]), adds_exactly(tops[1])))) {
        for (; k < first.count; k++, next_term(&t)) {
            UNROLL
            for (int v = 0; v < vectors; v++) {
                const terms_at own = moved_on(t, v * LANES);
                const vec b =
                    scaled_from(vec_load(w.mantissas + own.b), both(w.exponents, own), tops[v]);
                masses[v] = vec_fma(vec_load(w.mantissas + own.a), b, masses[v]);
            }
        }
    }
    for (; k < first.count; k++, next_term(&t)) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const terms_at own = moved_on(t, v * LANES);
            const vec exponent = both(w.exponents, own) - tops[v];
            const vec a = vec_load(w.mantissas + own.a),
                      b = scaled(vec_load(w.mantissas + own.b), exponent);
            masses[v] = vec_fma(a, b, masses[v]);
            if (of != NO_MEAN)
                sums[v] = vec_fma(
                    a * b, vec_keep_unless_zero(a * b, term_mean(of, s, own, exponent, q_tops[v])),
                    sums[v]);
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        vec_store(w.tops + at + v * LANES, tops[v]);
        vec_store(w.masses + at + v * LANES, masses[v]);
        if (of != NO_MEAN)
            vec_store(c->centres + at + v * LANES, sums[v] / masses[v]);
    }
}

INLINE void sum_row(expectation of, const averaging *s, const rule *r, int64_t at) {
    int64_t i = 0;
    if (goes_by_cells(r) && (of == NO_MEAN || of == ENTROPY)) {
        const terms_at first = locate_terms(s->c, r, 0);
        for (const int64_t count = r->count; i + LANES < count; i += 2 * LANES)
            sum_vectors(of, 2, s, moved_on(first, i), at + i);
    }
    for (; i < r->count; i += LANES)
        sum_vectors(of, 1, s, locate_terms(s->c, r, i), at + i);
}

/* A TOTAL may have a term for each word of a vocabulary, so its sums are compensated. All lanes get
 * the results. */
static void sum_total(const averaging *s, const rule *r, int64_t at) {
    const chart *c = s->c;
    const inside_weights *w = s->p;
    const terms_at first = locate_terms(c, r, 0);
    vec top = vec_splat(-REAL_MAX), mass[2] = {0}, sum[2] = {0};
    terms_at t = first;
    for (int64_t k = 0; k < first.count; k++, next_term(&t))
        top = vec_max(top, both(w->exponents, t));
    top = vec_splat(vec_max_lanes(top));
    const expectation of = s->of == DIVERGENCE ? CROSS_ENTROPY : s->of;
    const vec q_top = of == CROSS_ENTROPY ? vec_load(c->q.tops + at) : top;
    t = first;
    for (int64_t k = 0; k < first.count; k++, next_term(&t)) {
        const vec exponent = both(w->exponents, t) - top;
        const vec weight = scaled(term_mantissa(w, t), exponent);
        sum_add(mass, weight);
        if (of != NO_MEAN)
            sum_add(sum,
                    weight * vec_keep_unless_zero(weight, term_mean(of, s, t, exponent, q_top)));
    }
    const vec total = sum_of_cell(r, sum_value(mass));
    vec_store(w->tops + at, top);
    vec_store(w->masses + at, total);
    if (of != NO_MEAN)
        vec_store(c->centres + at, sum_of_cell(r, sum_value(sum)) / total);
}

/* For a rule without terms, and one that only passes on its a. */
static void copy_row(const averaging *s, const rule *r, int64_t at) {
    const chart *c = s->c;
    const inside_weights w = *s->p;
    const int64_t from = r->terms ? cell_at(c, r->a.first) : 0, count = r->count;
    const bool has_terms = r->terms;
    real *centres = s->of == NO_MEAN ? NULL : c->centres;
    for (int64_t i = 0; i < count; i += LANES) {
        const vec exponent = has_terms ? vec_load(w.exponents + from + i) : vec_zero();
        const vec mantissa = has_terms ? vec_load(w.mantissas + from + i) : vec_splat(1);
        vec_store(w.tops + at + i, vec_max(vec_splat(-REAL_MAX), exponent));
        vec_store(w.masses + at + i, vec_keep(vec_ne(exponent, vec_splat(-REAL_INF)), mantissa));
        if (centres)
            vec_store(centres + at + i, has_terms ? vec_load(c->means + from + i) : vec_zero());
    }
}

static void sum_terms(const averaging *s, const rule *r, int64_t at) {
    if (r->terms == 0 || (passes_on(r) && s->of <= ENTROPY))
        copy_row(s, r, at);
    else if (r->form == TOTAL)
        sum_total(s, r, at);
    else if (s->of == NO_MEAN)
        sum_row(NO_MEAN, s, r, at);
    else if (s->of == OF_QUANTITY)
        sum_row(OF_QUANTITY, s, r, at);
    else if (s->of == ENTROPY)
        sum_row(ENTROPY, s, r, at);
    else
        sum_row(CROSS_ENTROPY, s, r, at);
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
    w->plain[row] = has_plain_matrix(c, s->item) &&
                    sum_plainly(c, w, r, sums_at(c, row), shift, scores) &&
                    (of == NO_MEAN || average_plainly(s, r, row));
    if (w->plain[row])
        return;
    stage_step(s, r, row);
    sum_terms(s, r, sums_at(c, row));
}

/* Multiplies a row's sums by exp(score), and splits them into mantissas and exponents. Returns
 * `seen` with the scores added. */
INLINE checksum split_sums(const averaging *s, const rule *r, int64_t row, const real *scores,
                           checksum seen) {
    const chart *c = s->c;
    const inside_weights w = *s->p;
    const real *column_tops =
        r->form == STEP && has_plain_matrix(c, s->item) ? w.column_tops : NULL;
    const int64_t at = sums_at(c, row), count = r->count, to = row_at(c, row);
    for (int64_t i = 0; i < count; i += LANES) {
        wide own = {vec_splat(1), vec_zero()};
        if (scores) {
            own = wide_exp(load_scores(scores, count, i));
            /* The exponent is +inf for the largest finite scores too, which have to be centred. */
            add_to_checksum(&seen, own.exponent);
        }
        if (column_tops)
            own.exponent += vec_load(column_tops + i);
        const vec weight = vec_load(w.masses + at + i) * own.mantissa;
        const log_parts parts = log_reduce(weight);
        const vec exponent = (vec_load(w.tops + at + i) + own.exponent) + parts.n;
        vec_store(w.mantissas + to + i, parts.mantissa);
        vec_store(w.exponents + to + i,
                  vec_select(vec_nonzero(weight), exponent, vec_splat(-REAL_INF)));
        if (w.log_normalisers)
            vec_store(w.log_normalisers + at + i,
                      vec_fma(parts.n, vec_splat(LN2), -own.log_mantissa));
    }
    return seen;
}

void EXPORTED(inside)(void *memory, const model_item *items, int count, bool others, expectation of,
                      totals *found) {
    chart *c = memory;
    assert(items->rows >= 1 && (others ? c->q.mantissas : c->p.mantissas));
    assert(count == 1 || (items->grammar->is_nested && count <= LANES));
    assert(of == NO_MEAN || (c->means && !others));
    assert(of < ENTROPY || c->p.log_normalisers);
    assert(of <= ENTROPY || c->q.mantissas);
    inside_weights *w = others ? &c->q : &c->p;
    const score_view *views = others ? items->others : items->scores;
    const averaging s = begin_averaging(c, items, w, of);
    begin_pass(c, items, count);
    checksum seen = {0};
    double shifts = 0, pivots = 0;
    bool is_staged = false;
    for (int64_t row = 0; row < items->rows; row++) {
        rule r;
        describe_row(c, items, row, &r);
        const real *scores = row_scores(c, items, others, &r);
        if (r.form == TRIPLES) {
            merge_checksums(&seen, EXPORTED(stage_triples)(&s, views, &r));
            prefetch_matrix(views, &r, 1);
        } else if (has_matrix(&r) && !is_staged) {
            merge_checksums(&seen, EXPORTED(stage_weights)(c, w, items, views, &r));
            if (of != NO_MEAN)
                stage_means(&s, &r);
            is_staged = items->shares_matrix;
        }
        if (r.form == STEP) {
            sum_step(&s, &r, row, scores);
            shifts += w->shifts[row];
            note_shift(&seen, w->shifts[row] * LN2);
            pivots += of == NO_MEAN ? 0 : c->pivots[row];
        } else {
            sum_terms(&s, &r, sums_at(c, row));
        }
        seen = scores ? split_sums(&s, &r, row, scores, seen) : split_sums(&s, &r, row, NULL, seen);
        forbid_cells(c, items, &r, row, w->exponents);
        if (r.form == TOTAL)
            note_shift(&seen, w->exponents[row_at(c, row)] * LN2);
        if (of != NO_MEAN)
            finish_means(&s, &r, row);
    }
    for (int member = 0; member < count; member++) {
        const int64_t goal = goal_of(c, items, member);
        totals own = log_of_weight(shifts + w->exponents[goal], w->mantissas[goal]);
        own.mean = of == NO_MEAN ? 0 : mean_at_goal(&s, goal, pivots);
        found[member] = checked(own, checksum_of(c, seen, member));
    }
}
