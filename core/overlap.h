/* Refusing outputs that share elements. Deciding that in general is a knapsack problem, so only
 * what is cheap to prove is refused, and views that interleave without touching are always let
 * through. */
#pragma once

#include "core/check.h"

/* Checks each output against itself, the other outputs and the inputs, which are all valid views or
 * absent. With `in_place`, an output may be exactly one of the inputs. */
dioid_status dio_check_overlap(dioid_context *ctx, const argument *outputs, int output_count,
                               const argument *inputs, int input_count, bool in_place);

typedef struct tensor_array {
    const char *name;
    const dioid_tensor *tensors;
    int64_t count;
} tensor_array;

/* Checks each as a view with the dtype of `like`, and that it shares no element with `others`. If
 * they are the `outputs`, each is also held against itself and the few before it. */
dioid_status dio_check_array(dioid_context *ctx, tensor_array array, bool outputs,
                             const argument *like, const argument *others, int other_count);

/* Adds to a refusal's message which member of an array it is about. It passes DIOID_OK through. */
dioid_status dio_for_member(dioid_context *ctx, dioid_status status, const char *name,
                            int64_t index);
