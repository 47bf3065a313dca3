/* Connectionist temporal classification (Graves and others, 2006). A target of L labels has 2 L + 1
 * states: a blank at each even one, and label j at 2 j + 1. At each frame a path stays, moves on by
 * one state, or skips a blank between two labels that differ. It starts in one of the first two
 * states, and ends in one of the last two.
 *
 * kernels/common/ctc has the sums and the best path. This grammar serves the other queries. It has
 * a node for each frame and state, and a slot for each frame's blank and for each of its labels. */
#include "structures/paths/paths.h"
#include "structures/types/topology.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

static int64_t states_of(const sentence *s) { return 2 * s->entries + 1; }

static int64_t class_at(const sentence *s, int64_t column) {
    return column == 0 ? s->blank : index_at(s->topology, column - 1, 0);
}

static chart_size measure_ctc(const sentence *s) {
    const int64_t rows = saturating_add(s->length, 1), cells = saturating_mul(rows, states_of(s));
    return (chart_size){rows, states_of(s), .nodes = rows,
                        .work = saturating_add(saturating_mul(cells, 4), s->choices)};
}

static path_size measure_paths(const model_item *item) {
    const sentence *s = &item->sentence;
    return (path_size){s->length * states_of(s) + 2, s->length * (s->entries + 1) + 1, 3,
                       s->length + 1, s->choices};
}

/* The index has each class's first column. Equal labels share its slot, so that their marginals are
 * rounded once. */
static void find_columns(const path_graph *g) {
    for (int64_t column = g->sentence->entries; column >= 0 && g->sentence->length > 0; column--)
        g->index[class_at(g->sentence, column)] = column;
}

static part locate(const path_graph *g, int64_t slot) {
    const int64_t columns = g->sentence->entries + 1;
    return (part){EMISSIONS, {(slot - 1) / columns, class_at(g->sentence, (slot - 1) % columns)}};
}

static int64_t describe(const path_graph *g, int64_t node, path_term *terms) {
    const sentence *s = g->sentence;
    const int64_t states = states_of(s), frame = (node - 1) / states, state = (node - 1) % states;
    if (frame == s->length) { /* the goal, whose ties go to the last label */
        terms[0] = (path_term){frame && states > 1 ? node - 2 : node - 1};
        terms[1] = (path_term){node - 1};
        return frame ? min64(states, 2) : states == 1;
    }
    const int64_t column = state % 2 ? state / 2 + 1 : 0;
    const int64_t slot = 1 + frame * (s->entries + 1) + g->index[class_at(s, column)];
    for (int back = 0; back < 3; back++)
        terms[back] = (path_term){frame ? node - states - back : 0, slot};
    if (frame == 0)
        return state < 2;
    return state == 0 ? 1 : column > 1 && class_at(s, column) != class_at(s, column - 1) ? 3 : 2;
}

static void write_classes(const path_graph *g, const path_step *path, int64_t count,
                          index_plane classes) {
    for (int64_t frame = 0; frame < count - 1; frame++)
        set_index(classes, frame, 0, locate(g, path[frame].term.slot).at[1]);
}

static const path_grammar alignments = {measure_paths, find_columns, locate, describe,
                                        write_classes};

static int64_t frame_places(const sentence *s) { return s->length; }

static inline int frame_parts(const sentence *s, index_plane classes, int64_t frame, part *found) {
    *found = (part){EMISSIONS, {frame, index_at(classes, frame, 0)}};
    const int fault = fault_of(found->at[1], s->choices);
    return fault ? fault : 1;
}

static void walk_frames(part_walk *w) { walk_parts(frame_parts, w); }

/* The first frame that spells something other than the target, or the end if labels are left. */
static int64_t find_misspelling(const sentence *s, index_plane classes) {
    int64_t spelt = 0;
    for (int64_t frame = 0, last = s->blank; frame < s->length; frame++) {
        const int64_t own = index_at(classes, frame, 0);
        if (own != last && own != s->blank && (spelt == s->entries || class_at(s, ++spelt) != own))
            return frame;
        last = own;
    }
    return spelt == s->entries ? -1 : s->length;
}

static score_shape frames_shape(const sentence *s, int tensor, bool per_step) {
    (void)tensor, (void)per_step;
    return (score_shape){{s->length, s->choices, 1}, 0, 2};
}

static const model_passes *ctc_passes(const model_query *q, const kernels *k) {
    return needs_only_sums(q)                 ? k->ctc_sums
           : q->question == BEST && q->k <= 1 ? k->ctc_viterbi
                                              : &dio_path_passes;
}

static bool glance_at_blanks(const centring *c, const sentence *s) {
    return is_moderate(c,
                       &(score_region){{{EMISSIONS, {0, s->blank}}, AXIS_1, AXIS_0}, s->length, 1});
}

static void centre_ctc(centring *c, const sentence *s) { dio_centre_frames(c, s, 0, s->blank); }

const structure_type dio_ctc = {
    .first_shape = "[B, T, C]",
    .tensors = 1,
    .read_shape = read_line_shape,
    .read_topology = dio_read_targets,
    .shape_of = frames_shape,
    .places = frame_places,
    .walk = walk_frames,
    .find_break = find_misspelling,
    .passes = ctc_passes,
    .grammar = {measure_ctc, .paths = &alignments},
    .glance = glance_at_blanks,
    .centre = centre_ctc,
};
