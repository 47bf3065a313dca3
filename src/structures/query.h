/* A query of a model, once its arguments have been checked. */
#pragma once

#include "structures/score_access.h"
#include "structures/structure.h"
#include "tensor/check.h"

#include <string.h>

/* A tensor that is like the scores, with the stride 0 on the axes that it lacks. */
typedef struct score_tensor {
    const dioid_tensor *tensor; /* NULL if it is absent or empty */
    bool has_batch;
    int first_axis; /* of the three, from which on the tensor has them */
    int64_t batch_stride, strides[SCORE_AXES];
} score_tensor;

/* k structures for each item. */
typedef struct structure_array {
    const dioid_tensor *tensor;
    index_plane first;
    int64_t batch_stride, stride;
} structure_array;

enum { MOST_OUTPUTS = 2 * MOST_SCORES };

typedef enum question { PARTITION, PROBABILITY, RATIO, MOMENTS, SURPRISE, BEST, SAMPLES } question;

typedef struct model_query {
    const structure_type *type;
    int32_t dtype;
    int64_t batch, full_length, longest, choices;
    const dioid_tensor *lengths;
    bool stepwise; /* some tensor has a matrix for each step */
    score_tensor scores[MOST_SCORES], others[MOST_SCORES];
    score_tensor outputs[MOST_OUTPUTS]; /* for the scores, and then for the others */

    question question;
    expectation of; /* for SURPRISE */
    bool accumulate;
    /* [B] or [B, k], and any may be NULL. `values` are the question's first answer. */
    const dioid_tensor *weights, *values, *variances, *counts;
    structure_array structures;
    int64_t k;
    uint64_t seed;
} model_query;

/* What one worker needs for the longest item of a query. */
typedef struct item_needs {
    size_t scratch_bytes;
    int64_t terms; /* of work */
    bool flushes;  /* subnormals to zero */
} item_needs;

/* How a structure answers its queries, one item at a time. */
struct model_algorithm {
    /* Refuses a query that is too large. */
    dioid_status (*measure)(dioid_context *ctx, const model_query *q, item_needs *needs);
    /* Sets up a worker's scratch, which then serves any number of items. */
    void (*begin)(const model_query *q, const kernels *k, void *scratch);
    /* Writes the item's values and structures, and adds to its MOST_OUTPUTS `outputs`. */
    void (*answer)(void *scratch, int64_t index, const score_view *outputs);
};

static inline sentence sentence_of(const model_query *q, int64_t item) {
    const dioid_tensor *t = q->lengths;
    return (sentence){t ? load_index(t->data, t->dtype == DIOID_I64, item * t->strides[0])
                        : q->full_length,
                      q->choices};
}

static inline void *element_at(const dioid_tensor *t, int64_t offset) {
    return (char *)t->data + offset * element_size(t->dtype);
}

/* Of a tensor [B] or [B, k]. */
static inline void *value_at(const dioid_tensor *t, int64_t item, int64_t rank) {
    return element_at(t, item * t->strides[0] + (t->rank > 1 ? rank * t->strides[1] : 0));
}

static inline double weight_of(const model_query *q, int64_t item, int64_t rank) {
    return q->weights ? load_real(value_at(q->weights, item, rank), q->dtype) : 1;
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

/* A tensor without a batch axis has a copy for each group of items. */
static inline void view_item(const score_tensor *tensors, int64_t index, int64_t group,
                             score_view *views) {
    for (int i = 0; i < MOST_SCORES; i++) {
        const score_tensor *t = &tensors[i];
        views[i].data =
            t->tensor ? element_at(t->tensor, (t->has_batch ? index : group) * t->batch_stride)
                      : NULL;
        memcpy(views[i].strides, t->strides, sizeof t->strides);
    }
}
