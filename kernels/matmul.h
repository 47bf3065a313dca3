/* The kernels of matrix products. A matrix is a plane with a line for each row. */
#pragma once

#include "kernels/kernels.h"

enum {
    PRODUCT_SCRATCH = 9 << 16, /* elements, for each worker */
    PRODUCT_DEPTH = 256,
    MAX_PRODUCT_SIDE = 512,
    LOG_TILE_COLUMNS = 1024,
};

/* c is rows x columns, and each entry has `depth` terms. */
typedef struct product_tile {
    plane a, b, c;
    int64_t rows, columns, depth;
    double alpha, beta; /* real */
    index_plane where;  /* max and min, in which c may be absent too */
    bool smallest, accumulate, adds_by_fma;
} product_tile;

typedef struct real_product_kernels {
    /* c = alpha a b + beta c, where c has the step 1. The depth is at most 4 PRODUCT_DEPTH. */
    void (*multiply)(const product_tile *t, void *scratch);
    /* to = beta to + from */
    void (*add)(const plane *to, const plane *from, int64_t rows, int64_t columns, double beta);
    /* Panels of `width` lines each, filled up with zeros: to[(panel * depth + k) * width + i] is
     * element k of the panel's line i. It may write up to a vector past the end. */
    void (*pack)(void *to, const plane *from, int64_t lines, int64_t depth, int width);
} real_product_kernels;

typedef struct max_product_kernels {
    /* Rows and columns are at most MAX_PRODUCT_SIDE. */
    void (*multiply)(const product_tile *t, void *scratch);
} max_product_kernels;

/* What the log product keeps for a row of a or a column of b. The fields are offsets in elements,
 * and have room for `padded` of them. */
typedef struct record_layout {
    int64_t depth, padded, pitch;
    int64_t scores, weights, gradient;
} record_layout;

/* The entries of `rows` records of one side and `columns` of the other. */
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
    void (*exponentiate)(const record_layout *l, void *records, const plane *scores, int64_t lines);
    /* These two take at most LOG_TILE_COLUMNS, and masses of step 1. */
    void (*finish)(const log_tile *t, bool accumulate, void *scratch);
    /* Turns the masses into upstream / mass, or 0 for a rejected entry. Returns if there was one.
     */
    bool (*divide)(const log_tile *t, void *scratch);
    /* These two work on the records' gradients. The scratch holds `padded` elements. */
    void (*apply_weights)(const record_layout *l, void *records, int64_t lines);
    void (*add_rejected)(const log_tile *t, void *scratch);
} log_product_kernels;
