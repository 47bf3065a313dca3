#include "structures/task.h"

#include "structures/score_copy.h"

/* Centring */

static bool is_alone(const model_task *t) { return t->count == 1 && !t->takes_shortcut; }

static void put_off(model_task *t, unsigned items) {
    t->put_off |= items & t->live;
    t->live &= ~items;
}

static centring centring_of(model_task *t, int member, whose which) {
    model_item *item = &t->items[member];
    return (centring){t->centring, t->query->dtype, which == OWN ? item->scores : item->others};
}

static void centre_copy(model_task *t, whose which, centring_goal goal,
                        const score_view *roundings) {
    centring c = centring_of(t, 0, which);
    c.goal = goal, c.swamping = &t->swamping[which], c.roundings = roundings,
    c.sign = which == OWN ? -1 : 1;
    dio_copy_scores(t->query, t->copy, &t->items->sentence,
                    which == OWN ? t->items->scores : t->items->others, t->copies[which]);
    forget_matrices(t);
    if (t->query->type->centre)
        t->query->type->centre(&c, &t->items->sentence);
    t->offsets[which] = c.offset;
}

/* Even a small constant in the differences, as between logits and log-probabilities, would swamp
 * the rest. Centring each model takes it out, but rounds scores that are far larger than their
 * differences, so the differences start as the sum of those roundings. */
void dio_take_differences(model_task *t, const item_views *given) {
    dio_take_bundle(t, given, 1, false);
    model_item *item = t->items;
    memcpy(item->scores, given->scores, sizeof item->scores);
    memcpy(item->others, given->others, sizeof item->others);
    score_view differences[MOST_SCORES];
    dio_zero_scores(t->query, &item->sentence, differences, t->differences);
    if (item->sentence.length > 0) {
        centre_copy(t, OWN, ALL_CONSTANTS, differences);
        centre_copy(t, OTHER, ALL_CONSTANTS, differences);
    }
    dio_add_differences(t->query, &item->sentence, differences, item->others, item->scores);
    memcpy(item->others, differences, sizeof item->others);
    forget_matrices(t);
}

/* If the scores have a large constant, this centres them and returns true, or puts the item off. */
static bool survey(model_task *t, int member, whose which) {
    if (t->surveyed[which] >> member & 1)
        return false;
    t->surveyed[which] |= 1U << member;
    centring c = centring_of(t, member, which);
    c.is_survey = true;
    t->query->type->centre(&c, &t->items[member].sentence);
    if (c.is_needed && is_alone(t))
        centre_copy(t, which, LARGE_CONSTANTS, NULL);
    else if (c.is_needed)
        put_off(t, 1U << member);
    return c.is_needed && is_alone(t);
}

/* Starts an item's centring (see centring.h): only scores that fail the glance are surveyed. */
static void glance(model_task *t, int member, whose which) {
    centring c = centring_of(t, member, which);
    if (member > 0 && !(t->surveyed[which] & 1))
        c.passed = centring_of(t, 0, which).scores;
    if (t->items[member].sentence.length == 0 || !t->query->type->glance)
        t->surveyed[which] |= 1U << member;
    else if (!t->query->type->glance(&c, &t->items[member].sentence))
        survey(t, member, which);
}

/* A glance overlooks a large bonus on some parts of a choice, but a pass's `total` shows it.
 * This then surveys the scores after all, and returns whether that pass has to run again. */
static bool centre_late(model_task *t, int member, whose which, double total) {
    /* A total that suggests a large bonus. Any bound will do that ordinary scores stay under: a
     * false alarm costs one survey. */
    const double ordinary = LARGE_SCORE * (1 + (double)t->items[member].sentence.length / 4);
    return !(total <= ordinary) && survey(t, member, which);
}

/* Asks for a second run if a pass's `total` is huge, or a sum on the way to it was. Passes in
 * float64 lose the digits of float32 scores only to centring, which rounds its copy. */
static void check_total(const model_task *t, int member, whose which, double total) {
    double size = fabs(total) > t->swamping[which] ? fabs(total) : t->swamping[which];
    if (!t->takes_shortcut && t->passes->largest_shift)
        size = fmax(size, t->passes->largest_shift(t->memory));
    if (!is_huge_total(size, t->items[member].sentence.length) || !isfinite(total) ||
        t->query->is_second_run)
        return;
    const bool holds_doubles = t->query->dtype == DIOID_F64;
    /* The two log partitions of a ratio have to be shrunk alike. */
    const whose side = t->query->question == RATIO ? OWN : which == OWN ? t->running : which;
    second_run *again = &t->given[member].again[side];
    if (needs_shrinking(size, holds_doubles) ||
        !(holds_doubles ||
          (t->passes->in_float64 && t->offsets[which].high == 0 && t->swamping[which] == 0)))
        again->total = fmax(again->total, size);
}

/* Passes */

/* With fewer than one in so many entries of a shared matrix allowed, the chart's exact sums over
 * those are quicker than a shortcut's product with all of them. */
enum { SPARSEST_PRODUCT = 32 };

/* As model_passes.find_pattern, for the first item of the bundle. */
static double find_pattern(model_task *t) {
    const model_item *item = t->items;
    if (!item->shares_matrix || item->sentence.length == 0)
        return 1;
    const score_region matrix = t->query->type->shared_matrix(&item->sentence);
    return t->passes->find_pattern(t->memory, item, &matrix, compares_models(t->query));
}

void dio_take_bundle(model_task *t, const item_views *given, int count, bool tries_shortcut) {
    const model_query *query = t->query;
    for (int i = 0; i < count; i++) {
        model_item *item = &t->items[i];
        item->grammar = &query->type->grammar;
        read_sentence(query, given[i].index, &item->sentence);
        const chart_size size = item->grammar->measure(&item->sentence);
        item->rows = size.rows;
        item->width = size.width;
        item->holds_floats = query->dtype == DIOID_F32;
        item->shares_matrix = shares_matrix(query);
        memcpy(item->outputs, given[i].outputs, sizeof item->outputs);
        memcpy(item->scores, given[i].scores, sizeof item->scores);
        memcpy(item->others, given[i].others, sizeof item->others);
    }
    if (given->are_copies) {
        forget_matrices(t);
        if (t->shortcut && t->shortcut->forget_matrices)
            t->shortcut->forget_matrices(t->shortcut_memory);
    }
    t->given = given;
    t->count = count;
    t->live = (1U << count) - 1;
    t->put_off = t->surveyed[OWN] = t->surveyed[OTHER] = 0;
    t->offsets[OWN] = t->offsets[OTHER] = (exact_sum){0};
    t->swamping[OWN] = t->swamping[OTHER] = 0;
    t->running = OWN;
    const double density = find_pattern(t);
    t->takes_shortcut =
        density * SPARSEST_PRODUCT > 1 && tries_shortcut && t->shortcut &&
        t->items->sentence.length <= t->longest_bundled &&
        (count > 1 ||
         t->shortcut->bundle_size(&t->items->sentence, 1, t->uses & (FOR_WEIGHTS | FOR_MAXIMA)));
    if (count > 1 && t->shortcut && !t->takes_shortcut)
        put_off(t, t->live);
    if (t->takes_shortcut && t->uses & FOR_WEIGHTS && t->shortcut->needs_no_centring) {
        t->surveyed[OWN] = t->surveyed[OTHER] = t->live;
        return;
    }
    for (int i = first_live(t); i < count; i = next_live(t, i)) {
        glance(t, i, OWN);
        if (compares_models(query))
            glance(t, i, OTHER);
    }
}

void dio_switch_to_other(model_task *t) {
    for (model_item *item = t->items; item < t->items + t->count; item++)
        memcpy(item->scores, item->others, sizeof item->scores);
    t->running = OTHER;
    t->swamping[OWN] = t->swamping[OTHER];
    t->surveyed[OWN] = t->surveyed[OTHER];
    t->offsets[OWN] = t->offsets[OTHER];
}

void dio_inside(model_task *t, whose which, expectation of, totals *found) {
    for (bool runs = t->live; runs;) {
        if (t->takes_shortcut)
            put_off(t, t->shortcut->inside(t->shortcut_memory, t->items, t->count, of, found));
        else
            t->passes->inside(t->memory, t->items, t->count, which == OTHER, of, found);
        runs = false;
        for (int i = first_live(t); i < t->count; i = next_live(t, i))
            runs |= centre_late(t, i, which, found[i].log_partition);
    }
    /* A shortcut declines an item before a huge score costs it digits. */
    for (int i = first_live(t); i < t->count && !t->takes_shortcut; i = next_live(t, i))
        check_total(t, i, which, found[i].log_partition);
}

void dio_outside(const model_task *t, const double *weights, expectation of, double *variances) {
    bool has_weight = false;
    for (int i = 0; i < t->count; i++)
        has_weight |= weights[i] != 0;
    if (has_weight && t->takes_shortcut)
        t->shortcut->outside(t->shortcut_memory, t->items, weights);
    else if (has_weight)
        t->passes->outside(t->memory, t->items, weights, of, variances);
}

/* For an item alone with a score of +inf or NaN, or a sum that has overflowed. */
static double maximise_forced(model_task *t) {
    memcpy(t->items->scores, t->given->scores, sizeof t->items->scores);
    centre_copy(t, OWN, FORCED_PARTS, NULL); /* each +inf becomes 0, and its rivals -inf */
    double best;
    t->passes->maximise(t->memory, t->items, 1, &best);
    return isnan(offset_of(t)) || !isfinite(best) ? NAN : best;
}

void dio_maximise(model_task *t, double *best) {
    if (t->takes_shortcut)
        put_off(t, t->shortcut->maximise(t->shortcut_memory, t->items, t->count, best));
    else
        t->passes->maximise(t->memory, t->items, t->count, best);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        if (best[i] < INFINITY) {
            if (centre_late(t, i, OWN, best[i]))
                t->passes->maximise(t->memory, t->items, 1, best);
        } else if (is_alone(t)) {
            *best = maximise_forced(t);
        } else {
            put_off(t, 1U << i);
        }
        /* A sum of masks that is -inf in the model's own type counts as no structure. */
        if (t->query->dtype == DIOID_F32 && (float)best[i] == -INFINITY)
            best[i] = -INFINITY;
        if (t->live >> i & 1)
            check_total(t, i, OWN, best[i]);
    }
}
