/* Concatenation and padded stacking, and their inverses. */
#include "moving.h"

typedef struct joined {
    bool padded, added, lacks_axis;
    int32_t type;
    int axis;
    int64_t count;
    dims shape;   /* of the whole */
    dims *shapes; /* of the parts, with the rank of the whole */
    buffer whole, *parts;
    dioid_tensor *views;
} joined;

static joined random_case(bool splits, int64_t count) {
    joined c = {one_in(2), one_in(3), one_in(3), .count = count};
    c.type = element_type(c.added);
    c.shape = random_dims(DIOID_MAX_RANK, random_budget(400) / (count + 1) + 1);
    c.axis = (int)random_below(c.shape.rank);
    c.shapes = allocate(count, sizeof *c.shapes);
    c.parts = allocate(count, sizeof *c.parts);
    c.views = allocate(count, sizeof *c.views);
    const unsigned ragged = c.padded ? (unsigned)random_bits() : 0;
    const bool dense = one_in(3);
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++) {
        dims *own = &c.shapes[i];
        *own = c.shape;
        for (int axis = 0; axis < own->rank; axis++) {
            if (axis == c.axis || (ragged >> axis & 1 && one_in(2)))
                own->size[axis] = random_below(own->size[axis] + 1);
        }
        length += own->size[c.axis] = c.lacks_axis ? 1 : own->size[c.axis];
        c.parts[i] = random_elements(c.type, c.lacks_axis ? dims_without(*own, c.axis) : *own,
                                     dense    ? DENSE
                                     : splits ? output_layout()
                                              : any_layout(),
                                     c.added);
        c.views[i] = c.parts[i].view;
    }
    c.shape.size[c.axis] = length;
    c.whole = random_elements(c.type, c.shape,
                              dense    ? DENSE
                              : splits ? any_layout()
                                       : output_layout(),
                              c.added);
    describe("%ld parts of %s along %d", (long)count, dims_text(c.shape), c.axis);
    return c;
}

static void end_case(joined *c) {
    for (int64_t i = 0; i < c->count; i++)
        FREE(&c->parts[i]);
    FREE(&c->whole);
    free(c->shapes), free(c->parts), free(c->views);
}

/* Where an element of a part lies in a whole of that shape, if the part begins at `start`. */
static int64_t place_of(dims whole, dims part, int axis, int64_t start, int64_t element) {
    int64_t place = 0, stride = 1;
    for (int i = part.rank - 1; i >= 0; element /= part.size[i], stride *= whole.size[i--])
        place += (element % part.size[i] + (i == axis ? start : 0)) * stride;
    return place;
}

static int64_t random_count(int64_t round) {
    return round == 0 ? scaled(3000, 40) : random_below(9);
}

RANDOM_TEST(parts_land_in_their_places, scaled(700, 30)) {
    joined c = random_case(false, random_count(round));
    buffer value = random_elements(c.type, DIMS(1), DENSE, c.added);
    uint64_t *wanted = zero_bits(&c.whole);
    for (int64_t j = 0; j < c.whole.count; j++)
        wanted[j] = moved(c.added, get_bits(&c.whole, j), 1, get_bits(&value, 0));
    for (int64_t i = 0, start = 0; i < c.count; start += c.shapes[i++].size[c.axis]) {
        for (int64_t j = 0; j < c.parts[i].count; j++) {
            const int64_t at = place_of(c.shape, c.shapes[i], c.axis, start, j);
            wanted[at] = moved(c.added, get_bits(&c.whole, at), 1, get_bits(&c.parts[i], j));
        }
    }
    const uint32_t flags = accumulating(c.added);
    OK(c.padded ? dioid_stack_padded(ctx, c.views, NULL, c.count, c.axis, &value.view,
                                     &c.whole.view, NULL, flags)
                : dioid_concatenate(ctx, c.views, c.count, c.axis, &c.whole.view, flags));
    expect_bits("out", &c.whole, wanted);
    FREE(&value);
    end_case(&c);
}

RANDOM_TEST(parts_are_taken_from_their_places, scaled(500, 20)) {
    joined c = random_case(true, random_count(round));
    uint64_t **wanted = allocate(c.count, sizeof *wanted);
    for (int64_t i = 0, start = 0; i < c.count; start += c.shapes[i++].size[c.axis]) {
        wanted[i] = bits_of(&c.parts[i]);
        for (int64_t j = 0; j < c.parts[i].count; j++)
            wanted[i][j] =
                moved(c.added, wanted[i][j], 1,
                      get_bits(&c.whole, place_of(c.shape, c.shapes[i], c.axis, start, j)));
    }
    OK((c.padded ? dioid_unstack_padded : dioid_split)(ctx, &c.whole.view, c.axis - c.shape.rank,
                                                       c.views, c.count, accumulating(c.added)));
    for (int64_t i = 0; i < c.count; i++)
        expect_bits("part", &c.parts[i], wanted[i]);
    free(wanted);
    end_case(&c);
}

/* Returns a shape for the mask, in which some axes that need no padding have length 1. Those axes
 * are set to 1 in c->shapes too. */
static dims compact_shape(const joined *c) {
    dims shape = c->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool compact = axis != c->axis && one_in(2);
        for (int64_t i = 0; i < c->count; i++)
            compact &= c->shapes[i].size[axis] == shape.size[axis];
        for (int64_t i = 0; compact && i < c->count; i++)
            c->shapes[i].size[axis] = 1;
        shape.size[axis] = compact ? 1 : shape.size[axis];
    }
    return shape;
}

RANDOM_TEST(the_mask_marks_what_is_valid, scaled(400, 20)) {
    enum { MOST = 6 };
    joined c = random_case(false, random_below(MOST + 1));
    const dims shape = compact_shape(&c);
    buffer valid = new_buffer(one_in(2) ? DIOID_U8 : dtype, shape, output_layout());
    dioid_tensor masks[MOST] = {0};
    buffer own[MOST] = {0};
    double *wanted = allocate(valid.count, sizeof *wanted);
    const bool any = one_in(2);
    for (int64_t i = 0, start = 0; i < c.count; start += c.shapes[i++].size[c.axis]) {
        const dims share = c.lacks_axis ? dims_without(c.shapes[i], c.axis) : c.shapes[i];
        dims given = share;
        if (any && one_in(2)) {
            own[i] = random_mask(&given);
            masks[i] = own[i].view;
        }
        for (int64_t j = 0; j < dims_product(share, 0, share.rank); j++)
            wanted[place_of(shape, c.shapes[i], c.axis, start, j)] =
                !masks[i].dtype || get(&own[i], broadcast_index(given, share, j)) != 0;
    }
    OK(dioid_stack_padded(ctx, c.views, any ? masks : NULL, c.count, c.axis, NULL, &c.whole.view,
                          &valid.view, 0));
    for (int64_t j = 0; j < valid.count; j++)
        expect_near("out_mask", j, get(&valid, j), wanted[j], 0);
    for (int64_t i = 0; i < c.count; i++)
        FREE(&own[i]);
    free(wanted);
    FREE(&valid);
    end_case(&c);
}

/* A long row is copied in one of two ways, by where in a page the target lies against the source.
 */
TEST(a_long_row_is_copied_at_any_distance) {
    enum { LENGTH = 5003, APART = 2 * 4096, TOTAL = 2 * APART };
    static const uint8_t zeros[APART];
    for (int64_t past = 0; past <= 40; past++) {
        uint8_t *from = allocate(TOTAL, 1), *to = from + APART + past;
        for (int64_t i = 0; i < LENGTH; i++)
            from[i] = (uint8_t)(1 + random_below(255));
        OK(dioid_concatenate(ctx, &(dioid_tensor){from, DIOID_U8, 1, {LENGTH}, {1}}, 1, 0,
                             &(dioid_tensor){to, DIOID_U8, 1, {LENGTH}, {1}}, 0));
        assert_memory_equal(to, from, LENGTH);
        assert_memory_equal(from + LENGTH, zeros, (size_t)(APART + past - LENGTH));
        assert_memory_equal(to + LENGTH, zeros, (size_t)(APART - past - LENGTH));
        free(from);
    }
}

TEST(the_shape_of_a_whole_is_inferred) {
    const dioid_tensor parts[] = {{NULL, DIOID_U16, 2, {2, 5}}, {NULL, DIOID_U16, 2, {3, 4}}};
    dioid_tensor whole;
    OK(dioid_join_shape(ctx, parts, 2, 2, -2, &whole));
    assert_string_equal(dims_text(dims_of(&whole)), "5x5");
    OK(dioid_join_shape(ctx, parts, 2, 3, 1, &whole));
    assert_string_equal(dims_text(dims_of(&whole)), "3x2x5");
    assert_int_equal(whole.dtype, DIOID_U16);
    REFUSED(dioid_join_shape(ctx, parts, 0, 2, 0, &whole), ARGUMENT, "count is 0");
    REFUSED(dioid_join_shape(ctx, parts, 2, 4, 0, &whole), SHAPE, "parts[0] has rank 2");
    REFUSED(dioid_join_shape(ctx, parts, 2, 2, 2, &whole), AXIS, "axis is 2");
}

TEST(bad_parts_are_refused) {
    buffer a = random_elements(dtype, DIMS(2, 3), DENSE, true);
    buffer b = random_elements(dtype, DIMS(1, 2), DENSE, true);
    buffer out = new_buffer(dtype, DIMS(3, 3), DENSE),
           flat = new_buffer(DIOID_U8, DIMS(3, 1), DENSE);
    buffer valid = new_buffer(DIOID_U8, DIMS(3, 3), DENSE);
    const dioid_tensor *z = &out.view, parts[] = {a.view, b.view}, masks[] = {{0}, a.view};
    REFUSED(dioid_concatenate(ctx, parts, 2, 0, z, 0), SHAPE, "parts[1] has shape [1, 2]");
    REFUSED(dioid_concatenate(ctx, parts, 1, 0, z, 0), SHAPE, "length 3 along the axis");
    REFUSED(dioid_concatenate(ctx, parts, -1, 0, z, 0), ARGUMENT, "count is -1");
    REFUSED(dioid_concatenate(ctx, &valid.view, 1, 0, z, 0), DTYPE, "at parts[0]");
    REFUSED(dioid_concatenate(ctx, z, 1, 0, z, 0), OVERLAP, "at parts[0]");
    REFUSED(dioid_split(ctx, z, 0, (dioid_tensor[]){b.view, b.view}, 2, 0), OVERLAP,
            "parts[1] shares elements with parts[0]");
    REFUSED(dioid_stack_padded(ctx, parts, NULL, 2, 0, NULL, z, &flat.view, 0), SHAPE,
            "should have [3, 3]");
    REFUSED(dioid_stack_padded(ctx, parts, masks, 2, 0, NULL, z, &valid.view, 0), SHAPE,
            "broadcast to [1, 2], at masks[1]");
    REFUSED(dioid_stack_padded(ctx, parts, masks, 2, 0, NULL, z, NULL, 0), ARGUMENT, "out_mask");
    REFUSED(dioid_stack_padded(ctx, parts, NULL, 2, 0, NULL, z, &valid.view, DIOID_ACCUMULATE),
            ARGUMENT, "DIOID_ACCUMULATE");
    expect_untouched(&out);
    expect_untouched(&valid);
    FREE(&a, &b, &out, &flat, &valid);
}

GROUP_OF(join, IN_BOTH_PRECISIONS(parts_land_in_their_places),
         IN_BOTH_PRECISIONS(parts_are_taken_from_their_places),
         IN_BOTH_PRECISIONS(the_mask_marks_what_is_valid),
         ONCE(a_long_row_is_copied_at_any_distance), ONCE(the_shape_of_a_whole_is_inferred),
         ONCE(bad_parts_are_refused));
