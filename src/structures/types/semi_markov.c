/* Semi-Markov chains (Sarawagi and Cohen, 2004): labelled segments that cover the tokens. With i
 * and j running over the labels, and s over the up to K first tokens of a segment that ends at t:
 *
 *     begun[0][j] = 1
 *     begun[t][j] = sum over i of ended[t - 1][i] * exp(transition[i][j])
 *     ended[t][j] = sum over s of begun[s][j] * exp(segment[s, t][j])
 *     Z           = sum over j of ended[n - 1][j]
 *
 * kernels/common/segments has the sums and the best. This grammar serves the other queries. It
 * has a line of nodes for each `begun` and each `ended`, in turn. Its slots are the transitions,
 * and then a line for each last token and length. A sentence's `room` is K. */
#include "structures/paths/paths.h"
#include "structures/query.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

enum { SEGMENTS };
enum { FIRST_TOKEN, LAST_TOKEN, LABEL, SEGMENT_COLUMNS }; /* of a written segment */

static int64_t longest_in(const sentence *s) { return min64(s->room, s->length); }

static chart_size measure_segments(const sentence *s) {
    const int64_t rows = saturating_add(saturating_mul(s->length, 2), 1);
    const int64_t terms = saturating_mul(saturating_add(longest_in(s), s->choices), s->choices);
    return (chart_size){rows, s->choices, .nodes = rows,
                        .work = max64(saturating_mul(rows, terms), 1)};
}

static int64_t first_segment_slot(const sentence *s) {
    return 1 + (s->length > 1 ? s->choices * s->choices : 0);
}

static path_size measure_paths(const model_item *item) {
    const sentence *s = &item->sentence;
    return (path_size){2 * s->length * s->choices + 2,
                       first_segment_slot(s) + s->length * longest_in(s) * s->choices,
                       max64(max64(s->choices, longest_in(s)), 1), 2 * s->length + 1};
}

static part segment_part(bool has_ends, int64_t first, int64_t last, int64_t label) {
    return (part){SEGMENTS, {first, has_ends ? last : last - first, label}};
}

/* A slot whose segment would start before the first token has no score. */
static part locate(bool has_ends, const sentence *s, int64_t slot) {
    if (slot < first_segment_slot(s))
        return (part){TRANSITIONS, {0, (slot - 1) / s->choices, (slot - 1) % s->choices}};
    const int64_t index = slot - first_segment_slot(s), line = index / s->choices;
    const int64_t last = line / longest_in(s), first = last - line % longest_in(s);
    return first < 0 ? (part){PADDING} : segment_part(has_ends, first, last, index % s->choices);
}

static part locate_by_end(const path_graph *g, int64_t slot) {
    return locate(true, g->sentence, slot);
}
static part locate_by_length(const path_graph *g, int64_t slot) {
    return locate(false, g->sentence, slot);
}

static int64_t describe(const path_graph *g, int64_t node, path_term *terms) {
    const sentence *s = g->sentence;
    const int64_t labels = max64(s->choices, 1), line = (node - 1) / labels,
                  label = (node - 1) % labels;
    const int64_t token = line / 2;
    if (line == 0) {
        *terms = (path_term){0};
        return 1;
    }
    if (line % 2 == 0) { /* `begun`, or the goal */
        for (int64_t i = 0; i < labels; i++)
            terms[i] = (path_term){node - label - labels + i,
                                   token < s->length ? 1 + i * labels + label : 0};
        return labels;
    }
    const int64_t lengths = min64(s->room, token + 1);
    for (int64_t k = 0; k < lengths; k++)
        terms[k] =
            (path_term){node - (2 * k + 1) * labels,
                        first_segment_slot(s) + (token * longest_in(s) + k) * labels + label};
    return lengths;
}

/* A path's terms alternate between transitions and segments. */
static void write_segments(const path_graph *g, const path_step *path, int64_t count,
                           index_plane to) {
    for (int64_t place = 0; place < count / 2; place++) {
        const part segment = locate_by_end(g, path[2 * place + 1].term.slot);
        for (int column = 0; column < SEGMENT_COLUMNS; column++)
            set_index(to, place, column, segment.at[column]);
    }
}

static int64_t token_places(const sentence *s) { return s->length; }

/* The places of a written structure before its padding. */
static int64_t count_segments(const sentence *s, index_plane segments) {
    int64_t places = min64(s->length, 1);
    while (places < s->length && index_at(segments, places - 1, LAST_TOKEN) != s->length - 1)
        places++;
    return places;
}

static inline int segment_parts(bool has_ends, const sentence *s, index_plane segments,
                                int64_t place, part *found) {
    const int64_t first = index_at(segments, place, FIRST_TOKEN),
                  last = index_at(segments, place, LAST_TOKEN);
    const int64_t label = index_at(segments, place, LABEL);
    if (first == -1 || last == -1 || label == -1)
        return NO_STRUCTURE;
    if (first < 0 || last < first || last >= s->length || last - first >= s->room || label < 0 ||
        label >= s->choices)
        return OUT_OF_RANGE;
    found[0] = segment_part(has_ends, first, last, label);
    found[1] = (part){TRANSITIONS, {0, place ? index_at(segments, place - 1, LABEL) : 0, label}};
    return 1 + (place > 0);
}

static inline int parts_by_end(const sentence *s, index_plane segments, int64_t place,
                               part *found) {
    return segment_parts(true, s, segments, place, found);
}

static inline int parts_by_length(const sentence *s, index_plane segments, int64_t place,
                                  part *found) {
    return segment_parts(false, s, segments, place, found);
}

static void walk_by_end(part_walk *w) {
    w->places = count_segments(&w->sentence, w->structure);
    walk_parts(parts_by_end, w);
}

static void walk_by_length(part_walk *w) {
    w->places = count_segments(&w->sentence, w->structure);
    walk_parts(parts_by_length, w);
}

/* The first segment that does not start right after the one before. */
static int64_t find_gap(const sentence *s, index_plane segments) {
    for (int64_t place = 0, next = 0; next < s->length;
         next = index_at(segments, place++, LAST_TOKEN) + 1) {
        if (index_at(segments, place, FIRST_TOKEN) != next)
            return place;
    }
    return -1;
}

static score_shape segments_shape(bool has_ends, const sentence *s, int tensor) {
    if (tensor == TRANSITIONS)
        return (score_shape){{1, s->choices, s->choices}, 1, 3};
    return (score_shape){{s->length, has_ends ? s->length : s->room, s->choices}, 0, 3};
}

static score_shape shape_by_end(const sentence *s, int tensor, bool per_step) {
    (void)per_step;
    return segments_shape(true, s, tensor);
}

static score_shape shape_by_length(const sentence *s, int tensor, bool per_step) {
    (void)per_step;
    return segments_shape(false, s, tensor);
}

static bool read_lengths_shape(const dioid_tensor *segments, sentence *full) {
    if (segments->rank != 4 || (segments->shape[2] == 0 && segments->shape[1] > 0))
        return false;
    *full = (sentence){segments->shape[1], segments->shape[3], .room = segments->shape[2]};
    return true;
}

static bool read_ends_shape(const dioid_tensor *segments, sentence *full) {
    return read_lengths_shape(segments, full) && full->room == full->length;
}

static const model_passes *segment_passes(const model_query *q, const kernels *k) {
    return q->question == BEST && q->k <= 1 ? k->segment_viterbi : &dio_path_passes;
}

static const shortcut_kernels *segments_shortcut(const model_query *q, const kernels *k) {
    (void)q;
    return k->segments;
}

/* Centring. Every structure has one of the segments that cover a token, so those are a choice. The
 * choices of neighbouring tokens share segments, and a large score on only some of them would leave
 * the others without their digits. So a choice is centred only if all its scores are large. */

static bool glance_at_segments(bool has_ends, const centring *c, const sentence *s) {
    const strip of_one_token = {{SEGMENTS}, AXIS_2, has_ends ? AXIS_0 | AXIS_1 : AXIS_0};
    const strip diagonal = {{TRANSITIONS}, AXIS_1 | AXIS_2};
    return is_moderate(c, &(score_region){of_one_token, s->length, s->choices}) &&
           (s->room > 1 || is_moderate(c, &(score_region){diagonal, 1, s->choices}));
}

/* The segments that start at `first` and cover `token`, with a line for each. */
static score_region covering(bool has_ends, const sentence *s, int64_t first, int64_t token) {
    return (score_region){{segment_part(has_ends, first, token, 0), AXIS_2, AXIS_1},
                          min64(first + s->room, s->length) - token,
                          s->choices};
}

static void centre_tokens(bool has_ends, centring *c, const sentence *s) {
    double least = INFINITY; /* of the constants so far */
    for (int64_t token = 0; token < s->length && !(c->is_survey && c->is_needed); token++) {
        const int64_t earliest = max64(token + 1 - s->room, 0);
        double constant = INFINITY;
        for (int64_t first = token; first >= earliest && constant != 0; first--)
            constant = dio_shared_constant(c, covering(has_ends, s, first, token), constant);
        if (constant == 0 || !isfinite(constant))
            continue;
        /* A segment that has this constant may have rounded a smaller one away. */
        c->has_rounded |= s->room > 1 && fabs(constant) > fmax(2 * least, HARMLESS_SCORE);
        least = fmin(least, fabs(constant));
        for (int64_t first = earliest; first <= token; first++)
            dio_subtract_constant(c, covering(has_ends, s, first, token), constant);
        dio_add_offset(c, constant, 1);
    }
}

static void centre_segments(bool has_ends, centring *c, const sentence *s) {
    c->goal = LARGE_CONSTANTS;
    centre_tokens(has_ends, c, s);
    if (s->room > 1 || s->length < 2) /* structures differ in their number of transitions */
        return;
    const score_region matrix = {{{TRANSITIONS}, AXIS_2, AXIS_1}, s->choices, s->choices};
    const double constant = dio_shared_constant(c, matrix, INFINITY);
    if (isfinite(constant)) {
        dio_subtract_constant(c, matrix, constant);
        dio_add_offset(c, constant, s->length - 1);
    }
}

static bool glance_by_end(const centring *c, const sentence *s) {
    return glance_at_segments(true, c, s);
}
static bool glance_by_length(const centring *c, const sentence *s) {
    return glance_at_segments(false, c, s);
}
static void centre_by_end(centring *c, const sentence *s) { centre_segments(true, c, s); }
static void centre_by_length(centring *c, const sentence *s) { centre_segments(false, c, s); }

const structure_type dio_semi_markov = {
    .first_shape = "[B, T, T, C]",
    .tensors = 2,
    .read_shape = read_ends_shape,
    .shape_of = shape_by_end,
    .places = token_places,
    .columns = SEGMENT_COLUMNS,
    .holds_positions = true,
    .walk = walk_by_end,
    .find_break = find_gap,
    .passes = segment_passes,
    .grammar = {measure_segments, .has_segment_ends = true,
                .paths = &(const path_grammar){measure_paths, NULL, locate_by_end, describe,
                                               write_segments}},
    .shortcut = segments_shortcut,
    .glance = glance_by_end,
    .centre = centre_by_end,
};

const structure_type dio_semi_markov_by_length = {
    .first_shape = "[B, T, K, C] with K > 0",
    .tensors = 2,
    .read_shape = read_lengths_shape,
    .shape_of = shape_by_length,
    .places = token_places,
    .columns = SEGMENT_COLUMNS,
    .holds_positions = true,
    .walk = walk_by_length,
    .find_break = find_gap,
    .passes = segment_passes,
    .grammar = {measure_segments,
                .paths = &(const path_grammar){measure_paths, NULL, locate_by_length, describe,
                                               write_segments}},
    .shortcut = segments_shortcut,
    .glance = glance_by_length,
    .centre = centre_by_length,
};
