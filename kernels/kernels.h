/* The tables through which the rest of the library reaches the kernels, and the views of memory
 * that all families share.
 *
 * A kernel takes pointers and counts. It does not check, allocate or start threads: its
 * preconditions are asserts at its entry, which release builds leave out. A *line* is one run of
 * elements along an operation's axis, and a *tile* is the lines that one call works on. Strides are
 * in elements unless a comment says bytes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* States what the callers ensure, for the static analyser. UBSan checks it. */
#define ASSUME(fact) ((fact) ? (void)0 : __builtin_unreachable())

/* A strided vector with one value for each line: data[line * stride]. */
typedef struct series {
    void *data;
    int64_t stride;
} series;

/* A strided matrix. Position i of a line is data[line * line_stride + i * step]. */
typedef struct plane {
    void *data;
    int64_t line_stride, step;
} plane;

/* Semiring elements of `count` components: a plane for each component, `stride` apart. */
typedef struct planes {
    plane first;
    int64_t stride, count;
} planes;

/* The plane of one component. `size` is the bytes of a real. */
static inline plane component(planes p, int64_t index, int size) {
    p.first.data = (char *)p.first.data + index * p.stride * size;
    return p.first;
}

/* The transposed view, in which lines and positions change places. */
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

/* A plane of indices. It is absent if at.data is NULL. */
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

/* How a kernel vectorises. ROWS runs vectors along each line, and needs step == 1. COLUMNS puts one
 * line in each lane, and needs line_stride == 1. */
typedef enum form { ROWS, COLUMNS } form;

/* Copies between planes that do not overlap, keeping every bit. */
typedef struct copy_kernels {
    void (*copy)(const plane *to, const plane *from, int64_t lines, int64_t length);
    /* to = 0 where `mask` is true and 1 where it is false. The entries of `mask` have `size` bytes:
     * 1 for a bool, 2 to 8 for a float. Needs to->line_stride == 1. */
    void (*negate_mask)(const plane *to, const plane *mask, int size, int64_t lines,
                        int64_t length);
} copy_kernels;

typedef enum half_format { BFLOAT16, FLOAT16 } half_format;

/* Copies from 16-bit floats to reals, and back with rounding to nearest even. The planes have any
 * strides and do not overlap. Only the float32 tables have these. */
typedef void half_kernel(half_format format, const plane *to, const plane *from, int64_t lines,
                         int64_t length);
typedef struct half_kernels {
    half_kernel *widen, *narrow;
} half_kernels;

/* Everything for one ISA and one precision. Each family's header defines its tables. */
typedef struct kernels {
    int lanes, real_size; /* the elements of a vector, and the bytes of an element */
    const copy_kernels *copy;
    const half_kernels *halves;
    /* reduce.h */
    const struct real_max_min_kernels *real_max_min;
    const struct logsumexp_kernels *logsumexp;
    const struct log_domain_kernels *log_domain;
    const struct log_domain_backward_kernels *log_domain_backward;
    const struct softmax_kernels *softmax;
    /* scan.h */
    const struct scan_kernels *scan;
    /* sparsemax.h */
    const struct sparsemax_kernels *sparsemax;
    /* topk.h */
    const struct topk_kernels *topk;
    const struct merge_kernels *merge;
    /* tokens.h */
    const struct token_log_prob_kernels *token_log_prob;
    const struct token_choice_kernels *token_choice;
    /* algebra.h */
    const struct pointwise_kernels *pointwise;
    const struct axis_product_kernels *axis_product;
    const struct log_dot_kernels *log_dot;
    const struct kbest_kernels *kbest;
    /* matmul.h */
    const struct real_product_kernels *real_product;
    const struct max_product_kernels *max_product;
    const struct log_product_kernels *log_product;
    /* elementwise.h, with an entry for each operator */
    const struct operator_kernels *operators;
    /* movement.h */
    const struct move_kernels *move;
    const struct index_kernels *indexed;
    const struct mask_kernels *masks;
    /* structures.h */
    const struct centring_kernels *centring;
    const struct model_passes *chart, *ctc_sums, *ctc_viterbi, *lattice_sums, *spanning_sums,
        *spanning_best, *segment_viterbi;
    const struct shortcut_kernels *chains, *trees, *graphs, *spanning_trees, *segments;
} kernels;
