/* Counting, packing, selecting, scattering and filling by a mask. */
#include "moving.h"

typedef struct masked {
    int32_t type;
    bool added;
    dims shape;
    buffer mask;
    int64_t *positions, count; /* of the true entries */
} masked;

static masked random_case(bool added) {
    masked c = {element_type(added), added, random_dims(DIOID_MAX_RANK, random_budget(300))};
    c.shape.rank = one_in(40) ? 0 : c.shape.rank;
    dims own = c.shape;
    c.mask = random_mask(&own);
    const int64_t all = dims_product(c.shape, 0, c.shape.rank);
    c.positions = allocate(all, sizeof *c.positions);
    for (int64_t i = 0; i < all; i++) {
        if (get(&c.mask, broadcast_index(own, c.shape, i)) != 0)
            c.positions[c.count++] = i;
    }
    describe("dtype %d, %s, %ld true", c.type, dims_text(c.shape), (long)c.count);
    return c;
}

/* Packs the case's mask, into a list that may be longer than it needs. */
static buffer packed(const masked *c) {
    const int64_t all = dims_product(c->shape, 0, c->shape.rank), words = (all + 63) / 64;
    buffer out = random_elements(DIOID_I64, one_in(2) ? DIMS(words) : DIMS(words / 3 + 1, 3),
                                 output_layout(), false);
    uint64_t *wanted = bits_of(&out);
    memset(wanted, 0, (size_t)words * sizeof *wanted);
    for (int64_t i = 0; i < c->count; i++)
        wanted[c->positions[i] / 64] |= (uint64_t)1 << c->positions[i] % 64;
    dioid_tensor whole;
    int64_t count = -1;
    OK(dioid_tensor_broadcast(ctx, &c->mask.view, c->shape.rank, c->shape.size, &whole));
    OK(dioid_mask_pack(ctx, &whole, &out.view, &count, 0));
    assert_int_equal(count, c->count);
    expect_bits("words", &out, wanted);
    return out;
}

/* Sometimes replaces the case's mask by its words, with noise in the last one's spare bits. Returns
 * the flag that says which. */
static uint32_t maybe_pack(masked *c) {
    if (!one_in(3))
        return 0;
    const buffer words = packed(c);
    const int64_t all = dims_product(c->shape, 0, c->shape.rank);
    if (all % 64)
        set_bits(&words, all / 64, get_bits(&words, all / 64) | random_bits() << all % 64);
    FREE(&c->mask);
    c->mask = words;
    return DIOID_PACKED_MASK;
}

static void end_case(masked *c) {
    free(c->positions);
    FREE(&c->mask);
}

static buffer full(const masked *c, layout l) {
    return random_elements(c->type, c->shape, l, c->added);
}

/* A tensor for the selected elements. It is often exactly long enough, so that an access past the
 * last one hits the guard page. */
static buffer list(const masked *c, int32_t type, layout l) {
    const dims shape = one_in(2)   ? DIMS(c->count)
                       : one_in(2) ? DIMS(c->count / 7 + 1, 7)
                                   : c->shape;
    return random_elements(type, shape, l, c->added);
}

RANDOM_TEST(selection_keeps_the_row_major_order, scaled(500, 25)) {
    masked c = random_case(false);
    buffer x = full(&c, any_layout()), out = list(&c, c.type, output_layout());
    buffer positions = list(&c, index_type(), output_layout());
    uint64_t *values = bits_of(&out), *numbers = bits_of(&positions);
    for (int64_t i = 0; i < c.count; i++) {
        values[i] = get_bits(&x, c.positions[i]);
        numbers[i] = (uint64_t)c.positions[i];
    }
    dioid_tensor whole;
    int64_t counts[] = {-1, -1, -1};
    OK(dioid_tensor_broadcast(ctx, &c.mask.view, c.shape.rank, c.shape.size, &whole));
    OK(dioid_mask_count(ctx, &whole, &counts[0], 0));
    OK(dioid_mask_positions(ctx, &whole, &positions.view, &counts[1], 0));
    const uint32_t flags = maybe_pack(&c);
    OK(dioid_masked_select(ctx, &x.view, &c.mask.view, &out.view, &counts[2], flags));
    for (int i = 0; i < COUNT(counts); i++)
        assert_int_equal(counts[i], c.count);
    expect_bits("out", &out, values);
    expect_bits("positions", &positions, numbers);
    FREE(&x, &out, &positions);
    end_case(&c);
}

RANDOM_TEST(scatters_and_fills_replace_the_true_entries, scaled(700, 35)) {
    masked c = random_case(false);
    const uint32_t flags = maybe_pack(&c);
    const bool in_place = one_in(3), fills = one_in(2), has_value = !one_in(4);
    buffer x = full(&c, in_place ? output_layout() : any_layout());
    buffer out = full(&c, output_layout()), source = list(&c, c.type, any_layout());
    buffer value = random_elements(c.type, (dims){0}, DENSE, false);
    const buffer *result = in_place ? &x : &out;
    uint64_t *wanted = bits_of(&x);
    for (int64_t i = 0; i < c.count; i++)
        wanted[c.positions[i]] = !fills ? get_bits(&source, i) : has_value * get_bits(&value, 0);
    OK(fills
           ? dioid_masked_fill(ctx, &x.view, &c.mask.view, has_value ? &value.view : NULL,
                               &result->view, flags)
           : dioid_masked_scatter(ctx, &x.view, &c.mask.view, &source.view, &result->view, flags));
    expect_bits("out", result, wanted);
    FREE(&x, &out, &source, &value);
    end_case(&c);
}

/* Expects `b` to hold `gradient`, added to `old` if the case accumulates. Frees both arrays. */
static void expect_gradient(const masked *c, const buffer *b, uint64_t *old, uint64_t *gradient) {
    for (int64_t i = 0; i < b->count; i++)
        old[i] = moved(c->added, old[i], 1, gradient[i]);
    free(gradient);
    expect_bits("gradient", b, old);
}

RANDOM_TEST(gradients_go_back_the_same_way, scaled(300, 15)) {
    masked c = random_case(one_in(2));
    const uint32_t flags = accumulating(c.added) | maybe_pack(&c);
    buffer upstream = full(&c, any_layout()), grad_x = full(&c, output_layout());
    buffer selected = list(&c, c.type, any_layout());
    buffer grad_source = list(&c, c.type, output_layout());

    uint64_t *old = bits_of(&grad_x), *gradient = zero_bits(&grad_x);
    for (int64_t i = 0; i < c.count; i++)
        gradient[c.positions[i]] = get_bits(&selected, i);
    OK(dioid_masked_select_backward(ctx, &c.mask.view, &selected.view, &grad_x.view, flags));
    expect_gradient(&c, &grad_x, old, gradient);

    uint64_t *old_list = bits_of(&grad_source), *listed = zero_bits(&grad_source);
    old = bits_of(&grad_x), gradient = bits_of(&upstream);
    for (int64_t i = 0; i < c.count; i++) {
        listed[i] = gradient[c.positions[i]];
        gradient[c.positions[i]] = 0;
    }
    const bool together = one_in(2);
    OK(dioid_masked_scatter_backward(ctx, &c.mask.view, &upstream.view,
                                     together ? &grad_x.view : NULL, &grad_source.view, flags));
    if (!together)
        OK(dioid_masked_fill_backward(ctx, &c.mask.view, &upstream.view, &grad_x.view, flags));
    expect_gradient(&c, &grad_x, old, gradient);
    expect_gradient(&c, &grad_source, old_list, listed);
    FREE(&upstream, &grad_x, &selected, &grad_source);
    end_case(&c);
}

/* A count or position that was held in a float32 would go wrong past 2^24. */
TEST(selections_pass_two_to_the_24th) {
    if (slow_machine)
        skip();
    const int64_t all = (1 << 24) + (1 << 21) + 3, kept = all - all / 64;
    uint8_t *truth = allocate(all, 1);
    int32_t *numbers = allocate(all, 4), *chosen = allocate(kept, 4), *back = allocate(all, 4);
    for (int32_t i = 0; i < all; i++)
        truth[i] = i % 64 != 63, numbers[i] = i;
    const dioid_tensor mask = {truth, DIOID_U8, 1, {all}, {1}},
                       x = {numbers, DIOID_I32, 1, {all}, {1}},
                       out = {chosen, DIOID_I32, 1, {kept}, {1}},
                       spread = {back, DIOID_I32, 1, {all}, {1}};
    for (int threads = 1; threads <= 2; threads++) {
        OK(dioid_set_num_threads(ctx, threads));
        memset(chosen, 0, (size_t)kept * 4);
        memset(back, 0, (size_t)all * 4);
        OK(dioid_masked_select(ctx, &x, &mask, &out, NULL, 0));
        OK(dioid_masked_scatter(ctx, &spread, &mask, &out, &spread, 0));
        for (int32_t i = 0; i < all; i++) {
            if (back[i] != truth[i] * i || (truth[i] && chosen[i - i / 64] != i))
                fail_case("entry %d is lost", i);
        }
    }
    free(truth), free(numbers), free(chosen), free(back);
}

TEST(a_huge_broadcast_mask_that_is_false_selects_nothing_at_once) {
    const dioid_tensor zeros = {&(uint8_t){0}, DIOID_U8, 1, {(int64_t)1 << 60}, {0}};
    buffer out = new_buffer(DIOID_U8, DIMS(3), DENSE);
    for (int threads = 1; threads <= 2; threads++) {
        int64_t count = -1;
        OK(dioid_set_num_threads(ctx, threads));
        OK(dioid_masked_select(ctx, &zeros, &zeros, &out.view, &count, 0));
        assert_int_equal(count, 0);
    }
    expect_untouched(&out);
    FREE(&out);
}

TEST(bad_masks_are_refused) {
    buffer x = random_elements(dtype, DIMS(2, 3), DENSE, true), out = buffer_like(&x);
    buffer mask = buffer_of(DIOID_U8, DIMS(3), (double[]){1, 0, 1});
    buffer few = new_buffer(dtype, DIMS(3), DENSE), ints = new_buffer(DIOID_I32, DIMS(2, 3), DENSE);
    const dioid_tensor *m = &mask.view, *z = &out.view;
    int64_t count = -7;
    REFUSED(dioid_masked_select(ctx, &x.view, m, &few.view, &count, 0), SHAPE,
            "out has 3 elements, but the mask selects 4");
    REFUSED(dioid_masked_scatter(ctx, &x.view, m, &few.view, z, 0), SHAPE, "source has 3");
    REFUSED(dioid_masked_scatter_backward(ctx, m, &x.view, z, &few.view, 0), SHAPE, "grad_source");
    REFUSED(dioid_masked_select(ctx, &x.view, &ints.view, z, NULL, 0), DTYPE, "mask is int32");
    REFUSED(dioid_masked_select(ctx, &x.view, m, &ints.view, NULL, 0), DTYPE, "out is int32");
    REFUSED(dioid_masked_select(ctx, &few.view, &x.view, z, NULL, 0), SHAPE, "broadcast to [3]");
    REFUSED(dioid_masked_select(ctx, z, m, z, NULL, 0), OVERLAP, "out");
    REFUSED(dioid_masked_scatter(ctx, &x.view, m, z, z, 0), OVERLAP, "source");
    REFUSED(dioid_masked_fill(ctx, &x.view, m, &few.view, z, 0), SHAPE, "not one element");
    REFUSED(dioid_masked_fill_backward(ctx, m, &ints.view, &ints.view, DIOID_ACCUMULATE), DTYPE,
            "not float32");
    REFUSED(dioid_mask_count(ctx, m, NULL, 0), ARGUMENT, "count is NULL");

    buffer words = new_buffer(DIOID_I64, DIMS(100), DENSE);
    const dioid_tensor one_word = {words.view.data, DIOID_I64},
                       many = {mask.view.data, DIOID_U8, 1, {65}, {0}};
    REFUSED(dioid_mask_pack(ctx, m, &ints.view, &count, 0), DTYPE, "out is int32");
    REFUSED(dioid_mask_pack(ctx, &many, &one_word, &count, 0), SHAPE, "65 entries of mask need 2");
    REFUSED(dioid_masked_select(ctx, &x.view, m, z, &count, DIOID_PACKED_MASK), DTYPE,
            "mask is uint8, but a packed mask is int64");
    REFUSED(dioid_masked_select(ctx, &many, &one_word, m, &count, DIOID_PACKED_MASK), SHAPE,
            "65 entries of x need 2");
    REFUSED(dioid_masked_fill(ctx, &words.view, &words.view, NULL, &words.view, DIOID_PACKED_MASK),
            OVERLAP, "mask");
    const dioid_tensor all_true = {&(int64_t){-1}, DIOID_I64};
    REFUSED(dioid_masked_select(ctx, &x.view, &all_true, &few.view, &count, DIOID_PACKED_MASK),
            SHAPE, "out has 3 elements, but the mask selects 6");

    const dioid_tensor absurd = {mask.view.data, DIOID_U8, 2, {(int64_t)1 << 50, 3}, {0, 1}};
    REFUSED(dioid_mask_positions(ctx, &absurd, &ints.view, &count, 0), OVERFLOW, "out is int32");
    OK(dioid_set_num_threads(ctx, 2));
    REFUSED(dioid_masked_select(ctx, &absurd, m, &(dioid_tensor){z->data, DIOID_U8}, &count, 0),
            SHAPE, "selects 2251799813685248");
    assert_int_equal(count, -7);
    expect_untouched(&out);
    expect_untouched(&few);
    expect_untouched(&ints);
    expect_untouched(&words);
    FREE(&x, &out, &mask, &few, &ints, &words);
}

GROUP_OF(masks, IN_BOTH_PRECISIONS(selection_keeps_the_row_major_order),
         IN_BOTH_PRECISIONS(scatters_and_fills_replace_the_true_entries),
         IN_BOTH_PRECISIONS(gradients_go_back_the_same_way), ONCE(selections_pass_two_to_the_24th),
         ONCE(a_huge_broadcast_mask_that_is_false_selects_nothing_at_once),
         ONCE(bad_masks_are_refused));
