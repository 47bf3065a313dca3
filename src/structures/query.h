/* A query of a model, once its arguments have been checked. */
#pragma once

#include "structures/score_access.h"
#include "structures/structure.h"
#include "tensor/check.h"

#include <string.h>

/* A tensor that is "like the scores" (see <dioid/model.h>), with the stride 0 on axes that it
 * lacks. */
typedef struct score_tensor {
    const dioid_tensor *tensor; /* NULL if it is absent or empty */
    bool has_batch;
    int first_axis; /* which of a part's three indices is the tensor's first axis after the batch */
    int64_t batch_stride, strides[SCORE_AXES];
} score_tensor;

/* The caller's array of k structures for each item. `first` is structure 0 of item 0. */
typedef struct structure_array {
    const dioid_tensor *tensor;
    index_plane first;
    int64_t batch_stride, stride;
} structure_array;

enum { MOST_OUTPUTS = 2 * MOST_SCORES };

/* PARTITION includes the marginals, and MOMENTS the covariance. A SURPRISAL is an entropy, a
 * cross-entropy or a KL divergence. */
typedef enum question { PARTITION, PROBABILITY, RATIO, MOMENTS, SURPRISAL, BEST, SAMPLES } question;

typedef struct model_query {
    const structure_type *type;
    int32_t dtype; /* the computed type */
    int64_t batch;
    sentence full, largest; /* the sizes of the tensors, and the most that an item uses of each */
    const dioid_tensor *lengths;
    int64_t longest[KNOWN_LENGTHS]; /* the largest lengths, in order, and 0 past the batch */
    int64_t topology_stride;        /* in bytes, from an item to the next; 0 if they share it */
    bool stepwise;                  /* some tensor has its own matrix for each step */
    score_tensor scores[MOST_SCORES], others[MOST_SCORES];
    score_tensor outputs[MOST_OUTPUTS]; /* the gradients of `scores`, and then those of `others` */

    question question;
    expectation of; /* which mean a SURPRISAL is: entropy, cross-entropy or KL */
    bool accumulate;
    bool is_exact; /* it is the exact run of driver.h */
    /* Each is [B] or [B, k], or NULL. `values` receives the main result. */
    const dioid_tensor *weights, *values, *variances, *counts;
    structure_array structures;
    int64_t k;
    uint64_t seed;
} model_query;

/* What one worker needs for the longest item of a query. */
typedef struct item_needs {
    size_t scratch_bytes;
    int64_t terms;     /* an estimate of the work, in the unit of GRAIN_CHART */
    bool flushes;      /* subnormals have to be flushed to zero */
    int most_bundled;  /* the most items that answer() takes at once */
    bool may_rebundle; /* smaller bundles, for more threads, would change no bit */
} item_needs;

/* Whose scores: the model's own, or the second model's. */
typedef enum whose { OWN, OTHER, SIDES } whose;

/* One item's share of the query's tensors that are like the scores, in the computed type. */
typedef struct item_views {
    int64_t index; /* in the batch */
    score_view scores[MOST_SCORES], others[MOST_SCORES], outputs[MOST_OUTPUTS];
    bool are_copies;       /* some inputs are widened copies, at the addresses of the last item's */
    bool *needs_exact_run; /* answer() may set it, and then adds nothing to the outputs */
} item_views;

/* How a query is answered, one bundle of items at a time. */
typedef struct model_algorithm {
    /* Sets `needs`, or refuses a query that is too large. */
    dioid_status (*measure)(dioid_context *ctx, const model_query *q, item_needs *needs);
    /* How many of the `available` items, from the first on, to answer together. The longest come
     * first. It is not called if most_bundled is 1. */
    int (*bundle_size)(const model_query *q, const kernels *k, const sentence *items,
                       int available);
    /* Sets up a worker's scratch, which then serves any number of items. */
    void (*begin)(const model_query *q, const kernels *k, void *scratch);
    /* Writes the values and structures of `count` items, and adds to their outputs. */
    void (*answer)(void *scratch, const item_views *items, int count);
} model_algorithm;

/* The lines of a checked topology that come before its padding. */
static inline int64_t count_entries(index_plane topology, int64_t room) {
    int64_t low = 0;
    while (low < room) {
        const int64_t middle = low + (room - low) / 2;
        if (index_at(topology, middle, 0) < 0)
            room = middle;
        else
            low = middle + 1;
    }
    return low;
}

static inline int64_t item_length(const model_query *q, int64_t item) {
    const dioid_tensor *t = q->lengths;
    return t ? load_index(t->data, t->dtype == DIOID_I64, item * t->strides[0]) : q->full.length;
}

/* In place, since a copy would wait for the stores of the fields that change. */
static inline void read_sentence(const model_query *q, int64_t item, sentence *s) {
    *s = q->full;
    s->length = item_length(q, item);
    if (q->topology_stride) {
        s->topology.at.data = (char *)s->topology.at.data + item * q->topology_stride;
        s->entries = count_entries(s->topology, s->room);
    }
}

static inline sentence sentence_of(const model_query *q, int64_t item) {
    sentence s;
    read_sentence(q, item, &s);
    return s;
}

static inline void *element_at(const dioid_tensor *t, int64_t offset) {
    return (char *)t->data + offset * element_size(t->dtype);
}

/* The address of an entry of `t`, which is [B] or [B, k]. */
static inline void *value_at(const dioid_tensor *t, int64_t item, int64_t rank) {
    return element_at(t, item * t->strides[0] + (t->rank > 1 ? rank * t->strides[1] : 0));
}

/* The upstream gradient of a result. Without one it is 1, as for marginals. */
static inline double weight_of(const model_query *q, int64_t item, int64_t rank) {
    return q->weights ? load_real(value_at(q->weights, item, rank), q->weights->dtype) : 1;
}

static inline index_plane structure_of(const model_query *q, int64_t item, int64_t rank) {
    const structure_array *s = &q->structures;
    index_plane p = s->first;
    if (p.at.data)
        p.at.data = element_at(s->tensor, item * s->batch_stride + rank * s->stride);
    return p;
}

static inline bool has_any(const score_tensor *set) {
    bool any = false;
    for (int i = 0; i < MOST_SCORES; i++)
        any |= set[i].tensor != NULL;
    return any;
}

static inline bool compares_models(const model_query *q) {
    return q->question == RATIO || (q->question == SURPRISAL && q->of != ENTROPY);
}

/* Whether the items share one copy of a tensor, in both models if the query has two. */
static inline bool is_shared(const model_query *q, int tensor) {
    return !q->scores[tensor].batch_stride && !q->others[tensor].batch_stride;
}

/* Whether the query needs only the log partition and the marginals. */
static inline bool needs_only_sums(const model_query *q) {
    return q->question == PARTITION || q->question == PROBABILITY || q->question == RATIO;
}

/* The chart, whose lanes run along a row, is quicker for a single tree. */
static inline const shortcut_kernels *tree_shortcut(const model_query *q, const kernels *k) {
    return q->batch > 1 ? k->trees : NULL;
}

/* The views are absent until point_views(). */
static inline void copy_strides(const score_tensor *tensors, int count, score_view *views) {
    for (int i = 0; i < count; i++) {
        views[i].data = NULL;
        memcpy(views[i].strides, tensors[i].strides, sizeof tensors->strides);
    }
}

/* Points MOST_SCORES `views` at the share of item `index` in their `tensors`. An output without a
 * batch axis has a copy for each group of items, which `group` selects. */
static inline void point_views(const score_tensor *tensors, int64_t index, int64_t group,
                               score_view *views) {
    for (const score_tensor *t = tensors; t < tensors + MOST_SCORES; t++, views++) {
        if (t->tensor)
            views->data = element_at(t->tensor, (t->has_batch ? index : group) * t->batch_stride);
    }
}
