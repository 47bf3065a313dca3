/* An operation on one or two operands that broadcast, forward or backward. The algebra and the
 * elementwise operators describe their checked arguments this way. */
#pragma once

#include "tensor/check.h"

/* A tensor of semiring elements, each of which is `components` numbers. `view` shows component
 * 0, and its axes broadcast. The tensor is absent if view.data is NULL. */
typedef struct elements {
    dioid_tensor view;
    int64_t components, component_stride;
} elements;

/* Sets `e` from `t`, or to absent for NULL. `layered` says that axis 0 of `t` holds the
 * components. */
void dio_set_elements(elements *e, const dioid_tensor *t, bool layered);

static inline bool is_present(const elements *e) { return e->view.data != NULL; }

static inline bool is_empty(const elements *e) {
    return e->components == 0 || dio_trusted(&e->view).count == 0;
}

/* A *slot* is an argument's role in the operation. WHERE holds the indices of the winning terms,
 * or a fill's mask. In a backward pass, RESULT holds the upstream gradient. */
typedef enum slot { A, B, RESULT, WHERE, GRAD_A, GRAD_B, SLOTS } slot;

typedef struct broadcast_op {
    const kernels *kernels;
    /* What to compute. The code in loop/ only carries these two to the caller's steps. */
    dioid_semiring semiring;
    int operation;
    extents shape; /* the shape that A and B broadcast to */
    int axis; /* the axis of `shape` that is reduced, and that RESULT and WHERE lack; or NO_AXIS */
    elements of[SLOTS];
    bool accumulate;
} broadcast_op;

static inline int64_t length_of(const broadcast_op *op) {
    return op->axis == NO_AXIS ? 1 : op->shape.sizes[op->axis];
}

/* Allocates dense elements of `dtype` in ctx->held, shaped like the RESULT, and sets `held`. */
dioid_status dio_hold_results(dioid_context *ctx, const broadcast_op *op, int32_t dtype,
                              elements *held);

/* Returns whether a backward pass has anything to compute. It has not if the result is empty or
 * sums no terms, or if `may_have_terms` is false. The gradients are then set to 0, unless they
 * accumulate. */
bool dio_prepare_gradients(const dioid_context *ctx, const broadcast_op *op, bool may_have_terms);
