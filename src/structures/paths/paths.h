/* Passes over a graph without cycles, which a grammar spells out one node at a time:
 *
 *     node = sum over its terms of (an earlier node) * exp(the score in a slot)
 *
 * Node 0 has the weight 1, and the last node is the goal. A *slot* numbers one of the item's
 * scores; slot 0 has none. The passes are scalar and in float64. They serve every query, and a
 * structure has kernels of its own for those queries that have to be quick.
 *
 * With FOR_HUGE_SCORES they are *exact*: they hold each log weight as a long sum. A term may then
 * have a second node and a second slot, which makes the graph a hypergraph and a path a tree. That
 * lets them run any grammar of the chart too. */
#pragma once

#include "kernels/long_sum.h"
#include "kernels/ranking.h"
#include "structures/score_access.h"

typedef struct path_term {
    int64_t from, slot, second_from, second_slot;
} path_term;

/* A node of a path, and the term that it takes: number `choice` of its terms. */
typedef struct path_step {
    int64_t node, choice;
    path_term term;
} path_step;

typedef struct path_size {
    int64_t nodes, slots, most_terms;
    int64_t longest; /* the most steps of a path */
    int64_t index;   /* the entries that prepare() fills */
} path_size;

/* An item, and what its grammar has prepared. */
typedef struct path_graph {
    const model_item *item;
    const sentence *sentence;
    int64_t *index;
} path_graph;

enum { PADDING = -1 }; /* the tensor of a slot that no term has */

typedef struct path_grammar {
    path_size (*measure)(const model_item *item);
    void (*prepare)(const path_graph *g); /* it may be NULL */
    part (*locate)(const path_graph *g, int64_t slot);
    /* Writes the terms of a node after the first, and returns their number. Ties go to the first.
     */
    int64_t (*describe)(const path_graph *g, int64_t node, path_term *terms);
    /* Writes the structure whose `count` steps lead from node 0 to the goal. From the last back,
     * the steps are in depth-first order, with a term's first node before its second. */
    void (*write)(const path_graph *g, const path_step *path, int64_t count, index_plane structure);
} path_grammar;

extern const model_passes dio_path_passes;

/* The rest is for the files of this folder. */

/* Follows the rules of the item's grammar for the chart. */
extern const path_grammar dio_chart_paths;

typedef struct path_weight {
    double mantissa, exponent, log_mantissa;
} path_weight;

/* The scores of the slots, and a log weight or a best score of so many `limbs` for each node. */
typedef struct path_logs {
    double *scores, *nodes;
    int limbs;
} path_logs;

/* The weights under one set of scores. Exact passes have only the `logs`. */
typedef struct path_weights {
    path_weight *slots, *nodes;
    path_logs logs;
} path_weights;

typedef struct path_memory {
    const path_grammar *grammar;
    path_graph graph;
    path_size size; /* of the current item */
    bool is_exact;
    path_weights p, q;
    path_logs best;
    long_sum total;  /* the goal's log weight in exact passes, or the score of a traced path */
    double *values;  /* for each slot: its quantity */
    double *results; /* for each slot: its marginal or covariance */
    double *means, *marginals, *covariances; /* for each node */
    /* For each term of one node: itself, its probability given the node, the mean given it, and the
     * limbs of its log weight or its best score. */
    path_term *terms;
    double *shares, *term_means, *term_logs;
    path_step *path;
    int64_t *waiting; /* the stack of a trace */
    ranking ranking;
} path_memory;

static inline int32_t dtype_of(const model_item *item) {
    return item->holds_floats ? DIOID_F32 : DIOID_F64;
}

static inline double *logs_at(const path_logs *logs, double *array, int64_t i) {
    return array + i * logs->limbs;
}

/* Sets m->total to the goal's sum. */
static inline void copy_goal(path_memory *m, const path_logs *logs) {
    m->total = (long_sum){0};
    add_limbs(m->total.limbs, 1, logs_at(logs, logs->nodes, m->size.nodes - 1), logs->limbs);
}

/* Copies the score of each slot from one of the item's sets of `views`. */
void dio_load_slots(const path_memory *m, const score_view *views, double *to);

/* Sets logs->scores to an item's `views`, and starts a pass over them. Returns totals with only a
 * peak, or with a log partition of NaN or +inf if the scores have no distribution. */
totals dio_begin_path_pass(path_memory *m, const model_item *item, const score_view *views,
                           path_logs *logs);

/* Sets m->term_logs for the `count` m->terms. Returns the first largest, or -1 if all are -inf. */
int64_t dio_add_up_terms(const path_memory *m, const path_logs *logs, int64_t count);

/* Sets a node to its `best` term, as dio_add_up_terms() has returned it, plus `more`. */
void dio_set_node(const path_memory *m, const path_logs *logs, int64_t node, int64_t best,
                  double more);

/* How far the log of term `i` lies above that of term `j`. */
static inline double lead_of(const path_memory *m, const path_logs *logs, int64_t i, int64_t j) {
    return limb_difference(logs_at(logs, m->term_logs, i), logs_at(logs, m->term_logs, j),
                           logs->limbs);
}

/* Sets m->terms and m->shares for a node under p, and returns the number of terms. */
int64_t dio_share_out(const path_memory *m, int64_t node);

void dio_path_maximise(void *memory, const model_item *items, int count, totals *best);
void dio_path_sample(void *memory, const model_item *item, int member, uint64_t seed,
                     index_plane structure);
int64_t dio_path_rank(void *memory, const model_item *item, int member, double best, double offset,
                      int64_t k, series scores, index_plane structures, int64_t stride);
