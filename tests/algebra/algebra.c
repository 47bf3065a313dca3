/* Sums and products of pairs, dots, products along an axis, and matrix products through the dot. */
#include "algebra_trial.h"
#include "tests/reduce/trial.h"

enum { SEMIRING_COUNT = DIOID_VARIANCE + 1 };

static int64_t random_k(void) { return one_in(20) ? random_below(2) * 35 : 1 + random_below(9); }

static algebra_trial trial_of(algebra_kind kind, dioid_semiring semiring, dims a, dims b,
                              int axis) {
    const int64_t k = random_k();
    algebra_trial t = {kind,
                       semiring,
                       {a, b},
                       axis,
                       {k, one_in(2) ? k : random_k(), one_in(2) ? k : random_k()},
                       (element_values)random_below(ELEMENT_VALUES_COUNT),
                       (layout)random_below(3),
                       one_in(5)};
    /* If the components share memory, an extreme score is also read as the entropy h, where it
     * cancels its own log p. docs/accuracy.md explains that loss of digits. */
    if (t.layout == ALIASED && semiring > DIOID_KBEST)
        t.values = ORDINARY;
    return t;
}

static algebra_trial random_trial(algebra_kind kind, dioid_semiring semiring, int64_t budget) {
    const int most_axes = DIOID_MAX_RANK - (semiring >= DIOID_KBEST) - 2 * (kind == MATMUL);
    dims shapes[] = {random_dims(most_axes, kind == MATMUL ? budget / 100 + 1 : budget), {0}};
    int axis = (int)random_below(shapes[0].rank);
    shapes[1] = shapes[0];
    for (int i = 0; kind != PROD && i < shapes[0].rank; i++) {
        if (one_in(3))
            shapes[random_below(2)].size[i] = 1;
    }
    dims *shorter = &shapes[kind == PROD || one_in(2)];
    while (shorter->rank > 0 && shorter->size[0] == 1 && one_in(2))
        *shorter = dims_without(*shorter, 0);
    if (kind == MATMUL) {
        const int64_t sides[] = {random_below(6), random_below(8), random_below(11)};
        axis = 1 + (shapes[0].rank > shapes[1].rank ? shapes[0].rank : shapes[1].rank);
        for (int i = 0; i < 6; i++)
            shapes[i / 3] = dims_inserted(shapes[i / 3], shapes[i / 3].rank,
                                          i == 2 || i == 3 ? 1 : sides[i % 3]);
    }
    return trial_of(kind, semiring, shapes[0], shapes[1], axis);
}

RANDOM_TEST(random_algebra, scaled(4500, 180)) {
    const algebra_kind kind = (algebra_kind)(round % KIND_COUNT);
    const dioid_semiring semiring = (dioid_semiring)(round % SEMIRING_COUNT);
    const int64_t budget = one_in(30) ? scaled(30000, 600) : scaled(1000, 150);
    if (kind != MATMUL || semiring >= DIOID_KBEST) /* tests/matmul has the other semirings */
        run_algebra_trial(random_trial(kind, semiring, budget / (semiring == DIOID_KBEST ? 8 : 1)));
}

TEST(every_width_and_length_of_a_log_dot) {
    for (int64_t n = 0; n < scaled(300, 24); n++) {
        const dims shape =
            DIMS(1 + random_below(n < 30 ? scaled(40, 3) : 2), n, 1 + (n * 7) % scaled(70, 40));
        algebra_trial t = trial_of(DOT, DIOID_LOG, shape, shape, 1);
        t.layout = one_in(2) ? DENSE : t.layout;
        run_algebra_trial(t);
    }
}

TEST(kbest_products_of_every_k) {
    for (int64_t k = 1; k <= scaled(70, 12); k++) {
        for (algebra_kind kind = ADD; kind <= DOT; kind++) {
            const dims shape = DIMS(kind == DOT ? 3 : 1, scaled(70, 19));
            algebra_trial t = trial_of(kind, DIOID_KBEST, shape, shape, 0);
            t.k[0] = t.k[1] = t.k[2] = k;
            t.shapes[0].size[1] = t.shapes[1].size[1] = k > scaled(33, 5) ? 3 : shape.size[1];
            run_algebra_trial(t);
        }
    }
}

/* Shapes that the library cuts up: many outputs, one long line, or a broadcast operand whose
 * gradient many tiles add to. */
static algebra_trial large_trial(int64_t number, dioid_semiring semiring, int64_t n) {
    const algebra_trial all[] = {{DOT, 0, {DIMS(n), DIMS(n)}},
                                 {DOT, 0, {DIMS(n / 20, 20), DIMS(n / 20, 1)}},
                                 {MUL, 0, {DIMS(n / 300, 300), DIMS(300)}},
                                 {DOT, 0, {DIMS(n / 700, 20, 1), DIMS(20, 35)}, 1},
                                 {ADD, 0, {DIMS(n / 3, 3), DIMS(1)}},
                                 {PROD, 0, {DIMS(n / 18, 18), DIMS(1)}},
                                 {DOT, 0, {DIMS(4, n / 4), DIMS(n / 4)}, 1},
                                 {MUL, 0, {DIMS(n / 130, 1), DIMS(130)}},
                                 {PROD, 0, {DIMS(n), DIMS(1)}}};
    const algebra_trial *t = &all[number % COUNT(all)];
    algebra_trial chosen = trial_of(t->kind, semiring, t->shapes[0], t->shapes[1], t->axis);
    chosen.k[0] = chosen.k[1] = chosen.k[2] = 2;
    if (t->kind == PROD &&
        semiring == DIOID_REAL) /* a repeated factor leaves long double's range */
        chosen.layout = STRIDED;
    return chosen;
}

TEST(large_algebra) {
    for (int64_t i = 0; i < scaled(81, 4); i++) {
        OK(dioid_set_num_threads(ctx, one_in(2) ? 1 : 3));
        const int64_t semiring = slow_machine ? random_below(DIOID_ENTROPY) : i / 9;
        run_algebra_trial(large_trial(i, (dioid_semiring)semiring, scaled(42000, 6000)));
    }
}

TEST(threads_change_no_bit_of_the_algebra) {
    for (int64_t i = dtype == DIOID_F32 || slow_machine ? 0 : 1; i < scaled(81, 1); i += 2) {
        algebra_trial t =
            large_trial(slow_machine ? 1 : i, slow_machine ? DIOID_LOG : (dioid_semiring)(i / 9),
                        scaled(140000, 66000));
        t.values = ORDINARY;
        describe("case %d", (int)i);
        buffer a = algebra_operand(t, 0), b = algebra_operand(t, 1), got[3][3];
        buffer upstream = random_buffer(algebra_result_dims(t), DENSE);
        for (int run = 0; run < 3; run++) {
            buffer *r = got[run];
            r[0] = buffer_like(&upstream), r[1] = new_buffer(dtype, dims_of(&a.view), DENSE),
            r[2] = new_buffer(dtype, dims_of(&b.view), DENSE);
            OK(dioid_set_num_threads(ctx, (int[]){1, 2, 7}[run]));
            algebra_call c = {t.kind,     t.semiring, t.axis,     &a.view,   &b.view,
                              &r[0].view, NULL,       &r[1].view, &r[2].view};
            OK(algebra_forward(ctx, c));
            c.out = &upstream.view;
            OK(algebra_backward(ctx, c));
        }
        for (int j = 0; j < 3; j++) {
            expect_same_bits(&got[0][j], &got[1][j]);
            expect_same_bits(&got[0][j], &got[2][j]);
            FREE(&got[0][j], &got[1][j], &got[2][j]);
        }
        FREE(&a, &b, &upstream);
    }
}

TEST(pairs_work_in_place) {
    for (int64_t i = 0; i < scaled(360, 18); i++) {
        const dims shape = random_dims(3, scaled(3000, 100));
        algebra_trial t =
            trial_of(i % 2 ? ADD : MUL, (dioid_semiring)(i % SEMIRING_COUNT), shape, shape, 0);
        t.k[1] = t.k[2] = t.k[0];
        t.layout = one_in(2) ? DENSE : STRIDED;
        describe("%s %s", dioid_semiring_name(t.semiring), kind_names[t.kind]);
        buffer x[] = {algebra_operand(t, 0), algebra_operand(t, 1)}, apart = buffer_like(&x[0]);
        algebra_call c = {t.kind, t.semiring, 0, &x[0].view, &x[1].view, &apart.view};
        OK(algebra_forward(ctx, c));
        const buffer *reused = &x[random_below(2)];
        c.out = &reused->view;
        OK(algebra_forward(ctx, c));
        for (int64_t j = 0; j < apart.count; j++)
            expect_near("out", j, get(reused, j), get(&apart, j), 0);
        FREE(&x[0], &x[1], &apart);
    }
}

/* As a parser does: two stripes of a chart, which overlap, give the chart's next diagonal. */
TEST(a_chart_counts_binary_trees) {
    enum { SIDE = 13 };
    for (int64_t batch = 1; batch <= 33; batch += 16) {
        buffer chart = new_buffer(dtype, DIMS(SIDE, SIDE, batch), DENSE);
        for (int64_t i = 0; i < chart.count; i++)
            set(&chart, i, 0);
        char *data = chart.view.data;
        const int64_t cell = batch * dioid_dtype_size(dtype), diagonal = (SIDE + 1) * batch;
        for (int64_t w = 2; w < SIDE; w++) {
            const dioid_tensor left = {
                data + cell, dtype, 3, {SIDE - w, w - 1, batch}, {diagonal, batch, 1}};
            const dioid_tensor right = {data + (SIDE + w) * cell,
                                        dtype,
                                        3,
                                        {SIDE - w, w - 1, batch},
                                        {diagonal, SIDE * batch, 1}};
            const dioid_tensor spans = {
                data + w * cell, dtype, 2, {SIDE - w, batch}, {diagonal, 1}};
            OK(dioid_dot(ctx, DIOID_LOG, &left, &right, 1, &spans, NULL, 0));
        }
        for (int64_t i = 0; i < batch; i++) /* the 11th Catalan number */
            expect_near("root", i, get(&chart, (SIDE - 1) * batch + i), logl(58786),
                        64 * epsilon());
        FREE(&chart);
    }
}

TEST(the_kbest_product_keeps_back_pointers) {
    buffer a = buffer_of(dtype, DIMS(2), (double[]){3, 2}),
           b = buffer_of(dtype, DIMS(2), (double[]){5, 1});
    buffer out = buffer_like(&a), where = new_buffer(DIOID_I32, DIMS(2), DENSE);
    OK(dioid_mul(ctx, DIOID_KBEST, &a.view, &b.view, &out.view, &where.view, 0));
    assert_true(get(&out, 0) == 8 && get(&out, 1) == 7 && get(&where, 0) == 0 &&
                get(&where, 1) == 2);
    FREE(&a, &b, &out, &where);
}

/* With a[i] = b[i] = -i, the sum -s occurs s + 1 times. Trying all k^2 pairs would outlast the time
 * limit. */
TEST(long_lists_try_few_pairs) {
    const int64_t k = scaled(2000000, 3000);
    buffer x = new_buffer(dtype, DIMS(k), DENSE), out = buffer_like(&x);
    for (int64_t i = 0; i < k; i++)
        set(&x, i, (double)-i);
    OK(dioid_mul(ctx, DIOID_KBEST, &x.view, &x.view, &out.view, NULL, 0));
    for (int64_t i = 0, sum = 0; i < k; i++) {
        sum += i == (sum + 1) * (sum + 2) / 2;
        expect_near("out", i, get(&out, i), (double)-sum, 0);
    }
    FREE(&x, &out);
}

TEST(empty_lists_may_be_absurdly_many) {
    const dioid_tensor none = {NULL, dtype, 2, {0, (int64_t)1 << 60}};
    buffer x = random_buffer(DIMS(2, 1), DENSE), out = random_buffer(DIMS(2), DENSE);
    buffer gradient = buffer_like(&x);
    for (algebra_kind kind = DOT; kind <= PROD; kind += PROD - DOT) {
        set(&out, 0, 1);
        OK(algebra_forward(ctx, (algebra_call){kind, DIOID_KBEST, 0, &none, &x.view, &out.view}));
        assert_true(get(&out, 0) == -INFINITY && get(&out, 1) == -INFINITY);
    }
    OK(dioid_dot_backward(ctx, DIOID_KBEST, &none, &x.view, 0, NULL, &out.view, NULL,
                          &gradient.view, 0));
    assert_true(get(&gradient, 0) == 0 && get(&gradient, 1) == 0);
    FREE(&x, &out, &gradient);
}

TEST(partial_real_products_do_not_overflow) {
    const double huge = rounded(-lowest() / 3), tiny = smallest_normal() / 16;
    buffer x = buffer_of(dtype, DIMS(4), (double[]){huge, huge, tiny, tiny});
    buffer out = new_buffer(dtype, (dims){0}, DENSE);
    OK(dioid_prod(ctx, DIOID_REAL, &x.view, 0, &out.view, 0));
    expect_near("product", 0, get(&out, 0), huge * tiny * (huge * tiny), epsilon());
    buffer gradient = buffer_like(&x);
    set(&out, 0, tiny);
    OK(dioid_prod_backward(ctx, DIOID_REAL, &x.view, 0, &out.view, &gradient.view, 0));
    expect_near("gradient", 3, get(&gradient, 3), huge * tiny * (huge * tiny), epsilon());
    FREE(&x, &out, &gradient);
}

/* The gradient is a sum of n equal terms, which an uncompensated loop would stop increasing. */
TEST(broadcast_gradients_keep_their_bound) {
    const int64_t n = scaled(100000000, 20000);
    buffer x = buffer_of(dtype, DIMS(1), (double[]){0.1}), gradient = buffer_like(&x);
    dioid_tensor many;
    OK(dioid_tensor_broadcast(ctx, &x.view, 1, &n, &many));
    OK(dioid_mul_backward(ctx, DIOID_LOG, &many, &x.view, NULL, &many, NULL, &gradient.view, 0));
    const long double wanted = (long double)get(&x, 0) * n;
    expect_near("gradient", 0, get(&gradient, 0), wanted, 16 * epsilon() * wanted);
    assert_true(dioid_scratch_bytes(ctx) < 1 << 20);
    FREE(&x, &gradient);
}

TEST(shapes_of_results) {
    const dioid_tensor a = {NULL, dtype, 4, {3, 5, 1, 7}}, b = {NULL, dtype, 3, {4, 6, 1}};
    dioid_tensor out;
    OK(dioid_mul_shape(ctx, DIOID_KBEST, &a, &b, &out));
    assert_int_equal(out.rank, 4);
    assert_memory_equal(out.shape, ((int64_t[]){4, 5, 6, 7}), 4 * sizeof(int64_t));
    OK(dioid_dot_shape(ctx, DIOID_KBEST, &a, &b, 1, &out));
    assert_int_equal(out.rank, 3);
    assert_memory_equal(out.shape, ((int64_t[]){4, 5, 7}), 3 * sizeof(int64_t));
    REFUSED(dioid_mul_shape(ctx, DIOID_LOG, &a, &b, &out), SHAPE, "do not broadcast");
    REFUSED(dioid_dot_shape(ctx, DIOID_KBEST, &b, &a, 3, &out), AXIS, "allows -3 to 2");
}

TEST(bad_algebra_is_refused) {
    buffer a = random_buffer(DIMS(2, 4), DENSE), b = random_buffer(DIMS(2, 1), DENSE);
    buffer out = buffer_like(&a), reduced = new_buffer(dtype, DIMS(2), DENSE);
    buffer where = buffer_of(DIOID_I32, DIMS(2, 4), (double[]){0, 0, 0, 0, 0, 4, 0, 0});
    const dioid_tensor *x = &a.view, *y = &b.view, *z = &out.view, *w = &where.view;
    REFUSED(dioid_add(ctx, DIOID_KL, x, y, z, NULL, 0), SHAPE, "its 3 components");
    REFUSED(dioid_add(ctx, 9, x, y, z, NULL, 0), ARGUMENT, "unknown");
    REFUSED(dioid_add(ctx, DIOID_LOG, x, y, z, w, 0), ARGUMENT, "no winners");
    REFUSED(dioid_mul(ctx, DIOID_MAX, x, y, z, w, 0), ARGUMENT, "no winners");
    REFUSED(dioid_mul(ctx, DIOID_KBEST, x, y, z, w, DIOID_ACCUMULATE), ARGUMENT, "combined");
    REFUSED(dioid_mul(ctx, DIOID_LOG, x, y, z, NULL, DIOID_SMALLEST), ARGUMENT, "flags");
    REFUSED(dioid_mul(ctx, DIOID_LOG, y, y, z, NULL, 0), SHAPE, "should have [2, 1]");
    REFUSED(dioid_mul(ctx, DIOID_LOG, x, w, z, NULL, 0), DTYPE, "b is int32");
    REFUSED(dioid_dot(ctx, DIOID_LOG, x, y, 2, &reduced.view, NULL, 0), AXIS, "axis is 2");
    REFUSED(dioid_dot(ctx, DIOID_LOG, x, y, 0, &reduced.view, NULL, 0), SHAPE, "should have [4]");
    REFUSED(dioid_prod(ctx, DIOID_ENTROPY, x, 1, &reduced.view, 0), AXIS, "after its components");
    REFUSED(dioid_prod_backward(ctx, DIOID_LOG, x, 1, y, z, 0), SHAPE, "grad_out has shape");
    REFUSED(dioid_mul_backward(ctx, DIOID_KBEST, x, y, w, x, z, NULL, 0), INDEX, "where holds 4");
    REFUSED(dioid_mul_backward(ctx, DIOID_LOG, NULL, y, NULL, x, z, NULL, 0), ARGUMENT,
            "a is NULL");
    REFUSED(dioid_mul_backward(ctx, DIOID_LOG, x, y, NULL, x, NULL, z, 0), SHAPE, "grad_b has");
    REFUSED(dioid_mul_backward(ctx, DIOID_LOG, x, x, NULL, x, z, z, 0), OVERLAP, "grad_b");

    const dioid_tensor shifted = {(char *)z->data + dioid_dtype_size(dtype), dtype, 1, {4}, {1}};
    const dioid_tensor start = {z->data, dtype, 1, {4}, {1}};
    REFUSED(dioid_add(ctx, DIOID_REAL, &start, &start, &shifted, NULL, 0), OVERLAP, "out");
    const dioid_tensor long_lists = {x->data, dtype, 1, {DIOID_MAX_K + 1}};
    REFUSED(dioid_mul(ctx, DIOID_KBEST, &long_lists, &long_lists, &reduced.view, NULL, 0), OVERFLOW,
            "the limit is");
    const dioid_tensor many = {x->data, dtype, 2, {1 << 20, 1 << 30}};
    REFUSED(dioid_dot(ctx, DIOID_KBEST, &many, &many, 0, &reduced.view, NULL, 0), OVERFLOW,
            "too many");
    expect_untouched(&out);
    expect_untouched(&reduced);
    FREE(&a, &b, &out, &reduced, &where);
}

GROUP_OF(algebra, IN_BOTH_PRECISIONS(random_algebra),
         IN_BOTH_PRECISIONS(every_width_and_length_of_a_log_dot),
         IN_BOTH_PRECISIONS(kbest_products_of_every_k), IN_BOTH_PRECISIONS(large_algebra),
         IN_BOTH_PRECISIONS(threads_change_no_bit_of_the_algebra),
         IN_BOTH_PRECISIONS(pairs_work_in_place), IN_BOTH_PRECISIONS(a_chart_counts_binary_trees),
         IN_BOTH_PRECISIONS(the_kbest_product_keeps_back_pointers),
         IN_BOTH_PRECISIONS(long_lists_try_few_pairs),
         IN_BOTH_PRECISIONS(partial_real_products_do_not_overflow),
         IN_BOTH_PRECISIONS(broadcast_gradients_keep_their_bound),
         ONCE(empty_lists_may_be_absurdly_many), ONCE(shapes_of_results),
         IN_BOTH_PRECISIONS(bad_algebra_is_refused));
