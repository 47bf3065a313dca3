/* One reduction, forward and backward, compared with the reference. */
#pragma once

#include "tests/support/buffer.h"
#include "tests/support/operations.h"

/* What a line's scores look like. */
typedef enum pattern {
    NORMAL,
    SPREAD,    /* over +-200, so that most weights underflow */
    OFFSET,    /* around 1e4 or -1e8, with a large mean in the other components too */
    TIED,      /* a few integers, and both zeros */
    RISING,    /* slowly, so that each block has a new maximum */
    FLAT_TAIL, /* one large term, and equal ones that each vanish beside it */
    MASKED,    /* mostly -inf, -1e32 or the lowest float, with NaN and infinities behind the mask */
    MASKED_Q,  /* only in the second set of scores */
    ALL_MASKED,
    INFINITE,
    WITH_NAN,
    PATTERN_COUNT,
    MIXED = PATTERN_COUNT /* a random pattern for each line */
} pattern;

typedef struct trial {
    const operation *op;
    dims shape; /* without the components */
    int axis;
    pattern pattern;
    layout layout;
    bool accumulate;
    bool strict; /* gradient errors are relative to the largest entry, after cancellation */
} trial;

/* The worst errors, as fractions of their bounds. */
typedef struct errors {
    double forward, backward;
} errors;

errors run_trial(trial t);

/* The tensors of a trial, for tests that compare one call with another. */
buffer trial_input(trial t);
dims trial_input_dims(trial t);
dims trial_output_dims(trial t);
buffer random_buffer(dims d, layout l);
