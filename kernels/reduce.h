/* The kernels that reduce lines, and their backward passes.
 *
 * A long line is cut into *blocks* of consecutive positions. A *fold* absorbs each block into a
 * small *state*, merges the states of neighbouring blocks, and finishes the last state into
 * results. A *backward pass* instead writes whole lines from that state: a gradient, or softmax.
 */
#pragma once

#include "kernels/kernels.h"

/* The most components of a semiring element, fields of a state, and positions of a block. */
enum { MAX_COMPONENTS = 3, MAX_FIELDS = 9, MAX_BLOCK = 1 << 16 };

/* Folds take GROUP vectors at a time, in two independent chains. A plain sum of four terms is
 * accurate enough that only each group's sum needs a compensated addition. */
enum { GROUP = 8 };

/* A row of 16-bit floats, or with NULL data, none. */
typedef struct half_row {
    const uint16_t *data;
    half_format format;
} half_row;

/* The same block of positions from several lines. `in` and `out` have a plane for each component,
 * and an absent plane has NULL data. All planes have the unit stride that `form` needs. */
typedef struct tile {
    form form;
    int64_t lines, length; /* length <= MAX_BLOCK */
    int64_t start;         /* the block's first position in the whole line */
    plane in[MAX_COMPONENTS], out[MAX_COMPONENTS];
    /* For a fold that reads_halves: the scores of in[0] and in[1] as they are stored. Those planes
     * are then scratch that is not filled yet. Only for one row of at least GROUP vectors. */
    half_row stored[2];
    uint16_t *stored_out; /* if a backward pass takes stored[0], its output, in the same format */
    /* Scratch in which a fold leaves exp(score - maximum) of in[0] and of in[1], so that the
     * backward pass need not compute them again. */
    plane weights[2];
    /* For a tile of one line whose weights are kept over several blocks: two reals in which the log
     * fold leaves this block's maximum and the weight of that, for softmax. Otherwise NULL. */
    void *block_peak;
    uintptr_t ahead[MAX_COMPONENTS]; /* how far ahead to prefetch in each input's row, in bytes */
    bool accumulate;                 /* a backward pass adds to `out`, and does not overwrite it */
    bool for_backward;               /* the state will go to a backward pass, and not to finish() */
} tile;

/* A reduction's results, or their upstream gradients. An absent series has NULL data. */
typedef struct results {
    series values[MAX_COMPONENTS];
    series where;
    bool wide_where, accumulate;
} results;

/* A fold reduces each line to a state of `fields` reals. States are stored in whole, aligned
 * vectors: one vector for each field of the first `lanes` lines, then the same for the next lines.
 * absorb() overwrites `state` with that of the tile's block. */
typedef void absorb_kernel(const tile *t, void *state);
typedef struct fold_kernels {
    absorb_kernel *absorb;
    /* Merges `later`, the state of the following blocks, into `earlier`. */
    void (*merge)(void *earlier, const void *later, int64_t lines);
    void (*finish)(const void *state, int64_t lines, const results *to);
    int fields;
    int weights;      /* how many of tile.weights absorb() cannot do without */
    bool rereads;     /* absorb() reads a tile more than once, so the tile should fit in cache */
    bool exponential; /* it takes exponentials, and needs subnormals flushed to zero */
    bool takes_short_rows; /* rows of a few vectors are quicker in place than packed as columns */
    bool streams_rows;     /* it tries one pass first, for which rows need not stay in L1 */
    bool reads_halves;     /* it takes tile.stored */
} fold_kernels;

/* A backward pass writes whole lines from the state of their fold. prepare() computes the
 * *factors*, the values that are constant along a line: at most BACKWARD_FACTORS fields, laid out
 * like a state. apply() then writes tile.out, one block at a time. */
enum { BACKWARD_FACTORS = 9 };
typedef struct backward_kernels {
    void (*prepare)(const void *state, int64_t lines, const results *upstream, void *factors);
    void (*apply)(const tile *t, const void *factors);
    int weights;           /* how many of tile.weights apply() reads; it recomputes absent ones */
    bool weights_suffice;  /* given the weights, apply() does not read tile.in */
    bool takes_block_peak; /* apply() can use weights that are relative to tile.block_peak */
    bool converts_halves;  /* without weights, apply() can go from tile.stored to tile.stored_out */
} backward_kernels;

/* The max and min folds leave results.where meaningless; argmax and argmin find it. The gradients
 * of max and min need the state of argmax and argmin. */
typedef struct real_max_min_kernels {
    fold_kernels sum, max, min, argmax, argmin;
    backward_kernels sum_gradient, max_gradient, min_gradient;
} real_max_min_kernels;

/* Both have one state. The second keeps the digits of log(mass) at any peak. */
typedef struct logsumexp_kernels {
    fold_kernels log, for_log_softmax;
} logsumexp_kernels;

/* Folds take an element's components in the order of dioid/semiring.h. The last component of
 * entropy, cross_entropy and kl, called h, may be absent, and then counts as 0. */
typedef struct log_domain_kernels {
    fold_kernels entropy, cross_entropy, kl, variance;
    /* For plain logits, which have no h. These are quicker, but their states are too coarse for a
     * backward pass. */
    fold_kernels logit_entropy, logit_cross_entropy, logit_kl;
} log_domain_kernels;

typedef struct log_domain_backward_kernels {
    backward_kernels entropy, cross_entropy, kl, variance;
} log_domain_backward_kernels;

/* softmax, log_softmax and logsumexp_gradient take the state of the log fold. The other gradients
 * read in[0] = the forward output and in[1] = the upstream gradient. softmax_gradient takes the
 * state of weighted_upstream, and log_softmax_gradient that of live_upstream. */
typedef struct softmax_kernels {
    backward_kernels softmax, log_softmax, logsumexp_gradient, softmax_gradient,
        log_softmax_gradient;
    fold_kernels weighted_upstream, live_upstream;
} softmax_kernels;
