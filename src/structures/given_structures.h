/* Structures that the caller gives: checking them, scoring them, and counting their parts. */
#pragma once

#include "structures/query.h"

/* Refuses structures whose parts lie outside their items, and if they have to be `complete`, those
 * with a -1. */
dioid_status dio_check_parts(dioid_context *ctx, const model_query *q, bool complete);
void dio_score_parts(const model_query *q);
void dio_count_parts(const dioid_context *ctx, const model_query *q);

/* The sum of one structure's scores, or -inf if it has a -1. */
exact_sum dio_structure_score(const model_query *q, const sentence *s, index_plane structure,
                              const score_view *scores);

/* Adds the weight to the outputs at each of its parts, unless it has a -1. */
void dio_count_structure(const model_query *q, const sentence *s, index_plane structure,
                         double weight, const score_view *outputs);
