/* Answering a query for one item, by passes over its chart. */
#pragma once

#include "structures/model.h"

/* The scores of the model, and those of q. */
typedef enum whose { OWN, OTHER, SIDES } whose;

/* What a worker keeps from item to item. */
typedef struct item_task {
    const model_query *q;
    const model_kernels *kernels;
    const copy_kernels *copy;
    chart *chart;
    unsigned uses;
    char *room[SIDES]; /* for copies; the second only if the query compares models */

    /* The caller sets item.outputs and other_outputs, for each item. */
    model_item item;
    score_view other_outputs[MOST_SCORES];
    int64_t index;
    bool is_surveyed[SIDES];
    exact_sum offsets[SIDES]; /* that centring took out, in OFFSET_UNITs */
} item_task;

static inline bool compares_models(const model_query *q) {
    return q->question == RATIO || (q->question == SURPRISE && q->of != ENTROPY);
}

/* What the chart needs room for. */
unsigned dio_chart_uses(const model_query *q);

void dio_answer_item(item_task *t, int64_t index);
