#include "structures/task.h"

#include "structures/score_copy.h"

/* Centring */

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
    c.goal = goal, c.only_forces = t->query->is_exact, c.offset = &t->offsets[which];
    c.roundings = roundings, c.sign = which == OWN ? -1 : 1;
    *c.offset = (long_sum){0};
    t->is_centred[which] = true;
    dio_copy_scores(t->query, t->copy, &t->items->sentence,
                    which == OWN ? t->items->scores : t->items->others, t->copies[which]);
    forget_matrices(t);
    if (t->query->type->centre)
        t->query->type->centre(&c, &t->items->sentence);
    const bool ranks_rivals = t->query->question == BEST && t->query->k > 1;
    if (goal != ALL_CONSTANTS && (c.has_rounded || (c.took_bonus && ranks_rivals)))
        *t->given->needs_exact_run = true;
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
    if (member > 0 && t->live & ~t->surveyed[which] & 1)
        c.passed = centring_of(t, 0, which).scores;
    if (t->items[member].sentence.length == 0 || !t->query->type->glance || t->query->is_exact)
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

/* The magnitude up to which a pass's sums leave ordinary scores their digits. */
static double harmless_sum(const model_task *t, whose which) {
    if (t->query->dtype == DIOID_F64)
        return 0x1p20;
    if (t->is_centred[which]) /* the copy is rounded */
        return HARMLESS_SCORE;
    /* A weight's exponent is exact, where a best score is not. */
    return t->passes->in_float64 ? 0x1p32 : t->uses & FOR_WEIGHTS ? 0x1p19 : 4 * HARMLESS_SCORE;
}

/* Asks for the exact run if a pass's total is huge, or a sum on the way to it was. */
static void check_digits(const model_task *t, int member, whose which, const totals *found) {
    const double harmless = harmless_sum(t, which);
    const double ordinary = 2 * LARGE_SCORE * (double)t->items[member].sentence.length;
    if (isfinite(found->log_partition) &&
        (found->peak > harmless || fabs(found->log_partition) > harmless + ordinary))
        *t->given[member].needs_exact_run = true;
}

/* Passes */

/* With fewer than one in so many entries of a shared matrix allowed, the chart's exact sums over
 * those are quicker than a shortcut's product with all of them. */
enum { SPARSEST_PRODUCT = 32 };

/* As model_passes.find_pattern, for the first item of the bundle. */
static double find_pattern(model_task *t) {
    const model_item *item = t->items;
    if (!item->shares_matrix || item->sentence.length == 0 || !t->passes->find_pattern)
        return 1;
    const score_region matrix = t->query->type->shared_matrix(&item->sentence);
    return t->passes->find_pattern(t->memory, item, &matrix, compares_models(t->query));
}

/* Sets the size of the item's chart, which a shortcut does not need. */
static void measure_item(model_item *item) {
    const chart_size size = item->grammar->measure(&item->sentence);
    item->rows = size.rows;
    item->width = size.width;
}

void dio_take_bundle(model_task *t, const item_views *given, int count, bool tries_shortcut) {
    const model_query *query = t->query;
    for (int i = 0; i < count; i++) {
        model_item *item = &t->items[i];
        item->grammar = &query->type->grammar;
        read_sentence(query, given[i].index, &item->sentence);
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
    measure_item(t->items);
    t->given = given;
    t->count = count;
    t->live = (1U << count) - 1;
    t->put_off = t->surveyed[OWN] = t->surveyed[OTHER] = 0;
    t->is_centred[OWN] = t->is_centred[OTHER] = false;
    const double density = find_pattern(t);
    t->takes_shortcut =
        density * SPARSEST_PRODUCT > 1 && tries_shortcut && t->shortcut &&
        t->items->sentence.length <= t->longest_bundled &&
        (count > 1 ||
         t->shortcut->bundle_size(&t->items->sentence, 1, t->uses & (FOR_WEIGHTS | FOR_MAXIMA)));
    if (count > 1 && t->shortcut && !t->takes_shortcut)
        put_off(t, t->live);
    for (int i = 1; i < count && !t->takes_shortcut; i++)
        measure_item(&t->items[i]);
    if (t->takes_shortcut && t->uses & FOR_MAXIMA) /* see settle_best() */
        return;
    if (t->takes_shortcut && t->shortcut->needs_no_centring) {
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
    t->surveyed[OWN] = t->surveyed[OTHER];
    t->is_centred[OWN] = t->is_centred[OTHER];
    if (t->is_centred[OWN])
        t->offsets[OWN] = t->offsets[OTHER];
}

long_sum dio_whole_total(const model_task *t, totals found) {
    if (t->query->is_exact)
        return *t->passes->exact_total(t->memory);
    long_sum total = t->is_centred[OWN] ? t->offsets[OWN] : (long_sum){0};
    add_to_limbs(total.limbs, found.log_partition);
    add_to_limbs(total.limbs, found.rounding);
    return total;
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
        check_digits(t, i, which, &found[i]);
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
static void maximise_forced(model_task *t, totals *best) {
    memcpy(t->items->scores, t->given->scores, sizeof t->items->scores);
    centre_copy(t, OWN, FORCED_PARTS, NULL); /* each +inf becomes 0, and its rivals -inf */
    t->passes->maximise(t->memory, t->items, 1, best);
    if (isnan(offset_of(t)) || !isfinite(best->log_partition))
        best->log_partition = NAN;
}

/* Completes the Viterbi pass for one item, and returns its best score. */
static double settle_best(model_task *t, int member, totals *found) {
    /* A shortcut has fetched the scores far more quickly than a glance would have. */
    if (t->takes_shortcut && !(t->surveyed[OWN] >> member & 1))
        glance(t, member, OWN);
    if (found->log_partition < INFINITY) {
        if (centre_late(t, member, OWN, found->log_partition))
            t->passes->maximise(t->memory, t->items, 1, found);
    } else if (is_alone(t)) {
        maximise_forced(t, found);
    } else {
        put_off(t, 1U << member);
    }
    /* A sum of masks that is -inf in the model's own type counts as no structure. */
    if (t->query->dtype == DIOID_F32 && (float)found->log_partition == -INFINITY)
        return -INFINITY;
    if (t->live >> member & 1)
        check_digits(t, member, OWN, found);
    return found->log_partition;
}

void dio_maximise(model_task *t, double *best) {
    totals found[MOST_BUNDLED];
    if (t->takes_shortcut)
        put_off(t, t->shortcut->maximise(t->shortcut_memory, t->items, t->count, best,
                                         &t->surveyed[OWN]));
    else
        t->passes->maximise(t->memory, t->items, t->count, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        if (t->takes_shortcut)
            found[i].log_partition = best[i], found[i].peak = 0;
        best[i] = settle_best(t, i, &found[i]);
    }
}
