/* Running a query over the batch: sharing out the items, and summing the outputs that they share.
 */
#pragma once

#include "structures/query.h"

/* Writes the answers to `q->values`, and their gradient to the outputs if there are any. */
dioid_status dio_answer(dioid_context *ctx, const model_query *q);
