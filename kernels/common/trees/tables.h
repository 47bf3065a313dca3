/* The memory of the trees' shortcut (see kernels/structures.h), with a sentence in each lane.
 * kernels/span_grammars.h defines spans and kinds.
 *
 * The passes go by *tiles* of 2 x 2 spans, in which each operand that is loaded serves two terms.
 * Most go along the rows, so that one operand of each rule stays in L1. A row has the cells of two
 * spans for the first kept kind, then for the next kind, and so on to the next two spans.
 */
#pragma once

#include "exported.h"
#include "structures/lanes.h"

/* Longer sentences fill the chart's lanes by themselves. */
enum { MOST_POSITIONS = 128 };

typedef struct span_tables {
    span_family family;
    int count;
    int64_t positions, side; /* of the longest sentence, and that rounded up to whole tiles */
    lane_int ends[LANES];    /* each sentence's last position; -1 past `count` */
    /* The cells, their gradients, and the distance between the rows of either. */
    vec *cells, *gradients;
    vec *means; /* each cell times the mean score of its derivations, for the entropy */
    int64_t pitch;
    /* Squares like the scores, in which a span has the place [i][j]. The outside pass puts each
     * marginal in the place of its weight. See place_squares() for where they lie. */
    vec *scores, *weights;
    vec *squares[2]; /* room for `scores` and `weights` outside `cells` and `means` */
    int64_t score_pitch;
    vec *tops; /* each row's largest score, off the diagonal */
    bool holds_floats;
} span_tables;

/* Eisner's first kind is read only within its own span, and so is not kept. */
INLINE int first_kept(const span_grammar *g) { return g->kinds > 1; }
INLINE int64_t tile_vectors(const span_grammar *g) { return 2L * (g->kinds - first_kept(g)); }
INLINE bool has_terms(span_rule r) { return r.b != NO_KIND; }

/* The offset of a cell, from that of the first cell of a tile. */
INLINE int64_t offset_in(const span_grammar *g, int64_t pitch, int kind, int64_t i, int64_t j) {
    if (g->kinds == 1)
        return i * pitch + j;
    return i * pitch + (j >> 1) * tile_vectors(g) + 2L * (kind - first_kept(g)) + (j & 1);
}

INLINE int64_t score_offset(int64_t pitch, span_score score, int64_t i, int64_t j) {
    return score == HEAD_AT_START ? j * pitch + i : i * pitch + j;
}

INLINE const span_grammar *grammar_of(span_family f) { return f == BINARY_SPANS ? &CKY : &EISNER; }

/* The first row of scores, and the first column of a row, that a tree can use. */
INLINE int64_t first_row(const span_tables *m) { return m->family != BINARY_SPANS; }
INLINE int64_t first_column(const span_tables *m, int64_t row) {
    return m->family == BINARY_SPANS ? row : 0;
}

/* The lanes whose sentence has the position. */
INLINE mask has_position(const span_tables *m, int64_t position) {
    return ivec_gt(ivec_load(m->ends), ivec_splat((lane_int)position - 1));
}

/* The items' `scores`, or their `outputs`, with the place [i][j] for a span. */
lane_planes EXPORTED(tree_planes)(const span_tables *m, const model_item *items, bool outputs);

/* Starts a bundle, and copies its scores to m->scores, with -inf for all padding. Returns a bit for
 * each item that has a NaN, +inf or a bonus. */
unsigned EXPORTED(load_trees)(span_tables *m, const model_item *items, int count,
                              bool holds_floats);

unsigned EXPORTED(tree_viterbi)(void *memory, const model_item *items, int count, double *best,
                                unsigned *moderate);
void EXPORTED(tree_decode)(void *memory, const index_plane *structures);

/* Sums are in float64 for scores of either precision. */
size_t IN_FLOAT64(lay_out_trees)(void *memory, const sentence *longest, unsigned uses);
unsigned IN_FLOAT64(tree_inside)(void *memory, const model_item *items, int count,
                                 bool holds_floats, expectation of, totals *found);
void IN_FLOAT64(tree_outside)(void *memory, const model_item *items, const double *weights);
