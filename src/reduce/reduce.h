/* Runs a reduction along an axis: a fold of each line (see loop/fold.h), and then either its
 * results or a backward pass over the line. Softmax counts as a backward pass here. */
#pragma once

#include "reduce/reduction.h"

dioid_status dio_reduce(dioid_context *ctx, reduction *r);
