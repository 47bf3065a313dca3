/* Elementwise operators, and what a graph compiler asks about them. */
#include "elementwise/elementwise.h"
#include "kernels/elementwise.h"
#include "tensor/describe.h"
#include "tensor/overlap.h"

#define ENTRY(constant, name, kind, cost) [constant] = {#name, kind},
static const struct {
    const char *name;
    operator_kind kind;
} operators[] = {OPERATORS(ENTRY)};

static bool is_known(dioid_operator op) {
    return op >= 0 && (size_t)op < sizeof operators / sizeof *operators;
}

const char *dioid_operator_name(dioid_operator op) {
    return is_known(op) ? operators[op].name : NULL;
}

int32_t dioid_operator_arity(dioid_operator op) {
    return !is_known(op) ? 0 : operators[op].kind == UNARY || operators[op].kind == STEPPED ? 1 : 2;
}

int32_t dioid_operator_compares(dioid_operator op) {
    return is_known(op) && operators[op].kind == COMPARISON;
}

int32_t dioid_operator_differentiable(dioid_operator op, int32_t input) {
    return input >= 0 && input < dioid_operator_arity(op) &&
           (operators[op].kind == UNARY || operators[op].kind == BINARY);
}

static dioid_status check_known(dioid_context *ctx, dioid_operator op) {
    return is_known(op) ? DIOID_OK
                        : REFUSE(ctx, DIOID_ERROR_ARGUMENT, "op is %d, which is no operator", op);
}

/* Checks that `op` suits an entry point that takes operators of that `kind`. */
static dioid_status check_operator(dioid_context *ctx, dioid_operator op, operator_kind kind,
                                   bool backward) {
    static const char *const functions[] = {
        [UNARY] = "unary", [BINARY] = "binary", [COMPARISON] = "compare"};
    TRY(check_known(ctx, op));
    if (backward && !dioid_operator_differentiable(op, 0))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "op is %s, which has no gradient",
                      operators[op].name);
    const operator_kind own = operators[op].kind == STEPPED ? UNARY : operators[op].kind;
    if (own != kind)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "op is %s, which is for dioid_%s",
                      operators[op].name, functions[own]);
    return DIOID_OK;
}

static dioid_status broadcast(dioid_context *ctx, const argument *all, extents *shape) {
    const dioid_tensor *a = all[A].tensor, *b = all[B].tensor;
    const extents first = *shape = shape_without(a, NO_AXIS);
    if (!b)
        return DIOID_OK;
    const extents second = shape_without(b, NO_AXIS);
    if (dio_broadcast(&first, &second, shape))
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "a has shape %s and b %s, but they do not broadcast",
                  dio_list_text(a->shape, a->rank).text, dio_list_text(b->shape, b->rank).text);
}

dioid_status dioid_operator_shape(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                                  const dioid_tensor *b, dioid_tensor *out) {
    ctx = dio_enter(ctx, __func__);
    argument all[] = {{"a", a}, {"b", b}};
    TRY(check_known(ctx, op));
    const int arity = dioid_operator_arity(op);
    if (b && arity == 1)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "b is given, but %s is unary", operators[op].name);
    for (int i = 0; i < arity; i++) {
        TRY(dio_check_descriptor(ctx, &all[i]));
        TRY(dio_check_float_type(ctx, &all[i], i ? all : NULL));
    }
    extents shape;
    TRY(broadcast(ctx, all, &shape));
    return dio_dense_view(ctx, NULL, dioid_operator_compares(op) ? DIOID_U8 : a->dtype, &shape,
                          out);
}

/* The checks that both directions share: all but those of the gradients and of overlap. */
static dioid_status check_call(dioid_context *ctx, operator_kind kind, dioid_operator op,
                               argument *all, uint32_t flags, broadcast_op *call) {
    TRY(dio_check_floats(ctx, &all[A], NULL));
    if (kind != UNARY)
        TRY(dio_check_floats(ctx, &all[B], &all[A]));
    TRY(broadcast(ctx, all, &call->shape));
    argument *result = &all[RESULT];
    const bool to_bytes = kind == COMPARISON && result->tensor && result->tensor->dtype == DIOID_U8;
    TRY(to_bytes ? dio_check_elements(ctx, result, NULL) : dio_check_floats(ctx, result, &all[A]));
    TRY(dio_check_extents(ctx, result, &call->shape));
    call->accumulate = flags & DIOID_ACCUMULATE;
    if (to_bytes && call->accumulate)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "out is uint8, but DIOID_ACCUMULATE needs floats");
    call->kernels = kernels_for(ctx, all[A].tensor->dtype);
    call->semiring = DIOID_REAL;
    call->operation = op;
    call->axis = NO_AXIS;
    for (slot which = A; which < SLOTS; which++)
        dio_set_elements(&call->of[which], which <= RESULT ? all[which].tensor : NULL, false);
    return DIOID_OK;
}

static dioid_status forward(dioid_context *ctx, const char *function, operator_kind kind,
                            dioid_operator op, argument *all, uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    TRY(check_operator(ctx, op, kind, false));
    broadcast_op call;
    TRY(check_call(ctx, kind, op, all, flags, &call));
    TRY(dio_check_overlap(ctx, all + RESULT, 1, all, 2, true));
    return all[RESULT].count ? dio_elementwise(ctx, &call) : DIOID_OK;
}

static dioid_status backward(dioid_context *ctx, const char *function, operator_kind kind,
                             dioid_operator op, argument *all, argument *gradients,
                             uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    TRY(check_operator(ctx, op, kind, true));
    broadcast_op call;
    TRY(check_call(ctx, kind, op, all, flags, &call));
    const int arity = dioid_operator_arity(op);
    for (int side = 0; side < arity; side++) {
        if (!gradients[side].tensor && kind == BINARY)
            continue;
        TRY(dio_check_floats(ctx, &gradients[side], &all[side]));
        TRY(dio_check_shape(ctx, &gradients[side], &all[side], NO_AXIS, NO_AXIS));
        dio_set_elements(&call.of[GRAD_A + side], gradients[side].tensor, false);
    }
    TRY(dio_check_overlap(ctx, gradients, arity, all, 2, false));
    TRY(dio_check_overlap(ctx, gradients, arity, all + RESULT, 1, true));
    return dio_prepare_gradients(ctx, &call, true) ? dio_elementwise(ctx, &call) : DIOID_OK;
}

dioid_status dioid_unary(dioid_context *ctx, dioid_operator op, const dioid_tensor *x,
                         const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, UNARY, op, (argument[]){{"x", x}, {0}, {"out", out}}, flags);
}

dioid_status dioid_binary(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                          const dioid_tensor *b, const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, BINARY, op, (argument[]){{"a", a}, {"b", b}, {"out", out}},
                   flags);
}

dioid_status dioid_compare(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                           const dioid_tensor *b, const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, COMPARISON, op, (argument[]){{"a", a}, {"b", b}, {"out", out}},
                   flags);
}

dioid_status dioid_unary_backward(dioid_context *ctx, dioid_operator op, const dioid_tensor *x,
                                  const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                  uint32_t flags) {
    return backward(ctx, __func__, UNARY, op, (argument[]){{"x", x}, {0}, {"grad_out", grad_out}},
                    (argument[]){{"grad_x", grad_x}}, flags);
}

dioid_status dioid_binary_backward(dioid_context *ctx, dioid_operator op, const dioid_tensor *a,
                                   const dioid_tensor *b, const dioid_tensor *grad_out,
                                   const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                   uint32_t flags) {
    return backward(ctx, __func__, BINARY, op,
                    (argument[]){{"a", a}, {"b", b}, {"grad_out", grad_out}},
                    (argument[]){{"grad_a", grad_a}, {"grad_b", grad_b}}, flags);
}
