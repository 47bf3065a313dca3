/* What other families need of the view helpers. */
#pragma once

#include "tensor/check.h"

dioid_status dio_dense_view(dioid_context *ctx, void *data, int32_t dtype, const extents *s,
                            dioid_tensor *view);
