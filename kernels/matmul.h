/* The kernels of matrix products. A matrix is a plane with a line for each row. */
#pragma once

#include "kernels/kernels.h"

enum {
    PRODUCT_SCRATCH = 9 << 16, /* elements, for each worker */
    PRODUCT_DEPTH = 256,
    MAX_PRODUCT_SIDE = 512,
    LOG_TILE_COLUMNS = 1024,
};

/* c = a b, where a is rows x depth and b is depth x columns. */
typedef struct product_tile {
    plane a, b, c;
    int64_t rows, columns, depth;
    double alpha, beta; /* real product only */
    /* Max and min only: the winning term of each entry, or -1. Either `where` or `c` may be absent.
     */
    index_plane where;
    /* Max and min only. `smallest` selects min, `accumulate` counts the old c as a term, and
     * `adds_by_fma` does the additions on the FMA units. */
    bool smallest, accumulate, adds_by_fma;
} product_tile;

typedef struct real_product_kernels {
    /* c = alpha a b + beta c. Needs c.step == 1 and depth <= 4 * PRODUCT_DEPTH. */
    void (*multiply)(const product_tile *t, void *scratch);
    /* to = beta to + from. With beta == 0, `to` is not read. */
    void (*add)(const plane *to, const plane *from, int64_t rows, int64_t columns, double beta);
    /* Packs an operand for BLIS's micro-kernels, in panels of `width` lines, of which the last is
     * padded with zeros: to[(panel * depth + k) * width + i] is element k of the panel's line i. It
     * may write up to a vector past the end. */
    void (*pack)(void *to, const plane *from, int64_t lines, int64_t depth, int width);
} real_product_kernels;

typedef struct max_product_kernels {
    /* Rows and columns are at most MAX_PRODUCT_SIDE. */
    void (*multiply)(const product_tile *t, void *scratch);
} max_product_kernels;

/* The log product keeps a *record* for each row of a and each column of b: the line's maximum, and
 * arrays of its scores, its weights exp(score - maximum) and, for the backward pass, its gradient.
 * `scores`, `weights` and `gradient` are the arrays' offsets in the record. Each array has `padded`
 * elements, which is `depth` in whole vectors. Records lie `pitch` elements apart. */
typedef struct record_layout {
    int64_t depth, padded, pitch;
    int64_t scores, weights, gradient;
} record_layout;

/* A tile of the product, between `rows` records at `own` and `columns` records at `other`. For the
 * gradient of b, the two sides change places. */
typedef struct log_tile {
    record_layout layout;
    void *own;
    const void *other;
    int64_t rows, columns;
    plane masses; /* the real product of the weights */
    plane values; /* the results, or their upstream gradient */
} log_tile;

typedef struct log_product_kernels {
    record_layout (*lay_out)(int64_t depth, bool backward);
    /* Fills the records of `lines` lines of `scores`. */
    void (*exponentiate)(const record_layout *l, void *records, const plane *scores, int64_t lines);
    /* finish() and divide() need columns <= LOG_TILE_COLUMNS, masses.step == 1, and scratch for
     * `columns` elements. finish() turns the masses into values. */
    void (*finish)(const log_tile *t, bool accumulate, void *scratch);
    /* Replaces each mass with upstream / mass, or with 0 if the entry is *rejected*: its mass
     * cannot be trusted, or the ratio is too large. Returns whether add_rejected() may have any
     * work. */
    bool (*divide)(const log_tile *t, void *scratch);
    /* Multiplies each record's gradient by its weights. */
    void (*apply_weights)(const record_layout *l, void *records, int64_t lines);
    /* Adds the gradients of the rejected entries to the records at `own`. The scratch holds
     * `padded` elements. */
    void (*add_rejected)(const log_tile *t, void *scratch);
} log_product_kernels;
