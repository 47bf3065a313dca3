/* *Labels*: small numbers that stand for keys of any size, so that arrays can be indexed by
 * them. */
#pragma once

#include "kernels/kernels.h"
#include "runtime/sizes.h"

/* Labels of `count` keys are below this. */
static inline int64_t label_limit(int64_t count) {
    return saturating_add(saturating_mul(count, 4), 256);
}

/* Sets first[i] to -1 wherever a later key equals key i. Key i is first[i], paired with
 * second[i] unless `second` is NULL. `scratch` has count + label_limit(count) entries. */
void dio_drop_repeats(int64_t *first, const int64_t *second, int64_t count, int64_t *scratch);

typedef struct distinct_key {
    int64_t first, second;
    int64_t begin, end, count; /* its first position, one past its last, and how often it occurs */
} distinct_key;

/* `first`, `second` and `labels` have an entry for each position. Equal keys, and only those,
 * share a label. */
typedef struct distinct_keys {
    int64_t *first, *second, *labels;
    int64_t limit, *by_label; /* a number above all labels, and a spare entry for each label */
    distinct_key *keys;       /* in rising order */
    int64_t count;
} distinct_keys;

/* The scratch that the two functions below need for `count` keys, in integers of 64 bits. */
static inline int64_t distinct_scratch(int64_t count) {
    return 8 * count + 2 * label_limit(count) + 8;
}

/* The keys are the first column of `table`, or both columns with `pairs`. dio_label_table() only
 * labels them. dio_find_distinct() also sets `keys` and `count`. */
distinct_keys dio_label_table(index_plane table, bool pairs, int64_t count, int64_t *scratch);
distinct_keys dio_find_distinct(index_plane table, bool pairs, int64_t count, int64_t *scratch);
