/* Two oracles for models: a list of all structures, and textbook recurrences in long double. */
#pragma once

#include "model_case.h"

enum { MOST_LISTED_PARTS = 24 };

typedef struct listed_structure {
    int written[MOST_LISTED_PARTS]; /* as the library writes it, with its padding */
    model_part parts[MOST_LISTED_PARTS];
    int part_count;
    long double score, probability;
} listed_structure;

typedef struct listing {
    listed_structure *all; /* best first */
    int64_t count, possible;
    long double log_partition;
    long double magnitude; /* the largest sum of |score| in a structure that matters */
} listing;

listing list_structures(const model_case *c, const score_set *s, int64_t item);
long double total_of(const listed_structure *x, const score_set *s, int64_t item);

typedef struct summary {
    long double log_partition, best, mean, variance;
} summary;

summary summarise(const model_case *c, const score_set *s, const score_set *quantity, int64_t item);

/* The marginals of a chain's tags, [length, choices]. The caller frees them. */
long double *tag_marginals(const model_case *c, const score_set *s, int64_t item);
