/* Outputs that share memory are refused, and no others. The oracle marks every byte. */
#include "tests/support/buffer.h"

enum { ARENA = 4096 };
static double arena[ARENA / sizeof(double)];

/* Any strides, within the arena. */
static dioid_tensor random_view(int32_t type, dims d, int64_t longest_stride) {
    const int64_t size = dioid_dtype_size(type);
    dioid_tensor t = {NULL, type, d.rank};
    int64_t first = random_below(24);
    for (int axis = 0; axis < d.rank; axis++) {
        t.shape[axis] = d.size[axis];
        t.strides[axis] = random_below(2 * longest_stride + 1) - longest_stride;
        first -= t.strides[axis] < 0 ? t.strides[axis] * (d.size[axis] - 1) : 0;
    }
    t.data = (char *)arena + first * size;
    return t;
}

/* Returns whether any of the view's bytes was marked already. */
static bool mark(const dioid_tensor *t, bool *marks) {
    const int64_t size = dioid_dtype_size(t->dtype);
    bool met = false;
    for (int64_t i = 0; i < dims_product(dims_of(t), 0, t->rank); i++) {
        int64_t byte = (char *)t->data - (char *)arena;
        for (int64_t axis = 0, rest = i; axis < t->rank; rest /= t->shape[axis++])
            byte += rest % t->shape[axis] * t->strides[axis] * size;
        for (int64_t end = byte + size; byte < end; byte++) {
            met |= marks[byte];
            marks[byte] = true;
        }
    }
    return met;
}

RANDOM_TEST(overlap_is_decided_exactly, scaled(100000, 2000)) {
    dims d = {1 + (int)random_below(4)};
    for (int axis = 0; axis < d.rank; axis++)
        d.size[axis] = 1 + random_below(4);
    const dioid_tensor x = random_view(dtype, d, 1 + random_below(36));
    const dioid_tensor out = random_view(one_in(2) ? DIOID_U8 : dtype, d, 36);
    if (x.data == out.data) /* it may be in place */
        return;
    bool marks[ARENA] = {false};
    mark(&x, marks);
    assert_int_equal(dioid_compare(ctx, DIOID_OP_LT, &x, &x, &out, 0),
                     mark(&out, marks) ? DIOID_ERROR_OVERLAP : DIOID_OK);
}

/* Columns of one matrix in any order, of which one may have moved or changed its stride. */
RANDOM_TEST(every_pair_of_an_array_is_compared, scaled(5000, 200)) {
    enum { ROWS = 3, MOST = 60 };
    const int64_t count = 2 + random_below(MOST - 1), pitch = count + random_below(count);
    dioid_tensor parts[MOST];
    for (int64_t i = 0; i < count; i++) {
        const int64_t other = random_below(i + 1);
        parts[i] = other < i ? parts[other] : parts[0];
        parts[other] = (dioid_tensor){(float *)arena + i, DIOID_F32, 1, {ROWS}, {pitch}};
    }
    dioid_tensor *odd = &parts[random_below(count)];
    odd->data = (float *)odd->data + (one_in(2) ? random_below(3 * pitch) : 0);
    odd->strides[0] = one_in(2) ? 1 + random_below(2 * pitch) : pitch;
    bool marks[ARENA] = {false}, met = false;
    for (int64_t i = 0; i < count; i++)
        met |= mark(&parts[i], marks);
    const dioid_tensor whole = {&(float){0}, DIOID_F32, 2, {ROWS, count}};
    assert_int_equal(dioid_split(ctx, &whole, 1, parts, count, 0),
                     met ? DIOID_ERROR_OVERLAP : DIOID_OK);
}

TEST(views_of_a_large_matrix) {
    const int64_t n = scaled(3000, 100);
    float *m = allocate(n * n, sizeof *m);
    const dioid_tensor upper = {m + 1, DIOID_F32, 2, {n - 1, n - 1}, {n, 1}};
    const dioid_tensor lower = {m + n, DIOID_F32, 2, {n - 1, n - 1}, {n, 1}};
    REFUSED(dioid_softmax(ctx, &upper, 1, &lower, 0), OVERLAP, "shares elements with x");

    /* A step of CKY reads two stripes of a chart, and writes the next diagonal. */
    const int64_t width = n / 2, spans = n - width;
    const dioid_tensor left = {m + 1, DIOID_F32, 2, {spans, width - 1}, {n + 1, 1}};
    const dioid_tensor right = {m + n + width, DIOID_F32, 2, {spans, width - 1}, {n + 1, n}};
    dioid_tensor diagonal = {m + width, DIOID_F32, 1, {spans}, {n + 1}};
    OK(dioid_dot(ctx, DIOID_MAX, &left, &right, 1, &diagonal, NULL, 0));
    diagonal.data = m + width - 1;
    REFUSED(dioid_dot(ctx, DIOID_MAX, &left, &right, 1, &diagonal, NULL, 0), OVERLAP, "shares");

    dioid_tensor *columns = allocate(n, sizeof *columns);
    for (int64_t i = 0; i < n; i++)
        columns[i] = (dioid_tensor){m + i, DIOID_F32, 1, {2}, {n}};
    const dioid_tensor whole = {m + 2 * n, DIOID_F32, 2, {2, n}, {n, 1}};
    OK(dioid_split(ctx, &whole, 1, columns, n, 0));
    columns[n - 1] = (dioid_tensor){m + n, DIOID_F32, 1, {2}, {n - 1}};
    REFUSED(dioid_split(ctx, &whole, 1, columns, n, 0), OVERLAP, "shares elements with parts[0]");
    free(columns), free(m);
}

/* The two views overlap, but among 16 unrelated strides the search for a common byte has too many
 * combinations to try. The call has to be refused all the same: its memory does not exist. */
TEST(a_search_that_runs_out_refuses) {
    dioid_tensor views[2];
    int64_t offset = 0;
    for (int i = 0; i < 2; i++) {
        views[i] = (dioid_tensor){arena, DIOID_F32, DIOID_MAX_RANK};
        for (int axis = 0; axis < DIOID_MAX_RANK; axis++) {
            views[i].shape[axis] = 5;
            views[i].strides[axis] = ((int64_t)1 << 50) + random_below((int64_t)1 << 50);
            offset += (i ? -1 : 1) * random_below(5) * views[i].strides[axis];
        }
    }
    dioid_tensor *later = &views[offset > 0];
    later->data = (void *)((uintptr_t)arena +
                           4 * (uintptr_t)llabs(offset)); // NOLINT(performance-no-int-to-ptr)
    REFUSED(dioid_unary(ctx, DIOID_OP_NEG, &views[0], &views[1], 0), OVERLAP, "too intricate");
}

GROUP_OF(overlap, IN_BOTH_PRECISIONS(overlap_is_decided_exactly),
         ONCE(every_pair_of_an_array_is_compared), ONCE(views_of_a_large_matrix),
         ONCE(a_search_that_runs_out_refuses));
