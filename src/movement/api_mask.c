/* Counting, packing, selecting, scattering and filling by a mask. */
#include "movement/masks.h"
#include "tensor/overlap.h"

/* Checks that `mask` has an entry for each element of `full`, and gives it to `m`. m->mask may
 * point to `view`, the broadcast mask, which has to outlive it. */
static dioid_status check_mask(dioid_context *ctx, argument *mask, const argument *full,
                               uint32_t flags, dioid_tensor *view, masking *m) {
    m->is_packed = flags & DIOID_PACKED_MASK;
    m->mask = m->is_packed ? mask->tensor : view;
    if (m->is_packed)
        return dio_check_packed_mask(ctx, mask, full);
    const extents shape = shape_without(full->tensor, NO_AXIS);
    TRY(dio_check_mask(ctx, mask));
    TRY(dio_check_broadcasts(ctx, mask, &shape));
    *view = dio_stretched(mask->tensor, &shape);
    return DIOID_OK;
}

static dioid_status check_like(dioid_context *ctx, argument *a, const argument *like) {
    TRY(dio_check_elements(ctx, a, like));
    return dio_check_shape(ctx, a, like, NO_AXIS, NO_AXIS);
}

dioid_status dioid_mask_count(dioid_context *ctx, const dioid_tensor *mask, int64_t *count,
                              uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    TRY(dio_check_mask(ctx, &(argument){"mask", mask}));
    if (!count)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "count is NULL");
    return dio_count_true(ctx, mask, count);
}

dioid_status dioid_mask_pack(dioid_context *ctx, const dioid_tensor *mask, const dioid_tensor *out,
                             int64_t *count, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    argument input = {"mask", mask}, words = {"out", out};
    TRY(dio_check_mask(ctx, &input));
    TRY(dio_check_packed_mask(ctx, &words, &input));
    TRY(dio_check_overlap(ctx, &words, 1, &input, 1, false));
    return dio_pack_mask(ctx, mask, out, count);
}

dioid_status dioid_mask_positions(dioid_context *ctx, const dioid_tensor *mask,
                                  const dioid_tensor *out, int64_t *count, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    argument input = {"mask", mask}, list = {"out", out};
    TRY(dio_check_mask(ctx, &input));
    TRY(dio_check_indices(ctx, &list, input.count));
    TRY(dio_check_overlap(ctx, &list, 1, &input, 1, false));
    return dio_mask(ctx, &(masking){POSITIONS, copy_of(out->dtype), mask, .list = &list}, count);
}

dioid_status dioid_masked_select(dioid_context *ctx, const dioid_tensor *x,
                                 const dioid_tensor *mask, const dioid_tensor *out, int64_t *count,
                                 uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_PACKED_MASK);
    argument inputs[] = {{"x", x}, {"mask", mask}}, list = {"out", out};
    dioid_tensor truth;
    masking m = {SELECT, .x = x, .list = &list};
    TRY(dio_check_elements(ctx, &inputs[0], NULL));
    TRY(check_mask(ctx, &inputs[1], &inputs[0], flags, &truth, &m));
    TRY(dio_check_elements(ctx, &list, &inputs[0]));
    TRY(dio_check_overlap(ctx, &list, 1, inputs, 2, false));
    m.how = copy_of(x->dtype);
    return dio_mask(ctx, &m, count);
}

dioid_status dioid_masked_select_backward(dioid_context *ctx, const dioid_tensor *mask,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                          uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE | DIOID_PACKED_MASK);
    argument inputs[] = {{"grad_out", grad_out}, {"mask", mask}}, output = {"grad_x", grad_x};
    dioid_tensor truth;
    masking m = {EXPAND, .out = grad_x, .list = &inputs[0]};
    TRY(dio_check_elements(ctx, &output, NULL));
    TRY(dio_check_transfer(ctx, &output, flags & DIOID_ACCUMULATE, 1, &m.how));
    TRY(check_mask(ctx, &inputs[1], &output, flags, &truth, &m));
    TRY(dio_check_elements(ctx, &inputs[0], &output));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    return dio_mask(ctx, &m, NULL);
}

/* The checks that scatters and fills share. `truth` has to outlive `m`. */
static dioid_status check_replacement(dioid_context *ctx, argument *x, argument *mask,
                                      argument *out, uint32_t flags, dioid_tensor *truth,
                                      masking *m) {
    TRY(dio_check_elements(ctx, x, NULL));
    TRY(dio_check_transfer(ctx, x, flags & DIOID_ACCUMULATE, 1, &m->how));
    TRY(check_mask(ctx, mask, x, flags, truth, m));
    TRY(check_like(ctx, out, x));
    m->x = x->tensor;
    m->out = out->tensor;
    if (m->is_packed) /* a word is read long after the element at its place is written */
        TRY(dio_check_overlap(ctx, out, 1, mask, 1, false));
    return dio_check_overlap(ctx, out, 1, (argument[]){*x, *mask}, 2, true);
}

dioid_status dioid_masked_scatter(dioid_context *ctx, const dioid_tensor *x,
                                  const dioid_tensor *mask, const dioid_tensor *source,
                                  const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_PACKED_MASK);
    argument input = {"x", x}, list = {"source", source}, output = {"out", out};
    dioid_tensor truth;
    masking m = {EXPAND, .list = &list};
    TRY(check_replacement(ctx, &input, &(argument){"mask", mask}, &output, flags, &truth, &m));
    TRY(dio_check_elements(ctx, &list, &input));
    TRY(dio_check_overlap(ctx, &output, 1, &list, 1, false));
    return dio_mask(ctx, &m, NULL);
}

dioid_status dioid_masked_scatter_backward(dioid_context *ctx, const dioid_tensor *mask,
                                           const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                           const dioid_tensor *grad_source, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE | DIOID_PACKED_MASK);
    argument inputs[] = {{"grad_out", grad_out}, {"mask", mask}, {"grad_x", grad_x}};
    argument list = {"grad_source", grad_source};
    dioid_tensor truth;
    masking fill = {FILL};
    if (grad_x) {
        TRY(check_replacement(ctx, &inputs[0], &inputs[1], &inputs[2], flags, &truth, &fill));
    } else {
        TRY(dio_check_elements(ctx, &inputs[0], NULL));
        TRY(dio_check_transfer(ctx, &inputs[0], flags & DIOID_ACCUMULATE, 1, &fill.how));
        TRY(check_mask(ctx, &inputs[1], &inputs[0], flags, &truth, &fill));
    }
    if (grad_source) {
        TRY(dio_check_elements(ctx, &list, &inputs[0]));
        TRY(dio_check_overlap(ctx, &list, 1, inputs, 3, false));
        TRY(dio_mask(ctx,
                     &(masking){SELECT, fill.how, fill.mask, grad_out, NULL, &list, !fill.how.adds,
                                .is_packed = fill.is_packed},
                     NULL));
    }
    return grad_x ? dio_mask(ctx, &fill, NULL) : DIOID_OK;
}

dioid_status dioid_masked_fill(dioid_context *ctx, const dioid_tensor *x, const dioid_tensor *mask,
                               const dioid_tensor *value, const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_PACKED_MASK);
    argument input = {"x", x};
    dioid_tensor truth;
    masking m = {FILL};
    TRY(check_replacement(ctx, &input, &(argument){"mask", mask}, &(argument){"out", out}, flags,
                          &truth, &m));
    TRY(dio_check_value(ctx, (argument){"value", value}, &input, &m.value));
    return dio_mask(ctx, &m, NULL);
}

dioid_status dioid_masked_fill_backward(dioid_context *ctx, const dioid_tensor *mask,
                                        const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                        uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE | DIOID_PACKED_MASK);
    dioid_tensor truth;
    masking m = {FILL};
    TRY(check_replacement(ctx, &(argument){"grad_out", grad_out}, &(argument){"mask", mask},
                          &(argument){"grad_x", grad_x}, flags, &truth, &m));
    return dio_mask(ctx, &m, NULL);
}
