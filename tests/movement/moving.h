/* What the tests of data movement share. They work out every bit of a result beforehand. */
#pragma once

#include "tests/algebra/algebra_trial.h"

static inline layout any_layout(void) { return (layout)random_below(3); }
static inline layout output_layout(void) { return (layout)random_below(2); }
static inline int32_t index_type(void) { return one_in(2) ? DIOID_I32 : DIOID_I64; }

/* The precision under test if the data are to be added, and otherwise any dtype. */
int32_t element_type(bool added);

/* A number of elements: mostly `small`, and sometimes enough for several threads. In that case it
 * also gives the context 2 or 7 threads. */
int64_t random_budget(int64_t small);

/* Normal numbers if they are to be added, and otherwise any bits. */
buffer random_elements(int32_t type, dims d, layout l, bool added);

/* A mask that broadcasts to `*shape`, which it sets to the mask's own. */
buffer random_mask(dims *shape);

/* The bits of each element, in row-major order. The caller frees the array, or passes it to
 * expect_bits(), which does. */
uint64_t *bits_of(const buffer *b);
uint64_t *zero_bits(const buffer *b);
void expect_bits(const char *what, const buffer *b, uint64_t *wanted);

/* The bits that a move leaves: `from`, or if `added`, to + alpha * from in the precision under
 * test. */
uint64_t moved(bool added, uint64_t to, double alpha, uint64_t from);

static inline uint32_t accumulating(bool added) { return added ? DIOID_ACCUMULATE : 0; }
static inline double random_alpha(bool added) { return added && one_in(2) ? random_normal() : 1; }
