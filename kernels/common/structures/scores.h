/* Reading an item's scores, and adding to the outputs that have their shape. */
#pragma once

#include "kernels/allotment.h"
#include "kernels/structures.h"
#include "simd/simd.h"

static inline real *reals(allotment *a, bool wanted, int64_t count) {
    return take(a, wanted, count, sizeof(real));
}

INLINE int64_t in_whole_vectors(int64_t count) { return (count + LANES - 1) & -(int64_t)LANES; }

INLINE mask lanes_below(int64_t count, int64_t i) { return mask_first(least(count - i, LANES)); }

/* What a pass notes of the scores that it reads, or of their exponents. They are added up, scaled
 * down so that finite ones cannot overflow. That sum ends as NaN or +inf if a score is one of
 * those, and the scores then define no distribution. */
typedef struct checksum {
    vec sum, peak;
} checksum;

INLINE void add_to_checksum(checksum *c, vec scores) {
    *c = (checksum){vec_fma(scores, vec_splat(0x1p-64F), c->sum), vec_max(c->peak, scores)};
}

INLINE void merge_checksums(checksum *c, checksum more) {
    *c = (checksum){c->sum + more.sum, vec_max(c->peak, more.peak)};
}

INLINE bool has_distribution(checksum c) { return vec_sum_lanes(c.sum) <= REAL_MAX; }

/* The totals that a pass returns, given those that it has `found`. */
INLINE totals checked(totals found, checksum c) {
    found.peak = vec_max_lanes(c.peak);
    return has_distribution(c) ? found : (totals){vec_sum_lanes(c.sum), NAN};
}

/* Those of `lanes` whose score is *harmless*: not NaN, +inf or a bonus past HARMLESS_SCORE. A
 * shortcut declines any other, and so needs no checksum. */
INLINE mask still_harmless(mask lanes, vec scores) {
    return mask_and(lanes, vec_le(scores, vec_splat(HARMLESS_SCORE)));
}

INLINE int64_t stride_along(const score_view *v, unsigned axes) {
    return (axes & 1 ? v->strides[0] : 0) + (axes & 2 ? v->strides[1] : 0) +
           (axes & 4 ? v->strides[2] : 0);
}

/* The scores of a strip, with a line for each term and a position for each lane. The data are NULL
 * if there are none. */
INLINE plane plane_of(const score_view *views, const strip *s) {
    const score_view *v = &views[s->first.tensor];
    if (!s->by_lane || !v->data)
        return (plane){NULL, 0, 0};
    const int64_t *at = s->first.at;
    return (plane){(real *)v->data + at[0] * v->strides[0] + at[1] * v->strides[1] +
                       at[2] * v->strides[2],
                   stride_along(v, s->by_term), stride_along(v, s->by_lane)};
}

/* Entry [i][j] of one of an item's tensors, whatever the precision being compiled. An absent tensor
 * reads as 0, and takes nothing. */

INLINE double score_of_item(const model_item *item, int tensor, int64_t i, int64_t j) {
    const score_view *v = &item->scores[tensor];
    const int64_t at = i * v->strides[0] + j * v->strides[1];
    return !v->data             ? 0
           : item->holds_floats ? ((const float *)v->data)[at]
                                : ((const double *)v->data)[at];
}

INLINE void add_to_output(const model_item *item, int tensor, int64_t i, int64_t j, double x) {
    const score_view *v = &item->outputs[tensor];
    const int64_t at = i * v->strides[0] + j * v->strides[1];
    if (v->data && item->holds_floats)
        ((float *)v->data)[at] += (float)x;
    else if (v->data)
        ((double *)v->data)[at] += x;
}

/* The LANES scores of a line from position `i` on, with `fill` from position `count` on. */
INLINE vec load_strided(const real *line, int64_t step, int64_t count, int64_t i, real fill) {
    vec v = vec_splat(fill);
    if (step == 1)
        return vec_load_upto(line + i, count - i, v);
    for (int64_t j = 0; j < least(count - i, LANES); j++)
        v[j] = line[(i + j) * step];
    return v;
}

/* add_one() and add_run() round alike, so that an output's strides change no bit. */
INLINE void add_one(real *to, real weight, real x) {
    *to = HAS_FMA ? BY_PRECISION(fmaf, fma)(x, weight, *to) : x * weight + *to;
}

/* Adds weight * the first `count` lanes of `v` to a line. */
INLINE void add_run(real *to, int64_t step, int64_t count, real weight, vec v) {
    if (step == 1) {
        vec_store_upto(to, count,
                       vec_fma(v, vec_splat(weight), vec_load_upto(to, count, vec_zero())));
        return;
    }
    for (int64_t j = 0; j < least(count, LANES); j++)
        add_one(to + j * step, weight, v[j]);
}

INLINE bool is_same_plane(plane a, plane b) {
    return a.data == b.data && a.line_stride == b.line_stride && a.step == b.step;
}

/* Which shared matrix is staged. */
typedef struct matrix_cache {
    bool valid;
    plane source;
} matrix_cache;

/* Returns whether `source` is the matrix that `m` says is staged, and records it in `m` if it
 * `is_shared`. After false, the caller has to stage it. */
INLINE bool check_cache(matrix_cache *m, plane source, bool is_shared) {
    const bool known = m->valid && is_same_plane(m->source, source);
    m->valid = is_shared;
    m->source = source;
    return known;
}
