#include "loop/broadcast.h"

#include "loop/move.h"

void dio_set_elements(elements *e, const dioid_tensor *t, bool layered) {
    static int64_t nothing;
    e->view.data = NULL;
    e->components = 0;
    if (!t)
        return;
    bool empty = false;
    for (int i = 0; i < t->rank; i++)
        empty |= t->shape[i] == 0;
    e->view.data = empty ? &nothing : t->data;
    e->view.dtype = t->dtype;
    e->view.rank = t->rank - layered;
    /* The caller's strides may hold anything where they are never taken, so those become 0. */
    for (int i = layered; i < t->rank; i++) {
        e->view.shape[i - layered] = t->shape[i];
        e->view.strides[i - layered] = empty || t->shape[i] == 1 ? 0 : t->strides[i];
    }
    e->components = layered ? t->shape[0] : 1;
    e->component_stride = empty || e->components == 1 ? 0 : t->strides[0];
}

dioid_status dio_hold_results(dioid_context *ctx, const broadcast_op *op, int32_t dtype,
                              elements *held) {
    const int64_t components = op->of[RESULT].components;
    dioid_tensor view = op->of[RESULT].view;
    int64_t count = 1;
    for (int i = view.rank - 1; i >= 0; count *= view.shape[i--])
        view.strides[i] = view.shape[i] > 1 ? count : 0;
    TRY(dio_hold(ctx, (size_t)(count * components), (size_t)element_size(dtype)));
    view.data = ctx->held;
    view.dtype = dtype;
    *held = (elements){view, components, components > 1 ? count : 0};
    return DIOID_OK;
}

static void clear(const dioid_context *ctx, const elements *e) {
    dioid_tensor view = e->view;
    for (int64_t i = 0; i < e->components; i++) {
        view.data = (char *)e->view.data + i * e->component_stride * element_size(view.dtype);
        dio_clear(ctx, &view);
    }
}

bool dio_prepare_gradients(const dioid_context *ctx, const broadcast_op *op, bool may_have_terms) {
    const bool has_terms = may_have_terms && !is_empty(&op->of[RESULT]) && length_of(op) > 0;
    bool wanted = false;
    for (slot side = GRAD_A; side <= GRAD_B; side++) {
        if (!is_present(&op->of[side]) || is_empty(&op->of[side]))
            continue;
        wanted = true;
        if (!has_terms && !op->accumulate)
            clear(ctx, &op->of[side]);
    }
    return wanted && has_terms;
}
