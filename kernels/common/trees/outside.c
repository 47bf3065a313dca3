/* The outside pass for a bundle of trees: each step of inside.h in reverse, for the gradient of the
 * log partition at each cell. A cell's marginal is that times the cell. */
#include "preconditions.h"
#include "trees/inside.h"

#if REAL_BITS == 64
#include "simd/state.h"

#include <string.h>

typedef struct tile_gradients {
    vec of[MOST_KINDS][2][2];
} tile_gradients;

INLINE void add_to_operand(vec *gradients, tile_gradients *t, edge_operand o, vec x, vec y) {
    vec *sum = o.is_own ? &t->of[o.kind][o.row][o.column] : gradients + o.offset;
    *sum = vec_fma(x, y, *sum);
}

INLINE vec cell_at(const span_grammar *g, const span_tables *m, tile_place at, edge_operand o) {
    return m->cells[o.is_own ? at.own + offset_in(g, m->pitch, o.kind, o.row, o.column) : o.offset];
}

/* Leaves in `t` the gradient at the sum of each rule, and each marginal in place of its weight. */
INLINE void reverse_span(const span_grammar *g, const span_tables *m, tile_place at, int row,
                         int column, tile_gradients *t) {
    const bool is_point = at.is_diagonal && row == column;
    UNROLL
    for (int kind = g->kinds - 1; kind >= 0; kind--) {
        const span_rule r = g->rules[kind];
        vec gradient = t->of[kind][row][column];
        if (kind >= first_kept(g)) {
            const int64_t own = at.own + offset_in(g, m->pitch, kind, row, column);
            /* Nothing bounds the gradient at a cell of 0. */
            gradient = vec_keep(vec_nonzero(m->cells[own]), gradient + m->gradients[own]);
            if (r.score) {
                const int64_t place =
                    score_offset(m->score_pitch, r.score, at.i + row, at.j + column);
                const vec marginal = vec_min(vec_splat(1), gradient * m->cells[own]);
                gradient *= m->weights[place];
                m->weights[place] = marginal;
            }
        }
        t->of[kind][row][column] = gradient;
        if (!has_terms(r))
            t->of[r.a][row][column] += gradient;
        UNROLL
        for (int edge = 0; edge < 4; edge++) {
            if (is_point || !has_terms(r))
                continue;
            const edge_term e = edge_term_of(g, m->pitch, at, r, row, column, edge);
            if (e.exists) {
                add_to_operand(m->gradients, t, e.a, gradient, cell_at(g, m, at, e.b));
                add_to_operand(m->gradients, t, e.b, gradient, cell_at(g, m, at, e.a));
            }
        }
    }
}

INLINE void reverse_middle_terms(const span_grammar *g, const span_tables *m, tile_place at,
                                 span_rule r, vec (*at_sums)[2]) {
    const int64_t pitch = m->pitch, to_gradient = m->gradients - m->cells;
    vec *a = m->cells + at.in_rows + tile_vectors(g), *b = m->cells + at.own + 2 * pitch;
    for (const vec *end = m->cells + at.own; a < end; a += tile_vectors(g), b += 2 * pitch) {
        UNROLL
        for (int k = 0; k < 2; k++) {
            vec *rows[] = {a + offset_in(g, pitch, r.a, 0, k), a + offset_in(g, pitch, r.a, 1, k)};
            vec *columns = b + offset_in(g, pitch, r.b, k + r.gap, 0);
            const vec of_a[] = {vec_pinned(*rows[0]), vec_pinned(*rows[1])},
                      of_b[] = {vec_pinned(columns[0]), vec_pinned(columns[1])};
            UNROLL
            for (int n = 0; n < 2; n++) {
                vec *at_a = rows[n] + to_gradient, *at_b = columns + n + to_gradient;
                *at_a = vec_fma(at_sums[n][1], of_b[1], vec_fma(at_sums[n][0], of_b[0], *at_a));
                *at_b = vec_fma(at_sums[1][n], of_a[1], vec_fma(at_sums[0][n], of_a[0], *at_b));
            }
        }
    }
}

INLINE void reverse_tile(const span_grammar *g, const span_tables *m, tile_place at) {
    tile_gradients t;
    UNROLL
    for (int kind = 0; kind < MOST_KINDS; kind++)
        t.of[kind][0][0] = t.of[kind][0][1] = t.of[kind][1][0] = t.of[kind][1][1] = -vec_zero();
    reverse_span(g, m, at, 0, 1, &t);
    reverse_span(g, m, at, 1, 1, &t);
    reverse_span(g, m, at, 0, 0, &t);
    if (at.is_diagonal)
        return;
    reverse_span(g, m, at, 1, 0, &t);
    UNROLL
    for (int kind = 0; kind < g->kinds; kind++) {
        if (has_terms(g->rules[kind]))
            reverse_middle_terms(g, m, at, g->rules[kind], t.of[kind]);
    }
}

INLINE void reverse_tables(const span_grammar *g, const span_tables *shared) {
    const span_tables m = *shared;
    for (int64_t i = 0; i < m.side; i += 2) {
        for (int64_t j = m.side - 2; j > i; j -= 2)
            reverse_tile(g, &m, place_of(g, m.pitch, i, j, false));
        reverse_tile(g, &m, place_of(g, m.pitch, i, i, true));
    }
}

static void find_marginals(const span_tables *m) {
    const span_grammar *g = grammar_of(m->family);
    for (int64_t i = 0; i < m->side; i++) {
        const int64_t begin = offset_in(g, m->pitch, first_kept(g), i, i & -2);
        memset(m->gradients + begin, 0, (size_t)((i + 1) * m->pitch - begin) * sizeof(vec));
    }
    for (int lane = 0; lane < m->count; lane++)
        m->gradients[goal_offset(m, lane)][lane] = 1 / m->cells[goal_offset(m, lane)][lane];
    if (m->family == BINARY_SPANS)
        reverse_tables(&CKY, m);
    else
        reverse_tables(&EISNER, m);
}

void EXPORTED(tree_outside)(void *memory, const model_item *items, const double *weights) {
    const span_tables *m = memory;
    assert(m->gradients);
    if (!items->outputs->data)
        return;
    find_marginals(m);
    const lane_planes to = EXPORTED(tree_planes)(m, items, true);
    const vec factors = weights_in_lanes(weights, m->count);
    const bool are_all_ones =
        !mask_any(mask_and(vec_ne(factors, vec_splat(1)), mask_first(m->count)));
    for (int64_t i = first_row(m); i < m->positions; i++) {
        vec *row = m->weights + i * m->score_pitch;
        const int64_t begin = first_column(m, i);
        for (int64_t j = begin; j < m->positions && !are_all_ones; j++)
            row[j] = times(row[j], factors);
        add_lanes(&to, i, begin, m->positions, row);
    }
}
#endif
