/* A ragged description with small labels in place of its ids, in the context's scratch. */
#pragma once

#include "tensor/check.h"

/* The labels of this many pairs fit in 32 bits. */
enum { MOST_PAIRS = 1 << 28 };

enum { NONE = -1 };

typedef struct description {
    int32_t rows, count;
    const int32_t *offsets;
    int32_t *source, sources; /* NONE, or labels below `sources` that are in the order of the ids */
    int32_t *key, keys;       /* labels of whole pairs */
    int32_t *list, lists;     /* the plan: each pair's list, or NONE */
    int64_t lowest, highest;  /* bounds of the ids */
    int32_t *free;            /* room for distinct_scratch() */
} description;

/* From checked arguments. `table` holds pairs, or else values, which are as rows of one source.
 * Without `offsets` each is a row. It refuses a negative pair that is not none. */
dioid_status dio_read_description(dioid_context *ctx, const dioid_tensor *table,
                                  const dioid_tensor *offsets, bool needs_keys, description *d);

/* Copies each entry of `table` to its list and row of `out`, and fills those lists up with none. */
void dio_write_lists(const dioid_context *ctx, const description *d, const dioid_tensor *table,
                     const dioid_tensor *out);

/* Refuses a negative pair that is not none. */
dioid_status dio_check_row_pair(dioid_context *ctx, index_plane pairs, int64_t position);
