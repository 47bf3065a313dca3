/* Given structures: checking them, scoring them, and counting their parts. That takes a step for
 * each word, so it stays on one thread. */
#include "core/model.h"
#include "core/move.h"
#include "core/threads.h"

#include <inttypes.h>
#include <math.h>

/* The first place that has no parts to give for that reason, or -1. */
static int64_t find_fault(const model_query *q, const sentence *s, index_plane structure,
                          int fault) {
    part found[MOST_PARTS];
    for (int64_t place = 0, places = q->kind->places(s->length); place < places; place++) {
        if (q->kind->parts(s, structure, place, found) == fault)
            return place;
    }
    return -1;
}

dioid_status dio_check_parts(dioid_context *ctx, const model_query *q) {
    for (int64_t item = 0; item < q->batch; item++) {
        const sentence s = sentence_of(q, item);
        for (int64_t rank = 0; rank < q->k; rank++) {
            const index_plane structure = structure_of(q, item, rank);
            const int64_t place = find_fault(q, &s, structure, OUT_OF_RANGE);
            if (place < 0)
                continue;
            int64_t values[3];
            const int count = q->kind->columns ? q->kind->columns : 1;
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

/* NULL if its tensor is absent. */
static void *locate(const score_tensor *tensors, int64_t item, const part *p) {
    const score_tensor *t = &tensors[p->tensor];
    return t->tensor
               ? element_at(t->tensor, item * t->batch_stride + p->at[0] * t->strides[0] +
                                           p->at[1] * t->strides[1] + p->at[2] * t->strides[2])
               : NULL;
}

static double score_of(const model_query *q, int64_t item, int64_t rank) {
    const sentence s = sentence_of(q, item);
    const index_plane structure = structure_of(q, item, rank);
    double score = 0;
    for (int64_t place = 0, places = q->kind->places(s.length); place < places; place++) {
        part found[MOST_PARTS];
        const int count = q->kind->parts(&s, structure, place, found);
        if (count < 0)
            return -INFINITY;
        for (int i = 0; i < count; i++) {
            const void *at = locate(q->scores, item, &found[i]);
            score += at ? load_real(at, q->dtype) : 0;
        }
    }
    return score;
}

static void count_structure(const model_query *q, int64_t item, int64_t rank) {
    const sentence s = sentence_of(q, item);
    const index_plane structure = structure_of(q, item, rank);
    const double weight = weight_of(q, item, rank);
    if (find_fault(q, &s, structure, NO_STRUCTURE) >= 0)
        return;
    for (int64_t place = 0, places = q->kind->places(s.length); place < places; place++) {
        part found[MOST_PARTS];
        for (int i = 0, count = q->kind->parts(&s, structure, place, found); i < count; i++) {
            void *at = locate(q->outputs, item, &found[i]);
            if (at)
                store_real(at, q->dtype, load_real(at, q->dtype) + weight);
        }
    }
}

static void score_items(const void *job, int worker, int64_t begin, int64_t end) {
    (void)worker;
    const model_query *q = job;
    for (int64_t item = begin; item < end; item++) {
        for (int64_t rank = 0; rank < q->k; rank++)
            store_real(value_at(q->values, item, rank), q->dtype, score_of(q, item, rank));
    }
}

static void count_items(const void *job, int worker, int64_t begin, int64_t end) {
    (void)worker;
    const model_query *q = job;
    for (int64_t item = begin; item < end; item++) {
        for (int64_t rank = 0; rank < q->k; rank++)
            count_structure(q, item, rank);
    }
}

static const team alone = {.workers = 1, .size = 1};

void dio_score_parts(const model_query *q) { dio_run(alone, score_items, q, q->batch); }

void dio_count_parts(const dioid_context *ctx, const model_query *q) {
    for (int i = 0; i < MOST_SCORES && !q->accumulate; i++) {
        if (q->outputs[i].tensor)
            dio_clear(ctx, q->outputs[i].tensor);
    }
    dio_run(alone, count_items, q, q->batch);
}
