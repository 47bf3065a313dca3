/* Elementwise calls on any layout, in place and accumulated; their queries and their refusals. */
#include "operator_reference.h"
#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

/* A random shape that broadcasts to `shape`. */
static dims operand_dims(dims shape) {
    if (one_in(2))
        return shape;
    for (int i = 0; i < shape.rank; i++)
        shape.size[i] = one_in(3) ? 1 : shape.size[i];
    while (shape.rank > 0 && one_in(4))
        shape = dims_without(shape, 0);
    return shape;
}

typedef struct operands {
    buffer of[2];
    dims own[2], shape;
} operands;

/* Operands that lie in the domain of every operator, and are often equal. */
static operands random_operands(dioid_operator op, bool writable) {
    const int64_t budget = random_budget(700);
    const dims largest = one_in(2) ? random_dims(DIOID_MAX_RANK, budget) : random_dims(3, budget);
    operands o = {.own = {operand_dims(largest), operand_dims(largest)}};
    for (int side = 0; side < 2; side++) {
        o.of[side] = new_buffer(dtype, o.own[side], writable ? output_layout() : any_layout());
        for (int64_t i = 0; i < o.of[side].count; i++)
            set(&o.of[side], i, one_in(4) ? (double)(1 + random_below(3)) : random_uniform(0.2, 3));
    }
    dioid_tensor result;
    OK(dioid_operator_shape(ctx, op, &o.of[0].view,
                            dioid_operator_arity(op) == 2 ? &o.of[1].view : NULL, &result));
    o.shape = dims_of(&result);
    if (dioid_operator_arity(op) == 1) {
        FREE(&o.of[1]);
        o.of[1] = buffer_of(dtype, o.own[1] = (dims){0}, (double[]){0});
    }
    describe("%s to %s", dioid_operator_name(op), dims_text(o.shape));
    return o;
}

static double operand_at(const operands *o, int side, int64_t i) {
    return get(&o->of[side], broadcast_index(o->own[side], o->shape, i));
}

/* The results of a plain call on dense copies, which operators.c checks. A call on any other layout
 * has to give the same bits. */
static double *plain_results(dioid_operator op, const operands *o) {
    buffer a = new_buffer(dtype, o->shape, DENSE), b = buffer_like(&a), out = buffer_like(&a);
    for (int64_t i = 0; i < a.count; i++) {
        set(&a, i, operand_at(o, 0, i));
        set(&b, i, operand_at(o, 1, i));
    }
    OK(run_operator(op, &a.view, &b.view, &out.view, 0));
    double *results = get_all(&out);
    FREE(&a, &b, &out);
    return results;
}

RANDOM_TEST(results_do_not_depend_on_the_layout, scaled(50, 2) * OPERATOR_COUNT) {
    const dioid_operator op = (dioid_operator)(round % OPERATOR_COUNT);
    const bool to_bytes = dioid_operator_compares(op) && !one_in(3), adds = !to_bytes && one_in(3);
    const int overwritten =
        to_bytes || !one_in(3) ? -1 : (int)random_below(dioid_operator_arity(op));
    operands o = random_operands(op, overwritten >= 0);
    buffer fresh = to_bytes ? new_buffer(DIOID_U8, o.shape, output_layout())
                            : random_buffer(o.shape, output_layout());
    const bool in_place = overwritten >= 0 && o.of[overwritten].count == fresh.count &&
                          o.own[overwritten].rank == o.shape.rank && fresh.count > 0;
    const buffer *out = in_place ? &o.of[overwritten] : &fresh;
    double *wanted = plain_results(op, &o), *old = get_all(out);
    OK(run_operator(op, &o.of[0].view, &o.of[1].view, &out->view, accumulating(adds)));
    for (int64_t i = 0; i < out->count; i++)
        expect_near("out", i, get(out, i), adds ? rounded(old[i] + wanted[i]) : wanted[i], 0);
    free(wanted);
    free(old);
    FREE(&o.of[0], &o.of[1], &fresh);
}

static void check_gradient(dioid_operator op, const operands *o, int side, const double *upstream,
                           const double *old, const buffer *gradient) {
    long double *sums = allocate(gradient->count, sizeof *sums),
                *sizes = allocate(gradient->count, sizeof *sizes);
    for (int64_t i = 0; i < dims_product(o->shape, 0, o->shape.rank); i++) {
        const int64_t own = broadcast_index(o->own[side], o->shape, i);
        const long double term =
            upstream[i] * operator_slope(op, side, operand_at(o, 0, i), operand_at(o, 1, i));
        sums[own] += term;
        sizes[own] += fabsl(term);
    }
    for (int64_t i = 0; i < gradient->count; i++)
        expect_near(side ? "grad_b" : "grad_a", i, get(gradient, i), sums[i] + (old ? old[i] : 0),
                    14 * epsilon() * (sizes[i] + (old ? fabs(old[i]) : 0)));
    free(sums);
    free(sizes);
}

static void try_backward(dioid_operator op) {
    operands o = random_operands(op, false);
    const bool adds = one_in(3), binary = dioid_operator_arity(op) == 2;
    const bool wanted[] = {!binary || !one_in(5), binary && !one_in(5)};
    const int side = (int)random_below(1 + binary);
    const bool in_place = one_in(3) && wanted[side] && o.own[side].rank == o.shape.rank &&
                          o.of[side].count == dims_product(o.shape, 0, o.shape.rank) &&
                          o.of[side].count > 0;
    buffer upstream = random_buffer(o.shape, in_place ? output_layout() : any_layout());
    buffer fresh[] = {random_buffer(o.own[0], output_layout()),
                      random_buffer(o.own[1], output_layout())};
    const buffer *gradients[] = {&fresh[0], &fresh[1]};
    if (in_place)
        gradients[side] = &upstream;
    double *given = get_all(&upstream), *old[] = {get_all(gradients[0]), get_all(gradients[1])};
    const dioid_tensor *grad_a = wanted[0] ? &gradients[0]->view : NULL,
                       *grad_b = wanted[1] ? &gradients[1]->view : NULL;
    OK(run_operator_backward(op, &o.of[0].view, &o.of[1].view, &upstream.view, grad_a, grad_b,
                             accumulating(adds)));
    for (int i = 0; i < 2; i++) {
        if (wanted[i])
            check_gradient(op, &o, i, given, adds ? old[i] : NULL, gradients[i]);
        free(old[i]);
    }
    if (!adds && !in_place) {
        uint64_t *bits[] = {bits_of(&fresh[0]), bits_of(&fresh[1])};
        OK(dioid_set_num_threads(ctx, 1));
        OK(run_operator_backward(op, &o.of[0].view, &o.of[1].view, &upstream.view, grad_a, grad_b,
                                 0));
        expect_bits("grad_a on one thread", &fresh[0], bits[0]);
        expect_bits("grad_b on one thread", &fresh[1], bits[1]);
    }
    free(given);
    FREE(&o.of[0], &o.of[1], &upstream, &fresh[0], &fresh[1]);
}

RANDOM_TEST(gradients_are_summed_over_broadcast_axes, scaled(900, 50)) {
    /* Most rounds go to the binary operators, which alone broadcast. */
    const int turn = round / 3;
    try_backward(round % 3 ? (round - turn) % (DIOID_OP_LOGADDEXP + 1)
                           : DIOID_OP_ABS + turn % (DIOID_OP_SIGN - DIOID_OP_ABS));
}

TEST(a_zero_factor_makes_a_term_zero) {
    buffer x = buffer_of(dtype, DIMS(3), (double[]){0, -1, NAN}),
           zeros = buffer_of(dtype, DIMS(3), (double[]){0, 0, 0});
    buffer huge = buffer_of(dtype, DIMS(3), (double[]){INFINITY, INFINITY, NAN}),
           gradient = buffer_like(&x);
    OK(dioid_unary_backward(ctx, DIOID_OP_SQRT, &x.view, &zeros.view, &gradient.view, 0));
    expect_same_bits(&gradient, &zeros);
    OK(dioid_binary_backward(ctx, DIOID_OP_MUL, &x.view, &zeros.view, &huge.view, &gradient.view,
                             NULL, 0));
    expect_same_bits(&gradient, &zeros);
    FREE(&x, &zeros, &huge, &gradient);
}

/* The library repeats a short row to fill its vectors. No number of repeats divides the 101 rows,
 * so the last group is partial. */
TEST(a_short_row_is_added_to_every_row) {
    buffer x = random_buffer(DIMS(101, 3), DENSE), out = buffer_like(&x);
    buffer row = buffer_of(dtype, DIMS(3), (double[]){1, 2, 3});
    OK(dioid_binary(ctx, DIOID_OP_ADD, &x.view, &row.view, &out.view, 0));
    for (int64_t i = 0; i < x.count; i++)
        expect_near("out", i, get(&out, i), rounded(get(&x, i) + get(&row, i % 3)), 0);
    FREE(&x, &out, &row);
}

/* Rows of an odd length start at every alignment. */
TEST(outputs_too_large_for_the_cache_are_whole) {
    if (slow_machine)
        skip();
    enum { ROWS = 4200, LENGTH = 1001 };
    const size_t count = (size_t)ROWS * LENGTH;
    double *memory = allocate(3 * (int64_t)count + 1, sizeof *memory), column[ROWS];
    for (size_t i = 0; i < count; i++)
        memory[i] = (double)i;
    for (int i = 0; i < ROWS; i++)
        column[i] = i;
    dioid_tensor x = {memory, DIOID_F64, 2, {ROWS, LENGTH}, {LENGTH, 1}}, first = x, second = x;
    const dioid_tensor each_row = {column, DIOID_F64, 2, {ROWS, LENGTH}, {1, 0}};
    double *of_a = first.data = memory + count, *of_b = second.data = memory + 2 * count + 1;
    OK(dioid_set_num_threads(ctx, 2));
    OK(dioid_binary_backward(ctx, DIOID_OP_MUL, &x, &each_row, &x, &first, &second, 0));
    for (size_t i = 0; i < count; i++)
        assert_true(of_a[i] == memory[i] * column[i / LENGTH] && of_b[i] == memory[i] * memory[i]);
    OK(dioid_unary(ctx, DIOID_OP_NEG, &x, &second, 0));
    for (size_t i = 0; i < count; i++)
        assert_true(of_b[i] == -memory[i]);
    free(memory);
}

TEST(queries_describe_each_operator) {
    int binary = 0, comparisons = 0, differentiable = 0;
    for (dioid_operator op = 0; dioid_operator_name(op); op++) {
        binary += dioid_operator_arity(op) == 2;
        comparisons += dioid_operator_compares(op);
        for (int input = -1; input <= 2; input++)
            differentiable += dioid_operator_differentiable(op, input);
    }
    assert_true(binary == 14 && comparisons == 6 && differentiable == 2 * 8 + 17);
    assert_string_equal(dioid_operator_name(DIOID_OP_LOG1P), "log1p");
    assert_true(!dioid_operator_name(OPERATOR_COUNT) && !dioid_operator_name(-1) &&
                !dioid_operator_arity(-1));

    const dioid_tensor a = {NULL, dtype, 3, {4, 1, 0}}, b = {NULL, dtype, 2, {5, 1}},
                       c = {NULL, dtype, 1, {2}};
    dioid_tensor out;
    OK(dioid_operator_shape(ctx, DIOID_OP_LT, &a, &b, &out));
    assert_string_equal(dims_text(dims_of(&out)), "4x5x0");
    assert_true(out.dtype == DIOID_U8 && !out.data);
    REFUSED(dioid_operator_shape(ctx, DIOID_OP_ADD, &a, &c, &out), SHAPE, "[4, 1, 0] and b [2]");
    REFUSED(dioid_operator_shape(ctx, DIOID_OP_EXP, &a, &c, &out), ARGUMENT, "exp is unary");
    REFUSED(dioid_operator_shape(ctx, DIOID_OP_ADD, &a, NULL, &out), ARGUMENT, "b is NULL");
    REFUSED(dioid_operator_shape(ctx, DIOID_OP_EXP, &out, NULL, &out), DTYPE, "a is uint8");
    REFUSED(dioid_operator_shape(ctx, 99, &a, NULL, &out), ARGUMENT, "op is 99");
}

TEST(bad_calls_are_refused) {
    buffer matrix = random_buffer(DIMS(2, 4), DENSE), vector = random_buffer(DIMS(4), DENSE);
    buffer result = buffer_like(&matrix), truths = new_buffer(DIOID_U8, DIMS(2, 4), DENSE);
    const dioid_tensor *x = &matrix.view, *row = &vector.view, *out = &result.view,
                       *bytes = &truths.view;
    dioid_tensor first_row, reversed;
    OK(dioid_tensor_slice(ctx, out, 0, 0, 1, 1, &first_row));
    OK(dioid_tensor_slice(ctx, out, 1, 3, 4, -1, &reversed));
    REFUSED(dioid_unary(ctx, DIOID_OP_ADD, x, out, 0), ARGUMENT, "add, which is for dioid_binary");
    REFUSED(dioid_binary(ctx, DIOID_OP_LT, x, x, out, 0), ARGUMENT, "for dioid_compare");
    REFUSED(dioid_compare(ctx, DIOID_OP_SIGN, x, x, out, 0), ARGUMENT, "for dioid_unary");
    REFUSED(dioid_unary(ctx, -1, x, out, 0), ARGUMENT, "op is -1");
    REFUSED(dioid_unary(ctx, DIOID_OP_EXP, x, out, DIOID_SMALLEST), ARGUMENT, "flags");
    REFUSED(dioid_unary(ctx, DIOID_OP_EXP, row, out, 0), SHAPE, "should have [4]");
    REFUSED(dioid_unary(ctx, DIOID_OP_EXP, x, bytes, 0), DTYPE, "out is uint8");
    REFUSED(dioid_unary(ctx, DIOID_OP_EXP, &reversed, out, 0), OVERLAP, "shares elements with x");
    REFUSED(dioid_binary(ctx, DIOID_OP_ADD, x, NULL, out, 0), ARGUMENT, "b is NULL");
    REFUSED(dioid_binary(ctx, DIOID_OP_ADD, x, &first_row, out, 0), OVERLAP, "with b");
    REFUSED(dioid_compare(ctx, DIOID_OP_EQ, x, x, bytes, DIOID_ACCUMULATE), DTYPE, "needs floats");
    REFUSED(dioid_unary_backward(ctx, DIOID_OP_FLOOR, x, x, out, 0), ARGUMENT, "has no gradient");
    REFUSED(dioid_unary_backward(ctx, DIOID_OP_EXP, x, x, NULL, 0), ARGUMENT, "grad_x is NULL");
    REFUSED(dioid_binary_backward(ctx, DIOID_OP_LT, x, x, x, out, NULL, 0), ARGUMENT,
            "no gradient");
    REFUSED(dioid_binary_backward(ctx, DIOID_OP_MUL, x, row, x, NULL, out, 0), SHAPE, "grad_b");
    REFUSED(dioid_binary_backward(ctx, DIOID_OP_MUL, x, x, x, out, out, 0), OVERLAP, "grad_a");
    REFUSED(dioid_binary_backward(ctx, DIOID_OP_MUL, out, x, x, out, NULL, 0), OVERLAP, "with a");
    expect_untouched(&result);
    expect_untouched(&truths);
    FREE(&matrix, &vector, &result, &truths);
}

GROUP_OF(elementwise, IN_BOTH_PRECISIONS(results_do_not_depend_on_the_layout),
         IN_BOTH_PRECISIONS(gradients_are_summed_over_broadcast_axes),
         IN_BOTH_PRECISIONS(a_zero_factor_makes_a_term_zero),
         IN_BOTH_PRECISIONS(a_short_row_is_added_to_every_row),
         ONCE(outputs_too_large_for_the_cache_are_whole),
         IN_BOTH_PRECISIONS(queries_describe_each_operator),
         IN_BOTH_PRECISIONS(bad_calls_are_refused));
