/* Refusing outputs that share elements. Deciding that in general is a knapsack problem, so only
 * what is cheap to prove is refused, and views that interleave without touching are always let
 * through. */
#pragma once

#include "core/check.h"

/* Checks each output against itself, the other outputs and the inputs, which are all valid views or
 * absent. With `in_place`, an output may be exactly one of the inputs. */
dioid_status dio_check_overlap(dioid_context *ctx, const argument *outputs, int output_count,
                               const argument *inputs, int input_count, bool in_place);
