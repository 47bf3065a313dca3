/* Checks of tensor arguments. Each refusal names the argument and its values. */
#pragma once

#include "runtime/context.h"

typedef struct argument {
    const char *name;
    const dioid_tensor *tensor;
    /* Set by the first check: */
    int64_t count;       /* of elements */
    uintptr_t low, high; /* the addresses of the lowest and the highest element */
} argument;

typedef struct extents {
    int rank;
    int64_t sizes[DIOID_MAX_RANK];
} extents;

static inline int element_size(int32_t dtype) {
    switch (dtype) {
    case DIOID_F32:
    case DIOID_I32: return 4;
    case DIOID_F64:
    case DIOID_I64: return 8;
    case DIOID_U8: return 1;
    case DIOID_U16: return 2;
    default: return 0;
    }
}

static inline bool is_float(int32_t dtype) { return dtype == DIOID_F32 || dtype == DIOID_F64; }

/* An argument for a tensor that is known to be valid. It has no addresses. */
argument dio_trusted(const dioid_tensor *t);

/* A valid descriptor, whose data may be NULL. */
dioid_status dio_check_descriptor(dioid_context *ctx, argument *a);

/* A valid view of floats: of either precision, or of the same as `like`. */
dioid_status dio_check_floats(dioid_context *ctx, argument *a, const argument *like);

/* The same for the dtype alone. */
dioid_status dio_check_float_type(dioid_context *ctx, const argument *a, const argument *like);

/* A valid view of any dtype, or of the same as `like`. */
dioid_status dio_check_elements(dioid_context *ctx, argument *a, const argument *like);

/* One element of the dtype of `like`, or an absent tensor for 0. It fills in the element's bytes.
 */
dioid_status dio_check_value(dioid_context *ctx, argument a, const argument *like, uint64_t *bytes);

/* A valid view of integers that can hold 0 ... limit - 1. */
dioid_status dio_check_indices(dioid_context *ctx, argument *a, int64_t limit);

/* A valid view of bytes or floats. */
dioid_status dio_check_mask(dioid_context *ctx, argument *a);

dioid_status dio_check_same_dtype(dioid_context *ctx, const argument *a, const argument *like);

/* The shape of `like` without its axis `dropped`, with any length along the axis `loose` of `a`.
 * Either may be NO_AXIS. */
dioid_status dio_check_shape(dioid_context *ctx, const argument *a, const argument *like,
                             int dropped, int loose);

/* Exactly that shape. */
dioid_status dio_check_extents(dioid_context *ctx, const argument *a, const extents *shape);

/* By NumPy's rules. Returns whether they allow it. */
bool dio_broadcast(const extents *a, const extents *b, extents *both);

/* That `a` can be repeated to exactly that shape. */
dioid_status dio_check_broadcasts(dioid_context *ctx, const argument *a, const extents *shape);

/* Turns an axis that counts from `first`, or from the end, into an axis of the tensor. */
dioid_status dio_check_axis(dioid_context *ctx, const argument *a, int first, const char *name,
                            int32_t axis, int *resolved);

enum { NO_AXIS = -1 };

/* An axis that a tensor lacks has length 1: NO_AXIS, and axis 0 of a tensor of rank 0. */
static inline int64_t size_along(const dioid_tensor *t, int axis) {
    return axis != NO_AXIS && axis < t->rank ? t->shape[axis] : 1;
}

/* The same view, with one axis of length 1 if it has none. */
static inline dioid_tensor with_an_axis(const dioid_tensor *t) {
    return t->rank > 0 ? *t : (dioid_tensor){t->data, t->dtype, 1, {1}};
}

static inline extents shape_without(const dioid_tensor *t, int axis) {
    extents s;
    s.rank = 0;
    for (int i = 0; i < t->rank; i++) {
        if (i != axis)
            s.sizes[s.rank++] = t->shape[i];
    }
    return s;
}

static inline extents extents_with(extents s, int axis, int64_t size) {
    for (int i = s.rank++; i > axis; i--)
        s.sizes[i] = s.sizes[i - 1];
    s.sizes[axis] = size;
    return s;
}

/* "[2, 3]" */
typedef struct list_text {
    char text[DIOID_MAX_RANK * 22 + 3];
} list_text;
list_text dio_list_text(const int64_t *values, int count);
