#include "algebra/algebra.h"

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
    /* A stride that is never taken may hold anything. */
    for (int i = layered; i < t->rank; i++) {
        e->view.shape[i - layered] = t->shape[i];
        e->view.strides[i - layered] = empty || t->shape[i] == 1 ? 0 : t->strides[i];
    }
    e->components = layered ? t->shape[0] : 1;
    e->component_stride = empty || e->components == 1 ? 0 : t->strides[0];
}

static bool is_empty(const elements *e) {
    return e->components == 0 || dio_trusted(&e->view).count == 0;
}

dioid_status dio_hold_results(dioid_context *ctx, const algebra *p, int32_t dtype, elements *held) {
    const int64_t components = p->of[RESULT].components;
    dioid_tensor view = p->of[RESULT].view;
    int64_t count = 1;
    for (int i = view.rank - 1; i >= 0; count *= view.shape[i--])
        view.strides[i] = view.shape[i] > 1 ? count : 0;
    TRY(dio_hold(ctx, (size_t)(count * components), (size_t)element_size(dtype)));
    view.data = ctx->held;
    view.dtype = dtype;
    *held = (elements){view, components, components > 1 ? count : 0};
    return DIOID_OK;
}

static algebra_driver *forward_driver(const algebra *p) {
    const bool kbest = p->semiring == DIOID_KBEST;
    switch (p->operation) {
    case PAIR_SUM:
        if (kbest)
            return dio_kbest_add;
        return has_components(p->semiring) || is_present(&p->of[WHERE]) ? dio_fold_terms
                                                                        : dio_combine;
    case PAIR_PRODUCT: return kbest ? dio_kbest_dot : dio_combine;
    case DOT: return kbest ? dio_kbest_dot : dio_fold_terms;
    default: return kbest ? dio_kbest_axis_product : dio_axis_product;
    }
}

/* Holds the result, and then adds it to the output. */
static dioid_status accumulate(dioid_context *ctx, const algebra *p) {
    const elements *out = &p->of[RESULT];
    algebra stage = *p;
    stage.accumulate = false;
    TRY(dio_hold_results(ctx, p, out->view.dtype, &stage.of[RESULT]));
    TRY(forward_driver(&stage)(ctx, &stage));

    algebra sum = {p->kernels, p->semiring, PAIR_SUM, shape_without(&out->view, NO_AXIS), NO_AXIS};
    sum.of[A] = sum.of[RESULT] = *out;
    sum.of[B] = stage.of[RESULT];
    return forward_driver(&sum)(ctx, &sum);
}

/* A list of no scores makes every product the zero, along an axis that may be absurdly long. */
static bool has_empty_factor(const algebra *p) {
    return p->operation != PAIR_SUM && p->operation != ELEMENTWISE &&
           (p->of[A].components == 0 || (p->operation != AXIS_PRODUCT && p->of[B].components == 0));
}

dioid_status dio_algebra(dioid_context *ctx, const algebra *p) {
    if (is_empty(&p->of[RESULT]))
        return DIOID_OK;
    if (has_empty_factor(p) && length_of(p) > 1) {
        algebra shortened = *p;
        shortened.shape.sizes[p->axis] = 1;
        return (p->accumulate ? accumulate : forward_driver(p))(ctx, &shortened);
    }
    return (p->accumulate ? accumulate : forward_driver(p))(ctx, p);
}

static dioid_status route_without_winners(dioid_context *ctx, const algebra *p) {
    algebra routing = *p;
    TRY(dio_hold_results(ctx, p, DIOID_I64, &routing.of[WHERE]));
    algebra search = routing;
    search.of[RESULT].view.data = search.of[GRAD_A].view.data = search.of[GRAD_B].view.data = NULL;
    TRY(forward_driver(p)(ctx, &search));
    return dio_route(ctx, &routing);
}

static algebra_driver *backward_driver(const algebra *p) {
    const bool kbest = p->semiring == DIOID_KBEST;
    if (p->operation == ELEMENTWISE)
        return dio_elementwise;
    if (is_present(&p->of[WHERE]))
        return dio_route;
    if (p->operation == AXIS_PRODUCT)
        return kbest ? dio_kbest_axis_product_backward : dio_axis_product_backward;
    if (kbest)
        return route_without_winners;
    const bool plain_sum = p->operation == PAIR_SUM && p->semiring == DIOID_REAL;
    return p->operation == PAIR_PRODUCT || plain_sum ? dio_combine_backward : dio_backward_to_terms;
}

static void clear(const dioid_context *ctx, const elements *e) {
    dioid_tensor view = e->view;
    for (int64_t i = 0; i < e->components; i++) {
        view.data = (char *)e->view.data + i * e->component_stride * element_size(view.dtype);
        dio_clear(ctx, &view);
    }
}

dioid_status dio_algebra_backward(dioid_context *ctx, const algebra *p) {
    const bool has_terms = !is_empty(&p->of[RESULT]) && length_of(p) > 0 && !has_empty_factor(p);
    bool wanted = false;
    for (slot side = GRAD_A; side <= GRAD_B; side++) {
        if (!is_present(&p->of[side]) || is_empty(&p->of[side]))
            continue;
        wanted = true;
        if (!has_terms && !p->accumulate)
            clear(ctx, &p->of[side]);
    }
    return wanted && has_terms ? backward_driver(p)(ctx, p) : DIOID_OK;
}
