/* Describing a dense tensor, as the public _shape functions of all families do. */
#pragma once

#include "tensor/check.h"

/* Sets `view` to a row-major tensor of shape `s`. `data` may be NULL. */
dioid_status dio_dense_view(dioid_context *ctx, void *data, int32_t dtype, const extents *s,
                            dioid_tensor *view);
