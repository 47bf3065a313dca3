/* Passes for structures that are paths through a graph without cycles, which a grammar spells out
 * one node at a time:
 *
 *     node = sum over its terms of (an earlier node) * exp(the score in a slot)
 *
 * Node 0 has the weight 1, and the last node is the goal. A *slot* numbers one of the item's
 * scores; slot 0 has none. The passes are scalar and in float64. They serve every query, and a
 * structure has kernels of its own for those queries that have to be quick. */
#pragma once

#include "kernels/ranking.h"
#include "kernels/wide_scalars.h"
#include "structures/score_access.h"

typedef struct path_term {
    int64_t from, slot;
} path_term;

typedef struct path_size {
    int64_t nodes, slots, most_terms;
    int64_t longest; /* the most terms on a path */
    int64_t index;   /* the entries that prepare() fills */
} path_size;

/* An item, and what its grammar has prepared. */
typedef struct path_graph {
    const sentence *sentence;
    int64_t *index;
} path_graph;

typedef struct path_grammar {
    path_size (*measure)(const sentence *s);
    void (*prepare)(const path_graph *g); /* it may be NULL */
    part (*locate)(const path_graph *g, int64_t slot);
    /* Writes the terms of a node after the first, and returns their number. Ties go to the first.
     */
    int64_t (*describe)(const path_graph *g, int64_t node, path_term *terms);
    /* Writes the structure whose `count` terms lead from node 0 to the goal. */
    void (*write)(const path_graph *g, const path_term *path, int64_t count, index_plane structure);
} path_grammar;

extern const model_passes dio_path_passes;

/* The rest is for path_sums.c and path_traces.c. */

typedef struct path_weight {
    double mantissa, exponent, log_mantissa;
} path_weight;

/* The weights under one set of scores. */
typedef struct path_weights {
    path_weight *slots, *nodes;
} path_weights;

typedef struct path_memory {
    const path_grammar *grammar;
    path_graph graph;
    path_size size; /* of the current item */
    path_weights p, q;
    double *values;  /* for each slot: its quantity, or for Viterbi its score */
    double *results; /* for each slot: its marginal or covariance */
    double *means, *marginals, *covariances, *maxima; /* for each node */
    /* For each term of one node: itself, its probability given the node, and the mean given it. */
    path_term *terms;
    double *shares, *term_means;
    path_term *path;
    ranking ranking;
} path_memory;

static inline int32_t dtype_of(const model_item *item) {
    return item->holds_floats ? DIOID_F32 : DIOID_F64;
}

void dio_begin_path_pass(path_memory *m, const model_item *item);

/* Copies the scores of all slots to m->values. Returns a sum that is NaN or +inf if one of them is.
 */
double dio_load_slots(const path_memory *m, const model_item *item, const score_view *views);

/* Sets m->terms and m->shares for a node under p, and returns the number of terms. */
int64_t dio_share_out(const path_memory *m, int64_t node);

void dio_path_maximise(void *memory, const model_item *items, int count, double *best);
void dio_path_sample(void *memory, const model_item *item, int member, uint64_t seed,
                     index_plane structure);
int64_t dio_path_rank(void *memory, const model_item *item, int member, double best, double offset,
                      int64_t k, series scores, index_plane structures, int64_t stride);
