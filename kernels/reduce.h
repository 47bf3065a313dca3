/* The kernels that reduce lines, and their backward passes. */
#pragma once

#include "kernels/kernels.h"

enum { MAX_COMPONENTS = 3, MAX_FIELDS = 9, MAX_BLOCK = 1 << 16 };

/* Folds take GROUP vectors at a time, in two chains. Chains of four keep a plain sum accurate
 * enough to be compensated only once for each group. */
enum { GROUP = 8 };

/* The same block of positions from several lines. An absent plane has NULL data. */
typedef struct tile {
    form form;
    int64_t lines, length; /* length <= MAX_BLOCK */
    int64_t start;         /* the block's first position in the whole line */
    plane in[MAX_COMPONENTS], out[MAX_COMPONENTS];
    plane weights[2]; /* scratch in which a fold leaves its exponentials */
    uintptr_t ahead;  /* bytes from an element of a row to the one to prefetch */
    bool accumulate;
    bool for_backward; /* the fold's state is not going to be finished, but spread */
} tile;

/* A reduction's results, or their upstream gradients. An absent series has NULL data. */
typedef struct results {
    series values[MAX_COMPONENTS];
    series where;
    bool wide_where, accumulate;
} results;

/* A fold reduces each line to a state of `fields` reals. States are stored in whole vectors: one
 * vector for each field of the first `lanes` lines, then the same for the next lines. */
typedef void absorb_kernel(const tile *t, void *state);
typedef struct fold_kernels {
    absorb_kernel *absorb;
    void (*merge)(void *earlier, const void *later, int64_t lines);
    void (*finish)(const void *state, int64_t lines, const results *to);
    int fields;
    int weights;      /* how many weight planes it cannot do without */
    bool rereads;     /* it sweeps a tile more than once, so that has to fit in cache */
    bool exponential; /* it works with weights, and needs subnormals flushed to zero */
} fold_kernels;

/* A spread writes whole lines from the state of their fold. `prepare` does the work that is the
 * same along a line, and leaves at most BACKWARD_FACTORS fields for `apply`. */
enum { BACKWARD_FACTORS = 9 };
typedef struct backward_kernels {
    void (*prepare)(const void *state, int64_t lines, const results *upstream, void *factors);
    void (*apply)(const tile *t, const void *factors);
    int weights;          /* how many weight planes it reads; it recomputes those that are absent */
    bool weights_suffice; /* given those, it does not read the inputs */
} backward_kernels;

/* Folds take an element's components in the order of semiring.h; h may be absent. */
typedef struct real_max_min_kernels {
    fold_kernels sum, max, min, argmax, argmin;
    backward_kernels sum_gradient, max_gradient, min_gradient;
} real_max_min_kernels;

typedef struct log_domain_kernels {
    fold_kernels log, entropy, cross_entropy, kl, variance;
    /* Without h. They are quicker, but too coarse for the gradient. */
    fold_kernels logit_entropy, logit_cross_entropy, logit_kl;
} log_domain_kernels;

typedef struct log_domain_backward_kernels {
    backward_kernels log, entropy, cross_entropy, kl, variance;
} log_domain_backward_kernels;

/* The forward passes follow the log fold. The backward passes take (output, upstream gradient). */
typedef struct softmax_kernels {
    backward_kernels softmax, log_softmax, softmax_gradient, log_softmax_gradient;
    fold_kernels weighted_upstream, live_upstream;
} softmax_kernels;
