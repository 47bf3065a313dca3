/* A graph with frames as frames.c reads it: the arcs into each state, or those out of each. Both
 * directions so only gather, and keep their sums in registers. */
#pragma once

#include "structures/scores.h"

#include <string.h>

/* The arcs of `state` end at `end`, and begin where those of the group before end. */
typedef struct arc_group {
    int32_t state, end;
} arc_group;

/* The groups are sorted by size, which makes the end of each one's loop predictable. */
typedef struct arc_list {
    arc_group *groups;
    /* For each arc: its other end, as a byte offset among vectors; its label; its place among the
     * scores; and its weight. */
    uint32_t *neighbours;
    int32_t *labels, *positions;
    real *weights;
} arc_list;

INLINE arc_list allot_arc_list(allotment *a, const sentence *s) {
    arc_list list;
    list.groups = take(a, true, s->states, sizeof *list.groups);
    list.neighbours = take(a, true, s->entries, sizeof(int32_t));
    list.labels = take(a, true, s->entries, sizeof(int32_t));
    list.positions = take(a, true, s->entries, sizeof(int32_t));
    list.weights = reals(a, true, s->entries + LANES);
    return list;
}

/* Groups the arcs by their column `by`, ARC_SOURCE or ARC_TARGET, with their scores as the weights.
 * `cursors` is scratch for each state. */
static inline void list_arcs(arc_list list, const model_item *given, int by, int32_t *cursors) {
    const model_item copy = *given, *item = &copy;
    enum { SIZES = 64 }; /* larger groups can afford a misprediction */
    const sentence *s = &item->sentence;
    int64_t places[SIZES + 1] = {0};
    memset(cursors, 0, (size_t)s->states * sizeof *cursors);
    for (int64_t arc = 0; arc < s->entries; arc++)
        cursors[arc_at(s, arc, by)]++;
    for (int32_t state = 0; state < s->states; state++)
        places[least(cursors[state], SIZES - 1) + 1]++;
    for (int size = 1; size < SIZES; size++)
        places[size] += places[size - 1];
    for (int32_t state = 0; state < s->states; state++)
        list.groups[places[least(cursors[state], SIZES - 1)]++] =
            (arc_group){state, cursors[state]};
    for (int32_t i = 0, end = 0; i < s->states; i++) {
        cursors[list.groups[i].state] = end;
        end = list.groups[i].end += end;
    }
    for (int64_t arc = 0; arc < s->entries; arc++) {
        const int32_t at = cursors[arc_at(s, arc, by)]++;
        list.neighbours[at] = (uint32_t)arc_at(s, arc, by == ARC_TARGET ? ARC_SOURCE : ARC_TARGET) *
                              (uint32_t)sizeof(vec);
        list.labels[at] = (int32_t)arc_at(s, arc, ARC_LABEL);
        list.positions[at] = (int32_t)arc_at(s, arc, ARC_POSITION);
        list.weights[at] = (real)score_of_item(item, TRANSITIONS, 0, list.positions[at]);
    }
}

/* Returns whether all arcs into a state have one label, as in an HMM, and if so sets `labels`. */
static inline bool find_state_labels(const sentence *s, int32_t *labels) {
    memset(labels, 0, (size_t)s->states * sizeof *labels);
    for (int64_t arc = 0, last = -1; arc < s->entries; last = arc_at(s, arc++, ARC_TARGET)) {
        const int64_t state = arc_at(s, arc, ARC_TARGET), label = arc_at(s, arc, ARC_LABEL);
        if (state == last && label != labels[state])
            return false;
        labels[state] = (int32_t)label;
    }
    return true;
}
