/* The algorithms that give each pair of a description its list. */
#pragma once

#include "row_plans/description.h"

/* Sets d->list and d->lists, so that a list has at most one pair of each row, and frequent
 * sources have lists to themselves. `for_backward` then splits each list where it repeats a
 * pair. */
void dio_split_by_source(description *d, bool for_backward);

/* For a description with one pair in each row: the j-th occurrence of a pair goes to list j.
 * With `keeps_runs`, occurrences in consecutive rows count as one. */
void dio_split_repeats(description *d, bool keeps_runs);
