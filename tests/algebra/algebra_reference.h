/* One result of algebra.h's operations and its gradient, from the definitions. Sums go through
 * reference.h, and k-best lists are enumerated and sorted. */
#pragma once

#include "tests/reduce/reference.h"
#include "tests/support/algebra_calls.h"

/* Each side has its components one after another: x[side][component * length + position]. */
typedef struct algebra_line {
    algebra_kind kind;
    dioid_semiring semiring;
    int64_t length, components[2], results;
    wide *x[2], *upstream;

    bounded *out, *gradient[2]; /* zeroed by the caller */
    int64_t *where;
} algebra_line;

void algebra_reference(const algebra_line *l);

/* One component of the semiring's zero or one. */
double identity_of(dioid_semiring semiring, dioid_identity which, int64_t index);
