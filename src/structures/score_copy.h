/* Copies of one item's scores in scratch, for the few items whose scores have to be changed. */
#pragma once

#include "structures/query.h"

/* Enough for any item of the query, and a whole number of cache lines. */
int64_t dio_score_copy_bytes(const model_query *q);

/* Copies the views' elements to `room`, and points the views at the copy. */
void dio_copy_scores(const model_query *q, const copy_kernels *copier, const sentence *s,
                     score_view *views, char *room);

/* Writes `views` less `subtracted` to `room`, and points the views at that. They may lie in `room`
 * already, from dio_copy_scores(). */
void dio_subtract_scores(const model_query *q, const sentence *s, score_view *views,
                         const score_view *subtracted, char *room);
