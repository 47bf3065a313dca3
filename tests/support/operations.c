#include "operations.h"

#include <stddef.h>

const operation operations[OPERATION_COUNT] = {
    {SUM_REAL, "sum_real", 1, 1, 0},
    {SUM_LOG, "sum_log", 1, 1, 1},
    {SUM_MAX, "sum_max", 1, 1, 1, .has_where = true},
    {SUM_MIN, "sum_min", 1, 1, 1, .has_where = true},
    {SUM_ENTROPY, "sum_entropy", 2, 2, 1},
    {SUM_CROSS_ENTROPY, "sum_cross_entropy", 3, 3, 2},
    {SUM_KL, "sum_kl", 3, 3, 2},
    {SUM_VARIANCE, "sum_variance", 3, 3, 1},
    {LOGSUMEXP, "logsumexp", 1, 1, 1},
    {SOFTMAX, "softmax", 1, 1, 1, .keeps_axis = true},
    {LOG_SOFTMAX, "log_softmax", 1, 1, 1, .keeps_axis = true},
    {ENTROPY, "entropy", 1, 1, 1},
    {CROSS_ENTROPY, "cross_entropy", 2, 1, 2},
    {KL_DIVERGENCE, "kl_divergence", 2, 1, 2},
};

const operation *find_operation(operation_id id) {
    const operation *op = operations;
    while (op->id != id)
        op++;
    return op;
}

dioid_tensor component_of(const dioid_tensor *t, int i) {
    dioid_tensor part = {t->data, t->dtype, t->rank - 1};
    if (t->data)
        part.data = (char *)t->data + i * t->strides[0] * dioid_dtype_size(t->dtype);
    for (int axis = 0; axis < part.rank; axis++) {
        part.shape[axis] = t->shape[axis + 1];
        part.strides[axis] = t->strides[axis + 1];
    }
    return part;
}

dioid_status run_forward(dioid_context *ctx, const operation *op, const dioid_tensor *x, int axis,
                         const dioid_tensor *out, const dioid_tensor *where, uint32_t flags) {
    switch (op->id) {
    case LOGSUMEXP: return dioid_logsumexp(ctx, x, axis, out, flags);
    case SOFTMAX: return dioid_softmax(ctx, x, axis, out, flags);
    case LOG_SOFTMAX: return dioid_log_softmax(ctx, x, axis, out, flags);
    case ENTROPY: return dioid_entropy(ctx, x, axis, out, flags);
    case CROSS_ENTROPY:
    case KL_DIVERGENCE: {
        const dioid_tensor p = component_of(x, 0), q = component_of(x, 1);
        return (op->id == CROSS_ENTROPY ? dioid_cross_entropy
                                        : dioid_kl_divergence)(ctx, &p, &q, axis, out, flags);
    }
    default: return dioid_sum(ctx, (dioid_semiring)op->id, x, axis, out, where, flags);
    }
}

dioid_status run_backward(dioid_context *ctx, const operation *op, const dioid_tensor *x,
                          const dioid_tensor *out, int axis, const dioid_tensor *where,
                          const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                          uint32_t flags) {
    switch (op->id) {
    case LOGSUMEXP: return dioid_logsumexp_backward(ctx, x, axis, grad_out, grad_x, flags);
    case SOFTMAX: return dioid_softmax_backward(ctx, out, axis, grad_out, grad_x, flags);
    case LOG_SOFTMAX: return dioid_log_softmax_backward(ctx, out, axis, grad_out, grad_x, flags);
    case ENTROPY: return dioid_entropy_backward(ctx, x, axis, grad_out, grad_x, flags);
    case CROSS_ENTROPY:
    case KL_DIVERGENCE: {
        const dioid_tensor p = component_of(x, 0), q = component_of(x, 1);
        const dioid_tensor grad_p = component_of(grad_x, 0), grad_q = component_of(grad_x, 1);
        return (op->id == CROSS_ENTROPY ? dioid_cross_entropy_backward
                                        : dioid_kl_divergence_backward)(ctx, &p, &q, axis, grad_out,
                                                                        &grad_p, &grad_q, flags);
    }
    default:
        return dioid_sum_backward(ctx, (dioid_semiring)op->id, x, axis, where, grad_out, grad_x,
                                  flags);
    }
}
