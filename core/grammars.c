#include "core/grammars.h"

#include "core/arithmetic.h"

enum { AXIS_0 = 1, AXIS_1 = 2, AXIS_2 = 4, DIAGONAL = AXIS_0 | AXIS_1 };

/* Field by field, since clearing the whole rule would take longer than a small step. */
static void begin_rule(rule *r, int64_t count) {
    r->form = PAIRS;
    r->count = count;
    r->terms = 0;
    r->scores.first.tensor = 0;
    r->scores.by_lane = 0;
    r->bars_first = false;
}

static void set_pairs(rule *r, int64_t terms, operand a, operand b) {
    r->terms = terms;
    r->a = a;
    r->b = b;
}

static operand whole_row(int64_t row) { return (operand){{row, 0}, {0, 0}}; }

/* Chains. A token's row has the paths that end in each tag. */

enum { START_ROW = 1, END_ROW, FIRST_TOKEN_ROW };

static chart_size measure_chain(const sentence *s) {
    if (s->length == 0)
        return (chart_size){1, max64(s->choices, 1), 0, 1};
    return (chart_size){saturating_add(s->length, FIRST_TOKEN_ROW + 1), s->choices, s->choices,
                        saturating_add(s->length, 2)};
}

static void describe_chain(const sentence *s, int64_t row, rule *r) {
    const int64_t token = row - FIRST_TOKEN_ROW;
    begin_rule(r, s->length == 0 || token == s->length ? 1 : s->choices);
    if (token > 0 && token < s->length) {
        r->form = STEP;
        r->terms = s->choices;
        r->a = whole_row(row - 1);
        r->matrix = (strip){{TRANSITIONS, {token - 1}}, AXIS_2, AXIS_1};
        r->scores = (strip){{EMISSIONS, {token}}, AXIS_1};
    } else if (token == 0) {
        set_pairs(r, 1, whole_row(START_ROW), whole_row(0));
        r->scores = (strip){{EMISSIONS}, AXIS_1};
    } else if (token == s->length) {
        set_pairs(r, s->choices, (operand){{row - 1, 0}, {0, 1}}, (operand){{END_ROW, 0}, {0, 1}});
    } else if (row > 0) {
        r->scores = (strip){{row == START_ROW ? START : END}, AXIS_0};
    }
}

static void note_tag(visit *v) {
    const int64_t token = v->at.row - FIRST_TOKEN_ROW;
    if (token >= 0 && token < v->sentence->length)
        set_index(v->structure, token, 0, v->at.lane);
}

static int64_t chain_places(int64_t length) { return length; }

static int chain_parts(const sentence *s, index_plane tags, int64_t token, part *found) {
    const int64_t tag = index_at(tags, token, 0);
    if (tag < 0 || tag >= s->choices)
        return tag == -1 ? NO_STRUCTURE : OUT_OF_RANGE;
    found[0] = (part){EMISSIONS, {token, tag}};
    found[1] = token == 0 ? (part){START, {tag}}
                          : (part){TRANSITIONS, {token - 1, index_at(tags, token - 1, 0), tag}};
    found[2] = (part){END, {tag}};
    return token == s->length - 1 ? 3 : 2;
}

const structure_kind dio_chain = {
    {measure_chain, describe_chain, note_tag}, chain_places, 0, chain_parts};

/* Binary trees, by CKY. A row has the spans of one width, with a lane for each start. */

/* The spans of a width lie in row `period` * width. */
static void split_spans(rule *r, int64_t width, int64_t period) {
    set_pairs(r, width - 1, (operand){{period, 0}, {period, 0}},
              (operand){{period * (width - 1), 1}, {-period, 1}});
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

/* With labels, each width has three rows. */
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

static int64_t span_places(int64_t length) { return max64(saturating_mul(length, 2) - 1, 0); }

static int span_with_label(const sentence *s, index_plane spans, int64_t place, int64_t label,
                           part *found) {
    const int64_t i = index_at(spans, place, 0), j = index_at(spans, place, 1);
    if (i == -1 || j == -1 || label == -1)
        return NO_STRUCTURE;
    *found = (part){0, {i, j, label}};
    return 0 <= i && i < j && j <= s->length && 0 <= label && label < s->choices ? 1 : OUT_OF_RANGE;
}

static int span_parts(const sentence *s, index_plane spans, int64_t place, part *found) {
    return span_with_label(s, spans, place, 0, found);
}

static int labelled_parts(const sentence *s, index_plane spans, int64_t place, part *found) {
    return span_with_label(s, spans, place, index_at(spans, place, 2), found);
}

const structure_kind dio_binary_tree = {
    {measure_tree, describe_tree, note_span}, span_places, 2, span_parts};
const structure_kind dio_labelled_tree = {
    {measure_labelled, describe_labelled, note_label}, span_places, 3, labelled_parts};

/* Projective dependency trees, by Eisner's algorithm. For each width, the spans from i to i + width
 * have five rows: two halves that face each other; those under an arc to the left, or to the right;
 * and the complete ones, whose head has all its dependents to the left, or to the right. */

enum { FACING, LEFT_ARC, RIGHT_ARC, LEFT_COMPLETE, RIGHT_COMPLETE, ARC_PERIOD };

static chart_size measure_arcs(const sentence *s) {
    return (chart_size){saturating_mul(s->length + 1, ARC_PERIOD), s->length + 1, 0,
                        saturating_add(saturating_mul(s->length, 4), 1)};
}

/* Term k's span starts at i, with the width `width` + k. */
static operand growing(int kind, int64_t width) {
    return (operand){{ARC_PERIOD * width + kind, 0}, {ARC_PERIOD, 0}};
}

/* Term k's span starts at i + `start` + k, with the width `width` - k. */
static operand shrinking(int kind, int64_t start, int64_t width) {
    return (operand){{ARC_PERIOD * width + kind, start}, {-ARC_PERIOD, 1}};
}

static void describe_forest(const sentence *s, int64_t row, rule *r) {
    const int64_t width = row / ARC_PERIOD, kind = row % ARC_PERIOD;
    begin_rule(r, s->length + 1 - width);
    if (width == 0)
        return;
    switch (kind) {
    case FACING:
        set_pairs(r, width, growing(RIGHT_COMPLETE, 0), shrinking(LEFT_COMPLETE, 1, width - 1));
        break;
    case LEFT_COMPLETE:
        set_pairs(r, width, growing(LEFT_COMPLETE, 0), shrinking(LEFT_ARC, 0, width));
        break;
    case RIGHT_COMPLETE:
        set_pairs(r, width, growing(RIGHT_ARC, 1), shrinking(RIGHT_COMPLETE, 1, width - 1));
        break;
    default:
        set_pairs(r, 1, whole_row(row - kind), whole_row(0));
        r->bars_first = kind == LEFT_ARC; /* the root has no head */
        r->scores =
            (strip){kind == LEFT_ARC ? (part){0, {0, width}} : (part){0, {width, 0}}, DIAGONAL};
    }
}

/* A second child of the root would need a complete span that stops short of the end. */
static void describe_rooted(const sentence *s, int64_t row, rule *r) {
    describe_forest(s, row, r);
    r->bars_first |= row % ARC_PERIOD == RIGHT_COMPLETE && r->terms > 0 && r->count > 1;
}

static void note_arc(visit *v) {
    const int64_t left = v->at.lane, right = left + v->at.row / ARC_PERIOD;
    if (v->at.row % ARC_PERIOD == LEFT_ARC)
        set_index(v->structure, left, 0, right);
    else if (v->at.row % ARC_PERIOD == RIGHT_ARC)
        set_index(v->structure, right, 0, left);
}

static int64_t arc_places(int64_t length) { return length + 1; }

static int arc_parts(const sentence *s, index_plane heads, int64_t dependent, part *found) {
    if (dependent == 0)
        return 0;
    const int64_t head = index_at(heads, dependent, 0);
    *found = (part){0, {dependent, head}};
    return head == -1 ? NO_STRUCTURE : head < 0 || head > s->length ? OUT_OF_RANGE : 1;
}

const structure_kind dio_dependency_tree = {
    {measure_arcs, describe_rooted, note_arc}, arc_places, 0, arc_parts};
const structure_kind dio_dependency_forest = {
    {measure_arcs, describe_forest, note_arc}, arc_places, 0, arc_parts};
