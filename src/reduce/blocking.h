/* How a reduction is cut up: lines into tiles, and a tile's positions into blocks. It depends on
 * shapes and strides alone, never on the number of threads. */
#pragma once

#include "reduce/reduction.h"

typedef struct blocking {
    form form;
    /* Positions in a block, and blocks in a line. */
    int64_t block, blocks;
    int weights; /* planes of scratch that the fold leaves its exponentials in */
    /* One such plane is the output, whose cache misses so overlap with the exps. */
    bool weights_in_output;
    /* That output is the input too, and the fold may need the scores again: it gets a copy. */
    bool copies_scores;
    /* If a line has several blocks even so: the bytes for the peak of each block. Otherwise 0. */
    int64_t peak_bytes;
    int packed_planes; /* the number of operands that go through scratch */
    uintptr_t ahead;   /* the prefetch distance, for tile.ahead */
    int levels;        /* stack_depth() of the blocks */
    int64_t pitch;     /* the stride that is not 1, in a plane of scratch */
    int64_t state_bytes, factor_bytes, plane_bytes;
    int64_t series_bytes; /* of one result in float32, if results are stored in 16 bits; else 0 */
} blocking;

/* Fills in `b`, and cuts r->loops into tiles. The loop nest has to be simplified. */
void dio_choose_blocking(reduction *r, blocking *b);
