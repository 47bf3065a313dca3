/* Checking a model's topology: CTC's targets, and the tables of dioid_sort_arcs(). */
#pragma once

#include "structures/query.h"

/* Kernels hold arcs, states and labels in 32 bits, and up to 32 entries for an arc. */
enum { MOST_ARCS = (1 << 26) - 1, MOST_STATES = MOST_ARCS };

/* These serve as a structure's read_topology(). */
dioid_status dio_read_targets(dioid_context *ctx, const dioid_model *model, argument *table,
                              model_query *q);
dioid_status dio_read_lattice(dioid_context *ctx, const dioid_model *model, argument *table,
                              model_query *q);
dioid_status dio_read_frame_graph(dioid_context *ctx, const dioid_model *model, argument *table,
                                  model_query *q);

/* Refuses a graph that passes those limits. */
dioid_status dio_check_graph_size(dioid_context *ctx, int64_t states, int64_t arcs);

/* The arcs, start scores or final scores of a graph. Arcs lie along a part's second index. */

static inline score_shape arcs_shape(const sentence *s) {
    return (score_shape){{1, s->room, 1}, 1, 2};
}

static inline score_shape states_shape(const sentence *s) {
    return (score_shape){{s->states, 1, 1}, 0, 1};
}

static inline score_region all_states(const sentence *s, int tensor) {
    return (score_region){{{tensor}, AXIS_0}, 1, s->states};
}

/* The columns of a written path. The last is only in a graph with frames. */
enum { PATH_STATE, PATH_ARC, PATH_LABEL };

/* Whether row `arc` of the topology is the arc that a written path takes from `place` to the next.
 */
static inline bool is_step_of(const sentence *s, int64_t arc, index_plane path, int64_t place) {
    return arc_at(s, arc, ARC_POSITION) == index_at(path, place, PATH_ARC) &&
           arc_at(s, arc, ARC_SOURCE) == index_at(path, place, PATH_STATE) &&
           arc_at(s, arc, ARC_TARGET) == index_at(path, place + 1, PATH_STATE);
}

/* 0 for an index below `limit`, and otherwise the fault of its place. */
static inline int fault_of(int64_t index, int64_t limit) {
    return index >= 0 && index < limit ? 0 : index == -1 ? NO_STRUCTURE : OUT_OF_RANGE;
}
