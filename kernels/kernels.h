/* The tables through which the rest of the library reaches the kernels.
 *
 * A kernel takes pointers and counts. It does not check, allocate or start threads. A *line* is one
 * run of elements along an operation's axis. All strides here are in elements.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* States what the callers ensure, for the static analyser. UBSan checks it. */
#define ASSUME(fact) ((fact) ? (void)0 : __builtin_unreachable())

/* One value for each line. */
typedef struct series {
    void *data;
    int64_t stride;
} series;

/* Several lines, in any layout. */
typedef struct plane {
    void *data;
    int64_t line_stride, step;
} plane;

/* A plane for each component of the elements. */
typedef struct planes {
    plane first;
    int64_t stride, count;
} planes;

static inline plane component(planes p, int64_t index, int size) {
    p.first.data = (char *)p.first.data + index * p.stride * size;
    return p.first;
}

static inline plane flipped(plane p) { return (plane){p.data, p.step, p.line_stride}; }

/* Indices have 64 bits if they are `wide`, and otherwise 32. */
static inline int64_t load_index(const void *data, bool wide, int64_t offset) {
    return wide ? ((const int64_t *)data)[offset] : ((const int32_t *)data)[offset];
}

static inline void store_index(void *data, bool wide, int64_t offset, int64_t index) {
    if (wide)
        ((int64_t *)data)[offset] = index;
    else
        ((int32_t *)data)[offset] = (int32_t)index;
}

/* How a kernel vectorises: along each line, whose step must be 1, or with one line in each lane,
 * for which the line stride must be 1. */
typedef enum form { ROWS, COLUMNS } form;

/* Reductions */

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
    bool for_spread; /* the fold's state is not going to be finished, but spread */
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
 * same along a line, and leaves at most SPREAD_FACTORS fields for `apply`. */
enum { SPREAD_FACTORS = 9 };
typedef struct spread_kernels {
    void (*prepare)(const void *state, int64_t lines, const results *upstream, void *factors);
    void (*apply)(const tile *t, const void *factors);
    int weights;          /* how many weight planes it reads; it recomputes those that are absent */
    bool weights_suffice; /* given those, it does not read the inputs */
} spread_kernels;

/* Folds take an element's components in the order of semiring.h; h may be absent. */
typedef struct scalar_kernels {
    fold_kernels sum, max, min, argmax, argmin;
    spread_kernels sum_gradient, max_gradient, min_gradient;
} scalar_kernels;

typedef struct shifted_kernels {
    fold_kernels log, entropy, cross_entropy, kl, variance;
    /* Without h. They are quicker, but too coarse for the gradient. */
    fold_kernels logit_entropy, logit_cross_entropy, logit_kl;
} shifted_kernels;

typedef struct shifted_gradient_kernels {
    spread_kernels log, entropy, cross_entropy, kl, variance;
} shifted_gradient_kernels;

/* The forward passes follow the log fold. The backward passes take (output, upstream gradient). */
typedef struct softmax_kernels {
    spread_kernels softmax, log_softmax, softmax_gradient, log_softmax_gradient;
    fold_kernels weighted_upstream, live_upstream;
} softmax_kernels;

/* Top-k and merge */

/* Absent if the data are NULL. */
typedef struct index_plane {
    plane at;
    bool wide;
} index_plane;

static inline int64_t index_at(index_plane p, int64_t line, int64_t place) {
    return load_index(p.at.data, p.wide, line * p.at.line_stride + place * p.at.step);
}

static inline void set_index(index_plane p, int64_t line, int64_t place, int64_t index) {
    store_index(p.at.data, p.wide, line * p.at.line_stride + place * p.at.step, index);
}

typedef struct topk_tile {
    plane in;
    int64_t lines, length, k; /* 1 <= k <= length <= INT32_MAX - 64 */
    bool smallest;
    plane values;
    index_plane indices;
} topk_tile;

enum { TOPK_COLUMNS_MAX_K = 16 };
typedef struct topk_kernels {
    size_t (*rows_scratch)(int64_t length, int64_t k);
    void (*rows)(const topk_tile *t, void *scratch);
    void (*columns)(const topk_tile *t);
} topk_kernels;

/* Each line is `lists` sorted lists, with the planes' step along a list. */
typedef struct merge_tile {
    plane in;
    index_plane ids;
    int64_t list_stride, id_list_stride;
    int64_t lines, lists, length, k; /* lists <= INT32_MAX */
    bool smallest;
    plane values;
    index_plane out_ids, where;
} merge_tile;

typedef struct disorder {
    int64_t list, rank;
    double before, value; /* at rank - 1, and the better one at rank */
} disorder;

typedef struct merge_kernels {
    bool (*find_disorder)(const merge_tile *t, disorder *found);
    size_t (*scratch)(int64_t lists);
    void (*merge)(const merge_tile *t, void *scratch);
} merge_kernels;

/* The rest of the algebra */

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

typedef struct real_prod_kernels {
    fold_kernels prod;
    spread_kernels gradient;
} real_prod_kernels;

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
typedef bool log_dot_kernel(const log_dot_tile *t);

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

/* Matrix products. A matrix is a plane with a line for each row. */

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
    void (*weigh)(const record_layout *l, void *records, const plane *scores, int64_t lines);
    /* These two take at most LOG_TILE_COLUMNS, and masses of step 1. */
    void (*finish)(const log_tile *t, bool accumulate, void *scratch);
    /* Turns the masses into upstream / mass, or 0 for a rejected entry. Returns if there was one.
     */
    bool (*divide)(const log_tile *t, void *scratch);
    /* These two work on the records' gradients. The scratch holds `padded` elements. */
    void (*apply_weights)(const record_layout *l, void *records, int64_t lines);
    void (*add_rejected)(const log_tile *t, void *scratch);
} log_product_kernels;

/* Copies between planes that do not overlap, keeping every bit. */
typedef struct copy_kernels {
    void (*copy)(const plane *to, const plane *from, int64_t lines, int64_t length);
    /* Gives 0 for a true entry and 1 for a false one. The line stride of `to` is 1. */
    void (*negate_mask)(const plane *to, const plane *mask, int size, int64_t lines,
                        int64_t length);
} copy_kernels;

/* Everything for one ISA and one precision. */
typedef struct kernels {
    int lanes;
    const copy_kernels *copy;
    const scalar_kernels *scalar;
    const shifted_kernels *shifted;
    const shifted_gradient_kernels *shifted_gradient;
    const softmax_kernels *softmax;
    const topk_kernels *topk;
    const merge_kernels *merge;
    const pointwise_kernels *pointwise;
    const real_prod_kernels *real_prod;
    log_dot_kernel *log_dot;
    const kbest_kernels *kbest;
    const real_product_kernels *real_product;
    const max_product_kernels *max_product;
    const log_product_kernels *log_product;
    const struct operator_kernels *operators; /* one for each; see operators.h */
    /* See movement.h. */
    const struct move_kernels *move;
    const struct index_kernels *indexed;
    const struct mask_kernels *masks;
    const struct model_kernels *models; /* see models.h */
} kernels;
