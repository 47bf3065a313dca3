/* Lays out a chart in memory, and stages the operands of rules in it. chart.h defines the fields.
 */
#include "structures/chart.h"
#include "preconditions.h"

#include "structures/matrix_vector.h"

#include <string.h>

/* A matrix counts as sparse if at most one entry in so many is allowed. A sparse term costs about
 * as much as this many plain ones. */
enum { SPARSE_SHARE = 8 };

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory));
    assert(k >= 1 || !(uses & FOR_MAXIMA));
    const sentence *s = &largest->sentence;
    const chart_size size = largest->grammar->measure(s);
    const bool is_graph = largest->grammar->follows_arcs;
    /* pitch_for() may give a narrower item a larger pitch. */
    const int64_t pitch = in_whole_vectors(largest->width) + CACHE_LINE_REALS, rows = size.rows;
    const int64_t terms = in_whole_vectors(size.matrix_terms),
                  matrix = is_graph ? 0 : terms * pitch;
    const int64_t line = terms > pitch ? terms : pitch;
    allotment a = {memory, 0};
    chart *placed = take(&a, true, 1, sizeof(chart));
    chart c = {.splats = matrix, .origin = matrix + terms * LANES};
    sparse_pattern *p = &c.pattern;
    p->capacity = least(matrix / SPARSE_SHARE, INT32_MAX);
    if (is_graph) {
        p->capacity = least(LANES * s->entries, s->most_arcs_in * pitch) + pitch;
        c.origin = 2 * p->capacity;
    }
    c.keeps_sums = uses & (FOR_MARGINALS | FOR_OTHER_WEIGHTS);
    const int64_t sums = c.keeps_sums ? rows * pitch : pitch;
    /* A rule's b may be read a little past its row. */
    const int64_t cells = c.origin + rows * pitch + LANES;
    for (size_t i = 0; i < sizeof c.lines / sizeof *c.lines; i++)
        c.lines[i] = reals(&a, true, line);
    c.term_values[0] = take(&a, uses & FOR_COVARIANCES, line, sizeof(vec));
    c.term_values[1] = take(&a, uses & FOR_COVARIANCES, line, sizeof(vec));
    for (inside_weights *w = &c.p; w; w = w == &c.p ? &c.q : NULL) {
        const bool wanted = uses & (w == &c.p ? FOR_WEIGHTS : FOR_OTHER_WEIGHTS);
        w->mantissas = reals(&a, wanted, cells);
        w->exponents = reals(&a, wanted, cells);
        w->masses = reals(&a, wanted, sums);
        w->tops = reals(&a, wanted, sums);
        w->log_normalisers = reals(&a, wanted && uses & FOR_SURPRISAL, sums);
        w->shifts = reals(&a, wanted, rows);
        w->plain = take(&a, wanted, rows, sizeof(bool));
        w->column_tops = reals(&a, wanted, pitch);
        w->matrix = reals(&a, wanted, matrix);
        w->transposed = reals(&a, wanted && uses & FOR_MARGINALS, matrix);
    }
    c.means = reals(&a, uses & FOR_MEANS, cells);
    c.centres = reals(&a, uses & FOR_MEANS, sums);
    c.pivots = reals(&a, uses & FOR_MEANS, rows);
    c.weighted = reals(&a, uses & FOR_MEANS, matrix);
    c.marginals = reals(&a, uses & FOR_MARGINALS, cells);
    c.covariances = reals(&a, uses & FOR_COVARIANCES, cells);
    /* Only a square matrix can be shared by a chain's steps. */
    const bool has_pending = uses & FOR_MARGINALS && size.matrix_terms == largest->width;
    c.pending_weights = reals(&a, has_pending, PENDING_STEPS * pitch);
    c.pending_shares = reals(&a, has_pending, PENDING_STEPS * pitch);
    c.maxima = reals(&a, uses & FOR_MAXIMA, cells);
    c.columns = reals(&a, uses & FOR_MAXIMA, matrix);
    p->starts = take(&a, terms, pitch / LANES + 1, sizeof(lane_int));
    p->degrees = take(&a, terms, pitch, sizeof(lane_int));
    p->sources = take(&a, terms, p->capacity, sizeof(lane_int));
    p->labels = take(&a, is_graph, p->capacity, sizeof(lane_int));
    p->positions = take(&a, is_graph, p->capacity, sizeof(lane_int));
    c.waiting = take(&a, uses & FOR_TRACES, size.nodes, sizeof(cell));
    c.ranking = allot_ranking(&a, uses & FOR_MAXIMA, k, size.nodes);
    if (placed)
        *placed = c;
    return a.used;
}

void EXPORTED(forget_staged)(chart *c) {
    c->p.staged.valid = c->q.staged.valid = c->staged_scores.valid = false;
}

static void forget_matrices(void *memory) {
    chart *c = memory;
    EXPORTED(forget_staged)(c);
    c->pattern.found_in[0].valid = false;
}

const real *EXPORTED(row_scores)(const chart *c, const model_item *items, bool others,
                                 const rule *r) {
    const score_view *views = others ? items->others : items->scores;
    const plane from = plane_of(views, &r->scores);
    const int64_t lanes = (int64_t)1 << c->shift, first = r->forbids_first;
    if (!from.data || (from.step == 1 && lanes == 1 && !first))
        return from.data;
    real *line = c->lines[0];
    const int64_t shared = c->bundled < lanes ? 0 : cells_of(c, items, c->bundled - 1, r);
    vec_store(line, vec_zero());
    for (int64_t i = shared > 0 ? shared * lanes & -(int64_t)LANES : 0; i < r->count; i += LANES)
        vec_store(line + i, vec_zero());
    const int tensor = r->scores.first.tensor;
    for (int member = 0; member < c->bundled; member++) {
        const int64_t count = cells_of(c, items, member, r);
        const real *own = same_place(
            from, views + tensor, (others ? items[member].others : items[member].scores) + tensor);
        UNROLL_BY(2)
        for (int64_t i = first; i < count; i++)
            line[i * lanes + member] = own[i * from.step];
    }
    return line;
}

checksum EXPORTED(stage_scores)(const chart *c, const score_view *views, const rule *r,
                                real *field) {
    if (c->pattern.is_used)
        return EXPORTED(gather_entries)(c, views, r, field);
    plane from = plane_of(views, &r->matrix);
    if (from.data && from.step != 1) {
        const plane packed = {field, c->pitch, 1};
        EXPORTED(copy).copy(&packed, &from, r->terms, r->count);
        from = packed;
    }
    checksum total = {0};
    for (int64_t k = 0; k < r->terms; k++) {
        const real *scores = from.data ? (const real *)from.data + k * from.line_stride : NULL;
        checksum of_line = {0};
        for (int64_t i = 0; i < r->count; i += LANES) {
            const vec v =
                vec_drop(mask_first(i == 0 && r->forbids_first), load_scores(scores, r->count, i));
            add_to_checksum(&of_line, v);
            vec_store(field + k * c->pitch + i, v);
        }
        merge_checksums(&total, of_line);
    }
    return total;
}

void EXPORTED(transpose_matrix)(const chart *c, const rule *r, const real *matrix, real *to) {
    memset(to, 0, (size_t)(r->count * c->pitch) * sizeof(real));
    EXPORTED(copy).copy(&(plane){to, 1, c->pitch}, &(plane){(real *)matrix, c->pitch, 1}, r->terms,
                        r->count);
}

/* Takes each column's largest exponent out of the staged matrix, into column_tops, and stores the
 * matrix as plain weights. */
static void make_plain(const chart *c, inside_weights *w, const rule *r) {
    for (int64_t i = 0; i < r->count; i += LANES) {
        const int64_t end = r->terms * c->pitch;
        vec top = vec_splat(-REAL_MAX);
        for (int64_t at = i; at < end; at += c->pitch)
            top = vec_max(top, vec_load(w->exponents + at));
        vec_store(w->column_tops + i, top);
        for (int64_t at = i; at < end; at += c->pitch) {
            vec_store(w->exponents + at, vec_load(w->exponents + at) - top);
            vec_store(w->matrix + at, plain_weight(w, at, 0));
        }
    }
    if (w->transposed)
        EXPORTED(transpose_matrix)(c, r, w->matrix, w->transposed);
}

checksum EXPORTED(stage_weights)(const chart *c, inside_weights *w, const model_item *item,
                                 const score_view *views, const rule *r) {
    if (check_cache(&w->staged, plane_of(views, &r->matrix), item->shares_matrix))
        return w->staged_checksum;
    EXPORTED(stage_scores)(c, views, r, w->exponents);
    /* Of the exponents, as in the inside pass. Those outside a sparse pattern are -inf. */
    checksum total = {vec_splat(c->pattern.is_used ? -REAL_INF : 0)};
    real *mantissas = w->mantissas, *exponents = w->exponents;
    const staged_area area = area_of(c, r);
    for (int64_t i = 0; i < area.count; i += LANES) {
        for (int64_t at = i; at < area.end; at += area.pitch) {
            const wide entry = wide_exp(vec_load(exponents + at));
            vec_store(mantissas + at, entry.mantissa);
            vec_store(exponents + at, entry.exponent);
            add_to_checksum(&total, entry.exponent);
        }
    }
    if (c->pattern.is_used && c->pattern.labels)
        EXPORTED(restore_digits)(c, views, r, w);
    if (has_plain_matrix(c, item))
        make_plain(c, w, r);
    return w->staged_checksum = total;
}

void EXPORTED(stage_cells)(const chart *c, const rule *r, real *field, real offset) {
    const real *from = field + cell_at(c, r->a.first);
    if (c->pattern.is_used) {
        EXPORTED(gather_cells)(c, from, field, offset);
        return;
    }
    real *to = field + c->splats;
    for (int64_t k = 0, terms = r->terms; k < terms; k++)
        vec_store(to + k * LANES, vec_splat(from[k]) - offset);
}

void EXPORTED(times_matrix)(const real *x, int64_t x_step, const real *matrix, int64_t pitch,
                            int64_t terms, int64_t count, real *out) {
    product_with_matrix(false, x, x_step, matrix, pitch, terms, count, out);
}

const model_passes EXPORTED(chart) = {
    .lay_out = lay_out,
    .forget_matrices = forget_matrices,
    .find_pattern = EXPORTED(find_pattern),
    .inside = EXPORTED(inside),
    .sample = EXPORTED(sample),
    .outside = EXPORTED(outside),
    .maximise = EXPORTED(maximise),
    .rank = EXPORTED(rank),
};
