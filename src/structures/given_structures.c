/* Scoring or counting a structure takes only one step for each word, so it stays on one thread. */
#include "structures/given_structures.h"

#include "loop/move.h"
#include "runtime/threads.h"
#include "structures/driver.h"

#include <inttypes.h>
#include <math.h>

static part_walk walk_for(walk_goal goal, const model_query *q, const sentence *s,
                          index_plane structure, const score_view *views) {
    return (part_walk){goal, *s, structure, q->type->places(s), NO_STRUCTURE, q->dtype, views};
}

static int64_t find_break(const model_query *q, const sentence *s, index_plane structure) {
    return q->type->find_break ? q->type->find_break(s, structure) : -1;
}

/* The first place of `structure` whose fault is `least` or worse, or else -1. OUT_OF_RANGE is worse
 * than NO_STRUCTURE. */
static int64_t find_fault(const model_query *q, const sentence *s, index_plane structure,
                          int least) {
    part_walk w = walk_for(FIND_FAULT, q, s, structure, NULL);
    w.least_fault = least;
    q->type->walk(&w);
    return w.fault;
}

dioid_status dio_check_parts(dioid_context *ctx, const model_query *q, bool complete) {
    for (int64_t item = 0; item < q->batch; item++) {
        const sentence s = sentence_of(q, item);
        for (int64_t rank = 0; rank < q->k; rank++) {
            const index_plane structure = structure_of(q, item, rank);
            const int64_t fault =
                find_fault(q, &s, structure, complete ? NO_STRUCTURE : OUT_OF_RANGE);
            const int64_t place = fault < 0 && complete ? find_break(q, &s, structure) : fault;
            if (place < 0)
                continue;
            if (fault < 0)
                return REFUSE(ctx, DIOID_ERROR_INDEX,
                              "structures does not go on as a path at place %" PRId64
                              " of item %" PRId64,
                              place, item);
            int64_t values[3];
            const int count = q->type->columns ? q->type->columns : 1;
            for (int i = 0; i < count; i++)
                values[i] = index_at(structure, place, i);
            return REFUSE(ctx, DIOID_ERROR_INDEX,
                          "structures has %s at place %" PRId64 " of item %" PRId64
                          ", which is out of range for length %" PRId64 " and %" PRId64
                          " tags or labels",
                          dio_list_text(values, count).text, place, item, s.length, s.choices);
        }
    }
    return DIOID_OK;
}

bool dio_is_well_formed(const model_query *q, const sentence *s, index_plane structure) {
    return find_fault(q, s, structure, NO_STRUCTURE) < 0 &&
           (!q->type->is_well_formed || q->type->is_well_formed(s, structure));
}

exact_sum dio_structure_score(const model_query *q, const sentence *s, index_plane structure,
                              const score_view *scores, long_sum *long_score) {
    part_walk w = walk_for(long_score ? ADD_UP_EXACTLY : ADD_UP_SCORES, q, s, structure, scores);
    w.long_score = long_score;
    q->type->walk(&w);
    return w.fault < 0 && find_break(q, s, structure) < 0 ? w.score : (exact_sum){-INFINITY};
}

void dio_count_structure(const model_query *q, const sentence *s, index_plane structure,
                         double weight, const score_view *outputs) {
    part_walk w = walk_for(COUNT_PARTS, q, s, structure, outputs);
    w.weight = weight;
    q->type->walk(&w);
}

/* Scores the item's structures if the query has values, and otherwise counts their parts. */
static void visit_item(const model_query *q, int64_t item, const item_views *views) {
    const sentence s = sentence_of(q, item);
    for (int64_t rank = 0; rank < q->k; rank++) {
        const index_plane structure = structure_of(q, item, rank);
        if (q->values)
            store_real(value_at(q->values, item, rank), q->values->dtype,
                       sum_value(dio_structure_score(q, &s, structure, views->scores, NULL)));
        else if (find_fault(q, &s, structure, NO_STRUCTURE) < 0 && find_break(q, &s, structure) < 0)
            dio_count_structure(q, &s, structure, weight_of(q, item, rank), views->outputs);
    }
}

static void visit_items(const void *job, int worker, int64_t begin, int64_t end) {
    (void)worker;
    const model_query *q = job;
    item_views views = {0};
    copy_strides(q->scores, MOST_SCORES, views.scores);
    copy_strides(q->outputs, MOST_SCORES, views.outputs);
    for (int64_t item = begin; item < end; item++) {
        point_views(q->scores, item, 0, views.scores);
        point_views(q->outputs, item, 0, views.outputs);
        visit_item(q, item, &views);
    }
}

/* 16-bit floats go through the driver, which widens them. The scratch holds the query's address. */

static dioid_status measure(dioid_context *ctx, const model_query *q, item_needs *needs) {
    (void)ctx, (void)q;
    *needs = (item_needs){CACHE_LINE, .most_bundled = 1};
    return DIOID_OK;
}

static void begin(const model_query *q, const kernels *k, void *scratch) {
    (void)k;
    *(const model_query **)scratch = q;
}

static void answer(void *scratch, const item_views *items, int count) {
    (void)count;
    visit_item(*(const model_query **)scratch, items->index, items);
}

static dioid_status visit_widened(dioid_context *ctx, model_query q) {
    static const model_algorithm visiting = {measure, NULL, begin, answer};
    q.question = PROBABILITY; /* as there, the structures are an input */
    if (!q.values)
        memset(q.scores, 0, sizeof q.scores);
    return dio_answer(ctx, &q, &visiting);
}

static bool has_halves(const score_tensor *set) {
    bool any = false;
    for (int i = 0; i < MOST_SCORES; i++)
        any |= set[i].tensor && is_half(set[i].tensor->dtype);
    return any;
}

static const team alone = {.workers = 1};

dioid_status dio_score_parts(dioid_context *ctx, const model_query *q) {
    if (has_halves(q->scores))
        return visit_widened(ctx, *q);
    dio_run(alone, visit_items, q, q->batch);
    return DIOID_OK;
}

dioid_status dio_count_parts(dioid_context *ctx, const model_query *q) {
    if (has_halves(q->outputs))
        return visit_widened(ctx, *q);
    for (int i = 0; i < MOST_SCORES && !q->accumulate; i++) {
        if (q->outputs[i].tensor)
            dio_clear(ctx, q->outputs[i].tensor);
    }
    dio_run(alone, visit_items, q, q->batch);
    return DIOID_OK;
}
