#include "structures/query_checks.h"

#include "loop/indices.h"
#include "runtime/sizes.h"
#include "structures/types/types.h"
#include "tensor/overlap.h"

#include <inttypes.h>

/* In bytes. A larger dioid_model.size is more likely garbage than a later release's struct. */
enum { LARGEST_MODEL = 1024 };

static argument *enlist(model_call *call, role r, const char *name, const dioid_tensor *t) {
    argument *a =
        r == READ ? &call->inputs[call->input_count++] : &call->outputs[call->output_count++];
    *a = (argument){name, t};
    return a;
}

/* Returns the shape that score tensor number `tensor` has to have, given its `rank`, and notes
 * its axes in `view`. Tensor 0 always has the axis B. Another has B if its rank is one above the
 * least, and also a copy for each step if it is two above. */
static extents expected_shape(model_query *q, int tensor, int rank, score_tensor *view) {
    const score_shape plain = q->type->shape_of(&q->full, tensor, false);
    const int spare = rank - (plain.end_axis - plain.first_axis);
    const score_shape own = spare > 1 ? q->type->shape_of(&q->full, tensor, true) : plain;
    q->stepwise |= own.first_axis != plain.first_axis;
    view->has_batch = tensor == 0 || plain.needs_batch || spare > 0;
    view->first_axis = own.first_axis;
    extents shape = {view->has_batch, {q->batch}};
    for (int axis = own.first_axis; axis < own.end_axis; axis++)
        shape.sizes[shape.rank++] = own.sizes[axis];
    return shape;
}

dioid_status dio_take_like_scores(model_call *call, role r, member_names names,
                                  const dioid_tensor *tensors, score_tensor *to) {
    if (!tensors)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT, "%s is NULL", names[0]);
    for (int i = 0; i < call->model.score_count; i++) {
        const dioid_tensor *t = &tensors[i];
        if (t->dtype == 0)
            continue;
        if (i >= call->query.type->tensors)
            return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                          "%s is given, but this structure has only %d", names[i],
                          call->query.type->tensors);
        argument *a = enlist(call, r, names[i], t);
        TRY(dio_check_floats(call->ctx, a, a == call->inputs ? NULL : call->inputs));
        score_tensor *view = &to[i];
        const extents shape = expected_shape(&call->query, i, t->rank, view);
        TRY(dio_check_extents(call->ctx, a, &shape));
        view->tensor = a->count ? t : NULL;
        view->batch_stride = view->has_batch && t->shape[0] > 1 ? t->strides[0] : 0;
        for (int axis = view->first_axis, from = view->has_batch; from < t->rank; axis++, from++)
            view->strides[axis] = a->count && t->shape[from] > 1 ? t->strides[from] : 0;
    }
    return DIOID_OK;
}

/* A later release may add fields to dioid_model, whose zeros will mean what a model means now.
 * So any size from the first release's on is accepted: fields that the caller lacks are read as
 * 0, and fields that this library lacks have to be 0. */
static dioid_status read_model(model_call *call, const dioid_model *given) {
    const size_t first_size = offsetof(dioid_model, lengths) + sizeof(void *),
                 known = sizeof *given;
    if (!given)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT, "model is NULL");
    if (given->size < first_size || given->size > LARGEST_MODEL)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                      "the model's size is %" PRIu32 ", not from %zu to %d", given->size,
                      first_size, LARGEST_MODEL);
    for (size_t i = known; i < given->size; i++) {
        if (((const char *)given)[i] != 0)
            return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                          "the model sets byte %zu, but this version of dioid knows only %zu", i,
                          known);
    }
    call->model = (dioid_model){0};
    memcpy(&call->model, given, given->size < known ? given->size : known);
    return DIOID_OK;
}

static dioid_status read_type(model_call *call) {
    static const structure_type *const types[] = {
        [DIOID_CHAIN] = &dio_chain,
        [DIOID_BINARY_TREE] = &dio_binary_tree,
        [DIOID_DEPENDENCY_TREE] = &dio_dependency_tree,
        [DIOID_DEPENDENCY_FOREST] = &dio_dependency_forest,
        [DIOID_CTC] = &dio_ctc,
        [DIOID_LATTICE] = &dio_lattice,
        [DIOID_FRAME_GRAPH] = &dio_frame_graph,
        [DIOID_SPANNING_TREE] = &dio_spanning_tree,
        [DIOID_SPANNING_FOREST] = &dio_spanning_forest,
        [DIOID_SIBLING_TREE] = &dio_sibling_tree,
        [DIOID_SIBLING_FOREST] = &dio_sibling_forest,
        [DIOID_SEMI_MARKOV] = &dio_semi_markov,
        [DIOID_SEMI_MARKOV_BY_LENGTH] = &dio_semi_markov_by_length,
    };
    const dioid_model *model = &call->model;
    const dioid_tensor *t = model->scores;
    model_query *q = &call->query;
    if ((uint32_t)model->kind >= sizeof types / sizeof(void *))
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                      "the model's kind is %" PRId32 ", which is unknown", model->kind);
    if (model->score_count < 1 || model->score_count > MOST_SCORES)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                      "score_count is %" PRId64 ", not from 1 to %d", model->score_count,
                      MOST_SCORES);
    TRY(dio_check_floats(call->ctx, &(argument){"scores[0]", t}, NULL));
    for (q->type = types[model->kind]; q->type && !q->type->read_shape(t, &q->full);)
        q->type = q->type->variant;
    if (!q->type)
        return REFUSE(call->ctx, DIOID_ERROR_SHAPE, "scores[0] has shape %s, not %s",
                      dio_list_text(t->shape, t->rank).text, types[model->kind]->first_shape);
    q->dtype = computed_dtype(t->dtype);
    q->batch = t->shape[0];
    return DIOID_OK;
}

static dioid_status read_topology(model_call *call, argument *table) {
    model_query *q = &call->query;
    if (q->type->read_topology)
        return q->type->read_topology(call->ctx, &call->model, table, q);
    if (table->tensor)
        return REFUSE(call->ctx, DIOID_ERROR_ARGUMENT,
                      "topology is given, but this structure has none");
    return DIOID_OK;
}

static void find_longest(model_query *q) {
    const bool differ = q->lengths && q->lengths->strides[0];
    for (int64_t i = 0; i < (differ ? q->batch : min64(q->batch, KNOWN_LENGTHS)); i++) {
        const int64_t length = item_length(q, i);
        for (int place = KNOWN_LENGTHS - 1; place >= 0 && length > q->longest[place]; place--) {
            if (place + 1 < KNOWN_LENGTHS)
                q->longest[place + 1] = q->longest[place];
            q->longest[place] = length;
        }
    }
    q->largest = q->full;
    q->largest.length = *q->longest;
}

static dioid_status read_lengths(model_call *call) {
    model_query *q = &call->query;
    q->lengths = call->model.lengths;
    if (q->lengths) {
        argument *a = enlist(call, READ, "lengths", q->lengths);
        TRY(dio_check_indices(call->ctx, a, 0));
        TRY(dio_check_extents(call->ctx, a, &(extents){1, {q->batch}}));
        TRY(dio_check_index_range(call->ctx, a, 0, saturating_add(q->full.length, 1)));
    }
    find_longest(q);
    return DIOID_OK;
}

dioid_status dio_begin_query(model_call *call, dioid_context *ctx, const dioid_model *model,
                             uint32_t flags) {
    call->ctx = ctx;
    call->query = (model_query){.accumulate = flags & DIOID_ACCUMULATE, .k = 1};
    call->input_count = call->output_count = 0;
    call->ranked = false;
    TRY(read_model(call, model));
    TRY(read_type(call));
    argument table = {"topology", call->model.topology};
    TRY(read_topology(call, &table));
    TRY(dio_take_like_scores(call, READ, MEMBERS_OF("scores"), model->scores, call->query.scores));
    if (table.tensor)
        call->inputs[call->input_count++] = table;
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
    const int columns = q->type->columns;
    argument *a = enlist(call, r, "structures", t);
    const int64_t limit = max64(q->type->holds_positions ? q->full.length + 1 : 0, q->full.choices);
    TRY(dio_check_indices(call->ctx, a, r == WRITTEN ? limit : 0));
    read_k(call, t, columns ? 3 : 2);
    extents shape = values_shape(call);
    const int axis = shape.rank;
    shape.sizes[shape.rank++] = q->type->places(&q->full);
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
