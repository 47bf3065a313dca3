/* What CTC's kernels share. They go along the target, with a *pair* of states in each lane: pair j
 * is the blank before label j, and that label. From one frame to the next, in any semiring,
 *
 *     entering[j] = blank[j] + label[j - 1]
 *     blank[j]    = the blank's score * entering[j]
 *     moved[j]    = entering[j] if label j - 1 differs from label j, and otherwise blank[j]
 *     label[j]    = label j's score * (label[j] + moved[j])
 *
 * Before the first frame, blank[0] is 1. After the last, the total is entering[L]. Label L and the
 * pairs after it do not exist, and may hold any finite number, since nothing flows back from them.
 */
#pragma once

#include "exported.h"
#include "structures/lanes.h"

/* Where the ISA can look numbers up in registers, an alphabet of letters is *held* in so many,
 * which is quicker than gathering. */
enum { HELD_VECTORS = 4, HELD_CLASSES = HELD_VECTORS * LANES };

typedef struct ctc_target {
    int64_t frames, labels;
    /* The target's *distinct* classes, the blank first. A frame's scores are read only for those.
     */
    int64_t distinct, *classes;
    lane_int *columns; /* where those are in a held frame's vectors, the last of which moves back to
                          fit */
    int64_t *place_of; /* for each class: where it is among those, if it is */
    lane_int *places;  /* the same for each pair's label */
    lane_int *may_skip; /* for each pair: 1 if its label differs from the one before */
} ctc_target;

/* The length of an array over the pairs, or over the distinct classes. */
INLINE int64_t pairs_for(int64_t labels) { return in_whole_vectors(labels + 1); }

INLINE ctc_target allot_target(allotment *a, const sentence *largest, int64_t pairs) {
    ctc_target t = {0};
    t.classes = take(a, true, pairs, sizeof *t.classes);
    t.columns = take(a, true, HELD_CLASSES, sizeof *t.columns);
    t.place_of = take(a, true, largest->choices, sizeof *t.place_of);
    t.places = take(a, true, pairs, sizeof *t.places);
    t.may_skip = take(a, true, pairs, sizeof *t.may_skip);
    return t;
}

static inline void read_target(ctc_target *t, const sentence *s) {
    t->frames = s->length;
    t->labels = s->entries;
    t->distinct = 1;
    t->classes[0] = s->blank;
    for (int64_t j = 0; j < t->labels; j++)
        t->place_of[index_at(s->topology, j, 0)] = 0;
    for (int64_t j = 0; j < pairs_for(t->labels); j++) {
        const int64_t label = j < t->labels ? index_at(s->topology, j, 0) : -1;
        if (label >= 0 && t->place_of[label] == 0)
            t->classes[t->place_of[label] = t->distinct++] = label;
        t->places[j] = label < 0 ? 0 : (lane_int)t->place_of[label];
        t->may_skip[j] = j > 0 && t->places[j] != t->places[j - 1];
    }
    for (int64_t i = 0; i < HELD_CLASSES; i++) {
        const int64_t own = t->classes[i < t->distinct ? i : 0],
                      whole = s->choices & -(int64_t)LANES;
        t->columns[i] = (lane_int)(own < whole ? own : own + whole + LANES - s->choices);
    }
}

INLINE mask skips_at(const ctc_target *t, int64_t j) {
    return ivec_gt(ivec_load(t->may_skip + j), ivec_splat(0));
}

/* A line over the distinct classes. */
typedef struct class_table {
    const real *line;
    bool is_held;
    vec held[HELD_VECTORS];
} class_table;

INLINE bool can_hold_classes(const ctc_target *t) {
#ifdef HAS_WIDE_LOOKUP
    return t->distinct <= HELD_CLASSES;
#else
    return false;
#endif
}

/* `line` has room for HELD_VECTORS. */
INLINE class_table class_table_of(bool is_held, const real *line) {
    class_table table = {line, is_held};
    UNROLL
    for (int64_t i = 0; i < HELD_VECTORS; i++)
        table.held[i] = is_held ? vec_load(line + i * LANES) : vec_zero();
    return table;
}

#ifdef HAS_WIDE_LOOKUP
INLINE vec held_at(const vec *held, const lane_int *places) {
    const ivec at = (ivec)vec_pinned((vec)ivec_load(places));
    return vec_select(ivec_gt(ivec_splat(2L * LANES), at), vec_lookup((const real *)held, at),
                      vec_lookup((const real *)(held + 2), at));
}
#endif

/* The table's numbers for the labels of the pairs from j on. */
INLINE vec of_labels(const class_table *table, const ctc_target *t, int64_t j) {
#ifdef HAS_WIDE_LOOKUP
    if (table->is_held)
        return held_at(table->held, t->places + j);
#endif
    return vec_gather(table->line, t->places + j);
}

static inline void gather_frame(const ctc_target *t, const model_item *item, const score_view *view,
                                int64_t frame, real *line) {
    const int64_t start = frame * view->strides[0], step = view->strides[1];
    const int64_t *classes = t->classes, count = view->data ? t->distinct : 0;
    for (int64_t i = count & -(int64_t)LANES; i < t->distinct; i += LANES)
        vec_store(line + i, vec_zero());
    if (item->holds_floats) {
        UNROLL_BY(4)
        for (int64_t i = 0; i < count; i++)
            line[i] = ((const float *)view->data)[start + classes[i] * step];
    }
    for (int64_t i = 0; i < count && !item->holds_floats; i++)
        line[i] = (real)((const double *)view->data)[start + classes[i] * step];
}

/* Copies a frame's scores for the distinct classes to `line`, which has room for HELD_VECTORS. The
 * rest of its last vector gets 0, or the blank's score. */
INLINE void read_frame(const ctc_target *t, const model_item *item, const score_view *view,
                       int64_t frame, real *line) {
#ifdef HAS_WIDE_LOOKUP
    const int64_t choices = item->sentence.choices;
    if (item->holds_floats && view->data && view->strides[1] == 1 && choices >= LANES &&
        choices <= HELD_CLASSES) {
        const float *scores = (const float *)view->data + frame * view->strides[0];
        vec held[HELD_VECTORS];
        UNROLL
        for (int64_t i = 0; i < HELD_VECTORS; i++)
            held[i] = vec_load_floats(scores + least(i * LANES, choices - LANES), LANES);
        UNROLL
        for (int64_t i = 0; i < HELD_CLASSES; i += LANES)
            vec_store(line + i, held_at(held, t->columns + i));
        return;
    }
#endif
    gather_frame(t, item, view, frame, line);
}

/* The pairs that a path can be in at a frame: it advances by at most one pair a frame, and has to
 * reach the end. Both bounds are multiples of LANES. What lies below `begin` is stale. */
typedef struct band {
    int64_t begin, end;
} band;

INLINE band band_between(int64_t first, int64_t last) {
    return (band){first > 0 ? first & -(int64_t)LANES : 0, in_whole_vectors(last + 1)};
}

INLINE band band_at(const ctc_target *t, int64_t frame) {
    return band_between(t->labels - t->frames + frame, least(t->labels, frame));
}
