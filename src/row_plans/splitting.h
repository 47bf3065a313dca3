/* The algorithms that give each pair of a description its list. */
#pragma once

#include "row_plans/description.h"

void dio_split_by_source(description *d, bool for_backward);

/* For a description with one pair in each row. The j-th run or occurrence goes to list j. */
void dio_split_repeats(description *d, bool keeps_runs);
