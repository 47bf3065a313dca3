/* What the drivers need to know of each semiring. */
#pragma once

#include "kernels/algebra.h"
#include "tensor/check.h"

enum { NO_COMPONENT_AXIS = 0, ANY_COMPONENTS = -1 };

typedef struct semiring_traits {
    const char *name;
    int components;
    int scores;   /* how many of the components are log-weights */
    bool selects; /* its sum picks among the terms, and so has a `where` */
} semiring_traits;

/* NULL for an unknown semiring. */
const semiring_traits *dio_traits(dioid_semiring semiring);

static inline bool has_components(dioid_semiring semiring) { return semiring >= DIOID_KBEST; }

dioid_status dio_check_semiring(dioid_context *ctx, dioid_semiring semiring);

/* Checks that the descriptor `a` has the semiring's components on axis 0. */
dioid_status dio_check_components(dioid_context *ctx, dioid_semiring semiring, const argument *a);

/* Component `index` of the semiring's zero or one. */
double dio_identity(dioid_semiring semiring, dioid_identity which, int64_t index);

typedef struct recipe {
    const fold_kernels *fold;
    const backward_kernels *gradient;
} recipe;

/* The kernels of a semiring's sum, for all but k-best. With `locate`, max and min also find
 * their winner's position. */
recipe dio_recipe(const kernels *k, dioid_semiring semiring, bool locate);

/* The kernel for a + b in a semiring whose elements are single numbers. */
combine_kernel *dio_scalar_sum(const kernels *k, dioid_semiring semiring);
