/* Structures that the caller gives: checking them, scoring them, and counting their parts. */
#pragma once

#include "structures/query.h"

/* Refuses structures with a part outside their item, and with `complete` also those with a -1. */
dioid_status dio_check_parts(dioid_context *ctx, const model_query *q, bool complete);
/* The first writes each structure's score to q->values. The second is its backward pass. */
dioid_status dio_score_parts(dioid_context *ctx, const model_query *q);
dioid_status dio_count_parts(dioid_context *ctx, const model_query *q);

/* Whether places that are in range make up a structure, if they follow the topology. */
bool dio_is_well_formed(const model_query *q, const sentence *s, index_plane structure);

/* The sum of one structure's scores, or -inf if it has a -1. With a `long_score`, the scores go
 * there, and the result is 0 or -inf. */
exact_sum dio_structure_score(const model_query *q, const sentence *s, index_plane structure,
                              const score_view *scores, long_sum *long_score);

/* Adds `weight` to `outputs` at each part of `structure`, which may not have a -1. */
void dio_count_structure(const model_query *q, const sentence *s, index_plane structure,
                         double weight, const score_view *outputs);
