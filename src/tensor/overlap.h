/* Refusing outputs that share elements, or that cannot be shown not to. */
#pragma once

#include "tensor/check.h"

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
 * they are the `outputs`, each is also held against itself and the other members, which may use the
 * scratch. */
dioid_status dio_check_array(dioid_context *ctx, tensor_array array, bool outputs,
                             const argument *like, const argument *others, int other_count);

/* The last of those checks, for members that have passed the others. */
dioid_status dio_check_members_apart(dioid_context *ctx, tensor_array array);

/* Adds to a refusal's message which member of an array it is about. It passes DIOID_OK through. */
dioid_status dio_for_member(dioid_context *ctx, dioid_status status, const char *name,
                            int64_t index);
