/* Projective dependency trees, by the Eisner's algorithm of kernels/span_grammars.h. The chart has
 * a row for each width j - i and each kind, with a lane for each start i. */
#include "structures/query.h"
#include "structures/score_access.h"
#include "structures/types.h"
#include "structures/walk_parts.h"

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

static void note_arc(visit *v) {
    const int64_t left = v->at.lane, right = left + v->at.row / ARC_PERIOD;
    if (v->at.row % ARC_PERIOD == LEFT_ARC)
        set_index(v->structure, left, 0, right);
    else if (v->at.row % ARC_PERIOD == RIGHT_ARC)
        set_index(v->structure, right, 0, left);
}

static int64_t arc_places(const sentence *s) { return s->length + 1; }

static inline int arc_parts(const sentence *s, index_plane heads, int64_t dependent, part *found) {
    if (dependent == 0)
        return 0;
    const int64_t head = index_at(heads, dependent, 0);
    *found = (part){0, {dependent, head}};
    return head == -1 ? NO_STRUCTURE : head < 0 || head > s->length ? OUT_OF_RANGE : 1;
}

static void walk_arcs(part_walk *w) { walk_parts(arc_parts, w); }

/* With the root at position 0, a tree is projective exactly if no two of its arcs cross. */
static bool heads_form_forest(const sentence *s, index_plane heads) {
    for (int64_t word = 1; word <= s->length; word++) {
        const int64_t head = index_at(heads, word, 0);
        const int64_t left = min64(word, head), right = max64(word, head);
        for (int64_t between = left + 1; between < right; between++) {
            if (index_at(heads, between, 0) < left || index_at(heads, between, 0) > right)
                return false;
        }
        for (int64_t ancestor = head, steps = 0; ancestor != 0; steps++) {
            if (steps == s->length)
                return false;
            ancestor = index_at(heads, ancestor, 0);
        }
    }
    return true;
}

static bool heads_form_tree(const sentence *s, index_plane heads) {
    int64_t root_children = 0;
    for (int64_t word = 1; word <= s->length; word++)
        root_children += index_at(heads, word, 0) == 0;
    return root_children <= 1 && heads_form_forest(s, heads);
}

/* The scores of the arcs into `word` from the heads `first` ... `last`. */
static score_region arcs_into(int64_t word, int64_t first, int64_t last) {
    return (score_region){{{0, {word, first}}, AXIS_1}, 1, last - first + 1};
}

/* top_arc() and lower_arcs() take the arcs into `word` from all other heads from `first` on. */
static double top_arc(const centring *c, const sentence *s, int64_t word, int64_t first) {
    const double left = top_score(c, arcs_into(word, first, word - 1));
    const double right = top_score(c, arcs_into(word, word + 1, s->length));
    return left > right ? left : right;
}

static void lower_arcs(const centring *c, const sentence *s, int64_t word, int64_t first,
                       double constant) {
    dio_subtract_constant(c, arcs_into(word, first, word - 1), constant);
    dio_subtract_constant(c, arcs_into(word, word + 1, s->length), constant);
}

/* Looks at the arcs of one tree: that in which each word's head is the position before it. */
static bool glance_at_arcs(const centring *c, const sentence *s) {
    return is_moderate(c, (score_region){{{0, {1, 0}}, AXIS_2, DIAGONAL}, s->length, 1});
}

static void centre_forest(centring *c, const sentence *s) {
    for (int64_t word = 1; word <= s->length; word++) {
        const double constant = constant_for(c, top_arc(c, s, word, 0));
        lower_arcs(c, s, word, 0, constant);
        dio_add_offset(c, constant, 1);
    }
}

static double root_arc(const centring *c, int64_t word) {
    return load_score(c->scores, c->dtype, (part){0, {word, 0}});
}

/* The survey for trees with one root child. There the root's arcs are a choice too, and every
 * tree has n - 1 other arcs, so a constant on either set can be taken out. */
static void survey_tree(centring *c, const sentence *s) {
    double top_root = -INFINITY, top_other = -INFINITY;
    for (int64_t word = 1; word <= s->length; word++) {
        const double root = root_arc(c, word), other = top_arc(c, s, word, 1);
        c->is_needed |= constant_for(c, root > other ? root : other) != 0;
        top_root = root > top_root ? root : top_root;
        top_other = other > top_other ? other : top_other;
    }
    c->is_needed |= constant_for(c, top_root) != 0 || constant_for(c, top_other) != 0;
}

/* The score of the root's arc to `word`, less the constant of the word's other arcs. It is +inf
 * if the word can have no other head. */
static exact_sum root_advantage(const centring *c, const sentence *s, int64_t word) {
    const double other = top_arc(c, s, word, 1);
    if (other == -INFINITY)
        return (exact_sum){INFINITY};
    return sum_plus((exact_sum){root_arc(c, word)}, -constant_for(c, other));
}

/* The root's choice shares an arc with each word's, so they are centred together:
 *
 *     u[d] = the constant of the arcs into the word d from other words
 *     v    = the largest score(d, 0) - u[d]
 *
 * Every arc into d loses u[d], and a root arc loses v as well. u and v may be huge and cancel,
 * so they are subtracted in exact sums.
 */
static void centre_tree(centring *c, const sentence *s) {
    if (c->is_survey) {
        survey_tree(c, s);
        return;
    }
    for (int64_t word = 1; word <= s->length && c->goal == FORCED_PARTS; word++) {
        if (top_arc(c, s, word, 0) == INFINITY) {
            lower_arcs(c, s, word, 0, INFINITY);
            dio_add_offset(c, INFINITY, 1);
        }
    }
    int64_t likeliest = 1;
    exact_sum v = root_advantage(c, s, 1);
    for (int64_t word = 2; word <= s->length; word++) {
        const exact_sum own = root_advantage(c, s, word);
        if (sum_difference(own, v) > 0)
            likeliest = word, v = own;
    }
    if (!isfinite(root_arc(c, likeliest))) /* there is no distribution to keep */
        return;
    for (int64_t word = 1; word <= s->length; word++) {
        const double u = constant_for(c, top_arc(c, s, word, 1));
        const double root =
            word == likeliest ? 0 : sum_difference(sum_plus((exact_sum){root_arc(c, word)}, -u), v);
        dio_add_offset(c, word == likeliest ? root_arc(c, word) : u, 1);
        lower_arcs(c, s, word, 1, u);
        store_real(score_address(c->scores, c->dtype, (part){0, {word, 0}}), c->dtype, root);
    }
}

static const structure_type *read_tree_shape(const dioid_tensor *arcs, sentence *full) {
    return read_square_shape(arcs, 3, full) ? &dio_dependency_tree : NULL;
}

static const structure_type *read_forest_shape(const dioid_tensor *arcs, sentence *full) {
    return read_square_shape(arcs, 3, full) ? &dio_dependency_forest : NULL;
}

const structure_type dio_dependency_tree = {
    .first_shape = "[B, N, N] with N > 0",
    .tensors = 1,
    .read_shape = read_tree_shape,
    .shape_of = square_shape,
    .places = arc_places,
    .holds_positions = true,
    .walk = walk_arcs,
    .is_well_formed = heads_form_tree,
    .grammar = {measure_arcs, describe_rooted, note_arc, ARCS_FROM_ONE_ROOT, .is_nested = true,
                .has_disjoint_operands = true},
    .shortcut = tree_shortcut,
    .glance = glance_at_arcs,
    .centre = centre_tree,
};

const structure_type dio_dependency_forest = {
    .first_shape = "[B, N, N] with N > 0",
    .tensors = 1,
    .read_shape = read_forest_shape,
    .shape_of = square_shape,
    .places = arc_places,
    .holds_positions = true,
    .walk = walk_arcs,
    .is_well_formed = heads_form_forest,
    .grammar = {measure_arcs, describe_forest, note_arc, ARCS_FROM_ANY_ROOT, .is_nested = true,
                .has_disjoint_operands = true},
    .shortcut = tree_shortcut,
    .glance = glance_at_arcs,
    .centre = centre_forest,
};
