#include "tensor/check.h"

#include "runtime/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *dtype_name(int32_t dtype) {
    static const char *const names[] = {
        [DIOID_F32] = "float32",   [DIOID_F64] = "float64", [DIOID_I32] = "int32",
        [DIOID_I64] = "int64",     [DIOID_U8] = "uint8",    [DIOID_U16] = "uint16",
        [DIOID_BF16] = "bfloat16", [DIOID_F16] = "float16"};
    return names[dtype];
}

list_text dio_list_text(const int64_t *values, int count) {
    list_text list = {"["};
    size_t used = 1;
    for (int i = 0; i < count; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%" PRId64,
                                 i ? ", " : "", values[i]);
    list.text[used] = ']';
    return list;
}

argument dio_trusted(const dioid_tensor *t) {
    int64_t count = 1;
    for (int i = 0; i < t->rank; i++)
        count = saturating_mul(count, t->shape[i]);
    return (argument){"", t, count};
}

/* Sets `count`, `low` and `high` of `a`, for elements of `size` bytes. Returns false if the
 * count or the span in bytes overflows. */
static inline bool measure(argument *a, int size) {
    const dioid_tensor *t = a->tensor;
    int64_t count = 1, down = 0, up = 0, span;
    bool overflows = false, empty = false;
    for (int i = 0; i < t->rank; i++) {
        int64_t reach;
        empty |= t->shape[i] == 0;
        overflows |= __builtin_mul_overflow(count, t->shape[i], &count);
        overflows |= __builtin_mul_overflow(t->shape[i] - 1, t->strides[i], &reach);
        overflows |= reach < 0 ? __builtin_sub_overflow(down, reach, &down)
                               : __builtin_add_overflow(up, reach, &up);
    }
    a->count = empty ? 0 : count;
    if (empty)
        return true;
    if (overflows || __builtin_add_overflow(down, up, &span) || span >= PTRDIFF_MAX / 8)
        return false;
    const uintptr_t data = (uintptr_t)t->data;
    a->low = data - (uintptr_t)(down * size);
    a->high = data + (uintptr_t)(up * size);
    return !data || a->low <= a->high;
}

static inline dioid_status check_descriptor(dioid_context *ctx, argument *a) {
    const dioid_tensor *t = a->tensor;
    if (!t)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "%s is NULL", a->name);
    if (t->rank < 0 || t->rank > DIOID_MAX_RANK)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has rank %d, not 0 to %d", a->name, t->rank,
                      DIOID_MAX_RANK);
    const int size = element_size(t->dtype);
    if (!size)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "%s has the unknown dtype %d", a->name, t->dtype);
    for (int i = 0; i < t->rank; i++) {
        if (t->shape[i] < 0)
            return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has a negative size in its shape %s", a->name,
                          dio_list_text(t->shape, t->rank).text);
    }
    if (!measure(a, size))
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW, "%s is too large, with shape %s and strides %s",
                      a->name, dio_list_text(t->shape, t->rank).text,
                      dio_list_text(t->strides, t->rank).text);
    return DIOID_OK;
}

dioid_status dio_check_descriptor(dioid_context *ctx, argument *a) {
    return check_descriptor(ctx, a);
}

static inline dioid_status check_view(dioid_context *ctx, argument *a) {
    TRY(check_descriptor(ctx, a));
    const dioid_tensor *t = a->tensor;
    if (a->count && !t->data)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "%s has shape %s but NULL data", a->name,
                      dio_list_text(t->shape, t->rank).text);
    if (a->count && (uintptr_t)t->data & (uintptr_t)(element_size(t->dtype) - 1))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "%s has data at %p, which is not aligned for %s",
                      a->name, t->data, dtype_name(t->dtype));
    return DIOID_OK;
}

dioid_status dio_check_same_dtype(dioid_context *ctx, const argument *a, const argument *like) {
    if (a->tensor->dtype != like->tensor->dtype)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "%s is %s, but %s is %s", a->name,
                      dtype_name(a->tensor->dtype), like->name, dtype_name(like->tensor->dtype));
    return DIOID_OK;
}

dioid_status dio_check_float_type(dioid_context *ctx, const argument *a, const argument *like) {
    const int32_t dtype = a->tensor->dtype;
    if (like ? computed_dtype(dtype) == computed_dtype(like->tensor->dtype) : is_float(dtype))
        return DIOID_OK;
    return like ? dio_check_same_dtype(ctx, a, like)
                : REFUSE(ctx, DIOID_ERROR_DTYPE,
                         "%s is %s, not float32, float64, bfloat16 or float16", a->name,
                         dtype_name(dtype));
}

dioid_status dio_check_floats(dioid_context *ctx, argument *a, const argument *like) {
    TRY(check_view(ctx, a));
    return dio_check_float_type(ctx, a, like);
}

dioid_status dio_check_elements(dioid_context *ctx, argument *a, const argument *like) {
    TRY(check_view(ctx, a));
    return like ? dio_check_same_dtype(ctx, a, like) : DIOID_OK;
}

dioid_status dio_check_value(dioid_context *ctx, argument a, const argument *like,
                             uint64_t *bytes) {
    *bytes = 0;
    if (!a.tensor)
        return DIOID_OK;
    TRY(dio_check_elements(ctx, &a, like));
    if (a.count != 1)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, not one element", a.name,
                      dio_list_text(a.tensor->shape, a.tensor->rank).text);
    memcpy(bytes, a.tensor->data, (size_t)element_size(a.tensor->dtype));
    return DIOID_OK;
}

dioid_status dio_check_indices(dioid_context *ctx, argument *a, int64_t limit) {
    TRY(check_view(ctx, a));
    const int32_t dtype = a->tensor->dtype;
    if (dtype != DIOID_I32 && dtype != DIOID_I64)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "%s is %s, not int32 or int64", a->name,
                      dtype_name(dtype));
    if (dtype == DIOID_I32 && limit - 1 > INT32_MAX)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW, "%s is int32, but has to hold up to %" PRId64,
                      a->name, limit - 1);
    return DIOID_OK;
}

dioid_status dio_check_mask(dioid_context *ctx, argument *a) {
    TRY(check_view(ctx, a));
    if (a->tensor->dtype != DIOID_U8 && !is_float(a->tensor->dtype))
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "%s is %s, not uint8 or a float", a->name,
                      dtype_name(a->tensor->dtype));
    return DIOID_OK;
}

dioid_status dio_check_packed_mask(dioid_context *ctx, argument *words, const argument *full) {
    TRY(check_view(ctx, words));
    if (words->tensor->dtype != DIOID_I64)
        return REFUSE(ctx, DIOID_ERROR_DTYPE, "%s is %s, but a packed mask is int64", words->name,
                      dtype_name(words->tensor->dtype));
    const int64_t needed = ceil_div(full->count, 64);
    if (words->count < needed)
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has %" PRId64 " words, but the %" PRId64 " entries of %s need %" PRId64,
                      words->name, words->count, full->count, full->name, needed);
    return DIOID_OK;
}

static __attribute__((cold)) dioid_status
refuse_shape(dioid_context *ctx, const argument *a, const argument *like, int dropped, int loose) {
    const dioid_tensor *t = a->tensor;
    extents expected = shape_without(like->tensor, dropped);
    if (loose != NO_AXIS && loose < expected.rank && loose < t->rank)
        expected.sizes[loose] = t->shape[loose];
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, but should have %s", a->name,
                  dio_list_text(t->shape, t->rank).text,
                  dio_list_text(expected.sizes, expected.rank).text);
}

dioid_status dio_check_shape(dioid_context *ctx, const argument *a, const argument *like,
                             int dropped, int loose) {
    const dioid_tensor *t = a->tensor, *reference = like->tensor;
    const bool drops = dropped != NO_AXIS && dropped < reference->rank;
    bool same =
        t->rank == reference->rank - drops || (reference->rank == 0 && t->rank == 1 && loose == 0);
    for (int i = 0; same && i < t->rank; i++)
        same = i == loose || t->shape[i] == reference->shape[i + (drops && i >= dropped)];
    return same ? DIOID_OK : refuse_shape(ctx, a, like, dropped, loose);
}

dioid_status dio_check_extents(dioid_context *ctx, const argument *a, const extents *shape) {
    dioid_tensor reference;
    reference.rank = shape->rank;
    memcpy(reference.shape, shape->sizes, sizeof reference.shape);
    return dio_check_shape(ctx, a, &(argument){.tensor = &reference}, NO_AXIS, NO_AXIS);
}

bool dio_broadcast(const extents *a, const extents *b, extents *both) {
    both->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int from_end = 1; from_end <= both->rank; from_end++) {
        const int64_t in_a = a->rank < from_end ? 1 : a->sizes[a->rank - from_end];
        const int64_t in_b = b->rank < from_end ? 1 : b->sizes[b->rank - from_end];
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return false;
        both->sizes[both->rank - from_end] = in_a == 1 ? in_b : in_a;
    }
    return true;
}

dioid_status dio_check_broadcasts(dioid_context *ctx, const argument *a, const extents *shape) {
    const extents own = shape_without(a->tensor, NO_AXIS);
    extents both = {0};
    if (own.rank <= shape->rank && dio_broadcast(&own, shape, &both) &&
        memcmp(both.sizes, shape->sizes, (size_t)shape->rank * sizeof *both.sizes) == 0)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, which does not broadcast to %s",
                  a->name, dio_list_text(own.sizes, own.rank).text,
                  dio_list_text(shape->sizes, shape->rank).text);
}

dioid_status dio_check_axis(dioid_context *ctx, const argument *a, int first, const char *name,
                            int32_t axis, int *resolved) {
    const dioid_tensor *t = a->tensor;
    const int axes = t->rank > first ? t->rank - first : 1;
    if (axis < -axes || axis >= axes)
        return REFUSE(ctx, DIOID_ERROR_AXIS, "%s is %d, but %s of shape %s allows %d to %d%s", name,
                      axis, a->name, dio_list_text(t->shape, t->rank).text, -axes, axes - 1,
                      first ? " after its components" : "");
    *resolved = first + (axis < 0 ? axis + axes : axis);
    return DIOID_OK;
}

dioid_tensor dio_stretched(const dioid_tensor *t, const extents *shape) {
    dioid_tensor view = {t->data, t->dtype, shape->rank};
    for (int i = 0, own = t->rank - shape->rank; i < shape->rank; i++, own++) {
        view.shape[i] = shape->sizes[i];
        view.strides[i] = own < 0 || t->shape[own] == 1 ? 0 : t->strides[own];
    }
    return view;
}
