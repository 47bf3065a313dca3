/* Checks of tensor arguments. Each refusal names the argument and its values.
 *
 * A *descriptor* is a dioid_tensor whose dtype, rank, shape and strides are valid. A *view* is a
 * descriptor that also has aligned data, unless it is empty.
 */
#pragma once

#include "runtime/context.h"

typedef struct argument {
    const char *name;
    const dioid_tensor *tensor;
    /* Set by dio_check_descriptor(), and by every check for a view: */
    int64_t count;       /* the number of elements */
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
    case DIOID_U16:
    case DIOID_BF16:
    case DIOID_F16: return 2;
    default: return 0;
    }
}

static inline bool is_half(int32_t dtype) { return dtype == DIOID_BF16 || dtype == DIOID_F16; }

static inline bool is_float(int32_t dtype) {
    return dtype == DIOID_F32 || dtype == DIOID_F64 || is_half(dtype);
}

/* The type in which kernels work on elements that are stored as `dtype`. */
static inline int32_t computed_dtype(int32_t dtype) { return is_half(dtype) ? DIOID_F32 : dtype; }

/* Wraps a tensor that is known to be valid. It sets `count`, but not `low` and `high`. */
argument dio_trusted(const dioid_tensor *t);

/* Checks for a descriptor, so the data may be NULL. */
dioid_status dio_check_descriptor(dioid_context *ctx, argument *a);

/* Checks for a view of floats, which are computed in the same type as `like` unless that is NULL.
 */
dioid_status dio_check_floats(dioid_context *ctx, argument *a, const argument *like);

/* Only the dtype's part of dio_check_floats(). */
dioid_status dio_check_float_type(dioid_context *ctx, const argument *a, const argument *like);

/* Checks for a view of any dtype, or with the dtype of `like` unless that is NULL. */
dioid_status dio_check_elements(dioid_context *ctx, argument *a, const argument *like);

/* Checks that `a` is one element with the dtype of `like`, and copies that element to `bytes`.
 * An absent tensor gives 0. */
dioid_status dio_check_value(dioid_context *ctx, argument a, const argument *like, uint64_t *bytes);

/* Checks for a view of integers whose dtype can hold 0 ... limit - 1. It reads no element. */
dioid_status dio_check_indices(dioid_context *ctx, argument *a, int64_t limit);

/* Checks for a view of bytes or floats. */
dioid_status dio_check_mask(dioid_context *ctx, argument *a);

/* Checks for a list of words that has a bit for each element of `full`. */
dioid_status dio_check_packed_mask(dioid_context *ctx, argument *words, const argument *full);

dioid_status dio_check_same_dtype(dioid_context *ctx, const argument *a, const argument *like);

/* Checks that `a` has the shape of `like` without the axis `dropped`. Along its own axis
 * `loose`, `a` may have any length. Either axis may be NO_AXIS. */
dioid_status dio_check_shape(dioid_context *ctx, const argument *a, const argument *like,
                             int dropped, int loose);

/* Checks that `a` has exactly `shape`. */
dioid_status dio_check_extents(dioid_context *ctx, const argument *a, const extents *shape);

/* Sets `both` to the shape that `a` and `b` broadcast to by NumPy's rules, or returns false. */
bool dio_broadcast(const extents *a, const extents *b, extents *both);

/* Checks that `a` broadcasts to exactly `shape`. */
dioid_status dio_check_broadcasts(dioid_context *ctx, const argument *a, const extents *shape);

/* Sets `resolved` to the tensor's axis for the caller's `axis`, which counts from the axis
 * `first`, or from the end if it is negative. `name` is what messages call `axis`. */
dioid_status dio_check_axis(dioid_context *ctx, const argument *a, int first, const char *name,
                            int32_t axis, int *resolved);

enum { NO_AXIS = -1 };

/* An axis that a tensor lacks has length 1: NO_AXIS, and axis 0 of a tensor of rank 0. */
static inline int64_t size_along(const dioid_tensor *t, int axis) {
    return axis != NO_AXIS && axis < t->rank ? t->shape[axis] : 1;
}

/* `t` itself, except that a tensor of rank 0 gets one axis of length 1. */
static inline dioid_tensor with_an_axis(const dioid_tensor *t) {
    return t->rank > 0 ? *t : (dioid_tensor){t->data, t->dtype, 1, {1}};
}

/* Gives `t` a new axis of length 1 at `axis`. Its rank has to be below DIOID_MAX_RANK. */
static inline void insert_unit_axis(dioid_tensor *t, int axis) {
    for (int i = t->rank++; i > axis; i--) {
        t->shape[i] = t->shape[i - 1];
        t->strides[i] = t->strides[i - 1];
    }
    t->shape[axis] = 1;
    t->strides[axis] = 0;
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

/* `s` with a new axis of length `size` inserted at `axis`. */
static inline extents extents_with(extents s, int axis, int64_t size) {
    for (int i = s.rank++; i > axis; i--)
        s.sizes[i] = s.sizes[i - 1];
    s.sizes[axis] = size;
    return s;
}

/* A shape or strides as text for a message, such as "[2, 3]". */
typedef struct list_text {
    char text[DIOID_MAX_RANK * 22 + 3];
} list_text;
list_text dio_list_text(const int64_t *values, int count);

/* `t` broadcast to `shape`, which has been checked to fit. */
dioid_tensor dio_stretched(const dioid_tensor *t, const extents *shape);
