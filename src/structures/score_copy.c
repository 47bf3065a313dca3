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
    memcpy(shape, found.sizes, sizeof found.sizes);
    return saturating_mul(saturating_mul(shape[0], shape[1]), shape[2]);
}

int64_t dio_score_copy_bytes(const model_query *q) {
    int64_t elements = 0, shape[SCORE_AXES];
    for (int i = 0; i < MOST_SCORES; i++)
        elements = saturating_add(elements,
                                  shape_of_copy(q, &(sentence){q->longest, q->choices}, i, shape));
    return round_up(min64(saturating_mul(elements, element_size(q->dtype)), MOST_BYTES),
                    CACHE_LINE);
}

static void lay_out_copy(const model_query *q, const sentence *s, void *buffer, score_view *views,
                         int64_t shapes[][SCORE_AXES]) {
    for (int i = 0; i < MOST_SCORES; i++) {
        const int64_t elements = shape_of_copy(q, s, i, shapes[i]), *shape = shapes[i];
        views[i] = (score_view){0};
        if (elements > 0)
            views[i] = (score_view){buffer, {shape[0] > 1 ? shape[1] * shape[2] : 0, shape[2], 1}};
        else
            shapes[i][0] = 0;
        buffer = (char *)buffer + elements * element_size(q->dtype);
    }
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

void dio_subtract_scores(const model_query *q, const sentence *s, score_view *views,
                         const score_view *subtracted, char *buffer) {
    score_view differences[MOST_SCORES];
    int64_t shapes[MOST_SCORES][SCORE_AXES];
    lay_out_copy(q, s, buffer, differences, shapes);
    for (part p = {0}; p.tensor < MOST_SCORES; p.tensor++) {
        const int64_t *shape = shapes[p.tensor];
        for (p.at[0] = 0; p.at[0] < shape[0]; p.at[0]++) {
            for (p.at[1] = 0; p.at[1] < shape[1]; p.at[1]++) {
                for (p.at[2] = 0; p.at[2] < shape[2]; p.at[2]++)
                    store_real(score_address(differences, q->dtype, p), q->dtype,
                               load_score(views, q->dtype, p) -
                                   load_score(subtracted, q->dtype, p));
            }
        }
    }
    memcpy(views, differences, sizeof differences);
}
