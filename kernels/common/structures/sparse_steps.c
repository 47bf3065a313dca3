/* Steps whose shared matrix is mostly -inf, as in a left-to-right HMM, and steps along the arcs of
 * a graph: finding the pattern of their entries, and staging operands by it. chart.h defines the
 * layout. */
#include "preconditions.h"
#include "structures/chart.h"

#include <string.h>

/* Below this many cells, a whole step costs less than its gathers would. */
enum { NARROWEST_SPARSE = 24 };

typedef struct matrix_scan {
    plane matrices[2]; /* the second is absent if there is only one model */
    int64_t lines, length;
    bool is_flipped; /* the lines are the matrix's columns, since those are contiguous */
} matrix_scan;

INLINE unsigned allowed_lanes(plane p, int64_t line, int64_t length, int64_t i) {
    const vec scores =
        load_strided((const real *)p.data + line * p.line_stride, p.step, length, i, -REAL_INF);
    return mask_bits(vec_ne(scores, vec_splat(-REAL_INF)));
}

/* Counts each cell's allowed entries, and with `records` also writes their sources. Returns false
 * as soon as they are too many. */
INLINE bool visit_allowed(bool records, const matrix_scan *s, sparse_pattern *p) {
    int64_t seen = 0;
    for (int64_t line = 0; line < s->lines && seen <= p->capacity; line++) {
        for (int64_t i = 0; i < s->length; i += LANES) {
            unsigned left = allowed_lanes(s->matrices[0], line, s->length, i);
            if (s->matrices[1].data)
                left |= allowed_lanes(s->matrices[1], line, s->length, i);
            for (; UNLIKELY(left); left &= left - 1, seen++) {
                const int64_t position = i + __builtin_ctz(left);
                const int64_t to = s->is_flipped ? line : position, term = p->degrees[to]++;
                if (records)
                    p->sources[entry_of(p, to, term)] = (lane_int)(s->is_flipped ? position : line);
            }
        }
    }
    return seen <= p->capacity;
}

static void clear_degrees(sparse_pattern *p, int64_t cells) {
    memset(p->degrees, 0, (size_t)in_whole_vectors(cells) * sizeof(lane_int));
}

/* Makes room for each cell's entries, and clears the degrees for those to be counted in again.
 * Returns false if they do not fit. */
static bool place_slices(sparse_pattern *p, int64_t cells) {
    p->entries = p->starts[0] = 0;
    for (int64_t i = 0; i < cells; i += LANES) {
        lane_int terms = 1; /* a rule without terms would have the weight 1 */
        for (int j = 0; j < LANES; j++)
            terms = p->degrees[i + j] > terms ? p->degrees[i + j] : terms;
        p->entries += (int64_t)terms * LANES;
        if (p->entries > p->capacity)
            return false;
        p->starts[i / LANES + 1] = (lane_int)p->entries;
    }
    clear_degrees(p, cells);
    memset(p->sources, 0, (size_t)p->entries * sizeof(lane_int));
    return true;
}

static bool build_pattern(const matrix_scan *s, int64_t cells, sparse_pattern *p) {
    clear_degrees(p, cells);
    return visit_allowed(false, s, p) && place_slices(p, cells) && visit_allowed(true, s, p);
}

void EXPORTED(follow_arcs)(chart *c, const sentence *graph) {
    sparse_pattern *p = &c->pattern;
    if (check_cache(&p->found_in[0], graph->topology.at, true))
        return;
    clear_degrees(p, graph->states);
    for (int64_t arc = 0; arc < graph->entries; arc++)
        p->degrees[arc_at(graph, arc, ARC_TARGET)]++;
    p->is_used = place_slices(p, graph->states);
    assert(p->is_used);
    memset(p->positions, -1, (size_t)p->entries * sizeof(lane_int));
    for (int64_t arc = 0; arc < graph->entries; arc++) {
        const int64_t to = arc_at(graph, arc, ARC_TARGET), at = entry_of(p, to, p->degrees[to]++);
        p->sources[at] = (lane_int)arc_at(graph, arc, ARC_SOURCE);
        p->labels[at] = (lane_int)arc_at(graph, arc, ARC_LABEL);
        p->positions[at] = (lane_int)arc_at(graph, arc, ARC_POSITION);
    }
}

double EXPORTED(find_pattern)(void *memory, const model_item *item, const score_region *matrix,
                              bool in_others_too) {
    chart *c = memory;
    assert(item->shares_matrix && item->sentence.length > 0);
    sparse_pattern *p = &c->pattern;
    const plane own = plane_of(item->scores, &matrix->strip);
    const plane other = in_others_too ? plane_of(item->others, &matrix->strip) : (plane){0};
    if (matrix->count < NARROWEST_SPARSE || !own.data || (in_others_too && !other.data))
        return 1;
    const bool knows_own = check_cache(&p->found_in[0], own, true);
    if (!check_cache(&p->found_in[1], other, true) || !knows_own) {
        const matrix_scan s =
            own.line_stride == 1
                ? (matrix_scan){{flipped(own), flipped(other)}, matrix->count, matrix->lines, true}
                : (matrix_scan){{own, other}, matrix->lines, matrix->count};
        p->is_used = build_pattern(&s, matrix->count, p);
        EXPORTED(forget_staged)(c);
    }
    return p->is_used ? (double)p->entries / (double)(matrix->lines * matrix->count) : 1;
}

checksum EXPORTED(gather_entries)(const chart *c, const score_view *views, const rule *r,
                                  real *field) {
    const sparse_pattern pattern = c->pattern, *p = &pattern;
    const plane from = plane_of(views, &r->matrix);
    if (p->labels) {
        for (int64_t at = 0; at < p->entries; at++)
            field[at] = p->positions[at] < 0 ? -REAL_INF : entry_score(p, views, from, 0, at);
    } else {
        for (int64_t at = 0; at < p->entries; at += LANES)
            vec_store(field + at, vec_splat(-REAL_INF));
        for (int64_t i = 0; i < r->count; i++) {
            for (int64_t term = 0; term < p->degrees[i]; term++)
                field[entry_of(p, i, term)] = entry_score(p, views, from, i, entry_of(p, i, term));
        }
    }
    checksum seen = {0};
    for (int64_t at = 0; at < p->entries; at += LANES)
        add_to_checksum(&seen, vec_load(field + at));
    return seen;
}

void EXPORTED(restore_digits)(const chart *c, const score_view *views, const rule *r,
                              const inside_weights *w) {
    enum { LARGE_EXPONENT = 32 };
    const sparse_pattern *p = &c->pattern;
    const plane from = plane_of(views, &r->matrix);
    const real *frame = from.data, *arcs = views[TRANSITIONS].data;
    for (int64_t at = 0; at < p->entries && frame && arcs; at += LANES) {
        const vec exponents = vec_load(w->exponents + at);
        unsigned large = mask_bits(mask_and(vec_lt(vec_splat(LARGE_EXPONENT), vec_abs(exponents)),
                                            adds_exactly(exponents)));
        if (!large)
            continue;
        real roundings[LANES] = {0};
        for (; large; large &= large - 1) {
            const int lane = __builtin_ctz(large);
            const real a = frame[p->labels[at + lane] * from.step];
            const real b = arcs[p->positions[at + lane] * views[TRANSITIONS].strides[1]];
            const real sum = a + b, taken = sum - a; /* Knuth's two-sum */
            roundings[lane] = (a - (sum - taken)) + (b - taken);
        }
        vec_store(w->mantissas + at,
                  vec_load(w->mantissas + at) * (1 + split(vec_load(roundings)).rest));
    }
}

void EXPORTED(scatter_entries)(const chart *c, plane to, int64_t count, const real *field,
                               real weight) {
    const sparse_pattern *p = &c->pattern;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t k = 0; k < count && !isfinite(weight); k++) /* 0 times that weight is NaN */
            ((real *)to.data)[k * to.line_stride + i * to.step] = NAN;
        for (int64_t term = 0; term < p->degrees[i]; term++) {
            const int64_t at = entry_of(p, i, term);
            add_one((real *)to.data + p->sources[at] * to.line_stride + i * to.step, weight,
                    field[at]);
        }
    }
}

void EXPORTED(scatter_arcs)(const chart *c, const model_item *item, plane frame, const real *field,
                            real weight, real most) {
    const sparse_pattern *p = &c->pattern;
    real *const arcs = item->outputs[TRANSITIONS].data, *const sums = c->lines[0];
    const int64_t stride = item->outputs[TRANSITIONS].strides[1], labels = item->sentence.choices;
    memset(sums, 0, (size_t)labels * sizeof *sums);
    for (int64_t at = 0; at < p->entries; at++) {
        if (p->positions[at] < 0)
            continue;
        sums[p->labels[at]] += isnan(weight) ? weight : field[at];
        if (arcs)
            add_one(arcs + p->positions[at] * stride, weight, field[at]);
    }
    for (int64_t label = 0; label < labels && frame.data; label++) {
        if (sums[label] != 0) /* a label that no arc has stays 0 under any weight */
            add_one((real *)frame.data + label * frame.step, weight,
                    sums[label] > most ? most : sums[label]);
    }
}

/* Whether a vector of entries lies on a diagonal, and so reads consecutive cells. */
INLINE bool is_diagonal(const lane_int *sources) {
    return mask_all(ivec_eq(ivec_load(sources), ivec_iota() + *sources));
}

void EXPORTED(gather_cells)(const chart *c, const real *cells, real *field, real offset) {
    const lane_int *sources = c->pattern.sources;
    for (int64_t at = 0, entries = c->pattern.entries; at < entries; at += LANES) {
        const vec v = is_diagonal(sources + at) ? vec_load(cells + sources[at])
                                                : vec_gather(cells, sources + at);
        vec_store(field + entries + at, v - offset);
    }
}

void EXPORTED(scatter_cells)(const chart *c, real *cells, const real *field) {
    const lane_int *sources = c->pattern.sources;
    for (int64_t at = 0, entries = c->pattern.entries; at < entries; at++)
        cells[sources[at]] += field[entries + at];
}
