/* Linear chains, by the forward algorithm. For n tokens, with i and j running over the tags:
 *
 *     alpha[0][j] = exp(emission[0][j]) * exp(start[j])
 *     alpha[t][j] = exp(emission[t][j]) * sum over i of alpha[t-1][i] * exp(transition[t-1][i][j])
 *     Z           = sum over j of alpha[n-1][j] * exp(end[j])
 *
 * The chart has a lane for each tag. Its rows are: ones, exp(start), exp(end), alpha[0] ...
 * alpha[n-1], and Z.
 */
#include "structures/query.h"
#include "structures/types/types.h"
#include "structures/types/walk_parts.h"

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
        set_total(r, s->choices, row - 1, END_ROW);
    } else if (row > 0) {
        r->scores = (strip){{row == START_ROW ? START_SCORES : END_SCORES}, AXIS_0};
    }
}

static void note_tag(visit *v) {
    const int64_t token = v->at.row - FIRST_TOKEN_ROW;
    if (token >= 0 && token < v->sentence->length)
        set_index(v->structure, token, 0, v->at.lane);
}

/* Without transitions, the sum over i is the same for each j. Such a chain has that sum in a row of
 * its own before each later token's, which so needs a step of only one term. */

static chart_size measure_untied(const sentence *s) {
    if (s->length == 0)
        return measure_chain(s);
    const int64_t rows = saturating_add(saturating_mul(s->length, 2), FIRST_TOKEN_ROW);
    return (chart_size){rows, s->choices, 1, rows};
}

static void describe_untied(const sentence *s, int64_t row, rule *r) {
    const int64_t after = row - FIRST_TOKEN_ROW, token = (after + 1) / 2;
    describe_chain(s, after > 0 ? FIRST_TOKEN_ROW + token : row, r);
    if (after > 0 && after % 2) {
        begin_rule(r, 1);
        set_total(r, s->choices, row - 1, token == s->length ? END_ROW : 0);
    } else if (after > 0) {
        r->terms = 1;
        r->a = whole_row(row - 1);
    }
}

static void note_untied_tag(visit *v) {
    const int64_t after = v->at.row - FIRST_TOKEN_ROW;
    if (after >= 0 && after % 2 == 0)
        set_index(v->structure, after / 2, 0, v->at.lane);
}

static int64_t chain_places(const sentence *s) { return s->length; }

static int64_t find_bad_tag(const part_walk *w) {
    const index_plane tags = w->structure;
    const uint64_t choices = (uint64_t)w->sentence.choices;
    for (int64_t token = 0, end = w->places; token < end; token++) {
        const int64_t tag = index_at(tags, token, 0);
        if ((uint64_t)tag >= choices && (tag != -1 || w->least_fault == NO_STRUCTURE))
            return token;
    }
    return -1;
}

/* A chain's passes are so quick that walk_parts() would take as long. These loops have one tensor
 * each, and a copy for each goal in float32, which a double adds up without an exact sum. */
static inline __attribute__((always_inline)) void visit_tags(walk_goal goal, int32_t dtype,
                                                             part_walk *w) {
    const index_plane tags = w->structure;
    const int64_t length = w->places;
    const part_walk own = *w; /* so that stores cannot force the weight to be reloaded */
    const score_view views[] = {w->views[EMISSIONS], w->views[TRANSITIONS]};
    const bool is_exact = dtype == DIOID_F64;
    exact_sum score = {0};
    visit_part(goal, dtype, is_exact, w->views, (part){START_SCORES, {index_at(tags, 0, 0)}}, &own,
               &score);
    visit_part(goal, dtype, is_exact, w->views, (part){END_SCORES, {index_at(tags, length - 1, 0)}},
               &own, &score);
    for (int64_t t = 0; t < length && views[EMISSIONS].data; t++)
        visit_part(goal, dtype, is_exact, views, (part){EMISSIONS, {t, index_at(tags, t, 0)}}, &own,
                   &score);
    for (int64_t t = 1; t < length && views[TRANSITIONS].data; t++) {
        const part step = {TRANSITIONS, {t - 1, index_at(tags, t - 1, 0), index_at(tags, t, 0)}};
        visit_part(goal, dtype, is_exact, views, step, &own, &score);
    }
    w->score = score;
}

static void walk_tags(part_walk *w) {
    w->fault = w->goal == COUNT_PARTS ? -1 : find_bad_tag(w);
    w->score = (exact_sum){0};
    if (w->goal == FIND_FAULT || w->fault >= 0 || w->places == 0)
        return;
    if (w->dtype == DIOID_F64 || w->goal == ADD_UP_EXACTLY)
        visit_tags(w->goal, w->dtype, w);
    else if (w->goal == ADD_UP_SCORES)
        visit_tags(ADD_UP_SCORES, DIOID_F32, w);
    else
        visit_tags(COUNT_PARTS, DIOID_F32, w);
}

static score_shape chain_shape(const sentence *s, int tensor, bool per_step) {
    const int64_t tags = s->choices;
    if (tensor == EMISSIONS)
        return (score_shape){{s->length, tags, 1}, 0, 2};
    if (tensor != TRANSITIONS)
        return (score_shape){{tags, 1, 1}, 0, 1};
    return per_step ? (score_shape){{max64(s->length - 1, 0), tags, tags}, 0, 3}
                    : (score_shape){{1, tags, tags}, 1, 3};
}

static score_region matrix_of_step(const sentence *s, int64_t step) {
    return (score_region){{{TRANSITIONS, {step}}, AXIS_2, AXIS_1}, s->choices, s->choices};
}

/* Each step's matrix is one choice. A matrix that several steps share counts once for each, and
 * loses only a constant that all its entries share. */
static void centre_transitions(centring *c, const sentence *s) {
    const int64_t steps = s->length - 1;
    if (steps <= 1 || c->scores[TRANSITIONS].strides[0] != 0) {
        for (int64_t step = 0; step < steps; step++)
            dio_centre_choice(c, matrix_of_step(s, step));
        return;
    }
    const score_region shared = matrix_of_step(s, 0);
    const bool is_forced = c->goal == FORCED_PARTS && top_score(c, shared) == INFINITY;
    const double constant = is_forced ? INFINITY : dio_shared_constant(c, shared, INFINITY);
    if (is_forced || isfinite(constant)) {
        dio_subtract_constant(c, shared, constant);
        dio_add_offset(c, constant, steps);
    }
}

/* Of each matrix of transitions, only the diagonal is looked at. */
static bool glance_at_chain(const centring *c, const sentence *s) {
    const int64_t steps = s->length - 1;
    const int64_t matrices = c->scores[TRANSITIONS].strides[0] ? steps : min64(steps, 1);
    return is_moderate(c, &(score_region){{{EMISSIONS}, AXIS_1, AXIS_0}, s->length, s->choices}) &&
           is_moderate(
               c,
               &(score_region){{{TRANSITIONS}, AXIS_1 | AXIS_2, AXIS_0}, matrices, s->choices}) &&
           is_moderate(c, &(score_region){{{START_SCORES}, AXIS_0}, 1, s->choices}) &&
           is_moderate(c, &(score_region){{{END_SCORES}, AXIS_0}, 1, s->choices});
}

static void centre_chain(centring *c, const sentence *s) {
    dio_centre_choices(c, (score_region){{{EMISSIONS}, AXIS_1, AXIS_0}, s->length, s->choices});
    centre_transitions(c, s);
    dio_centre_choice(c, (score_region){{{START_SCORES}, AXIS_0}, 1, s->choices});
    dio_centre_choice(c, (score_region){{{END_SCORES}, AXIS_0}, 1, s->choices});
}

static const structure_type untied_chain = {
    .tensors = CHAIN_TENSORS,
    .shape_of = chain_shape,
    .places = chain_places,
    .walk = walk_tags,
    .grammar = {measure_untied, describe_untied, note_untied_tag},
    .glance = glance_at_chain,
    .centre = centre_chain,
};

/* With few tags, a product with a matrix of ones is quicker than the extra rows. */
static const structure_type *chain_without_transitions(const model_query *q) {
    enum { FEWEST_TAGS = 64 };
    const bool has_transitions = q->scores[TRANSITIONS].tensor || q->others[TRANSITIONS].tensor ||
                                 q->outputs[TRANSITIONS].tensor ||
                                 q->outputs[MOST_SCORES + TRANSITIONS].tensor;
    return has_transitions || q->full.choices < FEWEST_TAGS ? NULL : &untied_chain;
}

static score_region first_matrix(const sentence *s) { return matrix_of_step(s, 0); }

static const shortcut_kernels *chain_shortcut(const model_query *q, const kernels *k) {
    return q->stepwise ? NULL : k->chains;
}

const structure_type dio_chain = {
    .first_shape = "[B, T, C]",
    .tensors = CHAIN_TENSORS,
    .read_shape = read_line_shape,
    .shape_of = chain_shape,
    .places = chain_places,
    .walk = walk_tags,
    .quicker_variant = chain_without_transitions,
    .grammar = {measure_chain, describe_chain, note_tag},
    .shared_matrix = first_matrix,
    .shortcut = chain_shortcut,
    .glance = glance_at_chain,
    .centre = centre_chain,
};
