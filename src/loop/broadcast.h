/* An operation on one or two operands that broadcast, forward or backward. The algebra and the
 * elementwise operators describe their checked arguments this way. */
#pragma once

#include "tensor/check.h"

/* A tensor of semiring elements, with the axis of their components set apart. Its other axes
 * broadcast. It is absent if its data are NULL. */
typedef struct elements {
    dioid_tensor view;
    int64_t components, component_stride;
} elements;

/* A NULL tensor gives absent elements. `layered` says that axis 0 of `t` holds the components. */
void dio_set_elements(elements *e, const dioid_tensor *t, bool layered);

static inline bool is_present(const elements *e) { return e->view.data != NULL; }

static inline bool is_empty(const elements *e) {
    return e->components == 0 || dio_trusted(&e->view).count == 0;
}

/* The arguments. WHERE holds back-pointers or a mask. In a backward pass, RESULT is the upstream
 * gradient. */
typedef enum slot { A, B, RESULT, WHERE, GRAD_A, GRAD_B, SLOTS } slot;

typedef struct broadcast_op {
    const kernels *kernels;
    /* What to compute. These two are the caller's own constants, which only its steps read. */
    dioid_semiring semiring;
    int operation;
    extents shape; /* to which A and B broadcast */
    int axis; /* of that shape, which is reduced and so missing from RESULT and WHERE; or NO_AXIS */
    elements of[SLOTS];
    bool accumulate;
} broadcast_op;

static inline int64_t length_of(const broadcast_op *p) {
    return p->axis == NO_AXIS ? 1 : p->shape.sizes[p->axis];
}

/* Sets `held` to dense elements in ctx->held, with the shape of the RESULT. */
dioid_status dio_hold_results(dioid_context *ctx, const broadcast_op *p, int32_t dtype,
                              elements *held);

/* Returns whether a backward pass has anything to compute. Where the result is empty or sums no
 * terms, or `may_have_terms` is false, it sets the gradients to 0 instead. */
bool dio_prepare_gradients(const dioid_context *ctx, const broadcast_op *p, bool may_have_terms);
