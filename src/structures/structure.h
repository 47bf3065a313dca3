/* What a structure provides: its shapes, how it is written down, and the passes for its queries.
 * The code that all structures share knows them through this table alone. */
#pragma once

#include "runtime/sizes.h"
#include "structures/centring.h"

#include <dioid/model.h>

/* A structure is written as an array of *places*, such as a tag for each token. A place stands
 * for up to MOST_PARTS parts, each of which is one score. The other two say why it may have
 * none. */
enum { MOST_PARTS = 3, NO_STRUCTURE = -1, OUT_OF_RANGE = -2 };

/* The shape of one item's share of a tensor of scores. A part has three indices, and the tensor
 * has axes for those in [first_axis, end_axis). The sizes for the other indices are 1. */
typedef struct score_shape {
    int64_t sizes[SCORE_AXES];
    int first_axis, end_axis;
    bool needs_batch;  /* the items may not share it */
    bool is_uncentred; /* centring leaves it alone */
} score_shape;

/* A pass over the parts of one written structure. */
typedef enum walk_goal { FIND_FAULT, ADD_UP_SCORES, ADD_UP_EXACTLY, COUNT_PARTS } walk_goal;
typedef struct part_walk {
    walk_goal goal;
    sentence sentence;
    index_plane structure;
    int64_t places;
    int least_fault; /* it stops at a place that is NO_STRUCTURE, or only at one OUT_OF_RANGE */
    int32_t dtype;
    const score_view *views; /* the scores, or the outputs that get `weight` added at each part */
    double weight;
    /* The results: the place at which it stopped, or -1; and the sum of the scores. */
    int64_t fault;
    exact_sum score;
    long_sum *long_score; /* ADD_UP_EXACTLY adds the scores to this instead */
} part_walk;

typedef struct structure_type structure_type;
struct model_query;
struct argument;

struct structure_type {
    /* Shapes */
    const char *first_shape; /* the shapes that scores[0] may have, in words, for messages */
    int tensors;             /* the number of tensors of scores */
    /* Reads the full length and the number of tags or labels from scores[0], which is `first`.
     * Returns false if its shape does not fit. The `variant`, if there is one, is then tried. */
    bool (*read_shape)(const dioid_tensor *first, sentence *full);
    const structure_type *variant;
    /* Checks the model's topology, which is `table`, and completes the query's `full` sentence.
     * NULL for a structure without one. */
    dioid_status (*read_topology)(dioid_context *ctx, const dioid_model *model,
                                  struct argument *table, struct model_query *q);
    /* The shape of a tensor of scores. `per_step` asks for its form with a copy for each step,
     * if it has one. */
    score_shape (*shape_of)(const sentence *s, int tensor, bool per_step);

    /* A written structure is [places], or [places, columns] if `columns` is not 0. */
    int64_t (*places)(const sentence *s);
    int columns;
    bool holds_positions; /* a written structure holds positions, and not only tags or labels */
    void (*walk)(part_walk *w); /* see walk_parts.h */
    /* Whether places that are all in range make up a structure, which crossing arcs, for
     * example, do not. NULL if they always do. */
    bool (*is_well_formed)(const sentence *s, index_plane structure);
    /* For a path, whose places have to follow the topology: the first that does not, or -1. Such a
     * place counts as NO_STRUCTURE. Call it only if all places are in range. It may be NULL. */
    int64_t (*find_break)(const sentence *s, index_plane structure);

    /* A variant that is quicker for this query, or NULL. The member itself may be NULL too. */
    const structure_type *(*quicker_variant)(const struct model_query *q);
    const model_passes *(*passes)(const struct model_query *q, const kernels *k); /* NULL: chart */
    grammar grammar;
    /* The matrix that all STEP rules use, unless a tensor has one for each step. NULL if none is.
     */
    score_region (*shared_matrix)(const sentence *s);
    /* NULL, or returns NULL, if no shortcut suits the query's shapes. */
    const shortcut_kernels *(*shortcut)(const struct model_query *q, const kernels *k);
    /* See centring.h. Neither gets a sentence of length 0. `glance` returns whether every choice
     * seems to have a moderate score. Both are NULL if the structure has no choices. */
    bool (*glance)(const centring *c, const sentence *s);
    void (*centre)(centring *c, const sentence *s);
};

/* Helpers for writing a grammar's rules (see kernels/structures.h) */

/* Starts a rule for `count` cells, without terms or scores. It sets single fields, since
 * clearing the whole rule would take longer than a small step. */
static inline void begin_rule(rule *r, int64_t count) {
    r->form = PAIRS;
    r->count = count;
    r->terms = 0;
    r->scores.first.tensor = 0;
    r->scores.by_lane = 0;
    r->forbids_first = false;
}

/* Makes each cell the sum over `terms` terms k of a[k] * b[k]. */
static inline void set_pairs(rule *r, int64_t terms, cell_sequence a, cell_sequence b) {
    r->terms = terms;
    r->a = a;
    r->b = b;
}

/* Makes the one cell the sum, over the first `terms` lanes, of the row `a` times the row `b`. */
static inline void set_total(rule *r, int64_t terms, int64_t a, int64_t b) {
    set_pairs(r, terms, (cell_sequence){{a, 0}, {0, 1}}, (cell_sequence){{b, 0}, {0, 1}});
    r->form = TOTAL;
}

/* For a rule with one term, or a STEP: lane i reads cell i of `row`. */
static inline cell_sequence whole_row(int64_t row) { return (cell_sequence){{row, 0}, {0, 0}}; }

/* Sets the terms of `s`, a rule of kernels/span_grammars.h, for the spans with j - i = `width`. The
 * chart has `period` rows for each width, and that of the first kind and the width 0 is `first`. */
static inline void set_span_terms(rule *r, const span_rule *s, int64_t width, int64_t first,
                                  int64_t period) {
    const int64_t start = s->from + s->gap;
    set_pairs(r, width + 1 - s->from - s->before,
              (cell_sequence){{first + period * s->from + s->a, 0}, {period, 0}},
              (cell_sequence){{first + period * (width - start) + s->b, start}, {-period, 1}});
}

/* For scores [B, T, C]. */
static inline bool read_line_shape(const dioid_tensor *first, sentence *full) {
    if (first->rank == 3)
        *full = (sentence){first->shape[1], first->shape[2]};
    return first->rank == 3;
}

/* For trees, whose scores are [B, N, N] or, with `rank` 4, [B, N, N, labels]. */

static inline bool read_square_shape(const dioid_tensor *first, int rank, sentence *full) {
    if (first->rank != rank || first->shape[1] != first->shape[2] || first->shape[1] == 0)
        return false;
    *full = (sentence){first->shape[1] - 1, rank == 4 ? first->shape[3] : 1};
    return true;
}

static inline bool read_unlabelled_shape(const dioid_tensor *first, sentence *full) {
    return read_square_shape(first, 3, full);
}

static inline score_shape square_shape(const sentence *s, int tensor, bool per_step) {
    (void)tensor, (void)per_step;
    return (score_shape){{s->length + 1, s->length + 1, 1}, 0, 2};
}
