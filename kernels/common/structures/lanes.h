/* Moves numbers between the items' own tensors and vectors that have an item in each lane. */
#pragma once

#include "structures/scores.h"

/* One plane of each item. All have the same strides. */
typedef struct lane_planes {
    char *data[LANES]; /* the lanes past `count` repeat the first */
    int64_t line_stride, step;
    int count;
    bool holds_floats; /* whatever the precision of the vectors */
} lane_planes;

INLINE bool converts(const lane_planes *p) { return REAL_BITS == 64 && p->holds_floats; }

INLINE int64_t byte_offset(bool floats, const lane_planes *p, int64_t line, int64_t position) {
    return (line * p->line_stride + position * p->step) *
           (int64_t)(floats ? sizeof(float) : sizeof(real));
}

/* These two take the first `count` lanes, of 1 ... LANES. */

INLINE vec load_stored(bool floats, const char *from, int count) {
    return floats ? vec_load_floats((const float *)from, count)
                  : vec_load_upto((const real *)from, count, vec_zero());
}

INLINE void add_to_stored(bool floats, char *to, int count, vec v) {
    const vec sum = load_stored(floats, to, count) + v;
    if (floats)
        vec_store_floats((float *)to, count, sum);
    else
        vec_store_upto((real *)to, count, sum);
}

/* For kernels in float64: the entries from `i` on of the line of a view that starts at the offset
 * `start`, and has `count` along `axis`. The lanes past those, and an absent view, give 0. */
INLINE vec load_from_view(const model_item *item, const score_view *view, int64_t start, int axis,
                          int64_t count, int64_t i) {
    const int64_t step = view->strides[axis], at = start + i * step;
    const float *narrow = view->data;
    const real *wide = view->data;
    if (view->data && step == 1 && i + LANES <= count)
        return item->holds_floats ? vec_load_floats(narrow + at, LANES) : vec_load(wide + at);
    vec v = vec_zero();
    for (int64_t j = 0; j < least(count - i, LANES) && view->data; j++)
        v[j] = item->holds_floats ? narrow[at + j * step] : wide[at + j * step];
    return v;
}

/* Whether a line can go by squares. The last may overlap the others, and a lone one be partial. */
INLINE bool has_squares(bool floats, const lane_planes *p, int64_t end) {
#ifdef HAS_FLOAT_ACCESS
    return p->step == 1;
#else
    return p->step == 1 && (end >= LANES || !floats);
#endif
}

INLINE void load_lanes_as(bool floats, const lane_planes *p, int64_t line, int64_t begin,
                          int64_t end, vec *to) {
    if (!has_squares(floats, p, end)) {
        for (int64_t i = begin; i < end; i++) {
            for (int lane = 0; lane < LANES; lane++) {
                const char *from = p->data[lane] + byte_offset(floats, p, line, i);
                ((real *)(to + i))[lane] = floats ? *(const float *)from : *(const real *)from;
            }
        }
        return;
    }
    if (end < LANES && begin < end) {
        vec rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] =
                load_stored(floats, p->data[lane] + byte_offset(floats, p, line, 0), (int)end);
        vec_load_transposed((const real *)rows, LANES, to);
        return;
    }
    for (int64_t i = begin; i < end; i += LANES) {
        const int64_t at = least(i, end - LANES), offset = byte_offset(floats, p, line, at);
        vec rows[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = load_stored(floats, p->data[lane] + offset, LANES);
        vec_load_transposed((const real *)rows, LANES, to + at);
    }
}

/* Sets to[i] for the positions begin <= i < end of a line, and maybe for earlier ones and the first
 * LANES. */
INLINE void load_lanes(const lane_planes *p, int64_t line, int64_t begin, int64_t end, vec *to) {
    if (converts(p))
        load_lanes_as(true, p, line, begin, end, to);
    else
        load_lanes_as(false, p, line, begin, end, to);
}

INLINE void add_lanes_as(bool floats, const lane_planes *p, int64_t line, int64_t begin,
                         int64_t end, vec *from) {
    if (!has_squares(floats, p, end)) {
        for (int lane = 0; lane < p->count; lane++) {
            for (int64_t i = begin; i < end; i++) {
                char *to = p->data[lane] + byte_offset(floats, p, line, i);
                const real term = ((const real *)(from + i))[lane];
                if (floats)
                    *(float *)to = (float)(*(float *)to + term);
                else
                    *(real *)to += term;
            }
        }
        return;
    }
    const int count = p->count;
    if (end < LANES) {
        vec rows[LANES];
        vec_load_transposed((const real *)(from + begin), LANES, rows);
        for (int lane = 0; lane < count && begin < end; lane++)
            add_to_stored(floats, p->data[lane] + byte_offset(floats, p, line, begin),
                          (int)(end - begin), rows[lane]);
        return;
    }
    for (int64_t i = begin; i < end; i += LANES) {
        const int64_t at = least(i, end - LANES), offset = byte_offset(floats, p, line, at);
        for (int64_t added = at; UNLIKELY(added < i); added++)
            from[added] = -vec_zero();
        vec rows[LANES];
        vec_load_transposed((const real *)(from + at), LANES, rows);
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            if (lane < count)
                add_to_stored(floats, p->data[lane] + offset, LANES, rows[lane]);
        }
    }
}

/* Adds from[i] to the positions begin <= i < end of a line. It may overwrite any of `from` before
 * `end`, and read a vector's worth past that. */
INLINE void add_lanes(const lane_planes *p, int64_t line, int64_t begin, int64_t end, vec *from) {
    if (converts(p))
        add_lanes_as(true, p, line, begin, end, from);
    else
        add_lanes_as(false, p, line, begin, end, from);
}

/* Each lane's weight, and 0 past `count`. */
INLINE vec weights_in_lanes(const double *weights, int count) {
    vec v = vec_zero();
    for (int lane = 0; lane < count; lane++)
        v[lane] = (real)weights[lane];
    return v;
}
