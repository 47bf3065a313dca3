/* One worker's passes over a bundle of items, by the structure's own or by its shortcut.
 *
 * A bundle takes only the ordinary course. An item that needs more, because its scores have to be
 * centred (see centring.h) or the shortcut has declined it, is *put off*: it drops out of the
 * bundle, and is answered afterwards, *alone* and without the shortcut.
 *
 * p is the model's distribution, and q the second one of a cross-entropy, a KL or a log ratio.
 */
#pragma once

#include "structures/query.h"

/* The start of a worker's scratch. The passes' memory and the other arrays follow it. */
typedef struct model_task {
    const model_query *query;
    const model_passes *passes;
    const centring_kernels *centring;
    const copy_kernels *copy;
    const shortcut_kernels *shortcut; /* NULL if the query has none */
    int64_t longest_bundled;          /* a longer item goes without it */
    void *memory, *shortcut_memory;
    unsigned uses;
    /* Scratch for centred scores; the second only if the query compares models. */
    char *copies[SIDES];
    char *differences; /* scratch for dio_take_differences() */
    char *best_scores; /* scratch for k scores: see stages_best_scores() */

    const item_views *given;
    int count;
    bool takes_shortcut;
    unsigned live, put_off, surveyed[SIDES]; /* each has a bit for each item */
    /* Only an item alone is centred. A side's offset is valid only if that side is centred. */
    bool is_centred[SIDES];
    long_sum offsets[SIDES];
    model_item items[MOST_BUNDLED];
} model_task;

static inline bool shares_matrix(const model_query *query) {
    return query->type->shared_matrix && !query->stepwise;
}

/* Whether the k best scores cannot be written straight to the caller's tensor. */
static inline bool stages_best_scores(const model_query *query) {
    return query->question == BEST && query->values && query->values->dtype != query->dtype;
}

/* Whether the item's outputs are left to the exact run. */
static inline bool is_deferred(const model_task *t, int member) {
    return *t->given[member].needs_exact_run && !t->query->is_exact;
}

/* These three, from task_setup.c, serve as members of a model_algorithm. */
dioid_status dio_measure_task(dioid_context *ctx, const model_query *query, item_needs *needs);
int dio_bundle_size(const model_query *query, const kernels *k, const sentence *items,
                    int available);
void dio_begin_task(const model_query *query, const kernels *k, void *scratch);

/* Makes `count` items the task's bundle. With `tries_shortcut`, a shortcut takes them if it suits
 * them. If it is false, they have to be one item, or the grammar has to be nested. */
void dio_take_bundle(model_task *t, const item_views *given, int count, bool tries_shortcut);

static inline bool is_alone(const model_task *t) { return t->count == 1 && !t->takes_shortcut; }

/* The next item after `member` that is still in the bundle, or t->count. */
static inline int next_live(const model_task *t, int member) {
    const unsigned later = t->live >> (member + 1);
    return later ? member + 1 + __builtin_ctz(later) : t->count;
}

static inline int first_live(const model_task *t) { return next_live(t, -1); }
static inline void drop_item(model_task *t, int member) { t->live &= ~(1U << member); }

static inline double offset_of(const model_task *t) {
    return t->is_centred[OWN] ? long_value(&t->offsets[OWN]) : 0;
}

static inline void forget_matrices(const model_task *t) {
    if (t->passes->forget_matrices)
        t->passes->forget_matrices(t->memory);
}

/* The log partition of the last pass for OWN, which has `found` it finite, with the offset. */
long_sum dio_whole_total(const model_task *t, totals found);

/* Makes one item the task's bundle, with q's scores less p's as its quantity, up to a constant. */
void dio_take_differences(model_task *t, const item_views *given);

/* From here on, the passes for OWN run on the scores of the second distribution. */
void dio_switch_to_other(model_task *t);

/* The passes of kernels/structures.h. The first two may put items off. */
void dio_inside(model_task *t, whose which, expectation of, totals *found);
/* A best score is finite, -inf if there is no structure, or NaN. */
void dio_maximise(model_task *t, double *best);
void dio_outside(const model_task *t, const double *weights, expectation of, double *variances);
