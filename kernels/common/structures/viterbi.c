/* The Viterbi pass, which is the inside pass in the max semiring:
 *
 *     cell = score + max over the terms of (a + b)
 *
 * It keeps no back-pointers: a trace finds the best term again, for the few cells that it visits.
 */
#include "preconditions.h"
#include "structures/chart.h"
#include "structures/matrix_vector.h"

INLINE void maximise_vectors(int vectors, const real *maxima, terms_at t, real *to) {
    vec best[4];
    UNROLL
    for (int v = 0; v < vectors; v++)
        best[v] = both(maxima + v * LANES, t);
    for (int64_t k = 1; k < t.count; k++) {
        next_term(&t);
        UNROLL
        for (int v = 0; v < vectors; v++)
            best[v] = vec_max(best[v], both(maxima + v * LANES, t));
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store(to + v * LANES, best[v]);
}

static void maximise_terms(const chart *c, const rule *r, real *to) {
    const real *maxima = c->maxima;
    const int64_t count = r->count;
    int64_t i = 0;
    if (r->terms == 0) {
        for (; i < count; i += LANES)
            vec_store(to + i, vec_zero());
    } else if (goes_by_cells(r)) {
        const terms_at first = locate_terms(c, r, 0);
        for (; i + 3 * LANES < count; i += 4 * LANES)
            maximise_vectors(4, maxima, moved_on(first, i), to + i);
        for (; i + LANES < count; i += 2 * LANES)
            maximise_vectors(2, maxima, moved_on(first, i), to + i);
    }
    for (; i < count; i += LANES)
        maximise_vectors(1, maxima, locate_terms(c, r, i), to + i);
    if (r->form == TOTAL)
        *to = vec_max_lanes(vec_load(to));
}

static checksum stage_matrix(chart *c, const model_item *item, const rule *r) {
    if (!check_cache(&c->staged_scores, plane_of(item->scores, &r->matrix), item->shares_matrix)) {
        c->staged_checksum = EXPORTED(stage_scores)(c, item->scores, r, c->maxima);
        if (has_plain_matrix(c, item))
            EXPORTED(transpose_matrix)(c, r, c->maxima, c->columns);
    }
    return c->staged_checksum;
}

/* For a rule with a matrix. Returns the shift to take out of the row: a's maximum, without which a
 * long chain's sums would grow too coarse to tell its choices apart. */
static real maximise_with_matrix(const chart *c, const rule *r, real *to) {
    const real *a = c->maxima + (r->form == STEP ? cell_at(c, r->a.first) : c->origin);
    const real top = r->form == STEP ? row_maximum(a, r->terms) : 0;
    if (r->form == TRIPLES) {
        EXPORTED(blend_cells)(c, r, PLUS_CELLS, c->maxima);
        maximise_terms(c, r, to);
    } else if (c->pattern.is_used) {
        EXPORTED(stage_cells)(c, r, c->maxima, 0);
        maximise_terms(c, r, to);
    } else {
        product_with_matrix(true, a, r->form == STEP, c->maxima, c->pitch, r->terms, r->count, to);
    }
    return top == -REAL_INF ? 0 : top;
}

void EXPORTED(maximise)(void *memory, const model_item *items, int count, totals *best) {
    chart *c = memory;
    assert(items->rows >= 1 && c->maxima);
    assert(count == 1 || (items->grammar->is_nested && count <= LANES));
    begin_pass(c, items, count);
    checksum seen = {0};
    double shifts = 0;
    for (int64_t row = 0; row < items->rows; row++) {
        rule r;
        describe_row(c, items, row, &r);
        const real *scores = row_scores(c, items, false, &r);
        real *to = c->maxima + row_at(c, row), shift = 0;
        if (has_matrix(&r)) {
            merge_checksums(&seen, stage_matrix(c, items, &r));
            shifts += shift = maximise_with_matrix(c, &r, to);
            note_shift(&seen, shift);
        } else {
            maximise_terms(c, &r, to);
        }
        for (int64_t i = 0, end = scores || r.form == STEP ? r.count : 0; i < end; i += LANES) {
            const vec own = load_scores(scores, end, i);
            add_to_checksum(&seen, own);
            vec_store(to + i, vec_load(to + i) - shift + own);
        }
        forbid_cells(c, items, &r, row, c->maxima);
        if (r.form == TOTAL)
            note_shift(&seen, *to);
    }
    for (int member = 0; member < count; member++)
        best[member] = checked((totals){shifts + c->maxima[goal_of(c, items, member)]},
                               checksum_of(c, seen, member));
}
