/* Projective dependency trees, by the Eisner's algorithm of kernels/span_grammars.h. The chart has
 * a row for each width j - i and each kind, with a lane for each start i. */
#include "structures/query.h"
#include "structures/types/heads.h"
#include "structures/types/types.h"

enum { ARC_PERIOD = RIGHT_COMPLETE + 1 };

static chart_size measure_arcs(const sentence *s) {
    return (chart_size){saturating_mul(s->length + 1, ARC_PERIOD), s->length + 1, 0,
                        saturating_add(saturating_mul(s->length, 4), 1)};
}

static void describe_forest(const sentence *s, int64_t row, rule *r) {
    const int64_t width = row / ARC_PERIOD, kind = row % ARC_PERIOD;
    const span_rule *own = &EISNER.rules[kind];
    begin_rule(r, s->length + 1 - width);
    if (width > 0 && own->b != NO_KIND) {
        set_span_terms(r, own, width, 0, ARC_PERIOD);
    } else if (width > 0) {
        set_pairs(r, 1, whole_row(row - kind + own->a), whole_row(0));
        r->forbids_first = own->score == HEAD_AT_END; /* the root has no head */
        r->scores =
            (strip){r->forbids_first ? (part){0, {0, width}} : (part){0, {width, 0}}, DIAGONAL};
    }
}

/* Allows the root only one child. */
static void describe_rooted(const sentence *s, int64_t row, rule *r) {
    describe_forest(s, row, r);
    r->forbids_first |= row % ARC_PERIOD == RIGHT_COMPLETE && r->terms > 0 && r->count > 1;
}

static void note_arc(visit *v) { dio_note_arc(v, v->at.row / ARC_PERIOD, v->at.row % ARC_PERIOD); }

const structure_type dio_dependency_tree = {
    HEADS_WITH_ONE_ROOT,
    .tensors = 1,
    .shape_of = square_shape,
    .walk = dio_walk_heads,
    .is_well_formed = dio_form_projective_tree,
    .grammar = {measure_arcs, describe_rooted, note_arc, ARCS_FROM_ONE_ROOT, .is_nested = true,
                .has_disjoint_operands = true},
    .shortcut = tree_shortcut,
};

const structure_type dio_dependency_forest = {
    HEADS_WITH_ANY_ROOTS,
    .tensors = 1,
    .shape_of = square_shape,
    .walk = dio_walk_heads,
    .is_well_formed = dio_form_projective_forest,
    .grammar = {measure_arcs, describe_forest, note_arc, ARCS_FROM_ANY_ROOT, .is_nested = true,
                .has_disjoint_operands = true},
    .shortcut = tree_shortcut,
};
