/* What all dependency trees share: their written form, a head for each word, and their centring.
 * Their first tensor of scores has the arcs, as (dependent, head). */
#pragma once

#include "structures/structure.h"

int64_t dio_head_places(const sentence *s);

static inline int arc_parts(const sentence *s, index_plane heads, int64_t dependent, part *found) {
    if (dependent == 0)
        return 0;
    const int64_t head = index_at(heads, dependent, 0);
    *found = (part){0, {dependent, head}};
    return head == -1 ? NO_STRUCTURE : head < 0 || head > s->length ? OUT_OF_RANGE : 1;
}

void dio_walk_heads(part_walk *w);

/* Writes the arc of a chart's cell, if its kind in Eisner's algorithm has one. */
void dio_note_arc(const visit *v, int64_t width, int64_t kind);

/* The members of a structure_type that all structures of heads have, with one root child or any
 * number. */
#define HEADS_FROM(centre_for_roots)                                                               \
    .first_shape = "[B, N, N] with N > 0", .read_shape = read_unlabelled_shape,                    \
    .places = dio_head_places, .holds_positions = true, .glance = dio_glance_at_arcs,              \
    .centre = (centre_for_roots)
#define HEADS_WITH_ONE_ROOT HEADS_FROM(dio_centre_tree)
#define HEADS_WITH_ANY_ROOTS HEADS_FROM(dio_centre_forest)

/* These take heads that are all in range. The first says whether they have no cycle. */
bool dio_reach_root(const sentence *s, index_plane heads);
bool dio_has_one_root_child(const sentence *s, index_plane heads);
bool dio_form_projective_forest(const sentence *s, index_plane heads);
bool dio_form_projective_tree(const sentence *s, index_plane heads);

bool dio_glance_at_arcs(const centring *c, const sentence *s);
void dio_centre_forest(centring *c, const sentence *s); /* for any number of root children */
void dio_centre_tree(centring *c, const sentence *s);   /* for one */
