/* Reading the arguments of the row plans into entries, and writing those out as lists. */
#include "core/arithmetic.h"
#include "core/indices.h"
#include "core/move.h"
#include "core/overlap.h"
#include "core/row_plans.h"

#include <inttypes.h>
#include <string.h>

typedef struct planning {
    argument inputs[2], out; /* the pairs or values, and the offsets or what to skip */
    entries entries;
    int64_t low, high; /* of the integers to write */
} planning;

static dioid_status begin_planning(dioid_context **ctx, const char *function, planning *p,
                                   bool of_pairs, const int64_t *result, uint32_t flags) {
    TRY(dio_begin(ctx, function, flags, 0));
    if (!result)
        return REFUSE(*ctx, DIOID_ERROR_ARGUMENT, "the integer to fill in is NULL");
    TRY(dio_check_index_table(*ctx, &p->inputs[0], of_pairs ? 2 : 0));
    return dio_reserve_entries(*ctx, p->inputs[0].tensor->shape[0], of_pairs, &p->entries);
}

/* Takes each pair or value that is not `skipped`, as the only entry of its row. */
static void read_entries(planning *p, const int64_t *skipped) {
    const index_plane table = index_table(p->inputs[0].tensor);
    entries e = p->entries;
    int64_t low = 0, high = 0;
    e.rows = p->inputs[0].tensor->shape[0];
    for (int64_t i = 0; i < e.rows; i++) {
        const int64_t source = index_at(table, i, 0), id = index_at(table, i, 1);
        if (skipped && source == skipped[0] && id == skipped[1])
            continue;
        low = min64(low, min64(source, id));
        high = max64(high, max64(source, id));
        if (e.id)
            e.id[e.count] = id;
        e.source[e.count] = source;
        e.row[e.count++] = i;
    }
    p->entries = e;
    p->low = low;
    p->high = high;
}

static const int64_t none[] = {-1, -1};

static dioid_status read_pairs(dioid_context *ctx, planning *p) {
    read_entries(p, none);
    const entries *e = &p->entries;
    for (int64_t i = 0; p->low < 0 && i < e->count; i++) {
        if (e->source[i] < 0 || e->id[i] < 0)
            return REFUSE(ctx, DIOID_ERROR_INDEX,
                          "pair %" PRId64 " is (%" PRId64 ", %" PRId64
                          "), but only (-1, -1) may be negative",
                          e->row[i], e->source[i], e->id[i]);
    }
    return DIOID_OK;
}

/* Turns the positions of the entries into their rows. */
static void find_rows(entries *e, const argument *offsets) {
    const index_plane table = index_table(offsets->tensor);
    for (int64_t row = 0, i = 0; i < e->count; row++) {
        for (const int64_t end = index_at(table, row + 1, 0); i < e->count && e->row[i] < end; i++)
            e->row[i] = row;
    }
    e->rows = offsets->count - 1;
}

/* `shape` is the least that `out` may have: its axis 0 may be longer. */
static dioid_status check_output(dioid_context *ctx, planning *p, extents shape) {
    TRY(dio_check_indices(ctx, &p->out, 0));
    const dioid_tensor *t = p->out.tensor;
    if (t->rank > 0)
        shape.sizes[0] = max64(shape.sizes[0], t->shape[0]);
    TRY(dio_check_extents(ctx, &p->out, &shape));
    if (t->dtype == DIOID_I32 && (p->low < INT32_MIN || p->high > INT32_MAX))
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW, "out is int32, but has to hold %" PRId64,
                      p->high > INT32_MAX ? p->high : p->low);
    return dio_check_overlap(ctx, &p->out, 1, p->inputs, 2, false);
}

static void fill_with_none(const dioid_context *ctx, const dioid_tensor *view) {
    const dioid_tensor nones = dio_repeated(none, view);
    dio_move(ctx, copy_of(view->dtype), view, &nones);
}

static dioid_status write_lists(dioid_context *ctx, planning *p, int64_t *count) {
    const entries e = p->entries;
    if (p->out.tensor) {
        TRY(check_output(ctx, p, (extents){e.id ? 3 : 2, {e.lists, e.rows, 2}}));
        dioid_tensor view = *p->out.tensor;
        view.shape[0] = e.lists;
        fill_with_none(ctx, &view);
        const bool wide = view.dtype == DIOID_I64;
        for (int64_t i = 0; i < e.count; i++) {
            const int64_t offset = e.list[i] * view.strides[0] + e.row[i] * view.strides[1];
            store_index(view.data, wide, offset, e.source[i]);
            if (e.id)
                store_index(view.data, wide, offset + view.strides[2], e.id[i]);
        }
    }
    *count = e.lists;
    return DIOID_OK;
}

static dioid_status split(dioid_context *ctx, const char *function, bool for_backward,
                          const dioid_tensor *offsets, const dioid_tensor *pairs,
                          const dioid_tensor *out, int64_t *count, uint32_t flags) {
    planning p = {{{"pairs", pairs}, {"offsets", offsets}}, {"out", out}};
    TRY(begin_planning(&ctx, function, &p, true, count, flags));
    TRY(dio_check_offsets(ctx, &p.inputs[1], pairs->shape[0]));
    TRY(read_pairs(ctx, &p));
    find_rows(&p.entries, &p.inputs[1]);
    dio_split_by_source(&p.entries);
    if (for_backward)
        dio_split_repeats(&p.entries, EACH_RUN_OF_A_LONE_SOURCE);
    return write_lists(ctx, &p, count);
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

static void split_one_list(entries *e, repeat_rule rule) {
    memset(e->list, 0, (size_t)e->count * sizeof *e->list);
    e->lists = 1;
    dio_split_repeats(e, rule);
}

dioid_status dioid_plan_split_repeats(dioid_context *ctx, const dioid_tensor *pairs,
                                      const dioid_tensor *out, int64_t *count, uint32_t flags) {
    planning p = {{{"pairs", pairs}}, {"out", out}};
    TRY(begin_planning(&ctx, __func__, &p, true, count, flags));
    TRY(read_pairs(ctx, &p));
    split_one_list(&p.entries, EACH_OCCURRENCE);
    return write_lists(ctx, &p, count);
}

dioid_status dioid_plan_make_contiguous(dioid_context *ctx, const dioid_tensor *values,
                                        const dioid_tensor *out, int64_t *count, uint32_t flags) {
    planning p = {{{"values", values}}, {"out", out}};
    TRY(begin_planning(&ctx, __func__, &p, false, count, flags));
    read_entries(&p, none);
    split_one_list(&p.entries, EACH_RUN);
    return write_lists(ctx, &p, count);
}

dioid_status dioid_plan_to_indices(dioid_context *ctx, const dioid_tensor *pairs,
                                   const dioid_tensor *out, int64_t *source, uint32_t flags) {
    planning p = {{{"pairs", pairs}}, {"out", out}};
    TRY(begin_planning(&ctx, __func__, &p, true, source, flags));
    TRY(read_pairs(ctx, &p));
    const entries *e = &p.entries;
    int64_t found = e->count ? e->source[0] : DIOID_NO_SOURCE;
    p.high = 0;
    for (int64_t i = 0; i < e->count; i++) {
        found = e->source[i] == found ? found : DIOID_SEVERAL_SOURCES;
        p.high = max64(p.high, e->id[i]);
    }
    if (out)
        TRY(check_output(ctx, &p, (extents){1, {e->rows}}));
    if (out && found != DIOID_SEVERAL_SOURCES) {
        for (int64_t i = 0; i < e->rows; i++)
            set_index(index_table(out), i, 0, index_at(index_table(pairs), i, 1));
    }
    *source = found;
    return DIOID_OK;
}

/* Writes the first `columns` of: the value, and its id or else its range of rows. */
static dioid_status write_distinct(dioid_context *ctx, planning *p, int columns, int64_t *count) {
    const run_of_rows *runs;
    const int64_t found = dio_find_distinct(&p->entries, &runs);
    if (p->out.tensor)
        TRY(check_output(ctx, p, (extents){columns > 1 ? 2 : 1, {found, columns}}));
    for (int64_t i = 0; p->out.tensor && i < found; i++) {
        const int64_t row[] = {runs[i].source, columns == 2 ? runs[i].id : runs[i].begin,
                               runs[i].end};
        for (int j = 0; j < columns; j++)
            set_index(index_table(p->out.tensor), i, j, row[j]);
    }
    *count = found;
    return DIOID_OK;
}

dioid_status dioid_plan_contiguous_runs(dioid_context *ctx, const dioid_tensor *values,
                                        const dioid_tensor *out, int64_t *count, uint32_t flags) {
    planning p = {{{"values", values}}, {"out", out}};
    TRY(begin_planning(&ctx, __func__, &p, false, count, flags));
    read_entries(&p, none);
    split_one_list(&p.entries, EACH_RUN);
    p.high = max64(p.high, p.entries.rows);
    if (p.entries.lists <= 1)
        return write_distinct(ctx, &p, 3, count);
    *count = -1;
    return DIOID_OK;
}

dioid_status dioid_plan_distinct(dioid_context *ctx, const dioid_tensor *values,
                                 const dioid_tensor *skip, const dioid_tensor *out, int64_t *count,
                                 uint32_t flags) {
    const bool of_pairs = values && values->rank == 2;
    planning p = {{{"values", values}, {"skip", skip}}, {"out", out}};
    TRY(begin_planning(&ctx, __func__, &p, of_pairs, count, flags));
    int64_t skipped[2];
    if (skip) {
        const extents entry = {1, {of_pairs ? 2 : 1}};
        TRY(dio_check_indices(ctx, &p.inputs[1], 0));
        TRY(dio_check_broadcasts(ctx, &p.inputs[1], &entry));
        const dioid_tensor view = dio_stretched(skip, &entry);
        for (int i = 0; i < 2; i++)
            skipped[i] = index_at(index_table(&view), i, 0);
    }
    read_entries(&p, skip ? skipped : NULL);
    return write_distinct(ctx, &p, of_pairs ? 2 : 1, count);
}
