/* The kernels of the semirings' products and dots. */
#pragma once

#include "kernels/reduce.h"

/* to = a op b. The step of `to` is 1, and that of the others 1 or 0. `to` may be one of them. */
typedef void combine_kernel(const plane *to, const plane *a, const plane *b, int64_t lines,
                            int64_t length);

typedef struct pointwise_kernels {
    combine_kernel *plus, *times, *max, *min, *logaddexp;
    combine_kernel *scale; /* times, but 0 wherever a is 0 */
    /* to = test == wanted ? value : other, on contiguous elements. */
    void (*replace)(void *to, const void *other, const void *test, double wanted, double value,
                    int64_t count);
    /* Adds to compensated sums, whose low parts lie `low` elements further on. The step of `from`
     * is 1, and that of `totals` 1 or 0. Their line stride may be 0 too. */
    void (*collect)(const plane *totals, int64_t low, const plane *from, int64_t lines,
                    int64_t length);
} pointwise_kernels;

typedef struct axis_product_kernels {
    fold_kernels fold;
    backward_kernels gradient;
} axis_product_kernels;

enum { LOG_DOT_LENGTH = 256, LOG_DOT_LINES = 512 };

/* Several rows of lines, which take the place of the planes' components. A row has at least a
 * vector of lines, with the line stride 1. In whole vectors, there are at most LOG_DOT_LINES in
 * all. */
typedef struct log_dot_tile {
    planes a, b;
    int64_t lines, length;
    plane out; /* with a line for each row */
} log_dot_tile;

/* The logsumexp of a + b. It may return false instead, if a term is +inf or NaN. */
typedef struct log_dot_kernels {
    bool (*dot)(const log_dot_tile *t);
} log_dot_kernels;

/* For each line, the best k sums of an entry of a and one of b, at any one position. A sum has the
 * number (position * a.count + rank in a) * b.count + rank in b. */
typedef struct kbest_tile {
    planes a, b;
    int64_t lines, length, k;
    plane values; /* absent, or with its step along the k */
    index_plane where;
} kbest_tile;

typedef struct kbest_kernels {
    size_t (*scratch)(int64_t k);
    void (*dot)(const kbest_tile *t, void *scratch);
} kbest_kernels;
