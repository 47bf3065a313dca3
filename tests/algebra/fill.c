/* Fills, and the conversion of scores to elements. */
#include "algebra_reference.h"
#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

static dims random_shape(void) {
    return random_dims(DIOID_MAX_RANK - 1, one_in(scaled(10, 99)) ? 20000 : 200);
}

RANDOM_TEST(fills_write_whole_elements, scaled(900, 36)) {
    const dioid_semiring semiring = (dioid_semiring)(round % 9);
    const dioid_identity value = (dioid_identity)random_below(2);
    const dims shape = random_shape(),
               full = with_component_axis(shape, semiring, random_below(10));
    const bool in_place = one_in(3), masked = !one_in(4), accumulate = !in_place && one_in(2);
    describe("%s of %s", dioid_semiring_name(semiring), dims_text(full));
    dims mask_shape = shape;
    buffer mask = random_mask(&mask_shape);
    buffer x = random_buffer(full, in_place ? STRIDED : any_layout());
    buffer out = new_buffer(dtype, full, output_layout()),
           gradient = random_buffer(full, output_layout());
    double *given = get_all(&x), *old = get_all(&gradient);
    const buffer *result = in_place ? &x : &out;

    OK(dioid_fill_backward(ctx, semiring, masked ? &mask.view : NULL, &x.view, &gradient.view,
                           accumulate ? DIOID_ACCUMULATE : 0));
    OK(dioid_fill(ctx, semiring, value, masked || one_in(2) ? &x.view : NULL,
                  masked ? &mask.view : NULL, &result->view, 0));
    for (int64_t j = 0, count = dims_product(shape, 0, shape.rank); j < x.count; j++) {
        const bool filled =
            !masked || get(&mask, broadcast_index(mask_shape, shape, j % count)) != 0;
        expect_near("out", j, get(result, j),
                    filled ? identity_of(semiring, value, j / count) : given[j], 0);
        expect_near("grad_x", j, get(&gradient, j),
                    rounded((filled ? 0 : given[j]) + (accumulate ? old[j] : 0)), 0);
    }
    free(given);
    free(old);
    FREE(&mask, &x, &out, &gradient);
}

RANDOM_TEST(conversion_appends_the_one, scaled(900, 36)) {
    const dioid_semiring semiring = (dioid_semiring)(round % 9);
    const dims shape = random_shape(),
               full = with_component_axis(shape, semiring, 1 + random_below(9));
    const dims given = semiring < DIOID_KBEST || one_in(2)
                           ? shape
                           : dims_resized(full, 0, random_below(full.size[0] + 1));
    const bool accumulate = one_in(3);
    describe("%s of %s", dioid_semiring_name(semiring), dims_text(given));
    buffer scores = random_buffer(given, any_layout()),
           gradient = random_buffer(given, output_layout());
    buffer out = new_buffer(dtype, full, output_layout()),
           upstream = random_buffer(full, any_layout());
    double *old = get_all(&gradient);
    OK(dioid_convert(ctx, semiring, &scores.view, &out.view, 0));
    OK(dioid_convert_backward(ctx, semiring, &upstream.view, &gradient.view,
                              accumulate ? DIOID_ACCUMULATE : 0));
    for (int64_t j = 0, count = dims_product(shape, 0, shape.rank); j < out.count; j++)
        expect_near(
            "out", j, get(&out, j),
            j < scores.count ? get(&scores, j) : identity_of(semiring, DIOID_ONE, j / count), 0);
    for (int64_t j = 0; j < gradient.count; j++)
        expect_near("grad_scores", j, get(&gradient, j),
                    rounded(get(&upstream, j) + (accumulate ? old[j] : 0)), 0);
    free(old);
    FREE(&scores, &gradient, &out, &upstream);
}

TEST(bad_fills_are_refused) {
    buffer x = random_buffer(DIMS(2, 4), DENSE), more = random_buffer(DIMS(3, 4), DENSE);
    buffer out = buffer_like(&x), indices = new_buffer(DIOID_I32, DIMS(4), DENSE);
    const dioid_tensor *z = &out.view;
    REFUSED(dioid_fill(ctx, DIOID_LOG, 2, NULL, NULL, z, 0), ARGUMENT, "value is 2");
    REFUSED(dioid_fill(ctx, DIOID_KL, DIOID_ONE, NULL, NULL, z, 0), SHAPE, "its 3 components");
    REFUSED(dioid_fill(ctx, DIOID_LOG, DIOID_ONE, NULL, &x.view, z, 0), ARGUMENT, "x is NULL");
    REFUSED(dioid_fill(ctx, DIOID_LOG, DIOID_ONE, &x.view, &indices.view, z, 0), DTYPE,
            "mask is int32");
    REFUSED(dioid_fill(ctx, DIOID_LOG, DIOID_ONE, &x.view, &more.view, z, 0), SHAPE,
            "broadcast to [2, 4]");
    REFUSED(dioid_fill(ctx, DIOID_ENTROPY, DIOID_ONE, &x.view, &x.view, z, 0), SHAPE,
            "broadcast to [4]");
    REFUSED(dioid_fill(ctx, DIOID_LOG, DIOID_ONE, NULL, NULL, z, DIOID_ACCUMULATE), ARGUMENT,
            "flags");
    REFUSED(dioid_convert(ctx, DIOID_ENTROPY, &more.view, z, 0), SHAPE, "more components");
    REFUSED(dioid_convert(ctx, DIOID_LOG, &more.view, z, 0), SHAPE, "should have [2, 4]");
    REFUSED(dioid_convert(ctx, DIOID_LOG, z, z, 0), OVERLAP, "scores");
    expect_untouched(&out);
    FREE(&x, &more, &out, &indices);
}

GROUP_OF(fill, IN_BOTH_PRECISIONS(fills_write_whole_elements),
         IN_BOTH_PRECISIONS(conversion_appends_the_one), IN_BOTH_PRECISIONS(bad_fills_are_refused));
