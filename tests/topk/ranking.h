/* The reference for top-k, k-best and merge: sort everything, and compare bit for bit. */
#pragma once

#include "tests/support/buffer.h"

typedef struct entry {
    double value;
    uint64_t bits;
    int64_t index; /* what the library should report, which also breaks ties */
    int64_t slot;  /* in the input buffer */
} entry;

entry entry_at(const buffer *x, int64_t slot, int64_t index);
void sort_entries(entry *entries, int64_t count, bool smallest);

/* Checks one line of `values` and of `indices`, which may be NULL, against sorted entries. */
void expect_ranking(const entry *sorted, int64_t count, bool smallest, const buffer *values,
                    const buffer *indices, lines l, int64_t line);

/* Adds one line of `upstream` to the slots of the sorted entries that have an index. */
void route_gradient(const entry *sorted, int64_t count, const buffer *upstream, lines l,
                    int64_t line, double *gradient);
void expect_gradient(const buffer *got, const double *wanted);

enum { ORDER_COUNT = 10 };

/* Position i of a line of n in one of several kinds of order: random, sorted, tied, periodic, ...
 */
void set_ranked_value(const buffer *x, int64_t slot, int order, int64_t i, int64_t n);

static inline int32_t random_index_type(void) { return one_in(2) ? DIOID_I32 : DIOID_I64; }
