/* The algorithms of plans.h, on arrays of entries in the context's scratch. */
#pragma once

#include "core/context.h"

/* The pairs that are not none, in the order of their rows. Lone values have no `ids`. */
typedef struct entries {
    int64_t count, rows;
    int64_t *row, *source, *id;
    int64_t *list, lists; /* the result */
    int64_t *free;        /* the scratch that is left */
} entries;

/* Makes room for up to `most` entries, and for what the functions below need. */
dioid_status dio_reserve_entries(dioid_context *ctx, int64_t most, bool has_ids, entries *e);

void dio_split_by_source(entries *e);

typedef enum repeat_rule {
    EACH_OCCURRENCE, /* goes to the next list */
    EACH_RUN,
    EACH_RUN_OF_A_LONE_SOURCE, /* or each occurrence, in a list with several sources */
} repeat_rule;

/* Splits each list further, where it repeats a pair. */
void dio_split_repeats(entries *e, repeat_rule rule);

typedef struct run_of_rows {
    int64_t source, id, begin, end;
} run_of_rows;

/* The first and the last row of each distinct pair, sorted by pair. Returns their number. */
int64_t dio_find_distinct(const entries *e, const run_of_rows **found);
