/* Random models, and tensors that are like their scores. */
#pragma once

#include "tests/support/buffer.h"

typedef enum texture { SMOOTH, WHOLE_NUMBERS, STEEP, RAISED, WITH_MASKS, TEXTURES } texture;

/* A model's score tensors, which are called its members here. An absent one has the dtype 0. */
typedef struct score_set {
    buffer of[4];
    dioid_tensor views[4];
} score_set;

typedef struct model_case {
    dioid_structure kind;
    bool labelled;
    int64_t batch, full_length, choices;
    int members;
    buffer lengths;
    /* CTC's targets [B, L], or each arc's source, target and label [graphs, A] and their analysis.
     */
    buffer topology, ends[3];
    int64_t states, arcs, blank;
    int64_t longest_segment;
} model_case;

typedef struct model_part {
    int member;
    int64_t at[3];
    bool is_single; /* it has one index, in any member */
} model_part;

/* `variant` is one of the first four dioid_structures, LABELLED_TREE, or one of the rest. The first
 * item has the full length. A lattice has about that many states. */
enum {
    LABELLED_TREE = 4,
    VARIANTS,
    CTC_VARIANT = VARIANTS,
    LATTICE_VARIANT,
    FRAME_GRAPH_VARIANT,
    SPANNING_VARIANT, /* this and the next two are each followed by their other kind */
    SIBLING_VARIANT = SPANNING_VARIANT + 2,
    SEGMENT_VARIANT = SIBLING_VARIANT + 2,
    ALL_VARIANTS = SEGMENT_VARIANT + 2
};
model_case new_case(int variant, int64_t batch, int64_t full_length, int64_t choices);
void free_case(model_case *c);

static inline bool is_graph(const model_case *c) {
    return c->kind == DIOID_LATTICE || c->kind == DIOID_FRAME_GRAPH;
}

static inline bool is_spanning(const model_case *c) {
    return c->kind == DIOID_SPANNING_TREE || c->kind == DIOID_SPANNING_FOREST;
}

static inline bool has_siblings(const model_case *c) {
    return c->kind == DIOID_SIBLING_TREE || c->kind == DIOID_SIBLING_FOREST;
}

static inline bool has_segments(const model_case *c) { return c->kind >= DIOID_SEMI_MARKOV; }

static inline bool has_one_root(const model_case *c) {
    return c->kind == DIOID_DEPENDENCY_TREE || c->kind == DIOID_SPANNING_TREE ||
           c->kind == DIOID_SIBLING_TREE;
}

/* Give a case from new_case() other random targets, or another random graph. */
void draw_targets(model_case *c, int64_t labels);
void draw_graph(model_case *c, int64_t states, int64_t arcs, bool is_shared);

/* A label of an item's target, or one of an arc's `ends`. Padding is -1. */
int64_t label_of(const model_case *c, int64_t item, int64_t place);
enum { SOURCE, TARGET, LABEL };
int64_t end_of(const model_case *c, int64_t item, int64_t arc, int end);

/* Each member takes any of its shapes, or is absent. All padding is NaN. */
score_set random_scores(const model_case *c, texture t);
score_set random_outputs(const model_case *c);
score_set scores_shaped_like(const score_set *s);
void free_scores(score_set *s);

/* As new_case() and random_scores(), but with every member present in its plainest shape, and
 * normally distributed scores. */
model_case full_case(int variant, int64_t batch, int64_t length, int64_t choices);
score_set dense_scores(const model_case *c);

buffer per_item_of(const model_case *c);

dioid_model model_of(const model_case *c, const score_set *s);
int64_t length_of(const model_case *c, int64_t item);

/* The row-major index of the part's score in its member, or -1 if that member is absent. */
int64_t index_of(const score_set *s, int64_t item, model_part p);
long double score_at(const score_set *s, int64_t item, model_part p);

/* Integers [batch, k, ...], or without k if that is negative. */
buffer new_structures(const model_case *c, int64_t k);
int64_t structure_size(const model_case *c);

/* The parts of a structure as the library writes it. Returns their number. */
int parts_of(const model_case *c, int64_t length, const int *structure, model_part *parts);

/* Checks that the best structure is the first of the two best. */
void expect_first_of_two(const model_case *c, const score_set *s);
