/* Running an elementwise operator on checked arguments. */
#pragma once

#include "loop/broadcast.h"

/* op->operation is the dioid_operator. It runs backward if a gradient is present. The
 * RESULT must not be empty. */
dioid_status dio_elementwise(dioid_context *ctx, const broadcast_op *op);
