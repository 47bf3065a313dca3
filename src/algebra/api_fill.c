/* Fills, and the conversion of scores to semiring elements. The backward pass of each is the
 * same operation on the gradient, filling with 0. */
#include "algebra/drivers.h"
#include "tensor/overlap.h"

static broadcast_op copying(const dioid_context *ctx, dioid_semiring semiring, dioid_identity value,
                            const dioid_tensor *out, bool layered, uint32_t flags) {
    broadcast_op op = {kernels_for(ctx, out->dtype),
                       semiring,
                       value == DIOID_ONE ? FILL_ONE : FILL_ZERO,
                       .shape = shape_without(out, layered ? 0 : NO_AXIS),
                       .axis = NO_AXIS,
                       .accumulate = flags & DIOID_ACCUMULATE};
    dio_set_elements(&op.of[RESULT], out, layered);
    return op;
}

/* `semiring` says which components the tensors have. What is filled in is the zero or the one
 * (`value`) of the semiring `of`, which in a backward pass is the real one. */
static dioid_status fill(dioid_context *ctx, dioid_semiring semiring, dioid_semiring of,
                         dioid_identity value, argument x, argument mask, argument out,
                         uint32_t flags) {
    TRY(dio_check_floats(ctx, &out, NULL));
    TRY(dio_check_components(ctx, semiring, &out));
    broadcast_op op = copying(ctx, of, value, out.tensor, has_components(semiring), flags);
    if (x.tensor || mask.tensor) {
        TRY(dio_check_floats(ctx, &x, &out));
        TRY(dio_check_shape(ctx, &out, &x, NO_AXIS, NO_AXIS));
    }
    if (mask.tensor) {
        TRY(dio_check_mask(ctx, &mask));
        TRY(dio_check_broadcasts(ctx, &mask, &op.shape));
    }
    TRY(dio_check_overlap(ctx, &out, 1, (argument[]){x, mask}, 2, true));
    if (out.count == 0)
        return DIOID_OK;
    if (!mask.tensor)
        return dio_convert(ctx, &op);
    dio_set_elements(&op.of[A], x.tensor, has_components(semiring));
    dio_set_elements(&op.of[WHERE], mask.tensor, false);
    return dio_fill(ctx, &op);
}

dioid_status dioid_fill(dioid_context *ctx, dioid_semiring semiring, dioid_identity value,
                        const dioid_tensor *x, const dioid_tensor *mask, const dioid_tensor *out,
                        uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    if (value != DIOID_ZERO && value != DIOID_ONE)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "value is %d, not DIOID_ZERO or DIOID_ONE", value);
    return fill(ctx, semiring, semiring, value, (argument){"x", x}, (argument){"mask", mask},
                (argument){"out", out}, flags);
}

dioid_status dioid_fill_backward(dioid_context *ctx, dioid_semiring semiring,
                                 const dioid_tensor *mask, const dioid_tensor *grad_out,
                                 const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    return fill(ctx, semiring, DIOID_REAL, DIOID_ZERO, (argument){"grad_out", grad_out},
                (argument){"mask", mask}, (argument){"grad_x", grad_x}, flags);
}

/* Checks `scores` against the elements `whole`, and sets `layered` to whether the scores have an
 * axis of components. */
static dioid_status check_scores(dioid_context *ctx, dioid_semiring semiring, argument *scores,
                                 argument *whole, bool *layered) {
    TRY(dio_check_floats(ctx, scores, NULL));
    TRY(dio_check_floats(ctx, whole, scores));
    TRY(dio_check_components(ctx, semiring, whole));
    const dioid_tensor *t = scores->tensor;
    const bool has_axis = has_components(semiring);
    *layered = has_axis && t->rank == whole->tensor->rank;
    TRY(dio_check_shape(ctx, scores, whole, has_axis && !*layered ? 0 : NO_AXIS,
                        *layered ? 0 : NO_AXIS));
    if (has_axis && (*layered ? t->shape[0] : 1) > whole->tensor->shape[0])
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, with more components than %s has",
                      scores->name, dio_list_text(t->shape, t->rank).text, whole->name);
    return DIOID_OK;
}

dioid_status dioid_convert(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *scores,
                           const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    argument input = {"scores", scores}, output = {"out", out};
    bool layered;
    TRY(check_scores(ctx, semiring, &input, &output, &layered));
    TRY(dio_check_overlap(ctx, &output, 1, &input, 1, false));
    broadcast_op op = copying(ctx, semiring, DIOID_ONE, out, has_components(semiring), flags);
    dio_set_elements(&op.of[A], scores, layered);
    return output.count ? dio_convert(ctx, &op) : DIOID_OK;
}

dioid_status dioid_convert_backward(dioid_context *ctx, dioid_semiring semiring,
                                    const dioid_tensor *grad_out, const dioid_tensor *grad_scores,
                                    uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument input = {"grad_out", grad_out}, output = {"grad_scores", grad_scores};
    bool layered;
    TRY(check_scores(ctx, semiring, &output, &input, &layered));
    TRY(dio_check_overlap(ctx, &output, 1, &input, 1, false));
    broadcast_op op = copying(ctx, DIOID_REAL, DIOID_ZERO, grad_scores, layered, flags);
    dio_set_elements(&op.of[A], grad_out, has_components(semiring));
    return output.count ? dio_convert(ctx, &op) : DIOID_OK;
}
