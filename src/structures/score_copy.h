/* Copies of one item's scores in scratch, for the few items whose scores have to be changed. */
#pragma once

#include "structures/query.h"

/* The bytes of a copy of any item of the query, in whole cache lines. */
int64_t dio_score_copy_bytes(const model_query *q);

/* Copies the elements of `views` to `buffer`, and points `views` at the copy. */
void dio_copy_scores(const model_query *q, const copy_kernels *copier, const sentence *s,
                     score_view *views, char *buffer);

/* Writes `views` - `subtracted` to `buffer`, and points `views` at the differences. `views` may
 * already lie in `buffer`, from dio_copy_scores(). */
void dio_subtract_scores(const model_query *q, const sentence *s, score_view *views,
                         const score_view *subtracted, char *buffer);
