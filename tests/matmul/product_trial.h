/* One matrix product and its backward pass, checked against the definition in long double. */
#pragma once

#include "tests/support/buffer.h"

typedef enum product_values {
    PLAIN,
    INTEGERS,   /* small integers */
    WITH_MASKS, /* with -inf, -1e32 and the lowest float, in places and in whole lines */
    FAR_APART,  /* over +-200, which the log product's guard mostly rejects */
    BORDERING,  /* with masses around the guard's threshold */
    SPECIAL,    /* with a few NaNs and infinities */
    PRODUCT_VALUES_COUNT
} product_values;

typedef struct product_trial {
    dioid_semiring semiring;
    dims a, b;
    product_values values;
    layout layout;
    bool accumulate;
} product_trial;

/* Returns the worst forward and backward errors, as fractions of their bounds. */
void run_product_trial(product_trial t, double worst[2]);

/* As run_product_trial(), on the given operands. */
void check_product(product_trial t, const buffer *a, const buffer *b, double worst[2]);

buffer product_operand(product_trial t, dims d);
