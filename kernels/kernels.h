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

/* How a kernel vectorises: along each line, whose step must be 1, or with one line in each lane,
 * for which the line stride must be 1. */
typedef enum form { ROWS, COLUMNS } form;

/* Copies between planes that do not overlap, keeping every bit. */
typedef struct copy_kernels {
    void (*copy)(const plane *to, const plane *from, int64_t lines, int64_t length);
    /* Gives 0 for a true entry and 1 for a false one. The line stride of `to` is 1. */
    void (*negate_mask)(const plane *to, const plane *mask, int size, int64_t lines,
                        int64_t length);
} copy_kernels;

/* Everything for one ISA and one precision. Each family's header defines its tables. */
typedef struct kernels {
    int lanes, real_size; /* of a vector, in elements; of the type that is computed in, in bytes */
    const copy_kernels *copy;
    /* reduce.h */
    const struct real_max_min_kernels *real_max_min;
    const struct log_domain_kernels *log_domain;
    const struct log_domain_backward_kernels *log_domain_backward;
    const struct softmax_kernels *softmax;
    /* topk.h */
    const struct topk_kernels *topk;
    const struct merge_kernels *merge;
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
    const struct model_kernels *models;
} kernels;
