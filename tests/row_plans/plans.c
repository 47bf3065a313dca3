/* Row plans: their examples and refusals, and that running a plan gives the direct sum.
 * tests/python/families/test_row_plans.py holds them to their definitions. */
#include "tests/movement/moving.h"

enum { SOURCES = 3, SOURCE_ROWS = 12, WIDTH = 5 };

typedef dioid_status splitter(dioid_context *ctx, const dioid_tensor *offsets,
                              const dioid_tensor *pairs, const dioid_tensor *out, int64_t *count,
                              uint32_t flags);

static buffer split_with(splitter *split, const buffer *offsets, const buffer *pairs) {
    int64_t count, again;
    OK(split(ctx, &offsets->view, &pairs->view, NULL, &count, 0));
    const buffer lists = new_buffer(one_in(2) ? pairs->view.dtype : DIOID_I64,
                                    DIMS(count, offsets->count - 1, 2), output_layout());
    OK(split(ctx, &offsets->view, &pairs->view, &lists.view, &again, 0));
    assert_int_equal(again, count);
    return lists;
}

/* Small whole numbers, whose sums are exact in any order. */
static buffer random_matrix(int64_t rows) {
    const buffer b = new_buffer(dtype, DIMS(rows, WIDTH), output_layout());
    for (int64_t i = 0; i < b.count; i++)
        set(&b, i, (double)random_below(100));
    return b;
}

static buffer copy_of(const buffer *b) {
    const buffer copy = buffer_like(b);
    for (int64_t i = 0; i < b->count; i++)
        set(&copy, i, get(b, i));
    return copy;
}

static dioid_tensor list_of(const buffer *lists, int64_t i) {
    const dioid_tensor *t = &lists->view;
    return (dioid_tensor){(char *)t->data +
                              lists->offsets[i * t->shape[1] * 2] * dioid_dtype_size(t->dtype),
                          t->dtype,
                          2,
                          {t->shape[1], 2},
                          {t->strides[1], t->strides[2]}};
}

/* A list repeats no pair, or has one source and keeps each of its rows in one run. */
static void expect_no_conflicts(const buffer *lists, int64_t list) {
    const int64_t rows = lists->view.shape[1], first = list * rows * 2;
    bool repeats = false, broken = false, mixed = false;
    for (int64_t i = first; i < first + 2 * rows; i += 2) {
        for (int64_t j = first; j < i && get(lists, i) >= 0; j += 2) {
            const bool same =
                get(lists, i) == get(lists, j) && get(lists, i + 1) == get(lists, j + 1);
            repeats |= same;
            broken |= same && get(lists, i - 1) != get(lists, i + 1);
            mixed |= get(lists, j) >= 0 && get(lists, j) != get(lists, i);
        }
    }
    assert_false(repeats && (broken || mixed));
}

/* Spreading the ids far apart, in their order, must not change the plan. */
static void expect_same_with_huge_ids(splitter *split, const buffer *offsets, const buffer *pairs,
                                      const buffer *lists) {
    const double factor = 0x1p58;
    buffer huge = new_buffer(DIOID_I64, dims_of(&pairs->view), DENSE);
    for (int64_t i = 0; i < huge.count; i++)
        set(&huge, i, fmax(get(pairs, i) * factor, -1));
    buffer other = split_with(split, offsets, &huge);
    assert_int_equal(other.count, lists->count);
    for (int64_t i = 0; i < other.count; i++)
        expect_near("id", i, get(&other, i), fmax(get(lists, i) * factor, -1), 0);
    FREE(&huge, &other);
}

static buffer random_pairs(const buffer *offsets) {
    const int64_t most = 1 + random_below(6), sources = 1 + random_below(SOURCES);
    int64_t total = 0;
    for (int64_t row = 0; row < offsets->count; row++) {
        total += row ? random_below(most + 1) : 0;
        set(offsets, row, (double)total);
    }
    const buffer pairs = new_buffer(index_type(), DIMS(total, 2), output_layout());
    const int64_t distinct = 1 + random_below(SOURCE_ROWS);
    for (int64_t i = 0; i < total; i++) {
        const bool none = one_in(10);
        set(&pairs, 2 * i, none ? -1 : (double)random_below(1 + random_below(sources)));
        set(&pairs, 2 * i + 1, none ? -1 : (double)random_below(distinct));
    }
    return pairs;
}

RANDOM_TEST(running_a_plan_gives_the_direct_sum, scaled(600, 16)) {
    const bool backward = round % 2;
    splitter *split = backward ? dioid_plan_split_for_backward : dioid_plan_split;
    const int64_t rows = random_below(20);
    buffer offsets = new_buffer(index_type(), DIMS(rows + 1), output_layout());
    buffer pairs = random_pairs(&offsets), lists = split_with(split, &offsets, &pairs);
    expect_same_with_huge_ids(split, &offsets, &pairs, &lists);

    /* Two copies of all data: the plan runs on copy 0, and the direct sum on copy 1. */
    buffer dense[2] = {random_matrix(rows)}, matrices[2][SOURCES];
    dioid_tensor views[2][SOURCES];
    dense[1] = copy_of(&dense[0]);
    for (int i = 0; i < 2 * SOURCES; i++) {
        matrices[i % 2][i / 2] = i % 2 ? copy_of(&matrices[0][i / 2]) : random_matrix(SOURCE_ROWS);
        views[i % 2][i / 2] = matrices[i % 2][i / 2].view;
    }
    for (int64_t i = 0; i <= lists.view.shape[0]; i++) {
        const bool direct = i == lists.view.shape[0];
        const dioid_tensor list = direct ? pairs.view : list_of(&lists, i);
        const dioid_tensor *ragged = direct ? &offsets.view : NULL, *x = &dense[direct].view;
        OK(backward ? dioid_gather_rows_backward(ctx, 1, ragged, &list, x, views[direct], SOURCES,
                                                 DIOID_ACCUMULATE)
                    : dioid_gather_rows(ctx, 1, views[direct], SOURCES, ragged, &list, NULL, x,
                                        DIOID_ACCUMULATE));
        if (backward && !direct)
            expect_no_conflicts(&lists, i);
    }
    expect_same_bits(&dense[0], &dense[1]);
    for (int i = 0; i < SOURCES; i++) {
        expect_same_bits(&matrices[0][i], &matrices[1][i]);
        FREE(&matrices[0][i], &matrices[1][i]);
    }
    FREE(&offsets, &pairs, &lists, &dense[0], &dense[1]);
}

#define INTEGERS(shape, ...) buffer_of(DIOID_I64, shape, (double[]){__VA_ARGS__})
#define EXPECT_START(b, ...)                                                                       \
    expect_start(b, (double[]){__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})))

/* Expects `wanted` in the first `count` entries, and the rest untouched. Frees the buffer. */
static void expect_start(buffer *b, const double *wanted, int count) {
    for (int i = 0; i < count; i++)
        expect_near("entry", i, get(b, i), wanted[i], 0);
    b->count = count;
    FREE(b);
}

TEST(plans_match_their_examples) {
    int64_t n;
    buffer offsets = INTEGERS(DIMS(4), 0, 2, 2, 5);
    buffer pairs = INTEGERS(DIMS(5, 2), 8, 1, 4, 0, 4, 0, 9, 9, 4, 0);
    buffer out = new_buffer(DIOID_I32, DIMS(4, 3, 2), DENSE);
    OK(dioid_plan_split(ctx, &offsets.view, &pairs.view, &out.view, &n, 0));
    assert_int_equal(n, 3);
    EXPECT_START(&out, 4, 0, -1, -1, 4, 0, 8, 1, -1, -1, 9, 9, -1, -1, -1, -1, 4, 0);

    out = new_buffer(DIOID_I64, DIMS(9, 2), DENSE);
    buffer skipped = INTEGERS(DIMS(2), 9, 9);
    OK(dioid_plan_distinct(ctx, &pairs.view, &skipped.view, &out.view, &n, 0));
    EXPECT_START(&out, 4, 0, 8, 1);

    buffer lone = INTEGERS(DIMS(3, 2), 7, 2, -1, -1, 7, 2);
    out = new_buffer(DIOID_I64, DIMS(2, 3, 2), DENSE);
    OK(dioid_plan_split_repeats(ctx, &lone.view, &out.view, &n, 0));
    EXPECT_START(&out, 7, 2, -1, -1, -1, -1, -1, -1, -1, -1, 7, 2);
    out = new_buffer(DIOID_I32, DIMS(5), DENSE);
    OK(dioid_plan_to_indices(ctx, &pairs.view, &out.view, &n, 0));
    assert_int_equal(n, DIOID_SEVERAL_SOURCES);
    OK(dioid_plan_to_indices(ctx, &lone.view, &out.view, &n, 0));
    assert_int_equal(n, 7);
    EXPECT_START(&out, 2, -1, 2);

    buffer values = INTEGERS(DIMS(5), 6, 6, 3, -1, 6);
    OK(dioid_plan_contiguous_runs(ctx, &values.view, NULL, &n, 0));
    assert_int_equal(n, -1);
    out = new_buffer(DIOID_I64, DIMS(2, 5), DENSE);
    OK(dioid_plan_make_contiguous(ctx, &values.view, &out.view, &n, 0));
    EXPECT_START(&out, 6, 6, 3, -1, -1, -1, -1, -1, -1, 6);
    set(&values, 4, 0);
    out = new_buffer(DIOID_I64, DIMS(5, 3), DENSE);
    OK(dioid_plan_contiguous_runs(ctx, &values.view, &out.view, &n, 0));
    EXPECT_START(&out, 0, 4, 5, 3, 2, 3, 6, 0, 2);
    FREE(&offsets, &pairs, &skipped, &lone, &values);
}

TEST(bad_plans_are_refused) {
    int64_t n = -7;
    buffer offsets = INTEGERS(DIMS(2), 0, 2), pairs = INTEGERS(DIMS(2, 2), 1, 0x1p40, 1, 0);
    buffer few = new_buffer(DIOID_I64, DIMS(1, 1, 2), DENSE);
    buffer narrow = new_buffer(DIOID_I32, DIMS(2, 1, 2), DENSE);
    const dioid_tensor *o = &offsets.view, *p = &pairs.view;
    REFUSED(dioid_plan_split(ctx, o, p, &few.view, &n, 0), SHAPE, "should have [2, 1, 2]");
    REFUSED(dioid_plan_split(ctx, o, p, &narrow.view, &n, 0), OVERFLOW, "hold 1099511627776");
    REFUSED(dioid_plan_split(ctx, o, p, NULL, NULL, 0), ARGUMENT, "is NULL");
    REFUSED(dioid_plan_split(ctx, NULL, p, NULL, &n, 0), ARGUMENT, "offsets is NULL");
    REFUSED(dioid_plan_split(ctx, o, o, NULL, &n, 0), SHAPE, "not [n, 2]");
    REFUSED(dioid_plan_distinct(ctx, p, NULL, p, &n, 0), OVERLAP, "values");
    const dioid_tensor absurd = {p->data, DIOID_I64, 1, {(int64_t)1 << 60}, {0}};
    REFUSED(dioid_plan_distinct(ctx, &absurd, NULL, NULL, &n, 0), OVERFLOW, "268435456 at most");
    set(&pairs, 3, -1);
    REFUSED(dioid_plan_split_repeats(ctx, p, NULL, &n, 0), INDEX, "pair 1 is (1, -1)");
    assert_int_equal(n, -7);
    expect_untouched(&few);
    expect_untouched(&narrow);
    FREE(&offsets, &pairs, &few, &narrow);
}

GROUP_OF(plans, ONCE(running_a_plan_gives_the_direct_sum), ONCE(plans_match_their_examples),
         ONCE(bad_plans_are_refused));
