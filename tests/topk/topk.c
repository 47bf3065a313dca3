/* Top-k and the k-best semiring. */
#include "ranking.h"
#include "tests/reduce/trial.h"

#include <inttypes.h>

enum { ANY_ORDER = -1 };

static buffer ranked_input(dims shape, int axis, int order, layout how) {
    const buffer x = new_buffer(dtype, shape, how);
    const lines l = lines_along(shape, axis);
    for (int64_t line = 0; line < l.count; line++) {
        const int chosen = order == ANY_ORDER ? (int)random_below(ORDER_COUNT) : order;
        for (int64_t i = 0; i < l.length; i++)
            set_ranked_value(&x, flat_index(l, line, i), chosen, i, l.length);
    }
    make_read_only(&x);
    return x;
}

static void check_topk(dims shape, int axis, int64_t k, int order, layout how) {
    const bool smallest = one_in(2), accumulate = one_in(3);
    describe("top-%" PRId64 " of %s along %d, order %d, layout %d, smallest %d", k,
             dims_text(shape), axis, order, how, smallest);
    const dims result = dims_resized(shape, axis, k);
    const lines l = lines_along(shape, axis), out = lines_along(result, axis);
    const layout written = how == DENSE ? DENSE : STRIDED;
    buffer x = ranked_input(shape, axis, order, how), values = new_buffer(dtype, result, written);
    buffer indices = new_buffer(random_index_type(), result, written),
           alone = new_buffer(dtype, result, written);
    buffer upstream = random_buffer(result, how), grad_x = random_buffer(shape, written);
    double *gradient = accumulate ? get_all(&grad_x) : allocate(x.count, sizeof(double));

    OK(dioid_topk(ctx, &x.view, axis, &values.view, &indices.view, smallest ? DIOID_SMALLEST : 0));
    OK(dioid_topk(ctx, &x.view, axis - shape.rank, &alone.view, NULL,
                  smallest ? DIOID_SMALLEST : 0));
    OK(dioid_topk_backward(ctx, axis, &indices.view, &upstream.view, &grad_x.view,
                           accumulate ? DIOID_ACCUMULATE : 0));

    entry *entries = allocate(l.length, sizeof *entries);
    for (int64_t line = 0; line < l.count; line++) {
        for (int64_t i = 0; i < l.length; i++)
            entries[i] = entry_at(&x, flat_index(l, line, i), i);
        sort_entries(entries, l.length, smallest);
        expect_ranking(entries, l.length, smallest, &values, &indices, out, line);
        route_gradient(entries, l.length, &upstream, out, line, gradient);
    }
    expect_same_bits(&values, &alone);
    expect_gradient(&grad_x, gradient);
    free(entries);
    free(gradient);
    FREE(&x, &values, &indices, &alone, &upstream, &grad_x);
}

static int64_t random_k(int64_t n) {
    return one_in(2) ? random_below(10) : one_in(2) ? random_below(n / 8 + 1) : random_below(n + 3);
}

RANDOM_TEST(random_shapes_and_strides, scaled(3000, 150)) {
    const dims shape =
        random_dims(DIOID_MAX_RANK, one_in(20) ? scaled(100000, 6000) : scaled(5000, 1200));
    const int axis = (int)random_below(shape.rank);
    check_topk(shape, axis, random_k(shape.size[axis]), ANY_ORDER, (layout)random_below(3));
}

TEST(every_length_and_k) {
    for (int64_t n = 0; n <= 150; n++) {
        for (int64_t k = n % scaled(1, 41); k <= n + 1; k += scaled(1, 41))
            check_topk(DIMS(n), 0, k, ANY_ORDER, DENSE);
        if (n <= 40)
            check_topk(DIMS(9 + n, n), 1, 1 + n % 8, ANY_ORDER, DENSE);
    }
}

TEST(long_rows_in_every_order) {
    const int64_t n = scaled(100003, 5003), ks[] = {1, 8, 50, n / 100, n / 3, n};
    for (int order = 0; order < ORDER_COUNT; order++) {
        for (int i = order % (int)scaled(1, 3); i < COUNT(ks); i += (int)scaled(1, 3))
            check_topk(DIMS(n), 0, ks[i], order, one_in(3) ? STRIDED : DENSE);
    }
}

TEST(threads_share_rows_and_split_them) {
    for (int threads = 2; threads <= 7; threads += 5) {
        OK(dioid_set_num_threads(ctx, threads));
        for (int order = 0; order < scaled(ORDER_COUNT, 1); order++)
            check_topk(DIMS(scaled(500000, 140000)), 0, 1 + random_below(300), order,
                       one_in(3) ? STRIDED : DENSE);
        check_topk(DIMS(scaled(3000, 300), 20), 1, 8, ANY_ORDER, DENSE);
        if (!slow_machine)
            check_topk(DIMS(300000, 3), 0, 20, ANY_ORDER, DENSE);
    }
}

/* The quicksort picks its pivot from a sample of nine. Here each sample holds the smallest keys
 * that are left, so every partition is as uneven as can be. */
TEST(sorting_survives_bad_pivots) {
    const int64_t n = scaled(20000, 2000);
    buffer x = new_buffer(dtype, DIMS(n), DENSE), values = new_buffer(dtype, DIMS(n), DENSE);
    int64_t *left = allocate(n, sizeof *left), count = n, next = 0;
    for (int64_t i = 0; i < n; i++)
        left[i] = i;
    while (count > 0) {
        const int64_t gap = count / 9;
        for (int i = 4; i >= 0 && count > 0;
             i--) { /* the five that make the ninther the fifth smallest */
            const int64_t at = gap ? gap / 2 + i * gap : 0;
            set(&x, left[at], (double)(next + (gap ? i : 4 - i)));
            memmove(left + at, left + at + 1, (size_t)(--count - at) * sizeof *left);
        }
        next += 5;
    }
    OK(dioid_topk(ctx, &x.view, 0, &values.view, NULL, 0));
    for (int64_t i = 0; i < n; i++)
        expect_near("values", i, get(&values, i), (long double)(n - 1 - i), 0);
    free(left);
    FREE(&x, &values);
}

static void check_kbest(dims shape, int axis, int64_t ranks, int64_t k, layout how) {
    describe("%" PRId64 "-best of %" PRId64 " x %s along %d, layout %d", k, ranks, dims_text(shape),
             axis, how);
    const dims input = dims_inserted(shape, 0, ranks),
               result = dims_inserted(dims_without(shape, axis), 0, k);
    const lines l = lines_along(shape, axis), out = lines_along(result, 0);
    buffer x = ranked_input(input, axis + 1, ANY_ORDER, how),
           values = new_buffer(dtype, result, STRIDED);
    buffer where = new_buffer(random_index_type(), result, STRIDED),
           upstream = random_buffer(result, how);
    buffer routed = new_buffer(dtype, input, STRIDED),
           recomputed = new_buffer(dtype, input, STRIDED);
    buffer sum = random_buffer(result, STRIDED);
    double *old = get_all(&sum), *gradient = allocate(x.count, sizeof(double));

    OK(dioid_sum(ctx, DIOID_KBEST, &x.view, axis, &values.view, &where.view, 0));
    OK(dioid_sum(ctx, DIOID_KBEST, &x.view, axis, &sum.view, NULL, DIOID_ACCUMULATE));
    OK(dioid_sum_backward(ctx, DIOID_KBEST, NULL, axis, &where.view, &upstream.view, &routed.view,
                          0));
    OK(dioid_sum_backward(ctx, DIOID_KBEST, &x.view, axis, NULL, &upstream.view, &recomputed.view,
                          0));

    const int64_t count = l.length * ranks;
    entry *entries = allocate(count + k, sizeof *entries);
    for (int64_t line = 0; line < l.count; line++) {
        for (int64_t i = 0; i < count; i++)
            entries[i] =
                entry_at(&x, i % ranks * l.count * l.length + flat_index(l, line, i / ranks), i);
        sort_entries(entries, count, false);
        for (int64_t i = 0; i < count; i++)
            entries[i].index = entries[i].value == -INFINITY ? -1 : entries[i].index;
        expect_ranking(entries, count, false, &values, &where, out, line);
        route_gradient(entries, count, &upstream, out, line, gradient);

        for (int64_t i = 0; i < k; i++)
            entries[count + i].value = old[flat_index(out, line, i)];
        sort_entries(entries, count + k, false);
        for (int64_t i = 0; i < k; i++)
            expect_near("sum", i, get(&sum, flat_index(out, line, i)), entries[i].value, 0);
    }
    expect_gradient(&routed, gradient);
    expect_gradient(&recomputed, gradient);
    free(entries);
    free(gradient);
    free(old);
    FREE(&x, &values, &where, &upstream, &routed, &recomputed, &sum);
}

RANDOM_TEST(kbest_sums, scaled(1500, 80)) {
    const dims shape = random_dims(DIOID_MAX_RANK - 1, scaled(1500, 200));
    const int64_t ranks = random_below(one_in(5) ? 20 : 9);
    check_kbest(shape, (int)random_below(shape.rank), ranks, one_in(3) ? random_below(20) : ranks,
                (layout)random_below(3));
}

TEST(long_kbest_sums) {
    check_kbest(DIMS(scaled(30000, 2200), 2), 0, 8, 8, DENSE);
    OK(dioid_set_num_threads(ctx, 7));
    check_kbest(DIMS(scaled(100000, 100)), 0, 3, 5, DENSE);
}

GROUP_OF(topk, IN_BOTH_PRECISIONS(random_shapes_and_strides),
         IN_BOTH_PRECISIONS(every_length_and_k), IN_BOTH_PRECISIONS(long_rows_in_every_order),
         IN_BOTH_PRECISIONS(threads_share_rows_and_split_them),
         IN_BOTH_PRECISIONS(sorting_survives_bad_pivots), IN_BOTH_PRECISIONS(kbest_sums),
         IN_BOTH_PRECISIONS(long_kbest_sums));
