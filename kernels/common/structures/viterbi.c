/* The Viterbi pass, which is the inside pass in the max semiring:
 *
 *     cell = score + max over the terms of (a + b)
 *
 * It keeps no back-pointers: a trace finds the best term again, for the few cells that it visits.
 */
#include "preconditions.h"
#include "structures/chart.h"
#include "structures/matrix_vector.h"

static void maximise_pairs(const chart *c, const rule *r, real *to) {
    const real *maxima = c->maxima;
    const int64_t terms = r->terms;
    for (int64_t i = 0; i < r->count; i += LANES) {
        vec best = vec_splat(terms ? -REAL_INF : 0);
        terms_at t = locate_terms(c, r, i);
        for (int64_t k = 0; k < terms; k++, next_term(&t))
            best = vec_max(best, both(maxima, t));
        vec_store(to + i, best);
    }
}

static real stage_matrix(chart *c, const model_item *item, const rule *r) {
    if (!check_cache(&c->staged_scores, item, item->scores, r)) {
        c->staged_scores.checksum = EXPORTED(stage_scores)(c, item->scores, r, c->maxima);
        if (item->shares_matrix)
            EXPORTED(transpose_matrix)(c, r, c->maxima, c->columns);
    }
    return c->staged_scores.checksum;
}

double EXPORTED(maximise)(chart *c, const model_item *item) {
    assert(item->rows >= 1 && c->maxima);
    c->pitch = pitch_for(item->width);
    vec checksums = vec_zero();
    real checksum = 0;
    double shifted = 0;
    for (int64_t row = 0; row < item->rows; row++) {
        rule r;
        item->grammar->describe(&item->sentence, row, &r);
        const real *scores = row_scores(c, item->scores, &r);
        real *to = c->maxima + row_at(c, row), shift = 0;
        if (r.form == PAIRS) {
            maximise_pairs(c, &r, to);
        } else {
            checksum += stage_matrix(c, item, &r);
            const real *a = c->maxima + (r.form == STEP ? cell_at(c, r.a.first) : c->origin);
            /* Each step takes out a's maximum. Otherwise a long chain's sums would grow too coarse
             * to tell its choices apart. */
            const real top = r.form == STEP ? row_maximum(a, r.terms) : 0;
            shift = top == -REAL_INF ? 0 : top;
            shifted += shift;
            product_with_matrix(true, a, r.form == STEP, c->maxima, c->pitch, r.terms, r.count, to);
        }
        for (int64_t i = 0; i < r.count; i += LANES) {
            const vec own = load_scores(scores, r.count, i);
            checksums = add_to_checksum(checksums, own);
            vec_store(to + i, vec_select(lanes_below(r.count, i), vec_load(to + i) - shift + own,
                                         vec_splat(-REAL_INF)));
        }
        if (r.forbids_first)
            to[0] = -REAL_INF;
    }
    checksum += vec_sum_lanes(checksums);
    return is_nan_or_plus_inf(checksum) ? checksum : shifted + c->maxima[row_at(c, item->rows - 1)];
}
