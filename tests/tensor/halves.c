/* 16-bit floats, against the same calls on float32. fuzz/any_calls.c does that for every function,
 * on small tensors. These are the conversions, and the sizes at which a driver works in pieces. */
#include "tests/support/buffer.h"
#include "tests/support/half.h"
#include "tests/support/operations.h"

static const int32_t HALVES[] = {DIOID_BF16, DIOID_F16};

/* The maximum of one element is that element, in the type of `to`. */
static void convert(const buffer *from, const buffer *to) {
    OK(dioid_sum(ctx, DIOID_MAX, &from->view, 1, &to->view, NULL, 0));
}

static void expect_exactly(int64_t index, double got, double wanted) {
    if (isnan(wanted) ? !isnan(got) : got != wanted || !signbit(got) != !signbit(wanted))
        fail_case("entry %" PRId64 " is %a, not %a", index, got, wanted);
}

TEST(every_value_is_widened_exactly) {
    for (int h = 0; h < COUNT(HALVES); h++) {
        buffer x = new_buffer(HALVES[h], DIMS(1 << 16, 1), DENSE);
        buffer y = new_buffer(DIOID_F32, DIMS(1 << 16), DENSE);
        for (int64_t i = 0; i < x.count; i++)
            set_bits(&x, i, (uint64_t)i);
        convert(&x, &y);
        for (int64_t i = 0; i < x.count; i++)
            expect_exactly(i, get(&y, i), get(&x, i));
        FREE(&x, &y);
    }
}

/* Each value, the tie above it, and the floats next to that tie. */
TEST(narrowing_rounds_to_nearest_even) {
    const int64_t step = scaled(1, 61), count = 4 * ((1 << 16) / step);
    for (int h = 0; h < COUNT(HALVES); h++) {
        const int32_t type = HALVES[h];
        buffer x = new_buffer(DIOID_F32, DIMS(count, 1), DENSE);
        buffer y = new_buffer(type, DIMS(count), DENSE);
        for (int64_t i = 0; i < count; i += 4) {
            const double value = half_value(type, (uint16_t)(i / 4 * step));
            const double gap = isfinite(value) ? half_spacing(type, value) : 0;
            const float tie = (float)(value + copysign(gap / 2, value));
            const double tried[] = {value, may_misround_ties(type) ? value : tie,
                                    nextafterf(tie, 0), nextafterf(tie, 2 * tie)};
            for (int j = 0; j < 4; j++)
                set(&x, i + j, tried[j]);
        }
        set_bits(&x, 1, 0x7fffffff); /* a NaN that a carry would turn into -0 */
        convert(&x, &y);
        for (int64_t i = 0; i < count; i++)
            expect_exactly(i, get(&y, i), half_value(type, half_bits(type, get(&x, i))));
        FREE(&x, &y);
    }
}

TEST(ones_sum_to_their_number_along_any_axis) {
    for (int round = 0; round < 8; round++) {
        const int axis = round & 1;
        const int64_t length = round & 2 ? 8192 : 1024;
        buffer x = new_buffer(HALVES[round / 4], dims_inserted(DIMS(9), axis, length), DENSE);
        buffer y = new_buffer(x.view.dtype, DIMS(9), DENSE);
        for (int64_t i = 0; i < x.count; i++)
            set(&x, i, 1);
        OK(dioid_sum(ctx, DIOID_REAL, &x.view, axis, &y.view, NULL, 0));
        for (int64_t i = 0; i < y.count; i++)
            expect_exactly(i, get(&y, i), (double)length);
        FREE(&x, &y);
    }
}

/* Every other entry is the peak, and the rest lie far below it. */
TEST(a_softmax_takes_peaks_of_any_size) {
    const double peaks[] = {-0x1p106, -0x1p24, 0x1p17, 0x1p30, 0x1p100};
    for (int round = 0; round < 2 * COUNT(peaks); round++) {
        const int64_t length = round % 2 ? scaled(1 << 17, 1 << 13) : 1 << 10;
        const double peak = peaks[round / 2];
        buffer x = new_buffer(DIOID_BF16, DIMS(length), DENSE), y = buffer_like(&x);
        for (int64_t i = 0; i < length; i++)
            set(&x, i, i % 2 ? peak : peak - fabs(peak));
        OK(dioid_softmax(ctx, &x.view, 0, &y.view, 0));
        for (int64_t i = 0; i < length; i++)
            expect_exactly(i, get(&y, i), i % 2 ? 2 / (double)length : 0);
        FREE(&x, &y);
    }
}

/* A tensor in a random one of the three types, and its values in float32. */
typedef struct twins {
    buffer stored, wide;
} twins;

static twins new_twins(dims d, layout l) {
    twins t = {new_buffer(one_in(5) ? DIOID_F32 : HALVES[random_below(2)], d, l),
               new_buffer(DIOID_F32, d, DENSE)};
    for (int64_t i = 0; i < t.stored.count; i++)
        set(&t.stored, i, random_normal());
    for (int64_t i = 0; i < t.stored.count; i++)
        set(&t.wide, i, get(&t.stored, i));
    return t;
}

/* The two calls may add in different orders, so their float32 results differ by a few epsilons of
 * the terms, which here are within `scale`. Then comes one rounding. */
static void expect_rounded_once(const char *what, const twins *t, double scale) {
    const int32_t type = t->stored.view.dtype;
    for (int64_t i = 0; i < t->wide.count; i++) {
        const double wanted = get(&t->wide, i), order = 16 * epsilon() * (scale + fabs(wanted));
        const double rounding = is_half_type(type) && isfinite(wanted)
                                    ? half_spacing(type, fabs(wanted) + order) / 2
                                    : 0;
        expect_near(what, i, get(&t->stored, i), wanted, rounding + order);
    }
}

static dims with_components(dims d, int count) {
    return count > 1 ? dims_inserted(d, 0, count) : d;
}

RANDOM_TEST(results_are_those_of_float32_rounded_once, scaled(600, 60)) {
    dtype = DIOID_F32;
    const operation *op = find_operation((operation_id)(LOGSUMEXP + random_below(6)));
    dims d = round % 20 ? random_dims(3, 3000) : DIMS(1 + random_below(3), scaled(70000, 9000));
    d = d.rank ? d : DIMS(1);
    const int axis = round % 20 ? (int)random_below(d.rank) : 1;
    const uint32_t flags = one_in(3) ? DIOID_ACCUMULATE : 0;
    OK(dioid_set_num_threads(ctx, 1 + (int32_t)random_below(3)));
    describe("%s of %s along %d, flags %u", op->name, dims_text(d), axis, flags);
    const dims full = with_components(d, op->inputs);
    const dims reduced = with_components(op->keeps_axis ? d : dims_without(d, axis), op->outputs);
    twins x = new_twins(full, one_in(2) ? DENSE : ALIASED), upstream = new_twins(reduced, ALIASED);
    twins y = new_twins(reduced, one_in(2) ? DENSE : STRIDED);
    twins gradient = new_twins(full, one_in(2) ? DENSE : STRIDED);

    OK(run_forward(ctx, op, &x.stored.view, axis, &y.stored.view, NULL, flags));
    OK(run_forward(ctx, op, &x.wide.view, axis, &y.wide.view, NULL, flags));
    expect_rounded_once("result", &y, 8);

    /* The softmaxes' backward passes read the result. */
    OK(run_forward(ctx, op, &x.stored.view, axis, &y.stored.view, NULL, 0));
    for (int64_t i = 0; i < y.stored.count; i++)
        set(&y.wide, i, get(&y.stored, i));
    OK(run_backward(ctx, op, &x.stored.view, &y.stored.view, axis, NULL, &upstream.stored.view,
                    &gradient.stored.view, flags));
    OK(run_backward(ctx, op, &x.wide.view, &y.wide.view, axis, NULL, &upstream.wide.view,
                    &gradient.wide.view, flags));
    expect_rounded_once("gradient", &gradient, 8);
    FREE(&x.stored, &x.wide, &upstream.stored, &upstream.wide, &y.stored, &y.wide, &gradient.stored,
         &gradient.wide);
}

static void free_twins(twins *all, int count) {
    for (twins *t = all; t < all + count; t++)
        FREE(&t->stored, &t->wide);
}

/* Small integers add up exactly, so the 16-bit result is known to the bit. */
static twins new_integers(dims d, layout l, int64_t reach) {
    twins t = new_twins(d, l);
    for (int64_t i = 0; i < t.stored.count; i++) {
        const int64_t value = random_below(reach + 1) - reach / 4;
        set(&t.stored, i, (double)value);
        set(&t.wide, i, get(&t.stored, i));
    }
    return t;
}

static void expect_same_rounded(const char *what, const twins *t, double tolerance) {
    const int32_t type = t->stored.view.dtype;
    for (int64_t i = 0; i < t->wide.count; i++) {
        if (is_half_type(type))
            expect_rounded(what, i, type, get(&t->stored, i), get(&t->wide, i), tolerance);
        else
            expect_near(what, i, get(&t->stored, i), get(&t->wide, i), tolerance);
    }
}

/* Rows of any bits, of one sign, or mostly masked, which are long enough to be sieved. */
RANDOM_TEST(topk_has_the_indices_of_float32, scaled(150, 12)) {
    const int32_t type = HALVES[random_below(2)];
    const int64_t length = round == 3 && !slow_machine
                               ? (1 << 21) + 70
                               : 1 + random_below(round % 8 ? 5000 : scaled(150000, 9000));
    const int64_t k = 1 + random_below(one_in(4) ? 60 : 8),
                  rows = length > 5000 ? 1 : 1 + random_below(3);
    const uint64_t kept = one_in(2)   ? 0xffff
                          : one_in(2) ? 0x8003
                                      : 0xb9ff,
                   set_on = one_in(3) ? 0x8000 : 0;
    const int64_t unmasked = one_in(3) ? 1000 : 1;
    const uint64_t masked = (one_in(4) ? 0 : 0x8000) + (uint64_t)infinity_bits(type) + one_in(4);
    const uint32_t flags = one_in(2) ? DIOID_SMALLEST : 0;
    OK(dioid_set_num_threads(ctx, 1 + (int32_t)random_below(3)));
    describe("top %" PRId64 " of %" PRId64 " x %" PRId64 ", flags %u", k, rows, length, flags);
    buffer x = new_buffer(type, DIMS(rows, length), DENSE),
           wide = new_buffer(DIOID_F32, DIMS(rows, length), DENSE);
    for (int64_t i = 0; i < x.count; i++) {
        set_bits(&x, i, one_in(unmasked) ? (random_bits() & kept) | set_on : masked);
        set(&wide, i, get(&x, i));
    }
    twins values = new_twins(DIMS(rows, k), STRIDED);
    buffer got = new_buffer(DIOID_I32, DIMS(rows, k), STRIDED),
           wanted = new_buffer(DIOID_I32, DIMS(rows, k), DENSE);
    OK(dioid_topk(ctx, &x.view, 1, &values.stored.view, &got.view, flags));
    OK(dioid_topk(ctx, &wide.view, 1, &values.wide.view, &wanted.view, flags));
    expect_same_bits(&got, &wanted);
    expect_same_rounded("value", &values, 0);
    FREE(&x, &wide, &got, &wanted, &values.stored, &values.wide);
}

RANDOM_TEST(large_products_are_rounded_once, scaled(28, 8)) {
    const dims sides[] = {DIMS(3, 1500, 5),  DIMS(2, 9000, 2),  DIMS(1, 40, 4500),
                          DIMS(1, 2100, 7),  DIMS(300, 3, 270), DIMS(130, 530, 140),
                          DIMS(2, 300, 1100)};
    const int64_t *side = sides[round / 4 % scaled(COUNT(sides), 2)].size;
    const dioid_semiring semiring =
        (dioid_semiring[]){DIOID_REAL, DIOID_LOG, DIOID_MAX, DIOID_MIN}[round % 4];
    const uint32_t flags = one_in(3) ? DIOID_ACCUMULATE : 0;
    const bool locates = round % 4 >= 2 && !flags;
    OK(dioid_set_num_threads(ctx, 1 + (int32_t)random_below(3)));
    describe("semiring %d, %" PRId64 " x %" PRId64 " x %" PRId64 ", flags %u", semiring, side[0],
             side[1], side[2], flags);
    const dims shapes[] = {DIMS(side[0], side[1]), DIMS(side[1], side[2]), DIMS(side[0], side[2])};
    enum { A, B, OUT, GRAD_A, GRAD_B, UPSTREAM, TENSORS };
    twins t[TENSORS];
    for (int i = 0; i < TENSORS; i++) /* wide scores make the log product reject some entries */
        t[i] = new_integers(shapes[i % 3], one_in(2) ? DENSE : STRIDED,
                            i <= B && semiring != DIOID_REAL ? 200 : 8);
    buffer where[2];
    for (int wide = 0; wide < 2; wide++) {
        const dioid_tensor *v[TENSORS];
        for (int i = 0; i < TENSORS; i++)
            v[i] = wide ? &t[i].wide.view : &t[i].stored.view;
        where[wide] = new_buffer(DIOID_I64, shapes[OUT], DENSE);
        OK(dioid_matmul(ctx, semiring, v[A], v[B], v[OUT], locates ? &where[wide].view : NULL,
                        flags));
        OK(dioid_matmul_backward(ctx, semiring, v[A], v[B], NULL, v[UPSTREAM], v[GRAD_A], v[GRAD_B],
                                 flags));
    }
    if (locates)
        expect_same_bits(&where[0], &where[1]);
    for (int i = OUT; i <= GRAD_B; i++)
        expect_same_rounded("entry", &t[i], semiring == DIOID_LOG ? 0x1p-10 : 0);
    free_twins(t, TENSORS);
    FREE(&where[0], &where[1]);
}

static buffer filled(int32_t type, dims d, double value) {
    const buffer b = new_buffer(type, d, DENSE);
    for (int64_t i = 0; i < b.count; i++)
        set(&b, i, value);
    return b;
}

static void expect_all(const buffer *b, double wanted) {
    for (int64_t i = 0; i < b->count; i++)
        expect_exactly(i, get(b, i), wanted);
}

/* Rounding after each addition would stop at 256, or in float16 at 2048. */
TEST(many_terms_for_one_element_are_rounded_once) {
    enum { TERMS = 4096 };
    for (int h = 0; h < COUNT(HALVES); h++) {
        buffer ones = filled(HALVES[h], DIMS(TERMS, 1, 1), 1),
               sum = filled(HALVES[h], DIMS(1, 1), 7);
        buffer pairs = filled(DIOID_I32, DIMS(TERMS, 2), 0),
               offsets = buffer_of(DIOID_I32, DIMS(2), (double[]){0, TERMS});
        dioid_tensor column = ones.view, one = ones.view;
        column.rank = one.rank = 2;
        one.shape[0] = 1;
        OK(dioid_gather_rows(ctx, 1, &column, 1, &offsets.view, &pairs.view, NULL, &sum.view, 0));
        expect_all(&sum, TERMS);
        OK(dioid_binary_backward(ctx, DIOID_OP_ADD, &column, &one, &column, NULL, &sum.view,
                                 DIOID_ACCUMULATE));
        expect_all(&sum, 2 * TERMS);
        for (int64_t i = 0; i < TERMS; i++)
            set(&pairs, 2 * i + 1, 1);
        OK(dioid_segment_sum_backward(ctx, DIOID_REAL, NULL, 0, &pairs.view, &column, &sum.view,
                                      0));
        expect_all(&sum, TERMS);

        const dioid_tensor scores[] = {ones.view, {0}, {ones.view.data, HALVES[h], 1, {1}, {1}}};
        const dioid_tensor marginals[] = {{0}, {0}, {sum.view.data, HALVES[h], 1, {1}, {1}}};
        OK(dioid_model_marginals(ctx, &(dioid_model){sizeof(dioid_model), DIOID_CHAIN, scores, 3},
                                 NULL, marginals, NULL, 0));
        expect_all(&sum, TERMS);
        FREE(&ones, &sum, &pairs, &offsets);
    }
}

/* Each element gets one term, so each form of an indexed addition rounds once. */
RANDOM_TEST(indexed_additions_round_the_float32_sum, scaled(60, 8)) {
    const int32_t type = HALVES[random_below(2)];
    const dims d = DIMS(1 + random_below(40), 1 + random_below(40));
    const int axis = (int)random_below(2);
    const int64_t length = d.size[axis];
    const layout how = one_in(2) ? DENSE : STRIDED;
    buffer x = new_buffer(type, d, how), out = new_buffer(type, d, how),
           indices = new_buffer(DIOID_I64, DIMS(length), DENSE);
    for (int64_t i = 0; i < length; i++)
        set(&indices, i, (double)i);
    for (int form = 0; form < 4; form++) {
        const int lowest = lowest_exponent(type) - (int)random_below(12),
                  exponent = one_in(2) ? lowest : (int)random_below(15);
        for (int64_t i = 0; i < x.count; i++) {
            set(&x, i, ldexp(random_normal(), exponent));
            set(&out, i, ldexp(random_normal(), exponent));
        }
        double *old = get_all(&out);
        const float alpha = form < 2 ? 0.3F : 1;
        OK(form == 0   ? dioid_gather(ctx, alpha, &x.view, axis, &indices.view, NULL, &out.view,
                                      DIOID_ACCUMULATE)
           : form == 1 ? dioid_scatter(ctx, alpha, &x.view, axis, &indices.view, &out.view,
                                       DIOID_ACCUMULATE)
           : form == 2 ? dioid_concatenate(ctx, &x.view, 1, axis, &out.view, DIOID_ACCUMULATE)
                       : dioid_masked_fill_backward(ctx, &(dioid_tensor){&(uint16_t){0x8000}, type},
                                                    &x.view, &out.view, DIOID_ACCUMULATE));
        for (int64_t i = 0; i < x.count; i++) {
            const float term = (float)(alpha * get(&x, i));
            expect_rounded("sum", i, type, get(&out, i), (float)(old[i] + term), 0);
        }
        free(old);
    }
    FREE(&x, &out, &indices);
}

/* Natively, a float32 copy of `x` would take 16 MiB. */
TEST(scratch_does_not_grow_with_the_tensors) {
    const int64_t length = scaled(1 << 22, 1 << 12);
    uint16_t *memory = allocate(2 * length, sizeof *memory);
    int32_t index, range[] = {0, (int32_t)length};
    const dioid_tensor x = {memory, DIOID_BF16, 2, {1, length}, {0, 1}},
                       column = {memory, DIOID_BF16, 2, {length, 1}, {1, 0}},
                       like_x = {memory + length, DIOID_BF16, 2, {1, length}, {0, 1}},
                       one = {memory + length, DIOID_BF16, 2, {1, 1}},
                       sum = {memory + length, DIOID_BF16, 1, {1}},
                       where = {&index, DIOID_I32, 2, {1, 1}};
    OK(dioid_topk(ctx, &x, 1, &one, &where, 0));
    OK(dioid_topk_merge(ctx, &x, NULL, 0, 1, &sum, NULL, NULL, 0));
    OK(dioid_sum(ctx, DIOID_KBEST, &x, 0, &sum, NULL, 0));
    OK(dioid_segment_sum(ctx, DIOID_LOG, &x, 1,
                         &(dioid_tensor){range, DIOID_I32, 2, {1, 2}, {0, 1}}, &one, NULL, 0));
    OK(dioid_unary(ctx, DIOID_OP_ABS, &x, &like_x, DIOID_ACCUMULATE));
    OK(dioid_dot(ctx, DIOID_KBEST, &x, &x, 0, &sum, NULL, 0));
    OK(dioid_dot(ctx, DIOID_MAX, &x, &x, 1, &sum, NULL, 0));
    assert_true(dioid_scratch_bytes(ctx) <= 1 << 20);
    OK(dioid_matmul(ctx, DIOID_REAL, &x, &column, &one, NULL, 0));
    OK(dioid_matmul(ctx, DIOID_MAX, &x, &column, &one, &where, 0));
    assert_true(dioid_scratch_bytes(ctx) <= 6 << 20);
    free(memory);
}

GROUP_OF(halves, ONCE(scratch_does_not_grow_with_the_tensors), ONCE(every_value_is_widened_exactly),
         ONCE(narrowing_rounds_to_nearest_even), ONCE(ones_sum_to_their_number_along_any_axis),
         ONCE(a_softmax_takes_peaks_of_any_size), ONCE(results_are_those_of_float32_rounded_once),
         ONCE(topk_has_the_indices_of_float32), ONCE(large_products_are_rounded_once),
         ONCE(many_terms_for_one_element_are_rounded_once),
         ONCE(indexed_additions_round_the_float32_sum));
