/* The operations that take each component by itself: sums and products of pairs of numbers, fills
 * and conversion. */
#include "algebra/drivers.h"
#include "loop/sweep.h"

static dioid_status run_flat(dioid_context *ctx, const broadcast_op *op, geometry layout,
                             patch_step *step, int64_t planes_for_each, bool exponential) {
    sweep s;
    dio_plan_sweep(&s, op, layout, 0);
    const int64_t components = max64(s.components[A], s.components[RESULT]);
    return dio_run_sweep(
        ctx, &s, &(program){step, saturating_mul(planes_for_each, components), 0, exponential});
}

static combine_kernel *kernel_for(const broadcast_op *op) {
    const pointwise_kernels *k = op->kernels->pointwise;
    if (op->operation == PAIR_PRODUCT)
        return op->semiring == DIOID_REAL ? k->times : k->plus;
    return dio_scalar_sum(op->kernels, op->semiring);
}

static void combine(patch *p) {
    const planes a = dio_read(p, A, true), b = dio_read(p, B, true), out = dio_target(p, RESULT);
    dio_combine_planes(p, kernel_for(p->sweep->op), out.first, a.first, b.first);
    dio_write(p, RESULT, out);
}

dioid_status dio_combine(dioid_context *ctx, const broadcast_op *op) {
    return run_flat(ctx, op, FLAT_SCALARS, combine, 3,
                    kernel_for(op) == op->kernels->pointwise->logaddexp);
}

static void pass_on(patch *p) {
    const planes upstream = dio_read(p, RESULT, false);
    dio_write(p, GRAD_A, upstream);
    dio_write(p, GRAD_B, upstream);
}

static void scale_by_other(patch *p) {
    const planes upstream = dio_read(p, RESULT, true);
    for (slot side = GRAD_A; side <= GRAD_B; side++) {
        if (!dio_is_wanted(p, side))
            continue;
        const planes other = dio_read(p, side == GRAD_A ? B : A, true), out = dio_target(p, side);
        dio_combine_planes(p, p->sweep->op->kernels->pointwise->scale, out.first, upstream.first,
                           other.first);
        dio_write(p, side, out);
    }
}

/* The backward pass of a product in a log-domain semiring: both factors get the upstream
 * gradient, except where the product is the semiring's zero. If B is absent, A is the product. */
static void pass_on_unless_zero(patch *p) {
    const broadcast_op *op = p->sweep->op;
    const pointwise_kernels *k = op->kernels->pointwise;
    const int size = p->sweep->size, scores = dio_traits(op->semiring)->scores;
    const bool multiplies = p->sweep->operands[B] != NULL;
    planes product = dio_read(p, A, multiplies);
    if (multiplies) {
        const planes a = product, b = dio_read(p, B, true);
        product = dio_scratch_planes(p, scores);
        for (int i = 0; i < scores; i++)
            dio_combine_planes(p, k->plus, component(product, i, size), component(a, i, size),
                               component(b, i, size));
    }
    const planes upstream = dio_read(p, RESULT, false), out = dio_scratch_planes(p, upstream.count);
    for (int i = 0; i < upstream.count; i++)
        k->replace(component(out, i, size).data, component(upstream, i, size).data,
                   component(product, i < scores ? i : 0, size).data,
                   dio_identity(op->semiring, DIOID_ZERO, 0), 0, p->lines * p->length);
    dio_write(p, GRAD_A, out);
    dio_write(p, GRAD_B, out);
}

dioid_status dio_combine_backward(dioid_context *ctx, const broadcast_op *op) {
    patch_step *step = op->operation == PAIR_SUM    ? pass_on
                       : op->semiring == DIOID_REAL ? scale_by_other
                                                    : pass_on_unless_zero;
    return run_flat(ctx, op, FLAT, step, 5, false);
}

static double filling(const broadcast_op *op, int64_t component_index) {
    return dio_identity(op->semiring, op->operation == FILL_ONE ? DIOID_ONE : DIOID_ZERO,
                        component_index);
}

/* Writes the zero or one to the components of `out` from `first` on. */
static void fill_components(const patch *p, planes out, int64_t first) {
    const broadcast_op *op = p->sweep->op;
    for (int64_t i = first; i < out.count; i++) {
        double wide = filling(op, i);
        float narrow = (float)wide;
        const plane value = {p->sweep->size == sizeof narrow ? (void *)&narrow : (void *)&wide};
        const plane target = {component(out, i, p->sweep->size).data, 0, 1};
        op->kernels->copy->copy(&target, &value, 1, p->lines * p->length);
    }
}

static void fill_where_true(patch *p) {
    const broadcast_op *op = p->sweep->op;
    const int size = p->sweep->size;
    const planes x = dio_read(p, A, false), out = dio_target(p, RESULT);
    const plane mask = dio_view(p, WHERE).first, is_false = dio_scratch_planes(p, 1).first;
    op->kernels->copy->negate_mask(&is_false, &mask, p->sweep->operands[WHERE]->size, p->lines,
                                   p->length);
    for (int64_t i = 0; i < out.count; i++)
        op->kernels->pointwise->replace(component(out, i, size).data, component(x, i, size).data,
                                        is_false.data, 0, filling(op, i), p->lines * p->length);
    dio_write(p, RESULT, out);
}

/* Copies the components of A that fit the RESULT, and fills the rest. A may be absent. */
static void extend(patch *p) {
    const planes out = dio_target(p, RESULT);
    dio_pack(p, out, A);
    fill_components(p, out, min64(p->sweep->components[A], out.count));
    dio_write(p, RESULT, out);
}

dioid_status dio_fill(dioid_context *ctx, const broadcast_op *op) {
    return run_flat(ctx, op, FLAT, fill_where_true, 3, false);
}

dioid_status dio_convert(dioid_context *ctx, const broadcast_op *op) {
    return run_flat(ctx, op, FLAT, extend, 1, false);
}
