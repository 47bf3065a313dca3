#include "structures/types/heads.h"

#include "structures/types/walk_parts.h"

int64_t dio_head_places(const sentence *s) { return s->length + 1; }

void dio_walk_heads(part_walk *w) { walk_parts(arc_parts, w); }

void dio_note_arc(const visit *v, int64_t width, int64_t kind) {
    const int64_t left = v->at.lane, right = left + width;
    if (kind == LEFT_ARC)
        set_index(v->structure, left, 0, right);
    else if (kind == RIGHT_ARC)
        set_index(v->structure, right, 0, left);
}

bool dio_reach_root(const sentence *s, index_plane heads) {
    for (int64_t word = 1; word <= s->length; word++) {
        for (int64_t ancestor = word, steps = 0; ancestor != 0; steps++) {
            if (steps == s->length)
                return false;
            ancestor = index_at(heads, ancestor, 0);
        }
    }
    return true;
}

bool dio_has_one_root_child(const sentence *s, index_plane heads) {
    int64_t root_children = 0;
    for (int64_t word = 1; word <= s->length; word++)
        root_children += index_at(heads, word, 0) == 0;
    return root_children <= 1;
}

/* With the root at position 0, a tree is projective exactly if no two of its arcs cross. */
bool dio_form_projective_forest(const sentence *s, index_plane heads) {
    for (int64_t word = 1; word <= s->length; word++) {
        const int64_t head = index_at(heads, word, 0);
        const int64_t left = min64(word, head), right = max64(word, head);
        for (int64_t between = left + 1; between < right; between++) {
            if (index_at(heads, between, 0) < left || index_at(heads, between, 0) > right)
                return false;
        }
    }
    return dio_reach_root(s, heads);
}

bool dio_form_projective_tree(const sentence *s, index_plane heads) {
    return dio_has_one_root_child(s, heads) && dio_form_projective_forest(s, heads);
}

/* Centring */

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
bool dio_glance_at_arcs(const centring *c, const sentence *s) {
    return is_moderate(c, &(score_region){{{0, {1, 0}}, AXIS_2, DIAGONAL}, s->length, 1});
}

void dio_centre_forest(centring *c, const sentence *s) {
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
void dio_centre_tree(centring *c, const sentence *s) {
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
    if (c->only_forces)
        return;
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
        const exact_sum root = word == likeliest
                                   ? (exact_sum){0}
                                   : sum_minus(sum_plus((exact_sum){root_arc(c, word)}, -u), v);
        dio_add_offset(c, word == likeliest ? root_arc(c, word) : u, 1);
        lower_arcs(c, s, word, 1, u);
        dio_replace_score(c, (part){0, {word, 0}}, root);
    }
}
