/* Answering a query for one item, by passes over its chart. */
#pragma once

#include "core/model.h"

/* What a worker keeps from item to item. */
typedef struct item_task {
    const model_query *q;
    const model_kernels *kernels;
    const copy_kernels *copy;
    chart *chart;
    unsigned uses;
    char *room[2]; /* for copies of the scores, and of q's if the query compares models */

    /* The caller sets item.outputs and other_outputs, for each item. */
    model_item item;
    score_view other_outputs[MOST_SCORES];
    int64_t index;
    exact_sum offset, other_offset; /* that centring took out, in OFFSET_UNITs */
} item_task;

static inline bool compares_models(const model_query *q) {
    return q->question == RATIO || (q->question == SURPRISE && q->of != ENTROPY);
}

/* What the chart needs room for. */
unsigned dio_chart_uses(const model_query *q);

void dio_answer_item(item_task *t, int64_t index);
