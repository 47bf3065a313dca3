/* The best tree of each sentence of a bundle. The sums are those of structures/viterbi.c, and ties
 * go to the first term as there. So a sentence gets the same tree and score in any batch. */
#include "preconditions.h"
#include "trees/inside.h"

unsigned EXPORTED(tree_viterbi)(void *memory, const model_item *items, int count, double *best) {
    span_tables *m = memory;
    unsigned declined = EXPORTED(load_trees)(m, items, count, false);
    fill_tables(MAXIMA, m);
    for (int lane = 0; lane < count; lane++) {
        best[lane] = m->cells[goal_offset(m, lane)][lane];
        declined |= (unsigned)!isfinite(best[lane]) << lane;
    }
    return declined;
}

/* A cell of a best tree. `place` is where a binary tree has it, in preorder. */
typedef struct node {
    uint8_t lane, kind, i, j;
    uint32_t place;
} node;

/* The trees of all lanes, as their cells come up. Cells of different trees take turns, so that none
 * waits for the search before it. */
typedef struct tracing {
    node *last; /* of those that have yet to be split */
    /* The rows of each structure. A word has its head in its own row. */
    uint8_t written[LANES][2 * MOST_POSITIONS][2];
} tracing;

/* This has no branches, which would be mispredicted: what has no score goes to the root's row. */
INLINE void reach(const span_grammar *g, tracing *t, int lane, int kind, int i, int j, int place) {
    const span_rule *r = &g->rules[kind];
    if (g->has_root) {
        const int dependent = (r->score == HEAD_AT_END) * i + (r->score == HEAD_AT_START) * j;
        t->written[lane][dependent][0] = (uint8_t)(i + j - dependent);
    } else {
        t->written[lane][place][0] = (uint8_t)i;
        t->written[lane][place][1] = (uint8_t)(j + 1);
    }
    t->last[1] = (node){(uint8_t)lane, (uint8_t)(has_terms(*r) ? kind : r->a), (uint8_t)i,
                        (uint8_t)j, (uint32_t)place};
    t->last += i < j;
}

/* The k of the cell's first best term. */
INLINE int best_split(const span_grammar *g, const span_tables *m, span_rule r, node n) {
    const real *cells = (const real *)m->cells + n.lane;
    const real *a = cells + offset_in(g, m->pitch, r.a, n.i, 0) * LANES;
    const real *b = cells + offset_in(g, m->pitch, r.b, n.i + r.from + r.gap, n.j) * LANES;
    real best = -REAL_INF;
    int64_t split = n.i + r.from;
    for (int64_t k = split; k <= n.j - r.before; k++, b += m->pitch * LANES) {
        const real score = a[offset_in(g, 0, first_kept(g), 0, k) * LANES] + *b;
        split = __builtin_expect_with_probability(score > best, true, 0.5) ? k : split;
        best = best > score ? best : score;
    }
    return (int)split;
}

INLINE void trace(const span_grammar *g, const span_tables *m, const index_plane *structures) {
    node queue[LANES * 2 * MOST_POSITIONS + 2];
    tracing t;
    t.last = queue;
    for (int lane = 0; lane < m->count; lane++) {
        if (structures[lane].at.data)
            reach(g, &t, lane, g->kinds - 1, 0, (int)m->ends[lane], 0);
    }
    for (const node *next = queue + 1; next <= t.last; next++) {
        const node n = *next;
        const span_rule r = g->rules[g->kinds > 1 ? n.kind : 0];
        const int k = best_split(g, m, r, n), place = (int)n.place;
        reach(g, &t, n.lane, r.a, n.i, k, place + 1);
        reach(g, &t, n.lane, r.b, k + r.gap, n.j, place + 2 * (k + 1 - n.i));
    }
    for (int lane = 0; lane < m->count; lane++) {
        const index_plane to = structures[lane];
        const int64_t last = to.at.data ? m->ends[lane] * (g->has_root ? 1 : 2) : -1;
        for (int64_t row = g->has_root; row <= last; row++) {
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the trace has written each row
            set_index(to, row, 0, t.written[lane][row][0]);
            if (!g->has_root) // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage)
                set_index(to, row, 1, t.written[lane][row][1]);
        }
    }
}

void EXPORTED(tree_decode)(void *memory, const index_plane *structures) {
    const span_tables *m = memory;
    if (m->family == BINARY_SPANS)
        trace(&CKY, m, structures);
    else
        trace(&EISNER, m, structures);
}
