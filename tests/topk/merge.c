/* The merge of sorted lists. */
#include "ranking.h"
#include "tests/reduce/trial.h"

#include <inttypes.h>

typedef struct problem {
    dims shape;
    int list_axis, axis;
    int64_t k;
    layout layout;
    bool smallest, with_ids, padded;
} problem;

/* Where an entry of a line is, the lines being numbered as in the output. */
static int64_t slot_of(const problem *p, int64_t line, int64_t list, int64_t rank) {
    int64_t slot = 0, stride = 1;
    for (int axis = p->shape.rank - 1; axis >= 0; stride *= p->shape.size[axis--]) {
        if (axis == p->list_axis || axis == p->axis) {
            slot += (axis == p->axis ? rank : list) * stride;
        } else {
            slot += line % p->shape.size[axis] * stride;
            line /= p->shape.size[axis];
        }
    }
    return slot;
}

/* Fills one line, and returns its real entries. */
static int64_t fill_lists(const problem *p, int64_t line, const buffer *values, const buffer *ids,
                          entry *entries) {
    const int64_t length = p->shape.size[p->axis];
    const int order = one_in(2) ? ORDER_COUNT : (int)random_below(ORDER_COUNT);
    int64_t count = 0;
    for (int64_t list = 0; list < p->shape.size[p->list_axis]; list++) {
        const int64_t real = p->padded && one_in(2) ? random_below(length + 1) : length;
        const bool tidy = one_in(2);
        for (int64_t rank = 0; rank < length; rank++) {
            const int64_t slot = slot_of(p, line, list, rank);
            set_ranked_value(values, slot, order, rank, length);
            set(ids, slot, rank < real ? (double)random_below(INT32_MAX) : -1);
            if (rank < real)
                entries[count + rank] = entry_at(values, slot, rank);
            else if (tidy)
                set(values, slot, p->smallest ? INFINITY : -INFINITY);
        }
        sort_entries(entries + count, real, p->smallest);
        for (int64_t rank = 0; rank < real; rank++, count++) {
            entries[count].index = list * length + rank;
            entries[count].slot = slot_of(p, line, list, rank);
            set_bits(values, entries[count].slot, entries[count].bits);
        }
    }
    return count;
}

static void check_merge(problem p) {
    describe("merge of %s, lists on %d, along %d, k %" PRId64 ", layout %d, padded %d",
             dims_text(p.shape), p.list_axis, p.axis, p.k, p.layout, p.padded);
    const dims result = dims_without(dims_resized(p.shape, p.axis, p.k), p.list_axis);
    const lines out = lines_along(result, p.axis - (p.list_axis < p.axis));
    const int64_t room = p.shape.size[p.axis] * p.shape.size[p.list_axis];
    const int32_t id_type = random_index_type();
    const uint32_t flags = p.smallest ? DIOID_SMALLEST : 0;
    buffer values = new_buffer(dtype, p.shape, p.layout),
           ids = new_buffer(id_type, p.shape, p.layout);
    buffer best = new_buffer(dtype, result, p.layout),
           best_ids = new_buffer(id_type, result, p.layout);
    buffer where = new_buffer(random_index_type(), result, p.layout),
           again = new_buffer(dtype, result, p.layout);
    buffer upstream = random_buffer(result, p.layout),
           grad_values = new_buffer(dtype, p.shape, p.layout);

    entry *entries = allocate(values.count, sizeof *entries);
    int64_t *counts = allocate(out.count, sizeof *counts);
    double *gradient = allocate(values.count, sizeof *gradient);
    for (int64_t line = 0; line < out.count; line++)
        counts[line] = fill_lists(&p, line, &values, &ids, entries + line * room);
    make_read_only(&values);
    make_read_only(&ids);

    const dioid_tensor *given_ids = p.with_ids ? &ids.view : NULL;
    OK(dioid_topk_merge(ctx, &values.view, given_ids, p.list_axis, p.axis, &best.view,
                        p.with_ids ? &best_ids.view : NULL, NULL, flags));
    OK(dioid_topk_merge(ctx, &values.view, given_ids, p.list_axis - p.shape.rank, p.axis,
                        &again.view, NULL, &where.view, flags));
    OK(dioid_topk_merge_backward(ctx, p.list_axis, p.axis, &where.view, &upstream.view,
                                 &grad_values.view, 0));

    for (int64_t line = 0; line < out.count; line++) {
        entry *sorted = entries + line * room;
        sort_entries(sorted, counts[line], p.smallest);
        expect_ranking(sorted, counts[line], p.smallest, &again, &where, out, line);
        route_gradient(sorted, counts[line], &upstream, out, line, gradient);
        for (int64_t i = 0; i < counts[line]; i++)
            sorted[i].index = (int64_t)get(&ids, sorted[i].slot);
        expect_ranking(sorted, counts[line], p.smallest, &best, p.with_ids ? &best_ids : NULL, out,
                       line);
    }
    expect_gradient(&grad_values, gradient);
    free(entries);
    free(counts);
    free(gradient);
    FREE(&values, &ids, &best, &best_ids, &where, &again, &upstream, &grad_values);
}

static problem random_problem(dims batch, int64_t lists, int64_t length) {
    problem p = {
        .layout = one_in(3) ? STRIDED : DENSE, .smallest = one_in(2), .with_ids = !one_in(4)};
    p.padded = p.with_ids && one_in(3);
    p.k = one_in(2) ? length : random_below(lists * length + 3);
    p.list_axis = (int)random_below(batch.rank + 1);
    p.shape = dims_inserted(batch, p.list_axis, lists);
    p.axis = one_in(4) ? (int)random_below(p.shape.rank + 1) : p.shape.rank;
    p.shape = dims_inserted(p.shape, p.axis, length);
    p.list_axis += p.axis <= p.list_axis;
    return p;
}

RANDOM_TEST(random_lists, scaled(2500, 120)) {
    const int64_t lists = random_below(one_in(8) ? 40 : 10),
                  length = random_below(one_in(4) ? scaled(120, 40) : 18);
    const int64_t budget = scaled(6000, 1500) / (lists * length + 10) + 1;
    check_merge(random_problem(one_in(8) ? (dims){0} : random_dims(DIOID_MAX_RANK - 2, budget),
                               lists, length));
}

TEST(full_vectors_of_lines) {
    for (int64_t lists = 1; lists <= 17; lists++)
        check_merge(random_problem(DIMS(33 + lists), lists, 1 + random_below(scaled(110, 12))));
}

TEST(pairs_of_short_lists) {
    for (int64_t k = 1; k <= 17; k++) {
        for (int padded = 0; padded < 2; padded++)
            check_merge((problem){DIMS(67, 2, k + random_below(9)), 1, 2, k, DENSE, one_in(2), true,
                                  padded});
    }
}

TEST(threads_share_the_lines) {
    for (int threads = 2; threads <= 7; threads += 5) {
        OK(dioid_set_num_threads(ctx, threads));
        check_merge((problem){DIMS(scaled(9000, 1700), 2, 8), 1, 2, 8, DENSE, false, true, true});
    }
}

TEST(merged_shards_equal_the_whole) {
    enum { ROWS = 20, SHARDS = 5, WIDTH = 13, K = 16 }; /* k exceeds a shard, which pads it */
    for (uint32_t flags = 0; flags <= DIOID_SMALLEST; flags += DIOID_SMALLEST) {
        buffer x = new_buffer(dtype, DIMS(ROWS, (int64_t)SHARDS * WIDTH), DENSE);
        for (int64_t i = 0; i < x.count; i++)
            set_ranked_value(&x, i, 3 + (int)(i / x.view.shape[1] % 3), i, 65);
        buffer parts = new_buffer(dtype, DIMS(ROWS, SHARDS, K), DENSE),
               ids = new_buffer(DIOID_I64, DIMS(ROWS, SHARDS, K), DENSE);
        dioid_tensor shards;
        OK(dioid_tensor_dense(ctx, x.view.data, dtype, 3, (int64_t[]){ROWS, SHARDS, WIDTH},
                              &shards));
        OK(dioid_topk(ctx, &shards, 2, &parts.view, &ids.view, flags));
        for (int64_t i = 0; i < ids.count; i++) {
            const int64_t first = i / K % SHARDS * WIDTH;
            set(&ids, i, get(&ids, i) < 0 ? -1 : get(&ids, i) + (double)first);
        }
        buffer values[2], indices[2];
        for (int i = 0; i < 2; i++) {
            values[i] = new_buffer(dtype, DIMS(ROWS, 70), DENSE);
            indices[i] = new_buffer(DIOID_I64, DIMS(ROWS, 70), DENSE);
        }
        OK(dioid_topk(ctx, &x.view, 1, &values[0].view, &indices[0].view, flags));
        OK(dioid_topk_merge(ctx, &parts.view, &ids.view, 1, 2, &values[1].view, &indices[1].view,
                            NULL, flags));
        expect_same_bits(&values[0], &values[1]);
        expect_same_bits(&indices[0], &indices[1]);
        FREE(&x, &parts, &ids, &values[0], &values[1], &indices[0], &indices[1]);
    }
}

TEST(one_value_out_of_order_is_refused) {
    for (int64_t length = 2; length <= 40; length++) {
        const int64_t rows = 1 + random_below(20);
        buffer x = new_buffer(dtype, DIMS(rows, 3, length), one_in(4) ? STRIDED : DENSE);
        buffer out = new_buffer(dtype, DIMS(rows, length), DENSE);
        for (int64_t i = 0; i < x.count; i++)
            set(&x, i, (double)-(i % length));
        for (int64_t rank = 1; rank < length; rank++) {
            const int64_t slot = random_below(3 * rows) * length + rank;
            describe("rank %" PRId64 " of %" PRId64, rank, length);
            set(&x, slot, one_in(4) ? NAN : 1.5 - (double)rank);
            expect_status("merge",
                          dioid_topk_merge(ctx, &x.view, NULL, 1, 2, &out.view, NULL, NULL, 0),
                          DIOID_ERROR_ORDER, "not sorted largest first");
            set(&x, slot, (double)-rank);
        }
        expect_status(
            "merge",
            dioid_topk_merge(ctx, &x.view, NULL, 1, 2, &out.view, NULL, NULL, DIOID_SMALLEST),
            DIOID_ERROR_ORDER, "list 0 has 0 before -1 at rank 1");
        expect_untouched(&out);
        FREE(&x, &out);
    }
}

GROUP_OF(merge, IN_BOTH_PRECISIONS(random_lists), IN_BOTH_PRECISIONS(full_vectors_of_lines),
         IN_BOTH_PRECISIONS(pairs_of_short_lists), IN_BOTH_PRECISIONS(threads_share_the_lines),
         IN_BOTH_PRECISIONS(merged_shards_equal_the_whole),
         IN_BOTH_PRECISIONS(one_value_out_of_order_is_refused));
