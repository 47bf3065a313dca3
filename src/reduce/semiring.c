#include "reduce/semiring.h"

#include <math.h>

static const semiring_traits semirings[] = {
    [DIOID_REAL] = {"real", NO_COMPONENT_AXIS, 0},
    [DIOID_LOG] = {"log", NO_COMPONENT_AXIS, 1},
    [DIOID_MAX] = {"max", NO_COMPONENT_AXIS, 1, .selects = true},
    [DIOID_MIN] = {"min", NO_COMPONENT_AXIS, 1, .selects = true},
    [DIOID_KBEST] = {"kbest", ANY_COMPONENTS, 1, .selects = true},
    [DIOID_ENTROPY] = {"entropy", 2, 1},
    [DIOID_CROSS_ENTROPY] = {"cross_entropy", 3, 2},
    [DIOID_KL] = {"kl", 3, 2},
    [DIOID_VARIANCE] = {"variance", 3, 1},
};

const semiring_traits *dio_traits(dioid_semiring semiring) {
    return (uint32_t)semiring < sizeof semirings / sizeof *semirings ? &semirings[semiring] : NULL;
}

dioid_status dio_check_semiring(dioid_context *ctx, dioid_semiring semiring) {
    if (!dio_traits(semiring))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "semiring is %d, which is unknown", semiring);
    return DIOID_OK;
}

dioid_status dio_check_components(dioid_context *ctx, dioid_semiring semiring, const argument *a) {
    TRY(dio_check_semiring(ctx, semiring));
    const dioid_tensor *t = a->tensor;
    const int wanted = semirings[semiring].components;
    if (wanted == ANY_COMPONENTS && t->rank == 0)
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has rank 0, but k-best needs its k scores on axis 0", a->name);
    if (wanted > 0 && (t->rank == 0 || t->shape[0] != wanted))
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has shape %s, but the %s semiring needs its %d components on axis 0",
                      a->name, dio_list_text(t->shape, t->rank).text, semirings[semiring].name,
                      wanted);
    return DIOID_OK;
}

double dio_identity(dioid_semiring semiring, dioid_identity which, int64_t index) {
    if (semiring == DIOID_REAL)
        return which == DIOID_ONE;
    if (semiring == DIOID_KBEST)
        return which == DIOID_ONE && index == 0 ? 0 : -HUGE_VAL;
    if (which == DIOID_ONE || index >= semirings[semiring].scores)
        return 0;
    return semiring == DIOID_MIN ? HUGE_VAL : -HUGE_VAL;
}

recipe dio_recipe(const kernels *k, dioid_semiring semiring, bool locate) {
    const real_max_min_kernels *real_max_min = k->real_max_min;
    const log_domain_kernels *log_domain = k->log_domain;
    const log_domain_backward_kernels *gradient = k->log_domain_backward;
    switch (semiring) {
    case DIOID_REAL: return (recipe){&real_max_min->sum, &real_max_min->sum_gradient};
    case DIOID_MAX:
        return (recipe){locate ? &real_max_min->argmax : &real_max_min->max,
                        &real_max_min->max_gradient};
    case DIOID_MIN:
        return (recipe){locate ? &real_max_min->argmin : &real_max_min->min,
                        &real_max_min->min_gradient};
    case DIOID_LOG: return (recipe){&k->logsumexp->log, &k->softmax->logsumexp_gradient};
    case DIOID_ENTROPY: return (recipe){&log_domain->entropy, &gradient->entropy};
    case DIOID_CROSS_ENTROPY: return (recipe){&log_domain->cross_entropy, &gradient->cross_entropy};
    case DIOID_KL: return (recipe){&log_domain->kl, &gradient->kl};
    default: return (recipe){&log_domain->variance, &gradient->variance};
    }
}

combine_kernel *dio_scalar_sum(const kernels *k, dioid_semiring semiring) {
    switch (semiring) {
    case DIOID_REAL: return k->pointwise->plus;
    case DIOID_LOG: return k->pointwise->logaddexp;
    case DIOID_MAX: return k->pointwise->max;
    default: return k->pointwise->min;
    }
}
