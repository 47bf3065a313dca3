/* Copies of one item's scores in scratch, for scores that have to be changed or widened. */
#pragma once

#include "structures/query.h"

/* Whether the query may form the differences of two models' scores: see refine_divergence(). */
static inline bool subtracts_scores(const model_query *q) {
    return q->of == DIVERGENCE && q->values;
}

/* The bytes of a copy of any item of the query, in whole cache lines. */
int64_t dio_score_copy_bytes(const model_query *q);

/* Copies those `views` that the query may change to `buffer`, and points them at the copy. */
void dio_copy_scores(const model_query *q, const copy_kernels *copier, const sentence *s,
                     score_view *views, char *buffer);

/* Points `views` at zeros in `buffer`, which have the shapes of a copy. */
void dio_zero_scores(const model_query *q, const sentence *s, score_view *views, char *buffer);

/* Adds `added` - `subtracted` to `sums`, which come from dio_zero_scores(). */
void dio_add_differences(const model_query *q, const sentence *s, const score_view *sums,
                         const score_view *added, const score_view *subtracted);

/* A tensor is *widened* if it is not of the computed type. These are
 * the bytes that dio_widen_scores() takes for `count` tensors, in any item of the query. */
int64_t dio_widened_bytes(const model_query *q, const score_tensor *tensors, int count);

/* Points the `views` of such tensors at copies in `buffer`, and returns the end of the copies. */
char *dio_widen_scores(const model_query *q, const kernels *k, const sentence *s,
                       const score_tensor *tensors, int count, score_view *views, char *buffer);

/* Writes the `copies` that dio_widen_scores() made back to `stored`, the views that it was given.
 */
void dio_narrow_scores(const model_query *q, const kernels *k, const sentence *s,
                       const score_tensor *tensors, int count, const score_view *stored,
                       const score_view *copies);
