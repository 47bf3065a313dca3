/* One of algebra.h's operations, forward and backward, compared with the reference. */
#pragma once

#include "tests/support/algebra_calls.h"
#include "tests/support/buffer.h"

typedef enum element_values {
    ORDINARY,
    WITH_TIES,
    WITH_ZEROS, /* scores of -inf, -1e32 and -max; a -inf hides NaN or infinite components */
    WIDE_APART,
    IRREGULAR, /* a few NaNs and infinities, and unsorted lists */
    ELEMENT_VALUES_COUNT
} element_values;

typedef struct algebra_trial {
    algebra_kind kind;
    dioid_semiring semiring;
    dims shapes[2]; /* without the components; a MATMUL's as for the same DOT */
    int axis;       /* of the broadcast shape */
    int64_t k[3];   /* of a, b and the result, in k-best */
    element_values values;
    layout layout;
    bool accumulate;
} algebra_trial;

void run_algebra_trial(algebra_trial t);

/* The tensors of a trial, for tests that compare one call with another. */
buffer algebra_operand(algebra_trial t, int side);
dims algebra_result_dims(algebra_trial t);

dims with_component_axis(dims d, dioid_semiring semiring, int64_t k);

/* `index` is a row-major position in the shape `full`. Returns the position that it reads in a
 * tensor of the shape `own`, which broadcasts to `full`. */
int64_t broadcast_index(dims own, dims full, int64_t index);
