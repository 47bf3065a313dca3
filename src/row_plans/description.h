/* A *description* lists, for each row of an output, the (source, row) pairs that add up to it.
 * The pair (-1, -1) is *none*. This is a description in the context's scratch, with small labels
 * (see labels.h) in place of its ids. `source`, `key` and `list` have an entry for each pair. */
#pragma once

#include "tensor/check.h"

/* The labels of this many pairs fit in 32 bits. */
enum { MOST_PAIRS = 1 << 28 };

enum { NONE = -1 };

typedef struct description {
    int32_t rows, count;
    const int32_t *offsets;
    int32_t *source, sources; /* NONE, or a label below `sources`; labels keep the ids' order */
    int32_t *key, keys;       /* a label of the whole pair, below `keys` */
    int32_t *list, lists;     /* the result: a list below `lists`, or NONE */
    int64_t lowest, highest;  /* bounds of the ids */
    int32_t *spare;           /* spare scratch, of the size distinct_scratch(count) */
} description;

/* Fills in `d` from checked arguments. `table` holds pairs, or single values, which count as
 * rows of one source. Without `offsets`, each entry is a row of its own. `key` is valid only
 * with `needs_keys`. It refuses a negative pair that is not none. */
dioid_status dio_read_description(dioid_context *ctx, const dioid_tensor *table,
                                  const dioid_tensor *offsets, bool needs_keys, description *d);

/* Copies each entry of `table` to out[its list][its row], and fills the rest of the lists with
 * -1. */
void dio_write_lists(const dioid_context *ctx, const description *d, const dioid_tensor *table,
                     const dioid_tensor *out);

/* Refuses the pair at `position` if it is negative but not (-1, -1). */
dioid_status dio_check_row_pair(dioid_context *ctx, index_plane pairs, int64_t position);
