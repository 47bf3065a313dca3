/* The best tree of each sentence of a bundle. The sums are those of structures/viterbi.c, and ties
 * go to the first term as there. So a sentence gets the same tree and score in any batch. */
#include "preconditions.h"
#include "simd/bit_lanes.h"
#include "trees/inside.h"

#include <string.h>

/* A bit for each sentence that has no score above LARGE_SCORE, and none below its negative in one
 * tree: that of all prefixes, or that in which each word depends on the position before it. A tree
 * has a part from each choice (see src/structures/centring.h), so a survey would find nothing. */
static unsigned moderate_trees(const span_tables *m) {
    mask is_large = mask_first(0);
    for (int64_t i = first_row(m); i < m->positions; i++) {
        const vec *own = m->scores + i * m->score_pitch + i;
        const vec size = m->family == BINARY_SPANS ? vec_max(vec_abs(*own), vec_abs(m->scores[i]))
                                                   : vec_abs(own[-1]);
        is_large = mask_or(is_large,
                           mask_and(has_position(m, i),
                                    vec_not_le(vec_max(m->tops[i], size), vec_splat(LARGE_SCORE))));
    }
    return ~mask_bits(is_large) & ((1U << m->count) - 1);
}

unsigned EXPORTED(tree_viterbi)(void *memory, const model_item *items, int count, double *best,
                                unsigned *moderate) {
    span_tables *m = memory;
    unsigned declined = EXPORTED(load_trees)(m, items, count, false);
    *moderate = moderate_trees(m);
    fill_tables(MAXIMA, m);
    for (int lane = 0; lane < count; lane++) {
        best[lane] = m->cells[goal_offset(m, lane)][lane];
        declined |= (unsigned)!isfinite(best[lane]) << lane;
    }
    return declined;
}

/* Binary trees share few spans, so each is split by itself. The spans of all trees wait in a list
 * for each width. The searches of one list do not wait for each other, and have equal lengths,
 * which the CPU predicts. */

enum { LANE_SPANS = 2 * MOST_POSITIONS };

typedef struct listed_span {
    int16_t i, next; /* the number of the next span in its list, or -1 */
} listed_span;

typedef struct span_lists {
    int16_t firsts[MOST_POSITIONS];        /* for each j - i */
    listed_span spans[LANES * LANE_SPANS]; /* each lane's in preorder, as in its structure */
} span_lists;

/* The width of the left child in the first best term of the span from `i` to `i + width`. */
INLINE int64_t best_split(const span_tables *m, int64_t lane, int64_t i, int64_t width) {
    const real *a = (const real *)(m->cells + i * (m->pitch + 1)) + lane;
    const real *b = a + (m->pitch + width) * LANES;
    real best = *a + *b;
    int64_t split = 0;
    for (int64_t at = LANES; at < width * LANES; at += LANES) {
        const real score = a[at] + *(b += m->pitch * LANES);
        split = __builtin_expect_with_probability(score > best, true, 0.5) ? at : split;
        best = best > score ? best : score;
    }
    return (uint32_t)split / LANES;
}

INLINE void write_span(index_plane to, int64_t place, int64_t i, int64_t width) {
    set_index(to, place, 0, i);
    set_index(to, place, 1, i + width + 1);
}

INLINE void list_span(span_lists *lists, int64_t number, int64_t i, int64_t width) {
    lists->spans[number] = (listed_span){(int16_t)i, lists->firsts[width]};
    lists->firsts[width] = (int16_t)number;
}

static void trace_spans(const span_tables *shared, const index_plane *structures) {
    const span_tables m = *shared;
    span_lists lists;
    memset(lists.firsts, -1, sizeof lists.firsts);
    for (int64_t lane = 0; lane < m.count; lane++) {
        if (structures[lane].at.data) {
            write_span(structures[lane], 0, 0, m.ends[lane]);
            list_span(&lists, lane * LANE_SPANS, 0, m.ends[lane]);
        }
    }
    for (int64_t width = m.positions - 1; width > 0; width--) {
        for (int64_t number = lists.firsts[width], next; number >= 0; number = next) {
            next = lists.spans[number].next;
            const int64_t i = lists.spans[number].i, place = number & (LANE_SPANS - 1);
            const int64_t lane = (uint16_t)number / LANE_SPANS;
            const int64_t left = width > 1 ? best_split(&m, lane, i, width) : 0;
            const int64_t right = width - left - 1, to_right = 2 * (left + 1);
            const index_plane to = structures[lane];
            write_span(to, place + 1, i, left);
            write_span(to, place + to_right, i + left + 1, right);
            if (width > 1) {
                list_span(&lists, number + 1, i, left);
                list_span(&lists, number + to_right, i + left + 1, right);
            }
        }
    }
}

/* Dependency trees have three times the cells, and share most narrow ones. So their trace goes down
 * the widths for all lanes at once, in loops whose equal lengths are predicted. */

typedef struct arc_trace {
    uint16_t
        *users; /* for each kind, width and start: a bit for each lane whose tree has the cell */
    ivec heads[MOST_POSITIONS];
} arc_trace;

INLINE uint16_t *users_of(const span_tables *m, const arc_trace *t, int kind, int64_t i,
                          int64_t j) {
    return t->users + (kind * m->positions + j - i) * m->positions + i;
}

INLINE vec term_at(const span_tables *m, span_rule r, int64_t i, int64_t k, int64_t j) {
    return m->cells[offset_in(&EISNER, m->pitch, r.a, i, k)] +
           m->cells[offset_in(&EISNER, m->pitch, r.b, k + r.gap, j)];
}

/* Hands each of the `lanes` on to the operands of its first best term. */
INLINE void pass_down(const span_tables *m, arc_trace *t, int kind, int64_t i, int64_t j,
                      unsigned lanes) {
    const span_grammar *g = &EISNER;
    const span_rule r = g->rules[kind];
    if (!has_terms(r)) {
        const int64_t word = r.score == HEAD_AT_END ? i : j;
        t->heads[word] =
            ivec_select(mask_of_bits(lanes), ivec_splat((lane_int)(i + j - word)), t->heads[word]);
        *users_of(m, t, r.a, i, j) |= (uint16_t)lanes;
        return;
    }
    const bool is_kept = kind >= first_kept(g);
    vec best = is_kept ? m->cells[offset_in(g, m->pitch, kind, i, j)] : vec_splat(-REAL_INF);
    for (int64_t k = i + r.from; k <= j - r.before && !is_kept; k++)
        best = vec_max(best, term_at(m, r, i, k, j));
    for (int64_t k = i + r.from; k <= j - r.before; k++) {
        const unsigned here = lanes & mask_bits(vec_eq(term_at(m, r, i, k, j), best));
        lanes ^= here;
        *users_of(m, t, r.a, i, k) |= (uint16_t)here;
        *users_of(m, t, r.b, k + r.gap, j) |= (uint16_t)here;
    }
}

static void trace_arcs(const span_tables *shared, const index_plane *structures) {
    const span_tables m = *shared;
    arc_trace t;
    t.users = (uint16_t *)m.scores; /* the cells have all that is still needed of those */
    memset(t.users, 0, (size_t)(EISNER.kinds * m.positions * m.positions) * sizeof *t.users);
    memset(t.heads, 0, (size_t)m.positions * sizeof *t.heads);
    for (int lane = 0; lane < m.count; lane++) {
        if (structures[lane].at.data)
            *users_of(&m, &t, RIGHT_COMPLETE, 0, m.ends[lane]) |= (uint16_t)(1 << lane);
    }
    uint8_t starts[MOST_POSITIONS] = {0}; /* a branch on each cell would be mispredicted */
    for (int64_t width = m.positions - 1; width > 0; width--) {
        UNROLL
        for (int kind = RIGHT_COMPLETE; kind >= 0; kind--) {
            const uint16_t *users = users_of(&m, &t, kind, 0, width);
            int count = 0;
            for (int64_t i = 0; i + width < m.positions; count += users[i++] != 0)
                starts[count] = (uint8_t)i;
            for (int n = 0; n < count; n++)
                pass_down(&m, &t, kind, starts[n], starts[n] + width, users[starts[n]]);
        }
    }
    for (int lane = 0; lane < m.count; lane++) {
        for (int64_t word = 1; structures[lane].at.data && word <= m.ends[lane]; word++)
            set_index(structures[lane], word, 0, t.heads[word][lane]);
    }
}

void EXPORTED(tree_decode)(void *memory, const index_plane *structures) {
    const span_tables *m = memory;
    (m->family == BINARY_SPANS ? trace_spans : trace_arcs)(m, structures);
}
