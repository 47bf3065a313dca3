#include "structures/model_checks.h"

#include "loop/indices.h"
#include "runtime/sizes.h"
#include "tensor/overlap.h"

#include <inttypes.h>

static argument *enlist(model_call *call, role r, const char *name, const dioid_tensor *t) {
    argument *a =
        r == READ ? &call->inputs[call->input_count++] : &call->outputs[call->output_count++];
    *a = (argument){name, t};
    return a;
}

/* The shape that this member has to have, given its rank. Sets how its axes are read. */
static extents member_shape(model_query *q, const dioid_tensor *first, int member,
                            const dioid_tensor *t, score_tensor *view) {
    const int64_t tags = q->choices;
    extents shape = member == EMISSIONS     ? shape_without(first, 0)
                    : member != TRANSITIONS ? (extents){1, {tags}}
                    : t->rank < 4           ? (extents){2, {tags, tags}}
                                  : (extents){3, {max64(q->full_length - 1, 0), tags, tags}};
    view->has_batch = member == EMISSIONS || t->rank > shape.rank;
    q->stepwise |= member == TRANSITIONS && shape.rank == 3;
    return view->has_batch ? extents_with(shape, 0, q->batch) : shape;
}

dioid_status dio_take_like_scores(model_call *call, role r, member_names names,
                                  const dioid_tensor *tensors, score_tensor *to) {
    if (!tensors)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT, "%s is NULL", names[0]);
    for (int i = 0; i < call->model->score_count; i++) {
        const dioid_tensor *t = &tensors[i];
        if (t->dtype == 0)
            continue;
        if (i > 0 && call->model->kind != DIOID_CHAIN)
            return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT, "%s is given, which only a chain has",
                          names[i]);
        argument *a = enlist(call, r, names[i], t);
        TRY(dio_check_floats(call->ctx, a, a == call->inputs ? NULL : call->inputs));
        score_tensor *view = &to[i];
        const extents shape = member_shape(&call->query, call->model->scores, i, t, view);
        TRY(dio_check_extents(call->ctx, a, &shape));
        view->tensor = a->count ? t : NULL;
        view->batch_stride = view->has_batch && t->shape[0] > 1 ? t->strides[0] : 0;
        const int rank = t->rank - view->has_batch, skipped = i == TRANSITIONS && rank == 2;
        for (int axis = 0, from = view->has_batch; axis < rank; axis++, from++)
            view->strides[skipped + axis] = t->shape[from] > 1 ? t->strides[from] : 0;
    }
    return DIOID_OK;
}

static dioid_status read_kind(model_call *call) {
    const dioid_structure kind = call->model->kind;
    const dioid_tensor *t = call->model->scores;
    model_query *q = &call->query;
    TRY(dio_check_floats(call->ctx, &(argument){"scores[0]", t}, NULL));
    const bool labelled = kind == DIOID_BINARY_TREE && t->rank == 4;
    const bool fits = kind == DIOID_CHAIN ? t->rank == 3
                                          : t->rank == 3 + labelled && t->shape[1] == t->shape[2] &&
                                                t->shape[1] > 0;
    if (!fits)
        return REFUSE(call->ctx, DIOID_ERROR_SHAPE, "scores[0] has shape %s, not %s",
                      dio_list_text(t->shape, t->rank).text,
                      kind == DIOID_CHAIN         ? "[B, T, C]"
                      : kind == DIOID_BINARY_TREE ? "[B, N, N] or [B, N, N, labels] with N > 0"
                                                  : "[B, N, N] with N > 0");
    static const structure_kind *const kinds[] = {&dio_chain, &dio_binary_tree,
                                                  &dio_dependency_tree, &dio_dependency_forest};
    q->kind = labelled ? &dio_labelled_tree : kinds[kind];
    q->dtype = t->dtype;
    q->batch = t->shape[0];
    q->full_length = t->shape[1] - (kind != DIOID_CHAIN);
    q->choices = kind == DIOID_CHAIN || labelled ? t->shape[t->rank - 1] : 1;
    return DIOID_OK;
}

static dioid_status read_lengths(model_call *call) {
    model_query *q = &call->query;
    q->lengths = call->model->lengths;
    q->longest = q->lengths || q->batch == 0 ? 0 : q->full_length;
    if (!q->lengths)
        return DIOID_OK;
    argument *a = enlist(call, READ, "lengths", q->lengths);
    TRY(dio_check_indices(call->ctx, a, 0));
    TRY(dio_check_extents(call->ctx, a, &(extents){1, {q->batch}}));
    TRY(dio_check_index_range(call->ctx, a, 0, saturating_add(q->full_length, 1)));
    for (int64_t i = 0; i < (q->lengths->strides[0] ? q->batch : min64(q->batch, 1)); i++)
        q->longest = max64(q->longest, sentence_of(q, i).length);
    return DIOID_OK;
}

dioid_status dio_begin_query(model_call *call, dioid_context *ctx, const dioid_model *model,
                             uint32_t flags) {
    call->ctx = ctx;
    call->model = model;
    call->query = (model_query){.accumulate = flags & DIOID_ACCUMULATE, .k = 1};
    call->input_count = call->output_count = 0;
    call->ranked = false;
    if (!model)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "model is NULL");
    if (model->size != sizeof *model)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "the model's size is %" PRIu32 ", not %zu",
                      model->size, sizeof *model);
    if (model->kind < DIOID_CHAIN || model->kind > DIOID_DEPENDENCY_FOREST)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                      "the model's kind is %" PRId32 ", which is unknown", model->kind);
    if (model->score_count < 1 || model->score_count > MOST_SCORES)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "score_count is %" PRId64 ", not from 1 to %d",
                      model->score_count, MOST_SCORES);
    TRY(read_kind(call));
    TRY(dio_take_like_scores(call, READ, MEMBERS_OF("scores"), model->scores, call->query.scores));
    return read_lengths(call);
}

static extents values_shape(const model_call *call) {
    return (extents){1 + call->ranked, {call->query.batch, call->query.k}};
}

dioid_status dio_take_values(model_call *call, role r, const char *name, const dioid_tensor *t) {
    argument *a = enlist(call, r, name, t);
    TRY(dio_check_floats(call->ctx, a, call->inputs));
    const extents shape = values_shape(call);
    return dio_check_extents(call->ctx, a, &shape);
}

static void read_k(model_call *call, const dioid_tensor *t, int rank_without) {
    call->ranked = t->rank > rank_without;
    call->query.k = call->ranked ? t->shape[1] : 1;
}

dioid_status dio_take_ranked_scores(model_call *call, const dioid_tensor *t) {
    TRY(dio_check_descriptor(call->ctx, &(argument){"scores", t}));
    read_k(call, t, 1);
    return dio_take_values(call, WRITTEN, "scores", t);
}

dioid_status dio_take_structures(model_call *call, role r, const dioid_tensor *t) {
    model_query *q = &call->query;
    const int columns = q->kind->columns;
    argument *a = enlist(call, r, "structures", t);
    const int64_t limit = max64(q->kind == &dio_chain ? 0 : q->full_length + 1, q->choices);
    TRY(dio_check_indices(call->ctx, a, r == WRITTEN ? limit : 0));
    read_k(call, t, columns ? 3 : 2);
    extents shape = values_shape(call);
    const int axis = shape.rank;
    shape.sizes[shape.rank++] = q->kind->places(q->full_length);
    if (columns)
        shape.sizes[shape.rank++] = columns;
    TRY(dio_check_extents(call->ctx, a, &shape));
    if (a->count)
        q->structures =
            (structure_array){t,
                              {{t->data, t->strides[axis], columns ? t->strides[axis + 1] : 0},
                               t->dtype == DIOID_I64},
                              t->strides[0],
                              call->ranked ? t->strides[1] : 0};
    return DIOID_OK;
}

dioid_status dio_take_counts(model_call *call, const dioid_tensor *t) {
    argument *a = enlist(call, WRITTEN, "counts", t);
    TRY(dio_check_indices(call->ctx, a, saturating_add(call->query.k, 1)));
    return dio_check_extents(call->ctx, a, &(extents){1, {call->query.batch}});
}

dioid_status dio_check_query_overlap(model_call *call) {
    return dio_check_overlap(call->ctx, call->outputs, call->output_count, call->inputs,
                             call->input_count, false);
}
