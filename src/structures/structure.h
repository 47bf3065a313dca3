/* What each structure provides: its recurrence, how it is written down, and its choices. */
#pragma once

#include "runtime/sizes.h"
#include "structures/centring.h"

enum { EMISSIONS, TRANSITIONS, START, END };
enum { MOST_PARTS = 3, NO_STRUCTURE = -1, OUT_OF_RANGE = -2 };

typedef struct structure_kind {
    grammar grammar;
    /* A structure is [places], or [places, columns] if those are not 0. */
    int64_t (*places)(int64_t length);
    int columns;
    /* Finds the parts that a place stands for. Returns their number, or why there are none. The
     * places before it have passed. */
    int (*parts)(const sentence *s, index_plane structure, int64_t place, part *found);
    /* Whether places that all have parts make up a structure, as crossing arcs do not. NULL if they
     * always do. */
    bool (*is_well_formed)(const sentence *s, index_plane structure);
    /* The sizes of an item's share of one tensor of scores. `varies` says that the tensor's first
     * axis has a stride, as a matrix that all steps share does not. */
    void (*score_shape)(const sentence *s, int tensor, bool varies, int64_t shape[SCORE_AXES]);
    /* See centring.h. The length is not 0. `glance` returns whether all looks moderate. */
    bool (*glance)(const centring *c, const sentence *s);
    void (*centre)(centring *c, const sentence *s);
} structure_kind;

extern const structure_kind dio_chain, dio_binary_tree, dio_labelled_tree, dio_dependency_tree,
    dio_dependency_forest;

/* For writing rules */

enum { AXIS_0 = 1, AXIS_1 = 2, AXIS_2 = 4, DIAGONAL = AXIS_0 | AXIS_1 };

/* Field by field, since clearing the whole rule would take longer than a small step. */
static inline void begin_rule(rule *r, int64_t count) {
    r->form = PAIRS;
    r->count = count;
    r->terms = 0;
    r->scores.first.tensor = 0;
    r->scores.by_lane = 0;
    r->bars_first = false;
}

static inline void set_pairs(rule *r, int64_t terms, cell_sequence a, cell_sequence b) {
    r->terms = terms;
    r->a = a;
    r->b = b;
}

static inline cell_sequence whole_row(int64_t row) { return (cell_sequence){{row, 0}, {0, 0}}; }

/* For trees, whose scores are [N, N] or [N, N, labels]. */
static inline void square_score_shape(const sentence *s, int tensor, bool varies,
                                      int64_t shape[SCORE_AXES]) {
    (void)tensor, (void)varies;
    shape[0] = shape[1] = s->length + 1;
    shape[2] = s->choices;
}
