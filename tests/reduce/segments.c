/* Sums over ranges, against the reference for each range by itself. */
#include "reference.h"
#include "tests/movement/moving.h"
#include "trial.h"

typedef struct segmented {
    dioid_semiring semiring;
    const operation *op;
    int axis;
    bool accumulate;
    buffer x, ranges, reduced;
    lines along, results;
} segmented;

/* A view of `count` + 1 offsets. */
static buffer new_offsets(int32_t type, int64_t count) {
    return buffer_like(&(buffer){{NULL, type, 2, {count, 2}, {1, 1}}});
}

static buffer random_ranges(int64_t length) {
    const int64_t typical = 1 + random_below(one_in(3) ? length + 1 : 20);
    const int64_t count = random_below(length / typical + 4);
    const bool adjoin = one_in(3), ordered = adjoin || one_in(2);
    const buffer ranges = adjoin ? new_offsets(index_type(), count)
                                 : new_buffer(index_type(), DIMS(count, 2), output_layout());
    for (int64_t i = 0, reached = random_below(length / 8 + 1); i < count; i++) {
        const int64_t begin = ordered ? reached : random_below(length + 1);
        const int64_t wanted = begin + random_below(2 * typical + 1);
        reached = wanted < length ? wanted : length;
        const bool none = !adjoin && one_in(10);
        set(&ranges, 2 * i, none ? -1 : (double)begin);
        set(&ranges, 2 * i + 1, none ? -1 : (double)reached);
    }
    return ranges;
}

static segmented random_case(void) {
    const operation_id ids[] = {SUM_REAL, SUM_LOG, SUM_MAX, SUM_MIN};
    const pattern patterns[] = {NORMAL, SPREAD,     OFFSET,   TIED,
                                MASKED, ALL_MASKED, WITH_NAN, INFINITE};
    segmented c = {(dioid_semiring)random_below(4), .accumulate = one_in(3)};
    c.op = find_operation(ids[c.semiring]);
    const dims shape = random_dims(4, random_budget(1000) / 2);
    c.axis = (int)random_below(shape.rank);
    const pattern values = patterns[random_below(c.semiring == DIOID_REAL ? 4 : COUNT(patterns))];
    c.x = trial_input((trial){c.op, shape, c.axis, values, any_layout()});
    c.ranges = random_ranges(shape.size[c.axis]);
    const dims reduced = dims_resized(shape, c.axis, c.ranges.view.shape[0]);
    c.reduced = random_buffer(reduced, output_layout());
    c.along = lines_along(shape, c.axis);
    c.results = lines_along(reduced, c.axis);
    describe("%s of %s along %d, pattern %d", c.op->name, dims_text(shape), c.axis, values);
    return c;
}

/* Copies the terms of one segment of one line to `terms`, and returns the segment's length. */
static int64_t read_segment(const segmented *c, int64_t line, int64_t segment, wide *terms,
                            int64_t *begin) {
    *begin = (int64_t)get(&c->ranges, 2 * segment);
    const int64_t length = (int64_t)get(&c->ranges, 2 * segment + 1) - *begin;
    for (int64_t i = 0; i < length; i++)
        terms[i] = get(&c->x, flat_index(c->along, line, *begin + i));
    return length;
}

static void copy_bits(const buffer *to, const buffer *from) {
    for (int64_t i = 0; i < to->count; i++)
        set_bits(to, i, get_bits(from, i));
}

RANDOM_TEST(each_range_is_summed_by_itself, scaled(400, 24)) {
    segmented c = random_case();
    const bool locates = c.semiring >= DIOID_MAX && !c.accumulate && one_in(2);
    buffer where = new_buffer(index_type(), dims_of(&c.reduced.view), output_layout());
    buffer outs[] = {buffer_like(&c.reduced), buffer_like(&c.reduced)};
    for (int i = 0; i < 2; i++) {
        copy_bits(&outs[i], &c.reduced);
        OK(dioid_segment_sum(ctx, c.semiring, &c.x.view, c.axis, &c.ranges.view, &outs[i].view,
                             locates ? &where.view : NULL, accumulating(c.accumulate)));
        OK(dioid_set_num_threads(ctx, 1));
    }
    expect_same_bits(&outs[0], &outs[1]);
    wide *terms = allocate(c.along.length + 1, sizeof *terms);
    for (int64_t line = 0; line < c.results.count; line++) {
        for (int64_t segment = 0, begin; segment < c.results.length; segment++) {
            const int64_t at = flat_index(c.results, line, segment);
            const int64_t length = read_segment(&c, line, segment, terms, &begin);
            terms[length] = get(&c.reduced, at);
            bounded wanted;
            const int64_t winner = reference_forward(c.op, terms, length + c.accumulate, &wanted);
            expect_near("out", at, get(&outs[0], at), wanted.value, wanted.tolerance);
            if (locates)
                expect_near("where", at, get(&where, at), winner < 0 ? -1 : begin + winner, 0);
        }
    }
    free(terms);
    FREE(&c.x, &c.ranges, &c.reduced, &where, &outs[0], &outs[1]);
}

/* Each addition to a gradient rounds once more. */
static void add_gradients(const segmented *c, int64_t line, bounded *sums) {
    wide *terms = allocate(c->along.length, sizeof *terms);
    bounded *own = allocate(c->along.length, sizeof *own);
    for (int64_t segment = 0, begin; segment < c->results.length; segment++) {
        const int64_t length = read_segment(c, line, segment, terms, &begin);
        const wide upstream = get(&c->reduced, flat_index(c->results, line, segment));
        reference_backward(c->op, terms, length, &upstream, own);
        for (int64_t i = 0; i < length; i++) {
            bounded *sum = &sums[begin + i];
            sum->tolerance +=
                own[i].tolerance + epsilon() * (fabsl(sum->value) + fabsl(own[i].value));
            sum->value += own[i].value;
        }
    }
    free(terms);
    free(own);
}

RANDOM_TEST(gradients_of_overlapping_ranges_add_up, scaled(400, 24)) {
    segmented c = random_case();
    buffer old = random_buffer(dims_of(&c.x.view), output_layout());
    buffer gradients[] = {buffer_like(&old), buffer_like(&old)};
    for (int i = 0; i < 2; i++) {
        copy_bits(&gradients[i], &old);
        OK(dioid_segment_sum_backward(ctx, c.semiring, c.semiring || i ? &c.x.view : NULL, c.axis,
                                      &c.ranges.view, &c.reduced.view, &gradients[i].view,
                                      accumulating(c.accumulate)));
        OK(dioid_set_num_threads(ctx, 1));
    }
    expect_same_bits(&gradients[0], &gradients[1]);
    bounded *sums = allocate(c.along.length, sizeof *sums);
    for (int64_t line = 0; line < c.along.count; line++) {
        for (int64_t i = 0; i < c.along.length; i++)
            sums[i] = (bounded){c.accumulate ? get(&old, flat_index(c.along, line, i)) : 0};
        add_gradients(&c, line, sums);
        for (int64_t i = 0; i < c.along.length; i++) {
            const int64_t at = flat_index(c.along, line, i);
            expect_near("grad_x", at, get(&gradients[0], at), sums[i].value, sums[i].tolerance);
        }
    }
    free(sums);
    FREE(&c.x, &c.ranges, &c.reduced, &old, &gradients[0], &gradients[1]);
}

TEST(bad_ranges_are_refused) {
    buffer x = random_buffer(DIMS(5), DENSE), out = new_buffer(dtype, DIMS(2), DENSE);
    buffer ranges = buffer_of(DIOID_I64, DIMS(2, 2), (double[]){9, 9, 0, 5});
    buffer where = new_buffer(DIOID_I64, DIMS(2), DENSE);
    const dioid_tensor *r = &ranges.view, *z = &out.view;
    REFUSED(dioid_segment_sum(ctx, DIOID_KL, &x.view, 0, r, z, NULL, 0), ARGUMENT,
            "semiring is kl");
    REFUSED(dioid_segment_sum(ctx, DIOID_LOG, &x.view, 0, r, z, &where.view, 0), ARGUMENT, "where");
    REFUSED(dioid_segment_sum(ctx, DIOID_LOG, &x.view, 0, &where.view, z, NULL, 0), SHAPE,
            "[n, 2]");
    REFUSED(dioid_segment_sum(ctx, DIOID_LOG, z, 0, r, &x.view, NULL, 0), SHAPE, "should have [2]");
    REFUSED(dioid_segment_sum_backward(ctx, DIOID_LOG, NULL, 0, r, z, &x.view, 0), ARGUMENT,
            "x is NULL");
    const double bad[][2] = {{0, 6}, {-1, 2}, {3, 2}};
    for (int i = 0; i < COUNT(bad); i++) {
        set(&ranges, 2, bad[i][0]), set(&ranges, 3, bad[i][1]);
        REFUSED(dioid_segment_sum(ctx, DIOID_REAL, &x.view, 0, r, z, NULL, 0), INDEX, "range 1 is");
    }
    expect_untouched(&out);
    FREE(&x, &out, &ranges, &where);
}

TEST(one_bad_offset_among_many_is_refused) {
    enum { RANGES = 70 };
    buffer x = random_buffer(DIMS(RANGES), DENSE), out = new_buffer(dtype, DIMS(RANGES), DENSE);
    for (int bad = 0; bad < 4 * RANGES; bad++) {
        buffer offsets = new_offsets(bad % 2 ? DIOID_I32 : DIOID_I64, RANGES);
        for (int i = 0; i < RANGES; i++)
            set(&offsets, 2 * i + 1, i + 1);
        set(&offsets, 0, 0);
        set(&offsets, bad / 4 * 2 + 1, bad & 2 ? INT32_MIN : RANGES + 1);
        REFUSED(dioid_segment_sum(ctx, DIOID_LOG, &x.view, 0, &offsets.view, &out.view, NULL, 0),
                INDEX, "does not fit");
        FREE(&offsets);
    }
    expect_untouched(&out);
    FREE(&x, &out);
}

GROUP_OF(segments, IN_BOTH_PRECISIONS(each_range_is_summed_by_itself),
         IN_BOTH_PRECISIONS(gradients_of_overlapping_ranges_add_up), ONCE(bad_ranges_are_refused),
         ONCE(one_bad_offset_among_many_is_refused));
