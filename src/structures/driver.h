/* Running a query over the batch: threads take groups of bundles, and outputs that the items share
 * are summed over the groups.
 *
 * Some items have huge scores even after centring: a bonus of 1e9 on one inner span, or finite
 * masks of which every structure breaks one. Sums that hold such a score have no digits left for
 * the ordinary ones. Those items are answered again afterwards, in the *exact run*, whose passes
 * add scores up as long sums (see kernels/long_sum.h). */
#pragma once

#include "structures/query.h"

/* Writes the answers to q->values, and their gradient to q->outputs if there are any. */
dioid_status dio_answer(dioid_context *ctx, const model_query *q, const model_algorithm *algorithm);
