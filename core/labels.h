/* Small numbers in place of ids of any size, so that tables can be indexed by them. */
#pragma once

#include "core/arithmetic.h"

/* Labels of `count` keys are below this. */
static inline int64_t label_limit(int64_t count) {
    return saturating_add(saturating_mul(count, 4), 256);
}

/* Gives equal keys, and only those, the same label, and returns a number above all labels. A key is
 * first[i], with second[i] unless that array is NULL. `table` has label_limit() entries. */
int64_t dio_label(const int64_t *first, const int64_t *second, int64_t count, int64_t *labels,
                  int64_t *table);

/* Sets first[i] to -1 wherever a later key is the same. The scratch has count + label_limit()
 * entries. */
void dio_drop_repeats(int64_t *first, const int64_t *second, int64_t count, int64_t *scratch);

/* Hands out scratch in arrays of integers. */
static inline int64_t *take_integers(int64_t **free, int64_t count) {
    *free += count;
    return *free - count;
}
