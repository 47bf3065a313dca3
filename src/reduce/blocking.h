/* How a reduction is cut up: lines into tiles, and a tile's positions into blocks. It depends on
 * shapes and strides alone, never on the number of threads. */
#pragma once

#include "reduce/reduce.h"

typedef struct blocking {
    form form;
    int64_t block, blocks;
    int weights;            /* planes that the fold leaves its weights in */
    bool weights_in_output; /* instead, so that its cache misses overlap with the exps */
    int packed_planes;      /* operands that have to go through scratch */
    uintptr_t ahead;        /* for the tiles */
    int levels;             /* states that merging the blocks holds at once */
    int64_t pitch;          /* of a plane of scratch */
    int64_t state_bytes, factor_bytes, plane_bytes;
} blocking;

/* Also cuts the plan, which has been simplified. */
void dio_choose_blocking(reduction *r, blocking *b);
