/* Sums and products of pairs, the fused dot, and the product along an axis. */
#include "algebra/algebra.h"
#include "algebra/pair_checks.h"
#include "tensor/overlap.h"

static dioid_status forward(dioid_context *ctx, const char *function, dioid_semiring semiring,
                            pairing how, int32_t axis, uint32_t flags, pair_tensors tensors) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    pair_call c;
    TRY(dio_check_pair(ctx, &c, semiring, how, axis, flags, tensors));
    return dio_algebra(ctx, &c.op);
}

static dioid_status backward(dioid_context *ctx, const char *function, dioid_semiring semiring,
                             pairing how, int32_t axis, uint32_t flags, pair_tensors tensors) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    pair_call c;
    TRY(dio_check_pair_backward(ctx, &c, semiring, how, axis, flags, tensors));
    return dio_algebra_backward(ctx, &c.op);
}

dioid_status dioid_mul_shape(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                             const dioid_tensor *b, dioid_tensor *out) {
    return dio_pair_shape(dio_enter(ctx, __func__), semiring, MULTIPLIED, a, b, 0, out);
}

dioid_status dioid_add(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                       const dioid_tensor *b, const dioid_tensor *out, const dioid_tensor *where,
                       uint32_t flags) {
    return forward(ctx, __func__, semiring, ADDED, 0, flags, (pair_tensors){a, b, out, where});
}

dioid_status dioid_add_backward(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                const dioid_tensor *b, const dioid_tensor *where,
                                const dioid_tensor *grad_out, const dioid_tensor *grad_a,
                                const dioid_tensor *grad_b, uint32_t flags) {
    return backward(ctx, __func__, semiring, ADDED, 0, flags,
                    (pair_tensors){a, b, grad_out, where, grad_a, grad_b});
}

dioid_status dioid_mul(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                       const dioid_tensor *b, const dioid_tensor *out, const dioid_tensor *where,
                       uint32_t flags) {
    return forward(ctx, __func__, semiring, MULTIPLIED, 0, flags, (pair_tensors){a, b, out, where});
}

dioid_status dioid_mul_backward(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                const dioid_tensor *b, const dioid_tensor *where,
                                const dioid_tensor *grad_out, const dioid_tensor *grad_a,
                                const dioid_tensor *grad_b, uint32_t flags) {
    return backward(ctx, __func__, semiring, MULTIPLIED, 0, flags,
                    (pair_tensors){a, b, grad_out, where, grad_a, grad_b});
}

dioid_status dioid_dot_shape(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                             const dioid_tensor *b, int32_t axis, dioid_tensor *out) {
    return dio_pair_shape(dio_enter(ctx, __func__), semiring, DOTTED, a, b, axis, out);
}

dioid_status dioid_dot(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                       const dioid_tensor *b, int32_t axis, const dioid_tensor *out,
                       const dioid_tensor *where, uint32_t flags) {
    return forward(ctx, __func__, semiring, DOTTED, axis, flags, (pair_tensors){a, b, out, where});
}

dioid_status dioid_dot_backward(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                const dioid_tensor *b, int32_t axis, const dioid_tensor *where,
                                const dioid_tensor *grad_out, const dioid_tensor *grad_a,
                                const dioid_tensor *grad_b, uint32_t flags) {
    return backward(ctx, __func__, semiring, DOTTED, axis, flags,
                    (pair_tensors){a, b, grad_out, where, grad_a, grad_b});
}

/* Checks dioid_prod or its backward pass. `reduced` is the output or its gradient. */
static dioid_status check_prod(dioid_context *ctx, dioid_semiring semiring, argument *x,
                               int32_t axis, argument *reduced, uint32_t flags, broadcast_op *op) {
    TRY(dio_check_floats(ctx, x, NULL));
    TRY(dio_check_components(ctx, semiring, x));
    const bool layered = has_components(semiring), kbest = semiring == DIOID_KBEST;
    int resolved;
    TRY(dio_check_axis(ctx, x, layered, "axis", axis, &resolved));
    TRY(dio_check_floats(ctx, reduced, x));
    TRY(dio_check_shape(ctx, reduced, x, resolved, kbest ? 0 : NO_AXIS));
    if (kbest) {
        TRY(dio_check_k(ctx, x));
        TRY(dio_check_k(ctx, reduced));
    }
    *op = (broadcast_op){kernels_for(ctx, x->tensor->dtype),
                         semiring,
                         AXIS_PRODUCT,
                         shape_without(x->tensor, layered ? 0 : NO_AXIS),
                         resolved < x->tensor->rank ? resolved - layered : NO_AXIS,
                         .accumulate = flags & DIOID_ACCUMULATE};
    dio_set_elements(&op->of[A], x->tensor, layered);
    dio_set_elements(&op->of[RESULT], reduced->tensor, layered);
    return DIOID_OK;
}

dioid_status dioid_prod(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                        int32_t axis, const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument input = {"x", x}, output = {"out", out};
    broadcast_op op;
    TRY(check_prod(ctx, semiring, &input, axis, &output, flags, &op));
    TRY(dio_check_overlap(ctx, &output, 1, &input, 1, false));
    return dio_algebra(ctx, &op);
}

dioid_status dioid_prod_backward(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                                 int32_t axis, const dioid_tensor *grad_out,
                                 const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument inputs[] = {{"x", x}, {"grad_out", grad_out}}, output = {"grad_x", grad_x};
    broadcast_op op;
    TRY(check_prod(ctx, semiring, &inputs[0], axis, &inputs[1], flags, &op));
    TRY(dio_check_floats(ctx, &output, inputs));
    TRY(dio_check_shape(ctx, &output, inputs, NO_AXIS, NO_AXIS));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    dio_set_elements(&op.of[GRAD_A], grad_x, has_components(semiring));
    return dio_algebra_backward(ctx, &op);
}
