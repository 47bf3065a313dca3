/* The loop planner. An operation works along one or two axes; the other axes, which all its
 * operands share, only number its lines. The planner orders and merges those, and hands the lines
 * out in tiles. */
#pragma once

#include "tensor/check.h"

enum { MAX_OPERANDS = 9 };

/* All strides are in elements. */
typedef struct operand {
    char *data; /* never NULL, even if there are no elements */
    int size;   /* of an element as it is stored */
    int64_t step, second_step;
    int64_t strides[DIOID_MAX_RANK];
} operand;

typedef struct loop_nest {
    int rank; /* of the shared axes; once simplified, at least 1 and innermost first */
    int count;
    int64_t shape[DIOID_MAX_RANK];
    int64_t lines;
    int tile_axis; /* a tile is up to tile_lines neighbours along this axis */
    int64_t tile_lines, tiles;
    operand operands[MAX_OPERANDS];
} loop_nest;

static inline void loops_begin(loop_nest *p) { p->count = 0; }

/* Adds a tensor that is worked on along `axis` and `second_axis`, either of which may be NO_AXIS.
 * The first operand gives the shape, and its strides decide the order of the loops. NULL gives
 * NULL. */
operand *dio_loops_add(loop_nest *p, const argument *a, int axis, int second_axis);

/* Adds a copy of an operand, one step further along its second axis. */
operand *dio_loops_add_next(loop_nest *p, const operand *previous);

/* Whether an outer axis goes on where an inner one ends, so that the two can be merged. */
static inline bool continues_axis(int64_t outer_stride, int64_t inner_stride, int64_t inner_size) {
    return outer_stride == inner_stride * inner_size;
}

/* As dio_loops_simplify(), but the lines keep their row-major order. */
void dio_loops_merge_in_order(loop_nest *p);

/* Drops unit axes, then orders and merges the rest. There must be at least one line. */
void dio_loops_simplify(loop_nest *p);

/* Sets tile_axis: the innermost, unless that is shorter than `enough` and another is longer. */
void dio_loops_choose_axis(loop_nest *p, int64_t enough);

void dio_loops_cut(loop_nest *p, int64_t tile_lines);

typedef struct tile_origin {
    int64_t index[DIOID_MAX_RANK]; /* of the tile's first line */
    int64_t lines;
} tile_origin;

void dio_loops_locate(const loop_nest *p, int64_t number, tile_origin *at);

/* An operand's part of a tile; absent for NULL. */
static inline plane plane_at(const loop_nest *p, const operand *o, const tile_origin *at) {
    if (!o)
        return (plane){0};
    int64_t offset = 0;
    for (int i = 0; i < p->rank; i++)
        offset += at->index[i] * o->strides[i];
    return (plane){o->data + offset * o->size, o->strides[p->tile_axis], o->step};
}

static inline bool is_wide(const operand *indices) {
    return indices && indices->size == sizeof(int64_t);
}

static inline index_plane index_plane_at(const loop_nest *p, const operand *o,
                                         const tile_origin *at) {
    return (index_plane){plane_at(p, o, at), is_wide(o)};
}

/* The same lines from `position` on. */
static inline plane plane_from(plane p, int64_t position, int size) {
    p.data = (char *)p.data + position * p.step * size;
    return p;
}
