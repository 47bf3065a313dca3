#include "structures/score_copy.h"

/* No memory holds more, and a few such sizes add up without overflow. */
static const int64_t MOST_BYTES = (int64_t)1 << 60;

/* Sets the `shape` of the copy of score tensor number `tensor`, and returns its number of
 * elements. The query's scores and others get the same shape, so either copy can replace the
 * other. */
static int64_t shape_of_copy(const model_query *q, const sentence *s, int tensor,
                             int64_t shape[SCORE_AXES]) {
    const score_tensor *own = &q->scores[tensor], *other = &q->others[tensor];
    if (!own->tensor && !other->tensor)
        return shape[0] = 0;
    const score_shape found = q->type->shape_of(s, tensor, own->strides[0] || other->strides[0]);
    if ((found.is_uncentred || !q->type->centre) && !subtracts_scores(q))
        return shape[0] = shape[1] = shape[2] = 0;
    memcpy(shape, found.sizes, sizeof found.sizes);
    return saturating_mul(saturating_mul(shape[0], shape[1]), shape[2]);
}

int64_t dio_score_copy_bytes(const model_query *q) {
    int64_t elements = 0, shape[SCORE_AXES];
    for (int i = 0; i < MOST_SCORES; i++)
        elements = saturating_add(elements, shape_of_copy(q, &q->largest, i, shape));
    return round_up(min64(saturating_mul(elements, element_size(q->dtype)), MOST_BYTES),
                    CACHE_LINE);
}

/* Returns the bytes of the copy. */
static size_t lay_out_copy(const model_query *q, const sentence *s, void *buffer, score_view *views,
                           int64_t shapes[][SCORE_AXES]) {
    char *next = buffer;
    for (int i = 0; i < MOST_SCORES; i++) {
        const int64_t elements = shape_of_copy(q, s, i, shapes[i]), *shape = shapes[i];
        views[i] = (score_view){0};
        if (elements > 0)
            views[i] = (score_view){next, {shape[0] > 1 ? shape[1] * shape[2] : 0, shape[2], 1}};
        else
            shapes[i][0] = 0;
        next += elements * element_size(q->dtype);
    }
    return (size_t)(next - (char *)buffer);
}

/* The axes `first` and `first` + 1 of one tensor as a plane, starting at `index` along axis 0. */
static plane plane_in(const score_view *views, int32_t dtype, int tensor, int64_t index,
                      int first) {
    const int64_t *strides = views[tensor].strides;
    return (plane){score_address(views, dtype, (part){tensor, {index}}), strides[first],
                   strides[first + 1]};
}

void dio_copy_scores(const model_query *q, const copy_kernels *copier, const sentence *s,
                     score_view *views, char *buffer) {
    score_view copies[MOST_SCORES];
    int64_t shapes[MOST_SCORES][SCORE_AXES];
    lay_out_copy(q, s, buffer, copies, shapes);
    for (int i = 0; i < MOST_SCORES; i++) {
        if (!views[i].data || !copies[i].data)
            continue;
        const int64_t *shape = shapes[i];
        const int first = shape[2] > 1;
        for (int64_t index = 0; index < (first ? shape[0] : 1); index++) {
            const plane to = plane_in(copies, q->dtype, i, index, first);
            const plane from = plane_in(views, q->dtype, i, index, first);
            copier->copy(&to, &from, shape[first], shape[first + 1]);
        }
        views[i] = copies[i];
    }
}

void dio_zero_scores(const model_query *q, const sentence *s, score_view *views, char *buffer) {
    int64_t shapes[MOST_SCORES][SCORE_AXES];
    memset(buffer, 0, lay_out_copy(q, s, buffer, views, shapes));
}

void dio_add_differences(const model_query *q, const sentence *s, const score_view *sums,
                         const score_view *added, const score_view *subtracted) {
    for (part p = {0}; p.tensor < MOST_SCORES; p.tensor++) {
        int64_t shape[SCORE_AXES];
        if (shape_of_copy(q, s, p.tensor, shape) == 0)
            continue;
        for (p.at[0] = 0; p.at[0] < shape[0]; p.at[0]++) {
            for (p.at[1] = 0; p.at[1] < shape[1]; p.at[1]++) {
                for (p.at[2] = 0; p.at[2] < shape[2]; p.at[2]++) {
                    const double difference =
                        load_score(added, q->dtype, p) - load_score(subtracted, q->dtype, p);
                    store_real(score_address(sums, q->dtype, p), q->dtype,
                               difference + load_score(sums, q->dtype, p));
                }
            }
        }
    }
}

/* Sets `shape` to that of an item's share of `tensors[i]`, and returns its number of elements if
 * it is widened, or else 0. */
static int64_t widened_shape(const model_query *q, const sentence *s, const score_tensor *tensors,
                             int i, score_shape *shape) {
    const score_tensor *t = &tensors[i];
    if (!t->tensor || t->tensor->dtype == q->dtype)
        return 0;
    *shape = q->type->shape_of(s, i % MOST_SCORES, t->strides[0] != 0);
    return saturating_mul(saturating_mul(shape->sizes[0], shape->sizes[1]), shape->sizes[2]);
}

int64_t dio_widened_bytes(const model_query *q, const score_tensor *tensors, int count) {
    int64_t elements = 0;
    score_shape shape;
    for (int i = 0; i < count; i++)
        elements = saturating_add(elements, widened_shape(q, &q->largest, tensors, i, &shape));
    return round_up(min64(saturating_mul(elements, element_size(q->dtype)), MOST_BYTES),
                    CACHE_LINE);
}

/* Between 16-bit floats and float32. */
static void convert(const kernels *k, const score_view *target, int32_t to_type,
                    const score_view *source, int32_t from_type, const int64_t *shape) {
    const int first = shape[2] > 1;
    const int64_t lines = shape[first], count = shape[first + 1];
    for (int64_t index = 0; index < (first ? shape[0] : 1); index++) {
        const plane to = plane_in(target, to_type, 0, index, first),
                    from = plane_in(source, from_type, 0, index, first);
        if (is_half(to_type))
            k->halves->narrow(format_of(to_type), &to, &from, lines, count);
        else
            k->halves->widen(format_of(from_type), &to, &from, lines, count);
    }
}

char *dio_widen_scores(const model_query *q, const kernels *k, const sentence *s,
                       const score_tensor *tensors, int count, score_view *views, char *buffer) {
    for (int i = 0; i < count; i++) {
        score_shape shape;
        const int64_t elements = widened_shape(q, s, tensors, i, &shape), *sizes = shape.sizes;
        if (elements == 0)
            continue;
        const score_view copy = {buffer, {sizes[0] > 1 ? sizes[1] * sizes[2] : 0, sizes[2], 1}};
        convert(k, &copy, q->dtype, &views[i], tensors[i].tensor->dtype, sizes);
        views[i] = copy;
        buffer += elements * element_size(q->dtype);
    }
    return buffer;
}

void dio_narrow_scores(const model_query *q, const kernels *k, const sentence *s,
                       const score_tensor *tensors, int count, const score_view *stored,
                       const score_view *copies) {
    for (int i = 0; i < count; i++) {
        score_shape shape;
        if (widened_shape(q, s, tensors, i, &shape) > 0)
            convert(k, &stored[i], tensors[i].tensor->dtype, &copies[i], q->dtype, shape.sizes);
    }
}
