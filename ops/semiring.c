/* dioid_sum and its backward pass. */
#include "core/arithmetic.h"
#include "core/overlap.h"
#include "core/reduce.h"
#include "core/scatter.h"
#include "core/select.h"
#include "ops/tensor.h"

enum { NO_COMPONENT_AXIS = 0, ANY_COMPONENTS = -1 };

static const struct semiring {
    const char *name;
    int components;
    bool selects; /* its sum picks among the terms, and so has a `where` */
} semirings[] = {
    [DIOID_REAL] = {"real", NO_COMPONENT_AXIS, false},
    [DIOID_LOG] = {"log", NO_COMPONENT_AXIS, false},
    [DIOID_MAX] = {"max", NO_COMPONENT_AXIS, true},
    [DIOID_MIN] = {"min", NO_COMPONENT_AXIS, true},
    [DIOID_KBEST] = {"kbest", ANY_COMPONENTS, true},
    [DIOID_ENTROPY] = {"entropy", 2, false},
    [DIOID_CROSS_ENTROPY] = {"cross_entropy", 3, false},
    [DIOID_KL] = {"kl", 3, false},
    [DIOID_VARIANCE] = {"variance", 3, false},
};

const char *dioid_semiring_name(dioid_semiring semiring) {
    return (uint32_t)semiring < sizeof semirings / sizeof *semirings ? semirings[semiring].name
                                                                     : NULL;
}

typedef struct recipe {
    const fold_kernels *fold;
    const spread_kernels *gradient;
} recipe;

/* For all but k-best. With `locate`, max and min find their winner's position too. */
static recipe recipe_for(const kernels *k, dioid_semiring semiring, bool locate) {
    const scalar_kernels *scalar = k->scalar;
    const shifted_kernels *shifted = k->shifted;
    const shifted_gradient_kernels *gradient = k->shifted_gradient;
    switch (semiring) {
    case DIOID_REAL: return (recipe){&scalar->sum, &scalar->sum_gradient};
    case DIOID_MAX: return (recipe){locate ? &scalar->argmax : &scalar->max, &scalar->max_gradient};
    case DIOID_MIN: return (recipe){locate ? &scalar->argmin : &scalar->min, &scalar->min_gradient};
    case DIOID_LOG: return (recipe){&shifted->log, &gradient->log};
    case DIOID_ENTROPY: return (recipe){&shifted->entropy, &gradient->entropy};
    case DIOID_CROSS_ENTROPY: return (recipe){&shifted->cross_entropy, &gradient->cross_entropy};
    case DIOID_KL: return (recipe){&shifted->kl, &gradient->kl};
    default: return (recipe){&shifted->variance, &gradient->variance};
    }
}

/* What the shape of a sum's input says. */
typedef struct sum {
    const struct semiring *semiring;
    int axis, component_axis;
    int64_t length, components;
} sum;

static dioid_status check_input(dioid_context *ctx, dioid_semiring semiring, const argument *x,
                                int32_t axis, sum *s) {
    if (!dioid_semiring_name(semiring))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "semiring is %d, which is unknown", semiring);
    const dioid_tensor *t = x->tensor;
    const int wanted = semirings[semiring].components;
    if (wanted == ANY_COMPONENTS && t->rank == 0)
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has rank 0, but k-best needs its k scores on axis 0", x->name);
    if (wanted > 0 && (t->rank == 0 || t->shape[0] != wanted))
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has shape %s, but the %s semiring needs its %d components on axis 0",
                      x->name, dio_list_text(t->shape, t->rank).text, semirings[semiring].name,
                      wanted);
    TRY(dio_check_axis(ctx, x, wanted != NO_COMPONENT_AXIS, "axis", axis, &s->axis));
    s->semiring = &semirings[semiring];
    s->component_axis = wanted == NO_COMPONENT_AXIS ? NO_AXIS : 0;
    s->components = wanted == NO_COMPONENT_AXIS ? 1 : t->shape[0];
    s->length = size_along(t, s->axis);
    return DIOID_OK;
}

/* `reduced` is the output or its gradient. */
static dioid_status check_reduced(dioid_context *ctx, const sum *s, const argument *x,
                                  argument *reduced, argument *where) {
    TRY(dio_check_floats(ctx, reduced, x));
    TRY(dio_check_shape(ctx, reduced, x, s->axis,
                        s->semiring->components == ANY_COMPONENTS ? 0 : NO_AXIS));
    if (!where->tensor)
        return DIOID_OK;
    if (!s->semiring->selects)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                      "where is given, but the %s semiring has no winners", s->semiring->name);
    TRY(dio_check_indices(ctx, where, saturating_mul(s->length, s->components)));
    return dio_check_shape(ctx, where, reduced, NO_AXIS, NO_AXIS);
}

static void add_components(plan *p, const sum *s, const argument *a, int axis, const operand **to) {
    to[0] = dio_plan_add(p, a, axis, s->component_axis);
    for (int i = 1; i < s->components; i++)
        to[i] = dio_plan_add_next(p, to[i - 1]);
}

static void begin_kbest(selection *job, const dioid_context *ctx, const sum *s, const argument *x,
                        const argument *reduced) {
    selection_begin(job, kernels_for(ctx, x->tensor->dtype), s->length, s->components,
                    reduced->tensor->shape[0]);
    job->semiring = true;
    job->x = dio_plan_add(&job->plan, x, s->axis, 0);
    job->values = dio_plan_add(&job->plan, reduced, 0, NO_AXIS);
}

dioid_status dioid_sum_shape(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                             int32_t axis, dioid_tensor *out) {
    ctx = dio_enter(ctx, __func__);
    argument input = {"x", x};
    sum s;
    TRY(dio_check_descriptor(ctx, &input));
    TRY(check_input(ctx, semiring, &input, axis, &s));
    const extents reduced = shape_without(x, s.axis);
    return dio_dense_view(ctx, NULL, x->dtype, &reduced, out);
}

dioid_status dioid_sum(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                       int32_t axis, const dioid_tensor *out, const dioid_tensor *where,
                       uint32_t flags) {
    TRY(dio_begin(&ctx, __func__, flags, DIOID_ACCUMULATE));
    const bool accumulate = flags & DIOID_ACCUMULATE;
    argument input = {"x", x}, outputs[] = {{"out", out}, {"where", where}};
    sum s;
    TRY(dio_check_floats(ctx, &input, NULL));
    TRY(check_input(ctx, semiring, &input, axis, &s));
    TRY(check_reduced(ctx, &s, &input, &outputs[0], &outputs[1]));
    if (accumulate && where)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "where cannot be combined with DIOID_ACCUMULATE");
    TRY(dio_check_overlap(ctx, outputs, 2, &input, 1, false));
    if (outputs[0].count == 0)
        return DIOID_OK;

    if (semiring == DIOID_KBEST) {
        selection job;
        begin_kbest(&job, ctx, &s, &input, &outputs[0]);
        job.indices = dio_plan_add(&job.plan, &outputs[1], 0, NO_AXIS);
        job.accumulate = accumulate;
        return dio_select(ctx, &job);
    }
    const kernels *k = kernels_for(ctx, x->dtype);
    reduction r;
    reduction_begin(&r, k, recipe_for(k, semiring, where).fold, NULL, s.length);
    add_components(&r.plan, &s, &input, s.axis, r.in);
    r.full_operands = r.plan.count;
    add_components(&r.plan, &s, &outputs[0], NO_AXIS, r.reduced);
    r.where = dio_plan_add(&r.plan, &outputs[1], NO_AXIS, NO_AXIS);
    if (accumulate)
        r.accumulation = semiring == DIOID_REAL ? ADD : ADD_IN_SEMIRING;
    return dio_reduce(ctx, &r);
}

enum { GRAD_OUT, WHERE, X, BACKWARD_INPUTS };

static dioid_status kbest_backward(dioid_context *ctx, const sum *s, const argument *inputs,
                                   const argument *grad_x, bool accumulate) {
    selection job;
    begin_kbest(&job, ctx, s, &inputs[X], &inputs[GRAD_OUT]);
    job.grad_x = dio_plan_add(&job.plan, grad_x, s->axis, 0);
    job.cleared = accumulate ? NULL : grad_x;
    return dio_select(ctx, &job);
}

dioid_status dioid_sum_backward(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                                int32_t axis, const dioid_tensor *where,
                                const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                uint32_t flags) {
    TRY(dio_begin(&ctx, __func__, flags, DIOID_ACCUMULATE));
    const bool accumulate = flags & DIOID_ACCUMULATE, needs_x = !where && semiring != DIOID_REAL;
    argument inputs[] = {{"grad_out", grad_out}, {"where", where}, {"x", x}};
    argument output = {"grad_x", grad_x};
    sum s;
    TRY(dio_check_floats(ctx, &output, NULL));
    TRY(check_input(ctx, semiring, &output, axis, &s));
    if (x || needs_x) {
        TRY(dio_check_floats(ctx, &inputs[X], &output));
        TRY(dio_check_shape(ctx, &inputs[X], &output, NO_AXIS, NO_AXIS));
    }
    TRY(check_reduced(ctx, &s, &output, &inputs[GRAD_OUT], &inputs[WHERE]));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, BACKWARD_INPUTS, false));

    if (where || inputs[GRAD_OUT].count == 0) {
        const scatter job = {&output,           s.axis,          s.component_axis, &inputs[WHERE],
                             &inputs[GRAD_OUT], s.component_axis};
        return dio_scatter(ctx, &job, accumulate);
    }
    if (output.count == 0)
        return DIOID_OK;
    if (semiring == DIOID_KBEST)
        return kbest_backward(ctx, &s, inputs, &output, accumulate);

    const kernels *k = kernels_for(ctx, grad_x->dtype);
    const recipe how = recipe_for(k, semiring, true);
    reduction r;
    reduction_begin(&r, k, needs_x ? how.fold : NULL, how.gradient, s.length);
    if (needs_x)
        add_components(&r.plan, &s, &inputs[X], s.axis, r.in);
    add_components(&r.plan, &s, &output, s.axis, r.out);
    r.full_operands = r.plan.count;
    add_components(&r.plan, &s, &inputs[GRAD_OUT], NO_AXIS, r.reduced);
    r.accumulation = accumulate ? ADD : OVERWRITE;
    return dio_reduce(ctx, &r);
}
