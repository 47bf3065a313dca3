/* The inside pass over the tables.
 *
 * For the tile whose first span is (i, j), the *middle* terms are those with i + 2 <= k < j. All
 * four spans have them, and their operands lie in other tiles. The *edge* terms, with k in the
 * tile's rows or columns, follow span by span. */
#pragma once

#include "trees/tables.h"

/* The semirings. The first is in scores, and the others are in plain weights. */
typedef enum span_semiring { MAXIMA, SUMS, EXPECTATIONS } span_semiring;

/* An element of those. Only EXPECTATIONS has a mean, which is times the value. */
typedef struct element {
    vec value, mean;
} element;

typedef struct tile_cells {
    element of[MOST_KINDS][2][2];
} tile_cells;

/* A tile, by the offsets of its own first cell and of those on the diagonal in its rows and in its
 * columns. On the diagonal, all three are one. */
typedef struct tile_place {
    int64_t i, j, own, in_rows, in_columns;
    bool is_diagonal;
} tile_place;

INLINE tile_place place_of(const span_grammar *g, int64_t pitch, int64_t i, int64_t j,
                           bool is_diagonal) {
    const int kind = first_kept(g);
    return (tile_place){i,
                        j,
                        offset_in(g, pitch, kind, i, j),
                        offset_in(g, pitch, kind, i, i),
                        offset_in(g, pitch, kind, j, j),
                        is_diagonal};
}

/* An operand of an edge term: the cell (row, column) of the tile itself, or else one at `offset`.
 */
typedef struct edge_operand {
    int kind, row, column;
    bool is_own;
    int64_t offset;
} edge_operand;

typedef struct edge_term {
    bool exists;
    edge_operand a, b;
} edge_term;

/* For the tile's span (row, column). The edges 0 and 1 are k = i + edge, and 2 and 3 are k = j +
 * edge - 2. */
INLINE edge_term edge_term_of(const span_grammar *g, int64_t pitch, tile_place at, span_rule r,
                              int row, int column, int edge) {
    const int k = edge % 2;
    const bool is_after_row = k >= row + r.from, is_before_column = k <= column - r.before;
    const int64_t of_a = offset_in(g, pitch, r.a, row, k),
                  of_b = offset_in(g, pitch, r.b, k + r.gap, column);
    if (edge >= 2)
        return (edge_term){!at.is_diagonal && is_before_column,
                           {r.a, row, k, true},
                           {r.b, .offset = at.in_columns + of_b}};
    return (edge_term){is_after_row && (!at.is_diagonal || is_before_column),
                       {r.a, row, k, at.is_diagonal, at.in_rows + of_a},
                       {r.b, (k + r.gap) % 2, column, k + r.gap < 2, at.own + of_b}};
}

/* The lanes in which a span from the root to `j` may be complete. */
INLINE mask may_complete(const span_tables *m, int64_t j) {
    return mask_or(ivec_eq(ivec_load(m->ends), ivec_splat((lane_int)j)),
                   mask_first(m->family == ARCS_FROM_ONE_ROOT ? 0 : LANES));
}

/* What the guard of sums.c needs to know of the cells. */
typedef struct cell_range {
    mask has_tiny;
    vec largest;
} cell_range;

#define LEAST_CELL 0x1p-383

/* The number before 0 is a NaN, which is not less than anything. */
INLINE void note_cell(cell_range *range, vec value) {
    const vec before = (vec)((uvec)value - 1);
    range->has_tiny = mask_or(range->has_tiny, vec_lt(before, vec_splat((real)LEAST_CELL)));
}

INLINE element zero_of(span_semiring s) {
    return (element){vec_splat(s == MAXIMA ? -REAL_INF : 0)};
}

INLINE element with_product(span_semiring s, element sum, element a, element b) {
    if (s == MAXIMA)
        return (element){vec_max(sum.value, a.value + b.value)};
    return (element){vec_fma(a.value, b.value, sum.value),
                     vec_fma(a.value, b.mean, vec_fma(a.mean, b.value, sum.mean))};
}

INLINE element element_at(span_semiring s, const span_tables *m, int64_t offset) {
    return (element){m->cells[offset], s == EXPECTATIONS ? m->means[offset] : vec_zero()};
}

/* Like element_at(), but the element stays in registers, for a cell that several terms multiply. */
INLINE element pinned_at(span_semiring s, const span_tables *m, int64_t offset) {
    const element e = element_at(s, m, offset);
    return (element){vec_pinned(e.value), s == EXPECTATIONS ? vec_pinned(e.mean) : e.mean};
}

/* Adds the middle terms of the kinds from `first` to before `end`, in one loop. */
INLINE void add_middle_terms(span_semiring s, const span_grammar *g, const span_tables *m,
                             tile_place at, int first, int end, tile_cells *t) {
    const bool has_few_sums = g->kinds == 1 && s != EXPECTATIONS; /* to hide their latency */
    tile_cells second = *t;
    const int64_t pitch = m->pitch;
    for (int64_t a = at.in_rows + tile_vectors(g), b = at.own + 2 * pitch; a < at.own;
         a += tile_vectors(g), b += 2 * pitch) {
        UNROLL
        for (int step = 0; step < 2 * MOST_KINDS; step++) {
            const int kind = step / 2, k = step % 2;
            const span_rule r = g->rules[kind];
            if (kind < first || kind >= end || !has_terms(r))
                continue;
            element rows[2], columns[2];
            UNROLL
            for (int n = 0; n < 2; n++) {
                rows[n] = pinned_at(s, m, a + offset_in(g, pitch, r.a, n, k));
                columns[n] = pinned_at(s, m, b + offset_in(g, pitch, r.b, k + r.gap, n));
            }
            UNROLL
            for (int span = 0; span < 4; span++) {
                element *sum = &(has_few_sums && k ? &second : t)->of[kind][span / 2][span % 2];
                *sum = with_product(s, *sum, rows[span / 2], columns[span % 2]);
            }
        }
    }
    UNROLL
    for (int span = 0; span < 4; span++) {
        vec *sum = &t->of[0][span / 2][span % 2].value;
        const vec more = second.of[0][span / 2][span % 2].value;
        if (has_few_sums)
            *sum = s == MAXIMA ? vec_max(*sum, more) : *sum + more;
    }
}

INLINE element operand_of(span_semiring s, const span_tables *m, const tile_cells *t,
                          edge_operand o) {
    return o.is_own ? t->of[o.kind][o.row][o.column] : element_at(s, m, o.offset);
}

INLINE element with_score(span_semiring s, const span_tables *m, element e, int64_t place) {
    if (s == MAXIMA)
        return (element){e.value + m->scores[place]};
    const vec value = e.value * m->weights[place];
    const vec finite = vec_max(vec_splat(-REAL_MAX), m->scores[place]);
    return (element){value, vec_fma(e.mean, m->weights[place], value * finite)};
}

INLINE void finish_span(span_semiring s, const span_grammar *g, const span_tables *m, tile_place at,
                        int row, int column, tile_cells *t, cell_range *range) {
    const bool is_point = at.is_diagonal && row == column;
    UNROLL
    for (int kind = 0; kind < MOST_KINDS; kind++) {
        const span_rule r = g->rules[kind];
        if (kind >= g->kinds)
            continue;
        element e = is_point ? (element){vec_splat(s == MAXIMA ? 0 : 1)}
                             : t->of[has_terms(r) ? kind : r.a][row][column];
        UNROLL
        for (int turn = 0; turn < 4; turn++) { /* the latest operands come last */
            if (is_point || !has_terms(r))
                continue;
            const edge_term term = edge_term_of(g, m->pitch, at, r, row, column, turn ^ (turn < 2));
            if (term.exists)
                e = with_product(s, e, operand_of(s, m, t, term.a), operand_of(s, m, t, term.b));
        }
        if (r.score)
            e = with_score(s, m, e,
                           score_offset(m->score_pitch, r.score, at.i + row, at.j + column));
        if (g->has_root && kind == g->kinds - 1 && row == 0 && !is_point && UNLIKELY(at.i == 0)) {
            const mask is_allowed = may_complete(m, at.j + column);
            e = (element){vec_select(is_allowed, e.value, zero_of(s).value),
                          vec_keep(is_allowed, e.mean)};
        }
        t->of[kind][row][column] = e;
        if (kind < first_kept(g))
            continue;
        const int64_t offset = at.own + offset_in(g, m->pitch, kind, row, column);
        m->cells[offset] = e.value;
        if (s == EXPECTATIONS)
            m->means[offset] = e.mean;
        if (s != MAXIMA)
            note_cell(range, e.value);
        if (s != MAXIMA && !g->has_root) /* arcs weigh too little to overflow */
            range->largest = vec_max(range->largest, e.value);
    }
}

INLINE void fill_tile(span_semiring s, const span_grammar *g, const span_tables *m, tile_place at,
                      cell_range *range) {
    tile_cells t;
    UNROLL
    for (int kind = 0; kind < MOST_KINDS; kind++)
        t.of[kind][0][0] = t.of[kind][0][1] = t.of[kind][1][0] = t.of[kind][1][1] = zero_of(s);
    if (!at.is_diagonal) {
        UNROLL
        for (int kind = 0; kind < MOST_KINDS; kind++) { /* means leave registers for one rule */
            if (s == EXPECTATIONS ? kind < g->kinds && has_terms(g->rules[kind]) : kind == 0)
                add_middle_terms(s, g, m, at, kind, s == EXPECTATIONS ? kind + 1 : g->kinds, &t);
        }
        finish_span(s, g, m, at, 1, 0, &t, range);
    }
    finish_span(s, g, m, at, 0, 0, &t, range);
    finish_span(s, g, m, at, 1, 1, &t, range);
    finish_span(s, g, m, at, 0, 1, &t, range);
}

/* A *band* of rows goes by diagonals, whose tiles do not wait for each other. That pays only for
 * CKY's maxima. Sums and Eisner's maxima have more bytes in a row, so their band is one tile high.
 */
INLINE cell_range fill_tables_by(span_semiring s, const span_grammar *g,
                                 const span_tables *shared) {
    const span_tables m = *shared; /* so that stores cannot force its fields to be reloaded */
    const int64_t band = s == MAXIMA && g->kinds == 1 ? 16 : 2;
    cell_range range = {mask_first(0), vec_zero()};
    for (int64_t i = (m.side - 2) & -band; i >= 0; i -= band) {
        for (int64_t n = 0; n < band && i + n < m.side; n += 2)
            fill_tile(s, g, &m, place_of(g, m.pitch, i + n, i + n, true), &range);
        for (int64_t j = i + 2; j < m.side; j += 2) {
            for (int64_t n = 0; n < band && j + n < m.side; n += 2)
                fill_tile(s, g, &m, place_of(g, m.pitch, i + n, j + n, false), &range);
        }
    }
    return range;
}

INLINE cell_range fill_tables(span_semiring s, const span_tables *m) {
    return m->family == BINARY_SPANS ? fill_tables_by(s, &CKY, m) : fill_tables_by(s, &EISNER, m);
}

/* The offset of a sentence's goal. */
INLINE int64_t goal_offset(const span_tables *m, int lane) {
    const span_grammar *g = grammar_of(m->family);
    return offset_in(g, m->pitch, g->kinds - 1, 0, m->ends[lane]);
}
