/* The drivers of the operations of algebra.h and elementwise.h. Their arguments have been checked.
 */
#pragma once

#include "reduce/semiring.h"

/* A tensor with its components set apart. The other axes broadcast. It is absent without data. */
typedef struct elements {
    dioid_tensor view;
    int64_t components, component_stride;
} elements;

/* NULL gives absent elements. `layered` says that axis 0 holds components. */
void dio_set_elements(elements *e, const dioid_tensor *t, bool layered);

static inline bool is_present(const elements *e) { return e->view.data != NULL; }

/* A backward pass has the upstream gradient as its RESULT. */
typedef enum slot { A, B, RESULT, WHERE, GRAD_A, GRAD_B, SLOTS } slot;

typedef enum algebra_operation {
    PAIR_SUM,
    PAIR_PRODUCT,
    DOT,
    AXIS_PRODUCT,
    ELEMENTWISE
} algebra_operation;

typedef struct algebra {
    const kernels *kernels;
    dioid_semiring semiring;
    algebra_operation operation;
    extents shape; /* of the broadcast operands */
    int axis;      /* which RESULT and WHERE lack; or NO_AXIS */
    elements of[SLOTS];
    bool accumulate;
    dioid_identity identity; /* of a fill */
    dioid_operator op;       /* of an elementwise call */
} algebra;

static inline int64_t length_of(const algebra *p) {
    return p->axis == NO_AXIS ? 1 : p->shape.sizes[p->axis];
}

/* Dense elements in ctx->held, in the shape of the RESULT. */
dioid_status dio_hold_results(dioid_context *ctx, const algebra *p, int32_t dtype, elements *held);

typedef dioid_status algebra_driver(dioid_context *ctx, const algebra *p);

/* Any operation in any semiring. */
algebra_driver dio_algebra, dio_algebra_backward;

/* What those choose from. These need a RESULT that is not empty, and backward also terms. Forward,
 * they do not accumulate. */
algebra_driver dio_combine, dio_combine_backward;     /* pairs, component by component */
algebra_driver dio_fold_terms, dio_backward_to_terms; /* dots, and the other sums of pairs */
algebra_driver dio_kbest_add, dio_kbest_dot, dio_kbest_axis_product,
    dio_kbest_axis_product_backward;
algebra_driver dio_axis_product, dio_axis_product_backward; /* but in k-best */
algebra_driver dio_route;                                   /* any backward pass from WHERE */

/* Either pass, which may accumulate. It needs a RESULT that is not empty. */
algebra_driver dio_elementwise;

/* These write A to the RESULT, or add it. The mask is WHERE. */
algebra_driver dio_fill, dio_convert;
