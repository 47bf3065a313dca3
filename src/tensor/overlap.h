/* Refusing outputs that share elements with other arguments, or that cannot be shown not to. */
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

/* Checks that each member of `array` is a view with the dtype of `like`, and shares no element
 * with `others`. If the members are `outputs`, none may overlap itself or another member either.
 * That last check may use the context's scratch. */
dioid_status dio_check_array(dioid_context *ctx, tensor_array array, bool outputs,
                             const argument *like, const argument *others, int other_count);

/* Checks that no two members of `array` share an element. They have to be valid views. */
dioid_status dio_check_members_apart(dioid_context *ctx, tensor_array array);

/* Returns `status`. If that is a refusal, it first appends ", at name[index]" to the message. */
dioid_status dio_for_member(dioid_context *ctx, dioid_status status, const char *name,
                            int64_t index);
