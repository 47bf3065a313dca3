/* Running an elementwise operator on checked arguments. */
#pragma once

#include "loop/broadcast.h"

/* `p->operation` is the operator. It runs backward if a gradient is present. The RESULT has to have
 * elements. */
dioid_status dio_elementwise(dioid_context *ctx, const broadcast_op *p);
