/* Binary trees, by the CKY of kernels/span_grammars.h. With labels, w(i, j) is the sum over the
 * labels l of exp(score[i][j][l]). A row of the chart has the spans of one width, in words, with a
 * lane for each start i. */
#include "structures/query.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

/* The sum over the split points k of spans of `width`. I of width m lies in row `period` * m. */
static void split_spans(rule *r, int64_t width, int64_t period) {
    set_span_terms(r, CKY.rules, width - 1, period, period);
}

static chart_size measure_spans(int64_t length, int64_t period, int64_t labels) {
    return (chart_size){saturating_add(saturating_mul(length, period), 1), max64(length, 1),
                        length ? labels : 0, saturating_add(saturating_mul(length, 4), 1)};
}

static chart_size measure_tree(const sentence *s) { return measure_spans(s->length, 1, 0); }

static void describe_tree(const sentence *s, int64_t width, rule *r) {
    begin_rule(r, width ? s->length - width + 1 : max64(s->length, 1));
    if (width > 0) {
        split_spans(r, width, 1);
        r->scores = (strip){{0, {0, width}}, DIAGONAL};
    }
}

static void append_span(visit *v, int64_t start, int64_t width) {
    set_index(v->structure, v->places, 0, start);
    set_index(v->structure, v->places++, 1, start + width);
}

static void note_span(visit *v) {
    if (v->at.row > 0)
        append_span(v, v->at.lane, v->at.row);
}

/* With labels, each width m has three rows: w in row 3 m - 2 (LABELS), the sum over k in row 3 m
 * - 1 (SPLITS), and their product I in row 3 m (SPANS). */
enum { SPANS, LABELS, SPLITS, LABELLED_PERIOD };

static chart_size measure_labelled(const sentence *s) {
    return measure_spans(s->length, LABELLED_PERIOD, s->choices);
}

static int64_t labelled_width(int64_t row) { return (row + LABELLED_PERIOD - 1) / LABELLED_PERIOD; }

static void describe_labelled(const sentence *s, int64_t row, rule *r) {
    const int64_t width = labelled_width(row);
    begin_rule(r, width ? s->length - width + 1 : max64(s->length, 1));
    if (row % LABELLED_PERIOD == LABELS) {
        r->form = CHOICE;
        r->terms = s->choices;
        r->matrix = (strip){{0, {0, width}}, DIAGONAL, AXIS_2};
    } else if (row % LABELLED_PERIOD == SPLITS) {
        split_spans(r, width, LABELLED_PERIOD);
    } else if (row > 0) {
        set_pairs(r, 1, whole_row(row - 2), whole_row(row - 1));
    }
}

static void note_label(visit *v) {
    if (v->at.row % LABELLED_PERIOD == LABELS) {
        set_index(v->structure, v->places, 2, v->term);
        append_span(v, v->at.lane, labelled_width(v->at.row));
    }
}

static int64_t span_places(const sentence *s) { return max64(saturating_mul(s->length, 2) - 1, 0); }

static int span_with_label(const sentence *s, index_plane spans, int64_t place, int64_t label,
                           part *found) {
    const int64_t i = index_at(spans, place, 0), j = index_at(spans, place, 1);
    if (i == -1 || j == -1 || label == -1)
        return NO_STRUCTURE;
    *found = (part){0, {i, j, label}};
    return 0 <= i && i < j && j <= s->length && 0 <= label && label < s->choices ? 1 : OUT_OF_RANGE;
}

static inline int span_parts(const sentence *s, index_plane spans, int64_t place, part *found) {
    return span_with_label(s, spans, place, 0, found);
}

static void walk_spans(part_walk *w) { walk_parts(span_parts, w); }

static inline int labelled_parts(const sentence *s, index_plane spans, int64_t place, part *found) {
    return span_with_label(s, spans, place, index_at(spans, place, 2), found);
}

static void walk_labelled_spans(part_walk *w) { walk_parts(labelled_parts, w); }

/* 2 n - 1 distinct spans of n words, of which no two cross, are a binary tree. */
static bool spans_form_tree(const sentence *s, index_plane spans) {
    const int64_t places = span_places(s);
    for (int64_t a = 0; a < places; a++) {
        const int64_t i = index_at(spans, a, 0), j = index_at(spans, a, 1);
        for (int64_t b = 0; b < places; b++) {
            const int64_t k = index_at(spans, b, 0), l = index_at(spans, b, 1);
            if ((i < k && k < j && j < l) || (a != b && i == k && j == l))
                return false;
        }
    }
    return true;
}

/* The scores of the spans (start, first_end) ... (start, last_end), with a line of labels for
 * each. */
static score_region spans_from(const sentence *s, int64_t start, int64_t first_end,
                               int64_t last_end) {
    return (score_region){
        {{0, {start, first_end}}, AXIS_2, AXIS_1}, max64(last_end - first_end + 1, 0), s->choices};
}

/* The *inner* spans from `start`: neither one word nor the whole sentence. A tree of n words has
 * n - 2 inner spans in all. */
static score_region inner_spans_from(const sentence *s, int64_t start) {
    return spans_from(s, start, start + 2, s->length - (start == 0));
}

/* Sets the scores of `r` to -inf. If one of them is forced too, no tree has all forced spans. */
static void forbid(centring *c, score_region r) {
    if (top_score(c, r) == INFINITY)
        dio_add_offset(c, NAN, 1);
    dio_subtract_constant(c, r, INFINITY);
}

/* Forces each inner span whose score is +inf. A tree has the span (i, j) exactly if it has no
 * span that crosses it, so those are forbidden. */
static void force_inner_spans(centring *c, const sentence *s) {
    for (int64_t i = 0; i < s->length; i++) {
        for (int64_t j = i + 2; j <= s->length && !isnan(*c->offset->limbs); j++) {
            if (top_score(c, spans_from(s, i, j, j)) != INFINITY)
                continue;
            dio_centre_choice(c, spans_from(s, i, j, j));
            for (int64_t start = 0; start < i; start++)
                forbid(c, spans_from(s, start, i + 1, j - 1));
            for (int64_t start = i + 1; start < j; start++)
                forbid(c, spans_from(s, start, j + 1, s->length));
        }
    }
}

static score_region word_spans(const sentence *s) {
    return (score_region){{{0, {0, 1}}, AXIS_2, DIAGONAL}, s->length, s->choices};
}

/* Looks at the spans of one tree, the left-branching one. */
static bool glance_at_spans(const centring *c, const sentence *s) {
    const score_region words = word_spans(s), prefixes = spans_from(s, 0, 2, s->length);
    return is_moderate(c, &words) && is_moderate(c, &prefixes);
}

/* Each word's span is a choice among its labels, and so is the whole sentence's. The inner spans
 * can lose only a constant that they all share. */
static void centre_spans(centring *c, const sentence *s) {
    const int64_t n = s->length;
    dio_centre_choices(c, word_spans(s));
    if (n > 1)
        dio_centre_choice(c, spans_from(s, 0, n, n));
    double constant = INFINITY;
    for (int64_t start = 0; start < n && constant != 0; start++)
        constant = dio_shared_constant(c, inner_spans_from(s, start), constant);
    if (isfinite(constant) && constant != 0) {
        for (int64_t start = 0; start < n; start++)
            dio_subtract_constant(c, inner_spans_from(s, start), constant);
        dio_add_offset(c, constant, n - 2);
    }
    if (c->goal == FORCED_PARTS)
        force_inner_spans(c, s);
}

static score_shape labelled_shape(const sentence *s, int tensor, bool per_step) {
    (void)tensor, (void)per_step;
    return (score_shape){{s->length + 1, s->length + 1, s->choices}, 0, 3};
}

static bool read_labelled_shape(const dioid_tensor *spans, sentence *full) {
    return read_square_shape(spans, 4, full);
}

static const structure_type labelled_tree = {
    .read_shape = read_labelled_shape,
    .tensors = 1,
    .shape_of = labelled_shape,
    .places = span_places,
    .columns = 3,
    .holds_positions = true,
    .walk = walk_labelled_spans,
    .is_well_formed = spans_form_tree,
    .grammar = {measure_labelled, describe_labelled, note_label},
    .glance = glance_at_spans,
    .centre = centre_spans,
};

const structure_type dio_binary_tree = {
    .first_shape = "[B, N, N] or [B, N, N, labels] with N > 0",
    .tensors = 1,
    .read_shape = read_unlabelled_shape,
    .variant = &labelled_tree,
    .shape_of = square_shape,
    .places = span_places,
    .columns = 2,
    .holds_positions = true,
    .walk = walk_spans,
    .is_well_formed = spans_form_tree,
    .grammar = {measure_tree, describe_tree, note_span, BINARY_SPANS, .is_nested = true},
    .shortcut = tree_shortcut,
    .glance = glance_at_spans,
    .centre = centre_spans,
};
