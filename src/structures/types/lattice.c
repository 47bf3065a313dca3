/* Lattices: the paths through a graph without cycles.
 *
 *     alpha[state] = exp(start[state]) + sum over the arcs into it of alpha[source] * exp(arc)
 *     Z            = sum over the states of alpha[state] * exp(final[state])
 *
 * kernels/common/graphs/lattice.c has the sums. This grammar serves the other queries. Its nodes
 * are the states in topological order. Its slots are the start scores, the final scores, and the
 * arcs in the order of the topology. */
#include "structures/paths/paths.h"
#include "structures/types/topology.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

static chart_size measure_lattice(const sentence *s) {
    return (chart_size){1, s->states, .nodes = s->states + 1,
                        .work = 16 * (s->states + s->entries)};
}

/* The index has three arrays, each with an entry for each state or node. */
enum { NODE_OF_STATE, STATE_OF_NODE, FIRST_ARC_OF_NODE, INDICES };

static int64_t *indices(const path_graph *g, int which) {
    return g->index + which * (g->sentence->states + 2);
}

static path_size measure_paths(const model_item *item) {
    const sentence *s = &item->sentence;
    return (path_size){s->states + 2, 1 + 2 * s->states + s->entries,
                       max64(s->states, s->entries + 1), s->states + 1, INDICES * (s->states + 2)};
}

/* The states that no arc enters come first. */
static void number_states(const path_graph *g) {
    const sentence *s = g->sentence;
    int64_t *nodes = indices(g, NODE_OF_STATE), *states = indices(g, STATE_OF_NODE);
    int64_t *first_arcs = indices(g, FIRST_ARC_OF_NODE), node = s->states + 1;
    memset(nodes, 0, (size_t)s->states * sizeof *nodes);
    first_arcs[node] = s->entries;
    for (int64_t arc = s->entries - 1; arc >= 0; arc--) {
        const int64_t state = arc_at(s, arc, ARC_TARGET);
        node -= nodes[state] == 0;
        nodes[state] = node, states[node] = state, first_arcs[node] = arc;
    }
    for (int64_t state = s->states - 1; state >= 0; state--) {
        if (nodes[state] == 0)
            nodes[state] = --node, states[node] = state, first_arcs[node] = 0;
    }
}

static part locate(const path_graph *g, int64_t slot) {
    const int64_t states = g->sentence->states;
    if (slot > 2 * states)
        return (part){LATTICE_ARCS, {0, arc_at(g->sentence, slot - 1 - 2 * states, ARC_POSITION)}};
    return slot > states ? (part){LATTICE_ENDS, {slot - 1 - states}}
                         : (part){LATTICE_STARTS, {slot - 1}};
}

static int64_t describe(const path_graph *g, int64_t node, path_term *terms) {
    const sentence *s = g->sentence;
    const int64_t *nodes = indices(g, NODE_OF_STATE), *first_arcs = indices(g, FIRST_ARC_OF_NODE);
    if (node > s->states) {
        for (int64_t state = 0; state < s->states; state++)
            terms[state] = (path_term){nodes[state], 1 + s->states + state};
        return s->states;
    }
    path_term *next = terms;
    *next++ = (path_term){0, 1 + indices(g, STATE_OF_NODE)[node]};
    for (int64_t arc = first_arcs[node]; arc < first_arcs[node + 1]; arc++)
        *next++ = (path_term){nodes[arc_at(s, arc, ARC_SOURCE)], 1 + 2 * s->states + arc};
    return next - terms;
}

static void write_path(const path_graph *g, const path_step *path, int64_t count, index_plane to) {
    for (int64_t place = 0; place < count - 1; place++) {
        const path_term leaving = path[place + 1].term;
        set_index(to, place, PATH_STATE, indices(g, STATE_OF_NODE)[leaving.from]);
        if (place < count - 2)
            set_index(to, place, PATH_ARC, locate(g, leaving.slot).at[1]);
    }
}

static const path_grammar paths = {measure_paths, number_states, locate, describe, write_path};

static int64_t state_places(const sentence *s) { return s->states; }

/* The places of a written path before its padding. */
static int64_t places_on(const sentence *s, index_plane path) {
    int64_t places = 1;
    while (places < s->states && index_at(path, places - 1, PATH_ARC) != -1)
        places++;
    return places;
}

static inline int step_parts(const sentence *s, index_plane path, int64_t place, part *found) {
    const int64_t state = index_at(path, place, PATH_STATE), arc = index_at(path, place, PATH_ARC);
    if (arc != -1 && (fault_of(arc, s->room) || place == s->states - 1))
        return OUT_OF_RANGE;
    found[0] = arc == -1 ? (part){LATTICE_ENDS, {state}} : (part){LATTICE_ARCS, {0, arc}};
    found[1] = (part){LATTICE_STARTS, {state}};
    const int fault = fault_of(state, s->states);
    return fault ? fault : 1 + (place == 0);
}

static void walk_path(part_walk *w) {
    w->places = places_on(&w->sentence, w->structure);
    walk_parts(step_parts, w);
}

/* A path takes its arcs in the order of the topology, so one pass over that finds them all. */
static int64_t find_stray_step(const sentence *s, index_plane path) {
    const int64_t steps = places_on(s, path) - 1;
    int64_t place = 0;
    for (int64_t arc = 0; arc < s->entries && place < steps; arc++)
        place += is_step_of(s, arc, path, place);
    return place == steps ? -1 : place;
}

static score_shape lattice_shape(const sentence *s, int tensor, bool per_step) {
    (void)per_step;
    return tensor == LATTICE_ARCS ? arcs_shape(s) : states_shape(s);
}

/* For the shared code, a lattice is as long as it has arcs, and has one label. */
static bool read_lattice_shape(const dioid_tensor *arcs, sentence *full) {
    if (arcs->rank != 2)
        return false;
    *full = (sentence){arcs->shape[1], 1};
    return true;
}

static const model_passes *lattice_passes(const model_query *q, const kernels *k) {
    return needs_only_sums(q) ? k->lattice_sums : &dio_path_passes;
}

static bool glance_at_ends(const centring *c, const sentence *s) {
    const score_region starts = all_states(s, LATTICE_STARTS), ends = all_states(s, LATTICE_ENDS);
    return is_moderate(c, &starts) && is_moderate(c, &ends);
}

static void centre_ends(centring *c, const sentence *s) {
    dio_centre_choice(c, all_states(s, LATTICE_STARTS));
    dio_centre_choice(c, all_states(s, LATTICE_ENDS));
}

const structure_type dio_lattice = {
    .first_shape = "[B, A]",
    .tensors = LATTICE_TENSORS,
    .read_shape = read_lattice_shape,
    .read_topology = dio_read_lattice,
    .shape_of = lattice_shape,
    .places = state_places,
    .columns = 2,
    .walk = walk_path,
    .find_break = find_stray_step,
    .passes = lattice_passes,
    .grammar = {measure_lattice, .paths = &paths},
    .glance = glance_at_ends,
    .centre = centre_ends,
};
