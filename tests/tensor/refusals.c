/* Bad arguments get a status and a message that names them, and the outputs stay as they were. */
#include "tests/reduce/trial.h"

typedef struct damage {
    dioid_status status;
    const char *words;
} damage;

enum { DAMAGE_COUNT = 9 };

/* Spoils a descriptor that has at least two axes. */
static damage spoil(int kind, dioid_tensor *t) {
    switch (kind) {
    case 0: t->rank = 9; return (damage){DIOID_ERROR_SHAPE, "rank 9"};
    case 1: t->rank = -1; return (damage){DIOID_ERROR_SHAPE, "rank -1"};
    case 2: t->dtype = 77; return (damage){DIOID_ERROR_DTYPE, "dtype 77"};
    case 3: t->dtype = DIOID_U8; return (damage){DIOID_ERROR_DTYPE, "uint8"};
    case 4: t->shape[t->rank - 1] = -4; return (damage){DIOID_ERROR_SHAPE, "-4"};
    case 5: t->data = NULL; return (damage){DIOID_ERROR_ARGUMENT, "NULL data"};
    case 6: t->data = (char *)t->data + 2; return (damage){DIOID_ERROR_ARGUMENT, "not aligned"};
    case 7: t->strides[t->rank - 1] = INT64_MIN; return (damage){DIOID_ERROR_OVERFLOW, "too large"};
    default: t->shape[t->rank - 1]++; return (damage){DIOID_ERROR_SHAPE, "should have"};
    }
}

TEST(reductions_check_every_argument) {
    EACH_OPERATION(op) {
        const trial t = {op, DIMS(3, 4, 5), 0};
        buffer x = trial_input(t), out = new_buffer(dtype, trial_output_dims(t), DENSE);
        buffer g = random_buffer(trial_output_dims(t), DENSE),
               grad_x = new_buffer(dtype, trial_input_dims(t), DENSE);
        for (int i = 0; i < 4 * DAMAGE_COUNT; i++) {
            dioid_tensor views[] = {x.view, out.view, g.view, grad_x.view};
            const int spoilt = i % 4;
            const bool split = op->id >= CROSS_ENTROPY && (spoilt == 0 || spoilt == 3);
            if (split && i / 4 < 3)
                continue; /* the test's own code could not take the pair apart */
            const damage d = spoil(i / 4, &views[spoilt]);
            describe("%s with damage %d to argument %d", op->name, i / 4, spoilt);
            expect_status("call",
                          spoilt < 2 ? run_forward(ctx, op, &views[0], 0, &views[1], NULL, 0)
                                     : run_backward(ctx, op, &x.view, &g.view, 0, NULL, &views[2],
                                                    &views[3], 0),
                          d.status, d.words);
        }
        REFUSED(run_forward(ctx, op, &x.view, 3, &out.view, NULL, 0), AXIS, "axis is 3");
        REFUSED(run_forward(ctx, op, &x.view, -4, &out.view, NULL, 0), AXIS, "allows -3 to 2");
        REFUSED(run_forward(ctx, op, &x.view, 0, NULL, NULL, 0), ARGUMENT, "out is NULL");
        REFUSED(run_forward(ctx, op, &x.view, 0, &out.view, NULL, DIOID_SMALLEST), ARGUMENT, "0x2");
        REFUSED(run_backward(ctx, op, &x.view, &g.view, 0, NULL, NULL, &grad_x.view, 0), ARGUMENT,
                "grad_out is NULL");
        REFUSED(run_backward(ctx, op, &x.view, &g.view, 0, NULL, &g.view, &grad_x.view, 1U << 31),
                ARGUMENT, "0x80000000");
        expect_untouched(&out);
        expect_untouched(&grad_x);
        FREE(&x, &out, &g, &grad_x);
    }
}

TEST(sums_check_their_semiring) {
    buffer x = random_buffer(DIMS(4, 5), DENSE), out = new_buffer(dtype, DIMS(4), DENSE);
    buffer where = new_buffer(DIOID_I32, DIMS(4), DENSE),
           other = new_buffer(DIOID_F64, DIMS(4), DENSE);
    REFUSED(dioid_sum(ctx, 9, &x.view, 1, &out.view, NULL, 0), ARGUMENT,
            "dioid_sum: semiring is 9");
    REFUSED(dioid_sum(ctx, -1, &x.view, 1, &out.view, NULL, 0), ARGUMENT, "semiring is -1");
    REFUSED(dioid_sum(ctx, DIOID_KL, &x.view, 0, &out.view, NULL, 0), SHAPE, "3 components");
    REFUSED(dioid_sum(ctx, DIOID_KBEST, &x.view, 1, &out.view, NULL, 0), AXIS,
            "after its components");
    REFUSED(dioid_sum(ctx, DIOID_LOG, &x.view, 1, &out.view, &where.view, 0), ARGUMENT,
            "no winners");
    REFUSED(dioid_sum(ctx, DIOID_MAX, &x.view, 1, &out.view, &where.view, DIOID_ACCUMULATE),
            ARGUMENT, "DIOID_ACCUMULATE");
    REFUSED(dioid_sum(ctx, DIOID_MAX, &x.view, 1, &out.view, &other.view, 0), DTYPE,
            "where is float64");
    REFUSED(dioid_sum(ctx, DIOID_MAX, &x.view, 1, &other.view, NULL, 0), DTYPE,
            "out is float64, but x is float32");
    REFUSED(dioid_sum(ctx, DIOID_MAX, &x.view, 0, &out.view, NULL, 0), SHAPE,
            "out has shape [4], but should have [5]");
    REFUSED(dioid_sum_backward(ctx, DIOID_MAX, NULL, 1, NULL, &out.view, &x.view, 0), ARGUMENT,
            "x is NULL");

    const dioid_tensor huge = {x.view.data, dtype, 2, {4, (int64_t)1 << 40}, {5, 0}};
    REFUSED(dioid_sum(ctx, DIOID_MAX, &huge, 1, &out.view, &where.view, 0), OVERFLOW,
            "where is int32");
    const dioid_tensor countless = {x.view.data, dtype, 2, {4, INT64_MAX}, {5, 0}};
    REFUSED(dioid_logsumexp(ctx, &countless, 1, &out.view, 0), OVERFLOW, "x is too large");
    expect_untouched(&out);
    expect_untouched(&where);
    FREE(&x, &out, &where, &other);
}

TEST(selections_check_every_argument) {
    buffer x = random_buffer(DIMS(2, 3, 4), DENSE),
           ids = buffer_of(DIOID_I64, DIMS(2, 3, 4), (double[24]){0});
    buffer best = new_buffer(dtype, DIMS(2, 4), DENSE),
           at = new_buffer(DIOID_I64, DIMS(2, 4), DENSE);
    const dioid_tensor matrix = component_of(&x.view, 0);
    for (int i = 0; i < 4 * DAMAGE_COUNT; i++) {
        dioid_tensor views[] = {x.view, ids.view, best.view, at.view};
        const damage d = spoil(i / 4, &views[i % 4]);
        describe("damage %d to argument %d", i / 4, i % 4);
        expect_status(
            "merge",
            dioid_topk_merge(ctx, &views[0], &views[1], 1, 2, &views[2], &views[3], NULL, 0),
            d.status, d.words);
        if (i % 4 >= 2)
            expect_status("topk", dioid_topk(ctx, &matrix, 0, &views[2], &views[3], 0), d.status,
                          d.words);
    }
    REFUSED(dioid_topk(ctx, &matrix, 0, &best.view, &at.view, DIOID_ACCUMULATE), ARGUMENT, "0x1");
    REFUSED(dioid_topk(ctx, &matrix, 1, &best.view, &at.view, 0), SHAPE, "should have [3, 4]");
    REFUSED(dioid_topk_merge(ctx, &x.view, NULL, 2, -1, &best.view, NULL, NULL, 0), AXIS,
            "same axis");
    REFUSED(dioid_topk_merge(ctx, &x.view, NULL, 1, 2, &best.view, &at.view, NULL, 0), ARGUMENT,
            "ids is NULL");
    dioid_tensor narrow = at.view;
    narrow.dtype = DIOID_I32;
    REFUSED(dioid_topk_merge(ctx, &x.view, &ids.view, 1, 2, &best.view, &narrow, NULL, 0), DTYPE,
            "but ids is int64");

    /* Never dereferenced: the limit is checked first. */
    const int64_t k = (int64_t)DIOID_MAX_K + 1;
    const dioid_tensor vast = {
        (void *)((uintptr_t)1 << 56), dtype, 1, {k}, {1}}; // NOLINT(performance-no-int-to-ptr)
    REFUSED(dioid_topk(ctx, &(dioid_tensor){x.view.data, dtype, 1, {k}, {0}}, 0, &vast, NULL, 0),
            OVERFLOW, "the limit is");
    expect_untouched(&best);
    expect_untouched(&at);
    FREE(&x, &ids, &best, &at);
}

TEST(backward_passes_check_indices_first) {
    buffer g = random_buffer(DIMS(2), DENSE), grad_x = new_buffer(dtype, DIMS(2, 3), DENSE);
    const double bad[] = {-2, 6};
    for (int i = 0; i < COUNT(bad); i++) {
        buffer at = buffer_of(DIOID_I32, DIMS(2), (double[]){0, bad[i]});
        const dioid_tensor row = component_of(&grad_x.view, 0);
        REFUSED(dioid_topk_backward(ctx, 0, &at.view, &g.view, &row, 0), INDEX, "not from -1 to 2");
        REFUSED(dioid_sum_backward(ctx, DIOID_MIN, NULL, 1, &at.view, &g.view, &grad_x.view, 0),
                INDEX, i ? "where holds 6" : "where holds -2");
        REFUSED(dioid_sum_backward(ctx, DIOID_KBEST, NULL, 0, &at.view, &g.view, &grad_x.view, 0),
                INDEX, "to 5");
        REFUSED(dioid_topk_merge_backward(ctx, 0, 1, &at.view, &g.view, &grad_x.view, 0), INDEX,
                "to 5");
        FREE(&at);
    }
    expect_untouched(&grad_x);
    FREE(&g, &grad_x);
}

TEST(provable_overlap_is_refused) {
    float a[64] = {0}, b[64] = {0};
    const dioid_tensor x = {a, DIOID_F32, 2, {4, 4}, {4, 1}};
    const dioid_tensor self_overlapping[] = {{b, DIOID_F32, 2, {4, 4}, {0, 9}},
                                             {b, DIOID_F32, 2, {4, 4}, {1, 1}},
                                             {b, DIOID_F32, 2, {4, 4}, {15, 5}}};
    for (int i = 0; i < COUNT(self_overlapping); i++)
        REFUSED(dioid_softmax(ctx, &x, 0, &self_overlapping[i], 0), OVERLAP, "out overlaps itself");
    const dioid_tensor on_x[] = {{a + 1, DIOID_F32, 2, {4, 4}, {4, 1}},
                                 {a, DIOID_F32, 2, {4, 4}, {1, 4}},
                                 {a + 15, DIOID_F32, 2, {4, 4}, {8, 2}}};
    for (int i = 0; i < COUNT(on_x); i++)
        REFUSED(dioid_softmax(ctx, &x, 0, &on_x[i], 0), OVERLAP, "shares elements with x");
    REFUSED(dioid_logsumexp(ctx, &x, 0, &(dioid_tensor){a + 4, DIOID_F32, 1, {4}, {1}}, 0), OVERLAP,
            "with x");
    REFUSED(dioid_topk(ctx, &x, 0, &x, NULL, 0), OVERLAP, "values");
    REFUSED(dioid_topk(ctx, &x, 0, &(dioid_tensor){b, DIOID_F32, 2, {1, 4}, {4, 1}},
                       &(dioid_tensor){b + 3, DIOID_I32, 2, {1, 4}, {4, 1}}, 0),
            OVERLAP, "with values");
    assert_memory_equal(a, (float[64]){0}, sizeof a);
    assert_memory_equal(b, (float[64]){0}, sizeof b);
}

TEST(empty_tensors_may_be_absurdly_wide) {
    const dioid_tensor x = {NULL, dtype, 3, {INT64_MAX, 0, INT64_MAX}, {INT64_MIN, 1, INT64_MAX}};
    const dioid_tensor out = {NULL, dtype, 2, {INT64_MAX, 0}, {1, 1}};
    OK(dioid_logsumexp(ctx, &x, 2, &out, 0));
    OK(dioid_softmax(ctx, &x, 1, &x, 0));
    OK(dioid_topk(ctx, &x, 0, &x, NULL, 0));
    OK(dioid_topk_merge(ctx, &x, NULL, 2, 0, &out, NULL, NULL, 0));
    OK(dioid_sum_backward(ctx, DIOID_MAX, &x, 2, NULL, &out, &x, 0));
    assert_int_equal(dioid_scratch_bytes(ctx), 0);

    float best = 0;
    OK(dioid_sum(ctx, DIOID_KBEST, &(dioid_tensor){NULL, dtype, 2, {0, INT64_MAX}}, 0,
                 &(dioid_tensor){&best, dtype, 1, {1}, {1}}, NULL, 0));
    assert_true(best == -INFINITY);
}

GROUP_OF(refusals, IN_BOTH_PRECISIONS(reductions_check_every_argument),
         ONCE(sums_check_their_semiring), IN_BOTH_PRECISIONS(selections_check_every_argument),
         ONCE(backward_passes_check_indices_first), ONCE(provable_overlap_is_refused),
         ONCE(empty_tensors_may_be_absurdly_wide));
