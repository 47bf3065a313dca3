/* Graphs with frames: the paths that take one arc at each of T frames.
 *
 *     alpha[0][j]     = exp(start[j])
 *     alpha[t + 1][j] = sum over the arcs into j of alpha[t][source] * exp(arc + frame[t][label])
 *     Z               = sum over j of alpha[T][j] * exp(final[j])
 *
 * That is a chain with sparse steps, and the chart runs it as one, with a lane for each state. Its
 * rows are: ones, exp(final), alpha[0] ... alpha[T], and Z. */
#include "structures/types/topology.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

enum { END_ROW = 1, FIRST_ROW };

/* The labels count as terms because a frame's marginals are summed in a line of that size. */
static chart_size measure_graph(const sentence *s) {
    const int64_t rows = saturating_add(s->length, FIRST_ROW + 2);
    const int64_t per_frame = saturating_add(8 * (s->entries + s->states), s->choices);
    return (chart_size){rows, s->states, max64(max64(s->most_arcs_in, s->choices), 1), rows,
                        saturating_mul(rows, per_frame)};
}

static void describe_graph(const sentence *s, int64_t row, rule *r) {
    const int64_t frame = row - FIRST_ROW - 1;
    begin_rule(r, frame == s->length ? 1 : s->states);
    if (frame == s->length) {
        set_total(r, s->states, row - 1, END_ROW);
    } else if (frame >= 0) {
        r->form = STEP;
        r->terms = s->states;
        r->a = whole_row(row - 1);
        r->matrix = (strip){{EMISSIONS, {frame}}, AXIS_1};
    } else if (row > 0) {
        r->scores = (strip){{row == END_ROW ? END_SCORES : START_SCORES}, AXIS_0};
    }
}

static int64_t first_arc_into(const sentence *s, int64_t state) {
    int64_t low = 0;
    for (int64_t high = s->entries; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (arc_at(s, middle, ARC_TARGET) < state)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void note_arc(visit *v) {
    const sentence *s = v->sentence;
    const int64_t place = v->at.row - FIRST_ROW;
    if (place < 0 || place > s->length)
        return;
    set_index(v->structure, place, PATH_STATE, v->at.lane);
    if (place > 0) {
        const int64_t arc = first_arc_into(s, v->at.lane) + v->term;
        set_index(v->structure, place - 1, PATH_ARC, arc_at(s, arc, ARC_POSITION));
        set_index(v->structure, place - 1, PATH_LABEL, arc_at(s, arc, ARC_LABEL));
    }
}

static int64_t path_places(const sentence *s) { return saturating_add(s->length, 1); }

static inline int step_parts(const sentence *s, index_plane path, int64_t frame, part *found) {
    const int64_t state = index_at(path, frame, PATH_STATE);
    int count = 0, fault = fault_of(state, s->states);
    if (frame == 0)
        found[count++] = (part){START_SCORES, {state}};
    if (frame == s->length) {
        found[count++] = (part){END_SCORES, {state}};
    } else {
        const int64_t arc = index_at(path, frame, PATH_ARC),
                      label = index_at(path, frame, PATH_LABEL);
        fault = (int)min64(fault, min64(fault_of(arc, s->room), fault_of(label, s->choices)));
        found[count++] = (part){TRANSITIONS, {0, arc}};
        found[count++] = (part){EMISSIONS, {frame, label}};
    }
    return fault ? fault : count;
}

static void walk_path(part_walk *w) { walk_parts(step_parts, w); }

static int64_t find_stray_step(const sentence *s, index_plane path) {
    for (int64_t frame = 0; frame < s->length; frame++) {
        const int64_t target = index_at(path, frame + 1, PATH_STATE);
        const int64_t end = first_arc_into(s, target + 1);
        int64_t arc = first_arc_into(s, target);
        while (arc < end && !is_step_of(s, arc, path, frame))
            arc++;
        if (arc == end || arc_at(s, arc, ARC_LABEL) != index_at(path, frame, PATH_LABEL))
            return frame;
    }
    return -1;
}

static score_shape graph_shape(const sentence *s, int tensor, bool per_step) {
    (void)per_step;
    if (tensor == EMISSIONS)
        return (score_shape){{s->length, s->choices, 1}, 0, 2};
    return tensor == TRANSITIONS ? arcs_shape(s) : states_shape(s);
}

/* The shortcut exponentiates every label of a frame, where the chart reads only those of the arcs.
 */
static const shortcut_kernels *graph_shortcut(const model_query *q, const kernels *k) {
    const bool has_few_labels = q->full.choices < q->full.entries * min64(q->batch, k->lanes);
    return !q->topology_stride && is_shared(q, TRANSITIONS) && has_few_labels ? k->graphs : NULL;
}

static score_region arc_of(const sentence *s, int64_t arc) {
    return (score_region){{{TRANSITIONS, {0, arc_at(s, arc, ARC_POSITION)}}, AXIS_1}, 1, 1};
}

/* Looks at the first arc, and at its label in each frame. */
static bool glance_at_graph(const centring *c, const sentence *s) {
    if (s->entries == 0)
        return true;
    const part label = {EMISSIONS, {0, arc_at(s, 0, ARC_LABEL)}};
    const score_region arc = arc_of(s, 0), starts = all_states(s, START_SCORES),
                       ends = all_states(s, END_SCORES);
    return is_moderate(c, &(score_region){{label, AXIS_1, AXIS_0}, s->length, 1}) &&
           is_moderate(c, &arc) && is_moderate(c, &starts) && is_moderate(c, &ends);
}

static void centre_graph(centring *c, const sentence *s) {
    dio_centre_frames(c, s, ARC_LABEL, -1);
    double constant = INFINITY;
    for (int64_t arc = 0; arc < s->entries && (constant != 0 || c->goal == ALL_CONSTANTS); arc++)
        constant = dio_shared_constant(c, arc_of(s, arc), constant);
    if (isfinite(constant)) {
        dio_subtract_constant(c, (score_region){{{TRANSITIONS}, AXIS_1}, 1, s->room}, constant);
        dio_add_offset(c, constant, s->length);
    }
    /* A pass sees only the sum of an arc and its label, so it would miss a bonus that cancels a
     * label which the copy has rounded. */
    for (int64_t arc = 0; arc < s->entries && !c->is_survey; arc++)
        c->has_rounded |= top_score(c, arc_of(s, arc)) > HARMLESS_SCORE;
    dio_centre_choice(c, all_states(s, START_SCORES));
    dio_centre_choice(c, all_states(s, END_SCORES));
}

const structure_type dio_frame_graph = {
    .first_shape = "[B, T, C]",
    .tensors = CHAIN_TENSORS,
    .read_shape = read_line_shape,
    .read_topology = dio_read_frame_graph,
    .shape_of = graph_shape,
    .places = path_places,
    .columns = 3,
    .walk = walk_path,
    .find_break = find_stray_step,
    .grammar = {measure_graph, describe_graph, note_arc, .follows_arcs = true},
    .shortcut = graph_shortcut,
    .glance = glance_at_graph,
    .centre = centre_graph,
};
