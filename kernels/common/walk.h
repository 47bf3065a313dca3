/* The loops that carry a formula over a tile, so that it is written once for both forms.
 *
 * A formula is a `step` function. It handles a few vectors, which it reaches through a cursor, and
 * sees its line's state with one value in every lane (ROWS) or one line in each (COLUMNS). Steps are
 * always-inline functions passed as constants, so nothing is called at run time.
 */
#pragma once

#include "state.h"

enum { GROUP = 4 };

typedef struct cursor {
    const tile *tile;
    form form;
    int64_t line, position;
    int vectors;   /* GROUP or 1, at consecutive positions */
    int64_t width; /* the lanes in use, if fewer than LANES */
    bool infinite; /* some line of the tile has a peak of +inf */
} cursor;

#define EACH_VECTOR(j, at) UNROLL for (int j = 0; (j) < (at).vectors; (j)++)

INLINE real *cursor_address(cursor at, plane p, int j) {
    return (real *)p.data + (at.form == ROWS
                                 ? at.line * p.line_stride + at.position + (int64_t)j * LANES
                                 : (at.position + j) * p.step + at.line);
}

/* The cursor's j-th vector, with `fill` in the lanes that are not in use. */
INLINE vec fetch(cursor at, plane p, int j, real fill) {
    return vec_load_upto(cursor_address(at, p, j), at.width, vec_splat(fill));
}

INLINE vec fetch_input(cursor at, int input, int j, real fill) {
    return fetch(at, at.tile->in[input], j, fill);
}

INLINE void put(cursor at, plane p, int j, vec v) {
    vec_store_upto(cursor_address(at, p, j), at.width, v);
}

INLINE void put_output(cursor at, int output, int j, vec v) {
    const plane p = at.tile->out[output];
    put(at, p, j, at.tile->accumulate ? v + fetch(at, p, j, 0) : v);
}

/* The positions of the cursor's j-th vector within the tile. */
INLINE ivec cursor_positions(cursor at, int j) {
    return at.form == ROWS ? ivec_iota() + (lane_int)(at.position + (int64_t)j * LANES)
                           : ivec_splat((lane_int)(at.position + j));
}

/* Called from arithmetic, so that the next tile arrives while this one is being worked on. */
INLINE void prefetch_input(cursor at, int input) {
    EACH_VECTOR(j, at) {
        if (at.form == COLUMNS || j % CACHE_LINE_VECTORS == 0)
            prefetch((uintptr_t)cursor_address(at, at.tile->in[input], j) + at.tile->ahead[input]);
    }
}

/* Folds the cursor's vectors into one or two partial results. */
typedef void fold_step(cursor at, const vec *state, vec *partial);

/* One sweep over a tile, which leaves its results in the state. */
typedef struct pass {
    fold_step *step;
    int sums, maxima; /* how many results of which kind: up to two, and not of both */
    int fields;       /* of the whole state */
    int reads;        /* how many of them the step looks at */
    int target;       /* the first field of the results */
    bool infinite;    /* for the cursor */
} pass;

INLINE int pass_width(pass p) { return 2 * p.sums + p.maxima; }
INLINE real pass_identity(pass p) { return p.sums ? 0 : -REAL_INF; }

/* Folds up to GROUP vectors into `total`: at once, or singly until `rest` positions are done. */
INLINE void fold_group(pass p, cursor at, const vec *view, int64_t rest, vec *total) {
    /* Adding to -0 changes nothing, so the compiler drops a sum's first addition. */
    vec partial[2] = {vec_splat(-0.0F), vec_splat(-0.0F)};
    vec *into = p.sums ? partial : total;
    if (at.vectors == GROUP) {
        p.step(at, view, into);
    } else {
        const int64_t stride = at.form == ROWS ? LANES : 1;
        for (; rest > 0; rest -= stride, at.position += stride) {
            if (at.form == ROWS)
                at.width = rest;
            p.step(at, view, into);
        }
    }
    UNROLL
    for (int64_t i = 0; i < p.sums; i++)
        sum_add(total + 2 * i, partial[i]);
}

INLINE void fold_rows(pass p, const tile *t, vec *state) {
    const int64_t span = (int64_t)GROUP * LANES;
    for (int64_t line = 0; line < t->lines; line++) {
        vec view[MAX_FIELDS], total[4];
        view_state(ROWS, state + state_offset(line, p.fields), p.reads, line, view);
        UNROLL
        for (int i = 0; i < pass_width(p); i++)
            total[i] = vec_splat(pass_identity(p));

        cursor at = {t, ROWS, line, 0, GROUP, LANES, p.infinite};
        for (; at.position + span <= t->length; at.position += span)
            fold_group(p, at, view, 0, total);
        at.vectors = 1;
        if (at.position < t->length)
            fold_group(p, at, view, t->length - at.position, total);

        UNROLL
        for (int i = 0; i < pass_width(p); i += p.sums ? 2 : 1)
            *state_lane(state, p.fields, line, p.target + i) =
                p.sums ? vec_sum_lanes(sum_value(total + i)) : vec_max_lanes(total[i]);
    }
}

INLINE void fold_strip(pass p, cursor at, int64_t rest, vec *state) {
    vec *group = state + state_offset(at.line, p.fields), view[MAX_FIELDS], total[4];
    view_state(COLUMNS, group, p.reads, at.line, view);
    UNROLL
    for (int i = 0; i < pass_width(p); i++)
        total[i] = group[p.target + i];
    fold_group(p, at, view, rest, total);
    UNROLL
    for (int i = 0; i < pass_width(p); i++)
        group[p.target + i] = total[i];
}

/* Across the tile in bands of GROUP positions, not down it: memory is then read in a few sequential
 * streams, even where a power-of-two step puts a whole column in one cache set. */
INLINE void fold_columns(pass p, const tile *t, vec *state) {
    for (int64_t position = 0; position < t->length; position += GROUP) {
        const int64_t band = least(t->length - position, GROUP);
        cursor at = {t, COLUMNS, 0, position, GROUP, LANES, p.infinite};
        if (band == GROUP) {
            for (; at.line + LANES <= t->lines; at.line += LANES)
                fold_strip(p, at, 0, state);
        }
        for (at.vectors = 1; at.line < t->lines; at.line += LANES) {
            at.width = t->lines - at.line;
            fold_strip(p, at, band, state);
        }
    }
}

INLINE void fold(pass p, const tile *shared, vec *state) {
    const tile t = *shared; /* a copy, which no store can alias */
    UNROLL
    for (int i = 0; i < pass_width(p); i++)
        fill_field(state, p.fields, t.lines, p.target + i, pass_identity(p));
    if (t.form == ROWS)
        fold_rows(p, &t, state);
    else
        fold_columns(p, &t, state);
}

/* Writes the outputs at the cursor. It reads each input before it writes there: they may be one. */
typedef void spread_step(cursor at, const vec *factors);

INLINE void spread_rows(spread_step *step, int fields, const tile *t, const vec *factors) {
    const int64_t span = (int64_t)GROUP * LANES;
    for (int64_t line = 0; line < t->lines; line++) {
        vec view[SPREAD_FACTORS];
        view_state(ROWS, factors + state_offset(line, fields), fields, line, view);
        cursor at = {t, ROWS, line, 0, GROUP, LANES, true};
        for (; at.position + span <= t->length; at.position += span)
            step(at, view);
        for (at.vectors = 1; at.position < t->length; at.position += LANES) {
            at.width = t->length - at.position;
            step(at, view);
        }
    }
}

INLINE void spread_columns(spread_step *step, int fields, const tile *t, const vec *factors) {
    for (int64_t position = 0; position < t->length; position += GROUP) {
        const int64_t end = least(position + GROUP, t->length);
        int64_t line = 0;
        if (end - position == GROUP) {
            for (; line + LANES <= t->lines; line += LANES)
                step((cursor){t, COLUMNS, line, position, GROUP, LANES, true},
                     factors + state_offset(line, fields));
        }
        for (; line < t->lines; line += LANES) {
            for (int64_t i = position; i < end; i++)
                step((cursor){t, COLUMNS, line, i, 1, t->lines - line, true},
                     factors + state_offset(line, fields));
        }
    }
}

INLINE void spread(spread_step *step, int fields, const tile *shared, const vec *factors) {
    const tile t = *shared;
    if (t.form == ROWS)
        spread_rows(step, fields, &t, factors);
    else
        spread_columns(step, fields, &t, factors);
}
