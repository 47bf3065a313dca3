/* Row plans: splitting a ragged table of (source, row) pairs into lists that one gather or
 * scatter each can run, and the queries on such lists. */
#include "loop/indices.h"
#include "loop/move.h"
#include "row_plans/labels.h"
#include "row_plans/splitting.h"
#include "tensor/overlap.h"

#include <inttypes.h>

typedef struct planning {
    argument inputs[2], out; /* the inputs are the pairs or values, and the offsets or `skip` */
} planning;

static dioid_status check_length(dioid_context *ctx, const argument *a) {
    if (a->tensor->shape[0] <= MOST_PAIRS)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                  "%s has %" PRId64 " entries, and a plan takes %d at most", a->name,
                  a->tensor->shape[0], MOST_PAIRS);
}

static dioid_status begin_planning(dioid_context *ctx, planning *p, bool of_pairs,
                                   const int64_t *result) {
    if (!result)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "the integer to fill in is NULL");
    TRY(dio_check_index_table(ctx, &p->inputs[0], of_pairs ? 2 : 0));
    return check_length(ctx, &p->inputs[0]);
}

/* Checks that `out` has `shape`, except that its axis 0 may be longer, and that its dtype holds
 * `lowest` and `highest`. */
static dioid_status check_output(dioid_context *ctx, planning *p, extents shape, int64_t lowest,
                                 int64_t highest) {
    TRY(dio_check_indices(ctx, &p->out, 0));
    const dioid_tensor *t = p->out.tensor;
    if (t->rank > 0)
        shape.sizes[0] = max64(shape.sizes[0], t->shape[0]);
    TRY(dio_check_extents(ctx, &p->out, &shape));
    if (t->dtype == DIOID_I32 && (lowest < INT32_MIN || highest > INT32_MAX))
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW, "out is int32, but has to hold %" PRId64,
                      highest > INT32_MAX ? highest : lowest);
    return dio_check_overlap(ctx, &p->out, 1, p->inputs, 2, false);
}

static dioid_status write_lists(dioid_context *ctx, planning *p, const description *d,
                                int64_t *count) {
    const dioid_tensor *table = p->inputs[0].tensor;
    if (p->out.tensor) {
        TRY(check_output(ctx, p, (extents){table->rank + 1, {d->lists, d->rows, 2}}, d->lowest,
                         d->highest));
        dio_write_lists(ctx, d, table, p->out.tensor);
    }
    *count = d->lists;
    return DIOID_OK;
}

static dioid_status split(dioid_context *ctx, const char *function, bool for_backward,
                          const dioid_tensor *offsets, const dioid_tensor *pairs,
                          const dioid_tensor *out, int64_t *count, uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, 0);
    planning p = {{{"pairs", pairs}, {"offsets", offsets}}, {"out", out}};
    description d;
    TRY(begin_planning(ctx, &p, true, count));
    TRY(dio_check_offsets(ctx, &p.inputs[1], pairs->shape[0]));
    TRY(check_length(ctx, &p.inputs[1]));
    TRY(dio_read_description(ctx, pairs, offsets, for_backward, &d));
    dio_split_by_source(&d, for_backward);
    return write_lists(ctx, &p, &d, count);
}

dioid_status dioid_plan_split(dioid_context *ctx, const dioid_tensor *offsets,
                              const dioid_tensor *pairs, const dioid_tensor *out, int64_t *count,
                              uint32_t flags) {
    return split(ctx, __func__, false, offsets, pairs, out, count, flags);
}

dioid_status dioid_plan_split_for_backward(dioid_context *ctx, const dioid_tensor *offsets,
                                           const dioid_tensor *pairs, const dioid_tensor *out,
                                           int64_t *count, uint32_t flags) {
    return split(ctx, __func__, true, offsets, pairs, out, count, flags);
}

static dioid_status split_one_list(dioid_context *ctx, const char *function, bool of_pairs,
                                   argument list, const dioid_tensor *out, int64_t *count,
                                   uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, 0);
    planning p = {{list}, {"out", out}};
    description d;
    TRY(begin_planning(ctx, &p, of_pairs, count));
    TRY(dio_read_description(ctx, list.tensor, NULL, true, &d));
    dio_split_repeats(&d, !of_pairs);
    return write_lists(ctx, &p, &d, count);
}

dioid_status dioid_plan_split_repeats(dioid_context *ctx, const dioid_tensor *pairs,
                                      const dioid_tensor *out, int64_t *count, uint32_t flags) {
    return split_one_list(ctx, __func__, true, (argument){"pairs", pairs}, out, count, flags);
}

dioid_status dioid_plan_make_contiguous(dioid_context *ctx, const dioid_tensor *values,
                                        const dioid_tensor *out, int64_t *count, uint32_t flags) {
    return split_one_list(ctx, __func__, false, (argument){"values", values}, out, count, flags);
}

dioid_status dioid_plan_to_indices(dioid_context *ctx, const dioid_tensor *pairs,
                                   const dioid_tensor *out, int64_t *source, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    planning p = {{{"pairs", pairs}}, {"out", out}};
    TRY(begin_planning(ctx, &p, true, source));
    const index_plane table = index_table(pairs);
    int64_t found = DIOID_NO_SOURCE, highest = 0;
    for (int64_t i = 0; i < pairs->shape[0]; i++) {
        TRY(dio_check_row_pair(ctx, table, i));
        const int64_t own = index_at(table, i, 0);
        if (own >= 0 && own != found)
            found = found == DIOID_NO_SOURCE ? own : DIOID_SEVERAL_SOURCES;
        highest = max64(highest, index_at(table, i, 1));
    }
    if (out)
        TRY(check_output(ctx, &p, (extents){1, {pairs->shape[0]}}, 0, highest));
    for (int64_t i = 0; out && found != DIOID_SEVERAL_SOURCES && i < pairs->shape[0]; i++)
        set_index(index_table(out), i, 0, index_at(table, i, 1));
    *source = found;
    return DIOID_OK;
}

/* Finds the distinct entries of the first input, except `skipped` if that is not NULL. */
static dioid_status find_distinct(dioid_context *ctx, const planning *p, const int64_t *skipped,
                                  distinct_keys *d) {
    const dioid_tensor *t = p->inputs[0].tensor;
    TRY(dio_reserve(ctx, (size_t)distinct_scratch(t->shape[0]), sizeof(int64_t)));
    *d = dio_find_distinct(index_table(t), t->rank == 2, t->shape[0], (int64_t *)ctx->scratch);
    int64_t kept = 0;
    for (const distinct_key *k = d->keys; k < d->keys + d->count; k++) {
        if (!skipped || k->first != skipped[0] || (t->rank == 2 && k->second != skipped[1]))
            d->keys[kept++] = *k;
    }
    d->count = kept;
    return DIOID_OK;
}

/* Writes a row for each key. With 1 column that is the value, with 2 the pair, and with 3 the
 * value and the range of its positions. */
static dioid_status write_distinct(dioid_context *ctx, planning *p, const distinct_keys *d,
                                   int columns, int64_t *count) {
    int64_t lowest = 0, highest = 0;
    for (const distinct_key *k = d->keys; k < d->keys + d->count; k++) {
        lowest = min64(lowest, min64(k->first, k->second));
        highest = max64(highest, max64(k->first, k->second));
    }
    if (p->out.tensor)
        TRY(check_output(ctx, p, (extents){columns > 1 ? 2 : 1, {d->count, columns}}, lowest,
                         highest));
    for (int64_t i = 0; p->out.tensor && i < d->count; i++) {
        const distinct_key k = d->keys[i];
        const int64_t row[] = {k.first, columns == 2 ? k.second : k.begin, k.end};
        for (int j = 0; j < columns; j++)
            set_index(index_table(p->out.tensor), i, j, row[j]);
    }
    *count = d->count;
    return DIOID_OK;
}

dioid_status dioid_plan_contiguous_runs(dioid_context *ctx, const dioid_tensor *values,
                                        const dioid_tensor *out, int64_t *count, uint32_t flags) {
    planning p = {{{"values", values}}, {"out", out}};
    distinct_keys d;
    BEGIN_CALL(ctx, __func__, flags, 0);
    TRY(begin_planning(ctx, &p, false, count));
    TRY(find_distinct(ctx, &p, (int64_t[]){-1, -1}, &d));
    for (const distinct_key *k = d.keys; k < d.keys + d.count; k++) {
        if (k->end - k->begin != k->count) {
            *count = -1;
            return DIOID_OK;
        }
    }
    return write_distinct(ctx, &p, &d, 3, count);
}

dioid_status dioid_plan_distinct(dioid_context *ctx, const dioid_tensor *values,
                                 const dioid_tensor *skip, const dioid_tensor *out, int64_t *count,
                                 uint32_t flags) {
    const bool of_pairs = values && values->rank == 2;
    BEGIN_CALL(ctx, __func__, flags, 0);
    planning p = {{{"values", values}, {"skip", skip}}, {"out", out}};
    TRY(begin_planning(ctx, &p, of_pairs, count));
    int64_t skipped[2];
    if (skip) {
        const extents entry = {1, {of_pairs ? 2 : 1}};
        TRY(dio_check_indices(ctx, &p.inputs[1], 0));
        TRY(dio_check_broadcasts(ctx, &p.inputs[1], &entry));
        const dioid_tensor view = dio_stretched(skip, &entry);
        for (int i = 0; i < 2; i++)
            skipped[i] = index_at(index_table(&view), i, 0);
    }
    distinct_keys d;
    TRY(find_distinct(ctx, &p, skip ? skipped : NULL, &d));
    return write_distinct(ctx, &p, &d, of_pairs ? 2 : 1, count);
}
