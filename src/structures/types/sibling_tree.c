/* Second-order projective trees (McDonald and Pereira, 2006). A dependent that is not the nearest
 * to its head on its side also scores the next one inwards, its *sibling*. In the names of Eisner's
 * algorithm in kernels/span_grammars.h, and with s(dependent, head, sibling):
 *
 *     LEFT_SIBLINGS   LS(i, j) = sum over i < k < j of F(i, k) * LA(k, j) * s(i, j, k)
 *     RIGHT_SIBLINGS  RS(i, j) = sum over i < k < j of RA(i, k) * F(k, j) * s(j, i, k)
 *                     LA(i, j) = w(i, j) * (RC(i, j - 1) + LS(i, j))
 *                     RA(i, j) = w(j, i) * (LC(i + 1, j) + RS(i, j))
 *
 * The other rules are Eisner's. The chart has a row for each width and kind. A single root child
 * has no sibling, which is all that it takes to allow only one. */
#include "structures/types/heads.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

enum { SIBLINGS = 1 }; /* the tensor */
enum {
    LEFT_SIBLINGS = -2,
    RIGHT_SIBLINGS,
    FIRST_ROW = -LEFT_SIBLINGS,
    PERIOD = FIRST_ROW + RIGHT_COMPLETE + 1
};

static chart_size measure_siblings(const sentence *s) {
    return (chart_size){saturating_mul(s->length + 1, PERIOD), s->length + 1, s->length + 1,
                        saturating_add(saturating_mul(s->length, 6), 1)};
}

static int64_t row_of(int64_t width, int64_t kind) { return FIRST_ROW + width * PERIOD + kind; }

static void describe_forest(const sentence *s, int64_t row, rule *r) {
    const int64_t width = row / PERIOD, kind = row % PERIOD - FIRST_ROW;
    const bool is_left = kind == LEFT_SIBLINGS || kind == LEFT_ARC;
    begin_rule(r, s->length + 1 - width);
    if (width == 0 || (width == 1 && kind < FACING)) /* nothing reads the siblings of neighbours */
        return;
    r->forbids_first = is_left; /* the root has no head */
    if (kind < FACING) {
        set_pairs(
            r, width - 1,
            (cell_sequence){{row_of(1, is_left ? FACING : RIGHT_ARC), 0}, {PERIOD, 0}},
            (cell_sequence){{row_of(width - 1, is_left ? LEFT_ARC : FACING), 1}, {-PERIOD, 1}});
        r->form = TRIPLES;
        r->by_row = is_left ? AXIS_1 : AXIS_0;
        r->matrix = (strip){
            {SIBLINGS, {is_left ? 0 : width, is_left ? width : 0, 1}}, DIAGONAL | AXIS_2, AXIS_2};
    } else if (kind == LEFT_ARC || kind == RIGHT_ARC) {
        const cell nearest = {row_of(width - 1, is_left ? RIGHT_COMPLETE : LEFT_COMPLETE),
                              !is_left};
        const int64_t siblings = row_of(width, is_left ? LEFT_SIBLINGS : RIGHT_SIBLINGS);
        set_pairs(r, 1 + (width > 1),
                  (cell_sequence){nearest, {siblings - nearest.row, -nearest.lane}}, whole_row(0));
        r->scores = (strip){is_left ? (part){0, {0, width}} : (part){0, {width, 0}}, DIAGONAL};
    } else {
        set_span_terms(r, &EISNER.rules[kind], width, FIRST_ROW, PERIOD);
    }
}

static void describe_rooted(const sentence *s, int64_t row, rule *r) {
    describe_forest(s, row, r);
    r->forbids_first |= r->form == TRIPLES;
}

static void note_arc(visit *v) {
    dio_note_arc(v, v->at.row / PERIOD, v->at.row % PERIOD - FIRST_ROW);
}

static inline int sibling_parts(const sentence *s, index_plane heads, int64_t dependent,
                                part *found) {
    const int count = arc_parts(s, heads, dependent, found);
    const int64_t head = count > 0 ? found->at[1] : dependent, step = head < dependent ? -1 : 1;
    for (int64_t word = dependent + step; head != dependent && word != head; word += step) {
        if (index_at(heads, word, 0) == head) {
            found[1] = (part){SIBLINGS, {dependent, head, word}};
            return 2;
        }
    }
    return count;
}

static void walk_siblings(part_walk *w) { walk_parts(sibling_parts, w); }

static score_shape sibling_shape(const sentence *s, int tensor, bool per_step) {
    const int64_t side = s->length + 1;
    return tensor == SIBLINGS
               ? (score_shape){{side, side, side}, 0, 3, .needs_batch = true, .is_uncentred = true}
               : square_shape(s, tensor, per_step);
}

const structure_type dio_sibling_tree = {
    HEADS_WITH_ONE_ROOT,
    .tensors = 2,
    .shape_of = sibling_shape,
    .walk = walk_siblings,
    .is_well_formed = dio_form_projective_tree,
    .grammar = {measure_siblings, describe_rooted, note_arc},
};

const structure_type dio_sibling_forest = {
    HEADS_WITH_ANY_ROOTS,
    .tensors = 2,
    .shape_of = sibling_shape,
    .walk = walk_siblings,
    .is_well_formed = dio_form_projective_forest,
    .grammar = {measure_siblings, describe_forest, note_arc},
};
