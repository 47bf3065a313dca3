/* The loops that run a formula over a tile, so that each formula is written once for ROWS, for
 * COLUMNS and for partial vectors.
 *
 * A formula is a *step*: a function of one vector of the tile, which it reaches through a cursor.
 * The step sees its line's state with the same value in every lane (ROWS), or with one line in each
 * lane (COLUMNS). Steps are always-inline functions passed as constants, so nothing is called at
 * run time.
 */
#pragma once

#include "math/exp.h"
#include "simd/state.h"

enum { ALONE = -1 };

typedef struct cursor {
    const tile *tile;
    form form;
    int64_t line, position; /* of the vector, or of the first vector of its unrolled group */
    int64_t width;          /* the lanes in use, if fewer than LANES */
    /* The vector's index in an unrolled group of GROUP, or ALONE. A group holds no score of +inf.
     */
    int slot;
} cursor;

INLINE int64_t vector_positions(form f) { return f == ROWS ? LANES : 1; }

INLINE cursor advanced(cursor at, int vectors) {
    at.slot += vectors;
    return at;
}

/* The positions from the start of the group to this vector. They are kept apart from at.position so
 * that a group's addresses are one base and constant offsets. */
INLINE int64_t slot_positions(cursor at) {
    return at.slot == ALONE ? 0 : at.slot * vector_positions(at.form);
}

INLINE real *cursor_address(cursor at, plane p) {
    if (at.form == ROWS)
        return (real *)p.data + (at.line * p.line_stride + at.position) + slot_positions(at);
    return (real *)p.data + (at.position * p.step + at.line) + slot_positions(at) * p.step;
}

/* Loads the vector at the cursor, with `fill` in the lanes that are not in use. */
INLINE vec fetch(cursor at, plane p, real fill) {
    return vec_load_upto(cursor_address(at, p), at.width, vec_splat(fill));
}

INLINE vec fetch_input(cursor at, int input, real fill) {
    return fetch(at, at.tile->in[input], fill);
}

INLINE void put(cursor at, plane p, vec v) { vec_store_upto(cursor_address(at, p), at.width, v); }

INLINE void put_output(cursor at, int output, vec v) {
    const plane p = at.tile->out[output];
    put(at, p, UNLIKELY(at.tile->accumulate) ? v + fetch(at, p, 0) : v);
}

/* Each lane's position, counted from the start of the tile. */
INLINE ivec cursor_positions(cursor at) {
    return (at.form == ROWS ? ivec_iota() : ivec_splat(0)) +
           (lane_int)(at.position + slot_positions(at));
}

/* Steps call this amid their arithmetic, so that the next rows arrive while this row is being
 * worked on. COLUMNS is faster without: its tiles leave no room in cache for the next tile. */
INLINE void prefetch_input(cursor at, int input) {
    if (at.form == ROWS && (at.slot == ALONE || at.slot % CACHE_LINE_VECTORS == 0))
        prefetch((uintptr_t)cursor_address(at, at.tile->in[input]) + at.tile->ahead[input]);
}

/* Folds
 *
 * The loops are software-pipelined. An exp is a dependency chain of about 40 cycles, and in program
 * order its operations clog the CPU's scheduler while they wait. So the first half of each exp is
 * issued LOOKAHEAD vectors early, and a group's sums are added to the total one group late.
 * Together that saves a sixth of logsumexp's time on Zen 3.
 */
enum { LOOKAHEAD = sizeof(vec) > 32 ? GROUP : 2 };

/* The first half of exp(d), where d = score - maximum. */
typedef struct begun_exp {
    vec d;
    exp_parts exp;
} begun_exp;

/* Begins the exp for the vector at the cursor. */
typedef begun_exp fold_begin(cursor at, const vec *state);
/* Folds the vector at the cursor into up to three partial results. */
typedef void fold_step(cursor at, const vec *state, begun_exp begun, vec *partial);

/* One pass over a tile, which leaves its results in the state. */
typedef struct pass {
    fold_step *step;
    fold_begin *begin_exp; /* NULL if the step takes no exp */
    int sums, maxima;      /* how many results: up to three sums or up to three maxima, not both */
    int fields;            /* how many fields the whole state has */
    int reads;             /* the step reads the fields [0, reads) */
    int target;            /* the first field of the results */
    /* A score may be +inf, which groups cannot handle. Vectors then go one by one, in an order that
     * gives the same bits. */
    bool infinite;
    /* Sum in one chain instead of two. That frees registers and costs 2 more epsilons of error. */
    bool one_chain;
    bool reads_one_input; /* the steps read in[0], and touch no other plane */
} pass;

typedef struct partials {
    vec of[3];
} partials;

/* The fields that the results take: two for each compensated sum. */
INLINE int pass_width(pass p) { return 2 * p.sums + p.maxima; }

INLINE bool takes_groups(pass p) { return !p.infinite && (!FAVOURS_SIZE || p.sums < 2); }

/* Sums start at -0, because compilers can drop an addition to -0, but not one to +0. */
INLINE partials no_partials(pass p) {
    const vec identity = vec_splat(p.sums ? -0.0F : -REAL_INF);
    return (partials){{identity, identity, identity}};
}

INLINE partials combined(pass p, partials a, partials b) {
    UNROLL
    for (int i = 0; i < p.sums + p.maxima; i++)
        a.of[i] = p.sums ? a.of[i] + b.of[i] : vec_max(a.of[i], b.of[i]);
    return a;
}

INLINE void add_to_total(pass p, vec *total, partials group) {
    UNROLL
    for (int64_t i = 0; i < p.sums; i++)
        sum_add(total + 2 * i, group.of[i]);
    UNROLL
    for (int i = 0; i < p.maxima; i++)
        total[i] = vec_max(total[i], group.of[i]);
}

/* Returns the partial results of the GROUP vectors from `at`. On the way, it adds those of the
 * previous group, `late`, to `late_total`. */
INLINE partials fold_group(pass p, cursor at, const vec *view, vec *late_total, partials late) {
    partials chains[2] = {no_partials(p), no_partials(p)};
    begun_exp begun[GROUP] = {0};
    const int abreast = p.sums >= 2 ? 1 : 2; /* a second sum leaves fewer registers */
    UNROLL
    for (int j = -LOOKAHEAD; j < GROUP; j += abreast) {
        UNROLL
        for (int i = 0; i < abreast; i++) {
            if (p.begin_exp && j + LOOKAHEAD < GROUP)
                begun[j + LOOKAHEAD + i] = p.begin_exp(advanced(at, j + LOOKAHEAD + i), view);
        }
        if (j == 0)
            add_to_total(p, late_total, late);
        UNROLL
        for (int i = 0; i < abreast; i++) {
            if (j >= 0)
                p.step(advanced(at, j + i), view, begun[j + i],
                       chains[p.one_chain ? 0 : (j + i) % 2].of);
        }
    }
    return combined(p, chains[0], chains[1]);
}

/* As fold_group(), for a group that is short, has a partial vector or may hold +inf. It stops at
 * the position `end` at the latest. */
INLINE partials fold_singly(pass p, cursor at, int64_t end, const vec *view) {
    partials chain = no_partials(p), other = chain;
    end = least(end, at.position + GROUP * vector_positions(at.form));
    for (; at.position < end; at.position += vector_positions(at.form)) {
        if (at.form == ROWS)
            at.width = end - at.position;
        partials grown = chain;
        p.step(at, view, p.begin_exp ? p.begin_exp(at, view) : (begun_exp){0}, grown.of);
        chain = p.one_chain ? grown : other;
        other = p.one_chain ? other : grown;
    }
    return combined(p, chain, other);
}

INLINE vec group_maximum(const real *x) {
    vec v[GROUP];
    UNROLL
    for (int64_t i = 0; i < GROUP; i++)
        v[i] = vec_load(x + i * LANES);
    UNROLL
    for (int half = GROUP / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++)
            v[i] = vec_max(v[i], v[i + half]);
    }
    return v[0];
}

/* Folds one row. With `finds_next_peak`, it also returns the maximum of the row `next`, in which it
 * may miss a NaN. */
INLINE real fold_row(pass p, const tile *t, int64_t line, vec *state, bool finds_next_peak,
                     const real *next) {
    const int64_t span = (int64_t)GROUP * LANES, grouped = !takes_groups(p) ? 0 : t->length & -span;
    vec view[MAX_FIELDS], total[6];
    view_state(ROWS, state + state_offset(line, p.fields), p.reads, line, view);
    UNROLL
    for (int i = 0; i < pass_width(p); i++)
        total[i] = vec_splat(p.sums ? 0 : -REAL_INF);

    int64_t i = 0;
    partials late = no_partials(p);
    vec peak = vec_splat(-REAL_INF);
    for (; i < grouped; i += span) {
        late = fold_group(p, (cursor){t, ROWS, line, i, LANES, 0}, view, total, late);
        if (finds_next_peak)
            peak = vec_max(peak, group_maximum(next + i));
    }
    add_to_total(p, total, late);
    for (int64_t j = i; finds_next_peak && j < t->length; j += LANES)
        peak = vec_max(peak, vec_load_upto(next + j, t->length - j, peak));
    for (; i < t->length; i += span)
        add_to_total(p, total,
                     fold_singly(p, (cursor){t, ROWS, line, i, LANES, ALONE}, t->length, view));

    UNROLL
    for (int field = 0; field < pass_width(p); field += p.sums ? 2 : 1)
        *state_lane(state, p.fields, line, p.target + field) =
            p.sums ? sum_across_lanes(total + field) : vec_max_lanes(total[field]);
    return vec_max_lanes(peak);
}

/* Goes across all lines in bands of GROUP positions, and not down each line. Memory is then read in
 * a few sequential streams, even where a power-of-two step puts a whole line in one cache set. */
INLINE void fold_columns(pass p, const tile *t, vec *state) {
    const bool goes_singly = !takes_groups(p) || (FAVOURS_SIZE && p.begin_exp);
    const int64_t grouped = goes_singly ? 0 : t->length & -(int64_t)GROUP;
    vec nowhere[6] = {0}, *late_total = nowhere;
    partials late = no_partials(p);
    /* In a dense tile, the last vector of lines can be whole too, up to near the tile's end. Its
     * spare lanes read the next position, and their results are never used. */
    const int64_t ragged = t->lines & -(int64_t)LANES;
    const bool is_dense = p.reads_one_input && t->in[0].step == t->lines && ragged < t->lines;
    const int64_t whole_until =
        is_dense ? least(grouped, (t->length - (ragged ? 1 : LANES)) & -(int64_t)GROUP) : 0;
    for (int64_t i = 0; i < grouped; i += GROUP) {
        vec *strip = state;
        for (int64_t line = 0, end = i < whole_until ? t->lines : ragged; line < end;
             line += LANES, strip += p.fields) {
            vec view[MAX_FIELDS];
            view_state(COLUMNS, strip, p.reads, line, view);
            late = fold_group(p, (cursor){t, COLUMNS, line, i, LANES, 0}, view, late_total, late);
            late_total = strip + p.target;
        }
    }
    add_to_total(p, late_total, late);

    /* What is left: the other positions of the last, partial vector of lines, and the last
     * positions of the other lines. */
    for (int64_t i = ragged == t->lines ? grouped
                     : whole_until > 0  ? whole_until
                                        : 0;
         i < t->length; i += GROUP) {
        for (int64_t line = i < grouped ? ragged : 0; line < t->lines; line += LANES) {
            vec *strip = state + state_offset(line, p.fields), view[MAX_FIELDS];
            view_state(COLUMNS, strip, p.reads, line, view);
            const cursor at = {t, COLUMNS, line, i, t->lines - line, ALONE};
            add_to_total(p, strip + p.target, fold_singly(p, at, t->length, view));
        }
    }
}

INLINE void clear_totals(pass p, int64_t lines, vec *state) {
    UNROLL
    for (int i = 0; i < pass_width(p); i++)
        fill_field(state, p.fields, lines, p.target + i, p.sums ? 0 : -REAL_INF);
}

INLINE void fold(pass p, const tile *shared, vec *state) {
    /* A local copy, so that stores cannot force its fields to be reloaded. */
    const tile t = *shared;
    clear_totals(p, t.lines, state);
    if (t.form == COLUMNS) {
        fold_columns(p, &t, state);
        return;
    }
    for (int64_t line = 0; line < t.lines; line++)
        fold_row(p, &t, line, state, false, NULL);
}

/* Backward passes */

/* Writes the outputs at the cursor. An output may be an input, so a step reads before it writes. */
typedef void backward_step(cursor at, const vec *factors);

/* Runs `step` on every vector of the tile. `factors` has `fields` fields for each line. */
INLINE void write_lines(backward_step *step, int fields, const tile *shared, const vec *factors) {
    const tile t = *shared;
    if (t.form == ROWS) {
        for (int64_t line = 0; line < t.lines; line++) {
            vec view[BACKWARD_FACTORS];
            view_state(ROWS, factors + state_offset(line, fields), fields, line, view);
            int64_t i = 0;
            UNROLL_BY(LIGHT_UNROLLING)
            for (; i + LANES <= t.length; i += LANES)
                step((cursor){&t, ROWS, line, i, LANES, ALONE}, view);
            if (i < t.length)
                step((cursor){&t, ROWS, line, i, t.length - i, ALONE}, view);
        }
        return;
    }
    for (int64_t i = 0; i < t.length; i++) {
        const vec *strip = factors;
        int64_t line = 0;
        for (; line + LANES <= t.lines; line += LANES, strip += fields)
            step((cursor){&t, COLUMNS, line, i, LANES, ALONE}, strip);
        if (line < t.lines)
            step((cursor){&t, COLUMNS, line, i, t.lines - line, ALONE}, strip);
    }
}
