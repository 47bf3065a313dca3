/* Dynamic programs over structures such as tag sequences and trees. A *grammar* states a
 * structure's recurrence, and each query is a pass that follows the recurrence.
 *
 * A *chart* has rows of cells. A row's *rule* makes its cells from earlier rows, one cell in each
 * lane:
 *
 *     cell[i] = score[i] * sum over the terms k of a[k][i] * b[k][i]
 *
 * The product and the sum are those of the pass's semiring. In a rule without terms, cell[i] =
 * score[i]. Row 0 is all ones, and the first cell of the last row is the *goal*. A *derivation*
 * picks one term for the goal, and in turn for each cell that a picked term uses. Each structure
 * has exactly one derivation. An *item* is one member of a batch.
 *
 * A pass takes a *bundle* of items, longest first and all with the same strides, and runs them side
 * by side in the lanes. A bundle of several needs a *nested* grammar: all rules are PAIRS, and a
 * sentence that is d words shorter has the same rules, for d cells fewer in each row, except that
 * its goal is not forbidden.
 */
#pragma once

#include "kernels/kernels.h"
#include "kernels/random.h"
#include "kernels/span_grammars.h"

enum { MOST_SCORES = 4, SCORE_AXES = 3, MOST_BUNDLED = 16 };

/* One item's slice of a tensor of scores, or of a tensor of the same shape, such as their gradient.
 * It is absent if `data` is NULL. */
typedef struct score_view {
    void *data;
    int64_t strides[SCORE_AXES];
} score_view;

/* The place of one score: which of an item's tensors, and the index in it. */
typedef struct part {
    int tensor;
    int64_t at[SCORE_AXES];
} part;

/* The scores that a row reads, starting at `first`. `by_lane` has a bit for each axis of the tensor
 * whose index advances with the lane, and `by_term` for each that advances with the term. If
 * `by_lane` is 0, the row has no scores. */
typedef struct strip {
    part first;
    unsigned by_lane, by_term;
} strip;

enum { AXIS_0 = 1, AXIS_1 = 2, AXIS_2 = 4, DIAGONAL = AXIS_0 | AXIS_1 };

/* A rectangle of scores: `lines` terms of the strip, each of `count` lanes. */
typedef struct score_region {
    strip strip;
    int64_t lines, count;
} score_region;

typedef struct maxima_range {
    double lowest, highest;
} maxima_range;

typedef struct cell {
    int64_t row, lane;
} cell;

/* An operand of a rule: in lane i, term k reads the cell first + k * step, moved on by i lanes. */
typedef struct cell_sequence {
    cell first, step;
} cell_sequence;

typedef enum rule_form {
    PAIRS, /* a and b are cells, as in CKY */
    /* A chain's transition: a[k] is cell k of one earlier row, and b is a matrix of scores. Every
     * derivation passes through exactly one cell of that row. */
    STEP,
    TRIPLES, /* as PAIRS, and each term has a score too, from a matrix */
    CHOICE,  /* a is 1, and b is a matrix of scores, as in the choice of a label */
    /* One cell, without a score: a[k] and b[k] are cell k of two earlier rows. A derivation does
     * not go on into b, whose cells have no terms. */
    TOTAL
} rule_form;

typedef struct rule {
    rule_form form;
    int64_t count, terms; /* the row's cells, and the terms of each */
    cell_sequence a, b;
    strip scores, matrix; /* score[i], and the b of a STEP or a CHOICE, or the scores of TRIPLES */
    unsigned
        by_row; /* of TRIPLES: the axes that advance from this matrix to the next of its kind */
    bool forbids_first; /* cell 0 is forbidden: its weight is zero, and it has no scores */
} rule;

/* All that a grammar knows of an item. */
typedef struct sentence {
    int64_t length, choices; /* the number of words or frames, and of tags or labels */
    /* Only CTC and graphs have the rest. The topology has `room` lines, of which the first
     * `entries` are not padding: one for each label of the target, or for each arc. A
     * semi-Markov chain has `room` for so many tokens in a segment. */
    index_plane topology;
    int64_t entries, room;
    int64_t states, blank;
    int64_t most_arcs_in; /* of any state in the batch, in a graph with frames */
} sentence;

/* The columns of a graph's topology, which holds int32. The arcs into a state are consecutive. */
enum { ARC_SOURCE, ARC_TARGET, ARC_LABEL, ARC_POSITION, ARC_COLUMNS };

static inline int64_t arc_at(const sentence *s, int64_t arc, int column) {
    const plane *table = &s->topology.at;
    return ((const int32_t *)table->data)[arc * table->line_stride + column * table->step];
}

typedef struct chart_size {
    int64_t rows, width;
    int64_t matrix_terms; /* the most terms of a rule with a matrix */
    /* A bound both on the cells with terms in one derivation, and on the cells that wait on the
     * stack while a derivation is traced. */
    int64_t nodes;
    int64_t work; /* the terms of all cells, or 0 to estimate them from the sizes above */
} chart_size;

/* One cell of a derivation and the term that it takes, for note() to write into `structure`. */
typedef struct visit {
    const sentence *sentence;
    cell at;
    int64_t term;
    index_plane structure; /* has a line for each place of the structure, such as a word */
    int64_t places;        /* how many places are written so far, if the grammar appends them */
} visit;

typedef struct grammar {
    chart_size (*measure)(const sentence *s);
    /* Sets `r` to the rule of a row. */
    void (*describe)(const sentence *s, int64_t row, rule *r);
    /* Records one cell of a derivation. The cells come from the goal down, depth first, with
     * operand a before operand b. */
    void (*note)(visit *v);
    span_family spans; /* the recurrence that describe() follows, if it is one of those */
    bool is_nested;
    /* A STEP has a term for each arc into its cell, in place of a matrix. The term's score is the
     * arc's own, plus that of the arc's label in the rule's `matrix`, which is one line. */
    bool follows_arcs;
    /* No rule has a cell in both its a and its b. Marginals then add up in one order, however items
     * are bundled. */
    bool has_disjoint_operands;
    /* For other passes than the chart's, which need no describe() and note(): */
    const struct path_grammar *paths;
    bool has_one_root;     /* of a spanning tree */
    bool has_segment_ends; /* a segment's second index is its last token, and not its length - 1 */
} grammar;

typedef struct model_item {
    const grammar *grammar;
    sentence sentence;
    int64_t rows, width;
    bool holds_floats;  /* the views are float32, and not float64 */
    bool shares_matrix; /* all STEP rules have the same matrix, in each of the three views below */
    /* `others` holds a quantity or a second model's scores. The outside pass adds to `outputs`. */
    score_view scores[MOST_SCORES], others[MOST_SCORES], outputs[MOST_SCORES];
} model_item;

/* The bits of lay_out()'s `uses`: what a chart has room for. */
enum {
    FOR_WEIGHTS = 1 << 0,       /* inside weights under `scores` */
    FOR_OTHER_WEIGHTS = 1 << 1, /* inside weights under `others` */
    FOR_MEANS = 1 << 2,         /* a mean for each cell */
    FOR_MARGINALS = 1 << 3,     /* marginals */
    FOR_COVARIANCES = 1 << 4,   /* covariances, which are the gradient of a mean */
    FOR_MAXIMA = 1 << 5,        /* Viterbi scores, and the k best derivations */
    FOR_TRACES = 1 << 6,        /* the stack for tracing a derivation */
    FOR_SURPRISAL = 1 << 7,     /* what entropies and divergences need beyond means */
    FOR_HUGE_SCORES =
        1 << 8 /* exact sums, which only the passes of paths and spanning trees have */
};

/* The mean that a pass computes under p, the distribution of the item's `scores`. OF_QUANTITY
 * averages the sum of `others` over a structure's parts. For CROSS_ENTROPY and DIVERGENCE, which is
 * KL(p || q), `others` holds the scores of q. */
typedef enum expectation { NO_MEAN, OF_QUANTITY, ENTROPY, CROSS_ENTROPY, DIVERGENCE } expectation;

typedef struct totals {
    double log_partition, mean; /* the first is the best score, after a Viterbi pass */
    double rounding; /* the chart's log partition is log_partition + rounding, with more digits */
    /* The largest score, or the largest magnitude that was taken out of a step. A sum that holds
     * one has few digits left, even if it cancels in the total. */
    double peak;
} totals;

/* The passes that answer a structure's queries. Most structures take the chart's. A table for only
 * some queries lacks the other passes. Arrays have an entry for each item of the bundle. */
typedef struct model_passes {
    /* Returns the bytes of memory for items up to `largest`, and for their k best structures. The
     * width is that of a whole bundle, whose count is rounded up to a power of two. Unless `memory`
     * is NULL, it sets that up. It then serves any number of items of one call. */
    size_t (*lay_out)(void *memory, const model_item *largest, unsigned uses, int64_t k);
    /* A chart caches a shared matrix under its address. Call this, unless it is NULL, after writing
     * other scores to that address. */
    void (*forget_matrices)(void *memory);
    /* Finds which entries of `matrix`, the item's shared one, are above -inf in its scores, or
     * with `in_others_too` in either model. If they are few, the passes visit only those until the
     * next call, and this returns their share of the matrix. Otherwise it returns 1. */
    double (*find_pattern)(void *memory, const model_item *item, const score_region *matrix,
                           bool in_others_too);
    /* The inside pass over the items' `scores`, or over their `others` if `others` is set.
     * CROSS_ENTROPY and DIVERGENCE need a pass with `others` first. */
    void (*inside)(void *memory, const model_item *items, int count, bool others, expectation of,
                   totals *found);
    /* The outside pass, after inside() on the same bundle. With NO_MEAN, it adds weight * marginals
     * to each item's outputs. With the `of` that inside() was given, it adds weight * the gradient
     * of that mean, and for OF_QUANTITY sets the variance. It skips items of the weight 0. */
    void (*outside)(void *memory, const model_item *items, const double *weights, expectation of,
                    double *variances);
    /* The Viterbi pass. An item's best score is NaN or +inf if one of its scores is. */
    void (*maximise)(void *memory, const model_item *items, int count, totals *best);
    /* With FOR_HUGE_SCORES: the log partition of the last inside pass. */
    const struct long_sum *(*exact_total)(const void *memory);
    /* sample() and rank() take one item of the last pass, and its place in the bundle, `member`.
     * Call sample() after inside(). */
    void (*sample)(void *memory, const model_item *item, int member, uint64_t seed,
                   index_plane structure);
    /* Call after maximise(), and only if the item's score, `best`, was finite. Writes up to k
     * structures, `stride` apart and best first, and returns their number. `offset` is added to
     * their `scores`. Either output may be absent. */
    int64_t (*rank)(void *memory, const model_item *item, int member, double best, double offset,
                    int64_t k, series scores, index_plane structures, int64_t stride);
    bool in_float64; /* whatever the type of the scores */
} model_passes;

/* For src/structures/centring.h. */
typedef struct centring_kernels {
    /* Whether each line of the region has a score with |score| <= limit. It reads a line only up to
     * the first such score. */
    bool (*has_moderate_scores)(const score_view *views, const score_region *r, double limit);
    /* The lowest and the highest of the lines' largest scores. NaNs may be overlooked. */
    maxima_range (*line_maxima)(const score_view *views, const score_region *r);
    /* Subtracts `constant` from the region in place. The lines have the step 1. A score that equals
     * `constant` becomes 0, even if both are infinite. */
    void (*subtract)(const score_view *views, const score_region *r, double constant);
} centring_kernels;

/* Centring takes out constants past this. Subtracting a smaller one would gain few digits. */
enum { LARGE_SCORE = 256 };

/* A score up to this leaves ordinary ones beside it enough digits in float32. */
enum { HARMLESS_SCORE = 1 << 14 };

enum { KNOWN_LENGTHS = 8 };

/* A *shortcut* is a quicker way to the log partition, the marginals and the best structure of one
 * type of structure. Its passes do what the chart's do, but inside() and maximise() may *decline*
 * items, and return a bit for each of those. The items of a bundle have the same shared matrix. */
typedef struct shortcut_kernels {
    /* How many of the `available` items, from the first on, to bundle for this `use`: FOR_WEIGHTS
     * or FOR_MAXIMA. 0 if the chart is quicker for the first. */
    int (*bundle_size)(const sentence *items, int available, unsigned use);
    /* From the KNOWN_LENGTHS longest of a batch, in order: the length past which its items are
     * quicker alone than in a bundle. It may be NULL. */
    int64_t (*longest_bundled)(const int64_t *lengths, unsigned use);
    size_t (*lay_out)(void *memory, const sentence *longest, int most_bundled, unsigned uses);
    void (*forget_matrices)(void *memory); /* NULL if there are none */
    unsigned (*inside)(void *memory, const model_item *items, int count, expectation of,
                       totals *found);
    /* Call at most once after each inside(). */
    void (*outside)(void *memory, const model_item *items, const double *weights);
    /* NULL if the shortcut has no Viterbi pass. `*moderate` is 0, and may receive a bit for each
     * item that certainly needs no centring. */
    unsigned (*maximise)(void *memory, const model_item *items, int count, double *best,
                         unsigned *moderate);
    /* Call after maximise(). Writes each item's best structure, unless its plane is absent. */
    void (*decode)(void *memory, const index_plane *structures);
    bool needs_no_centring; /* inside() declines an item before a large constant costs it digits */
    bool finds_entropies;   /* inside() takes ENTROPY, and not only NO_MEAN */
} shortcut_kernels;

/* The tensors of scores of a chain, or of a graph with frames, whose transitions are its arcs. */
enum { EMISSIONS, TRANSITIONS, START_SCORES, END_SCORES, CHAIN_TENSORS };
enum { LATTICE_ARCS, LATTICE_STARTS, LATTICE_ENDS, LATTICE_TENSORS };
