#include "results.h"

#include <stdlib.h>

dioid_status row_major(const dioid_tensor *like, dioid_tensor *out) {
    if (!like)
        return DIOID_ERROR_ARGUMENT;
    const dioid_tensor model = *like;
    return dioid_tensor_dense(NULL, NULL, model.dtype, model.rank, model.shape, out);
}

bool is_broadcast(const dioid_tensor *x) {
    bool repeats = false;
    for (int i = 0; i < x->rank; i++)
        repeats |= x->strides[i] == 0 && x->shape[i] > 1;
    return repeats;
}

/* Gives `out` dense strides in the order of those of `model`, which has its rank. Of two axes with
 * one stride, a longer one lies outside one of length 1, as in PyTorch, and otherwise the first. */
static void follow_order(const dioid_tensor *model, dioid_tensor *out) {
    for (int i = 0; i < out->rank; i++) {
        out->strides[i] = 1;
        for (int j = 0; j < out->rank; j++) {
            const long long own = llabs(model->strides[i]), other = llabs(model->strides[j]);
            const bool inside = other != own ? other < own
                                : model->shape[i] != model->shape[j]
                                    ? model->shape[j] < model->shape[i]
                                    : j > i;
            out->strides[i] *= inside && out->shape[j] > 1 ? out->shape[j] : 1;
        }
    }
}

dioid_status laid_out_like(const dioid_tensor *x, dioid_tensor *out) {
    const dioid_status status = row_major(x, out);
    if (status == DIOID_OK && !is_broadcast(x))
        follow_order(x, out);
    return status;
}

dioid_status resized(const dioid_tensor *x, int32_t axis, int64_t length, const int32_t *dropped,
                     dioid_tensor *out) {
    const dioid_status status = dioid_sum_shape(NULL, DIOID_LOG, x, axis, out); /* checks `axis` */
    if (status != DIOID_OK || x->rank == 0)
        return status;
    dioid_tensor changed = *x;
    changed.shape[(axis + x->rank) % x->rank] = length;
    const dioid_status dense = row_major(&changed, out);
    return dense == DIOID_OK && dropped ? dioid_sum_shape(NULL, DIOID_LOG, &changed, *dropped, out)
                                        : dense;
}

bool has_shape_of(const dioid_tensor *x, const dioid_tensor *other) {
    bool same = x->rank == other->rank;
    for (int i = 0; same && i < x->rank; i++)
        same = x->shape[i] == other->shape[i];
    return same;
}

static bool is_row_major(const dioid_tensor *x) {
    uint64_t stride = 1;
    for (int i = x->rank - 1; i >= 0; stride *= (uint64_t)x->shape[i--]) {
        if ((uint64_t)x->strides[i] != stride || stride == 0)
            return false;
    }
    return true;
}

dioid_status operator_result(dioid_operator op, const dioid_tensor *a, const dioid_tensor *b,
                             dioid_tensor *out) {
    /* The usual case, in which the operator's own checks are enough. */
    if (a && is_row_major(a) && (!b || has_shape_of(b, a)) && !dioid_operator_compares(op)) {
        *out = *a;
        return DIOID_OK;
    }
    const dioid_status status = dioid_operator_shape(NULL, op, a, b, out);
    if (status != DIOID_OK || !a)
        return status;
    int long_axes = 0;
    for (int i = 0; i < a->rank; i++)
        long_axes += a->shape[i] != 1;
    /* `b` has a say only if `a` orders no two axes. */
    if (has_shape_of(a, out) && !is_broadcast(a))
        follow_order(a, out);
    else if (b && long_axes < 2 && has_shape_of(b, out) && !is_broadcast(b))
        follow_order(b, out);
    return DIOID_OK;
}

/* Dense with the first axis innermost, and not with the last. */
static bool is_column_major(const dioid_tensor *x) {
    int64_t stride = 1, long_axes = 0;
    for (int i = 0; i < x->rank; stride *= x->shape[i++]) {
        if (x->shape[i] == 0 || (x->shape[i] > 1 && x->strides[i] != stride))
            return false;
        long_axes += x->shape[i] > 1;
    }
    return long_axes > 1;
}

dioid_status joined(const dioid_tensor *parts, int64_t count, int32_t axis, int keeps_columns,
                    dioid_tensor *out) {
    const dioid_status status =
        dioid_join_shape(NULL, parts, count, count ? parts->rank : 0, axis, out);
    for (int64_t i = 0; status == DIOID_OK && keeps_columns && i < count; i++)
        keeps_columns = is_column_major(&parts[i]);
    for (int i = 0; status == DIOID_OK && keeps_columns && i < out->rank; i++)
        out->strides[i] = i ? out->strides[i - 1] * out->shape[i - 1] : 1;
    return status;
}

dioid_status validity_mask(const dioid_tensor *whole, const dioid_tensor *parts,
                           const dioid_tensor *masks, int64_t count, int32_t axis,
                           dioid_tensor *out) {
    *out = *whole;
    axis += axis < 0 ? whole->rank : 0;
    /* The parts' first axis is always stored, so that users can clear one step of the mask even if
     * all lengths are equal. */
    for (int own = 1; own < parts->rank; own++) {
        const int place = own + (parts->rank < whole->rank && own >= axis);
        bool varies = place == axis;
        for (int64_t i = 0; !varies && i < count; i++) {
            const int in_mask = masks ? own - parts->rank + masks[i].rank : -1;
            varies = parts[i].shape[own] != whole->shape[place] ||
                     (in_mask >= 0 && masks[i].shape[in_mask] != 1);
        }
        out->shape[place] = varies ? whole->shape[place] : 1;
    }
    return row_major(out, out);
}
