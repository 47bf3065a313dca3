/* Small numbers in place of ids of any size, so that tables can be indexed by them. */
#pragma once

#include "kernels/kernels.h"
#include "runtime/sizes.h"

/* Labels of `count` keys are below this. */
static inline int64_t label_limit(int64_t count) {
    return saturating_add(saturating_mul(count, 4), 256);
}

/* A key is first[i], with second[i] unless that array is NULL. This sets first[i] to -1 wherever a
 * later key is the same. The scratch has count + label_limit() entries. */
void dio_drop_repeats(int64_t *first, const int64_t *second, int64_t count, int64_t *scratch);

typedef struct distinct_key {
    int64_t first, second;
    int64_t begin, end, count; /* of its positions */
} distinct_key;

typedef struct distinct_keys {
    int64_t *first, *second,
        *labels;              /* for each position. Equal keys, and only those, share a label. */
    int64_t limit, *by_label; /* a number above all labels, and spare room for each */
    distinct_key *keys;       /* in rising order */
    int64_t count;
} distinct_keys;

/* In integers of 64 bits. */
static inline int64_t distinct_scratch(int64_t count) {
    return 8 * count + 2 * label_limit(count) + 8;
}

/* The keys are the table's first column, or both if it has `pairs`. The first function leaves out
 * the last two fields of the result. */
distinct_keys dio_label_table(index_plane table, bool pairs, int64_t count, int64_t *scratch);
distinct_keys dio_find_distinct(index_plane table, bool pairs, int64_t count, int64_t *scratch);
