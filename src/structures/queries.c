/* Answers each query about a bundle of items by the passes of task.h. docs/architecture.md
 * lists which passes each query takes. This file adds what the passes leave to their caller: the
 * results for items that have no structure or no finite log partition. */
#include "structures/queries.h"

#include "structures/given_structures.h"
#include "structures/score_access.h"
#include "structures/task.h"

#include <float.h>

static exact_sum exact_log_partition(totals found) {
    return (exact_sum){found.log_partition, found.rounding};
}

static void set_value(const dioid_tensor *t, int64_t item, int64_t rank, double value) {
    if (t)
        store_real(value_at(t, item, rank), t->dtype, value);
}

static void set_own_value(const model_task *t, int member, double value) {
    set_value(t->query->values, t->given[member].index, 0, value);
}

static double own_weight(const model_task *t, int member, int64_t rank) {
    return is_deferred(t, member) ? 0 : weight_of(t->query, t->given[member].index, rank);
}

/* In a query for gradients alone, an item of the weight 0 needs no pass. */
static void drop_weightless(model_task *t) {
    for (int i = 0; i < t->count && !t->query->values; i++) {
        if (weight_of(t->query, t->given[i].index, 0) == 0)
            drop_item(t, i);
    }
}

/* The weight for an item's outside pass: 0 if it has no structure, and NaN if it has no
 * distribution. */
static double outside_weight(double weight, double log_partition) {
    return weight == 0 || log_partition == -INFINITY ? 0 : isfinite(log_partition) ? weight : NAN;
}

/* The value of a mean if `log_partition` is not finite: 0 if there is no structure, or else NaN. */
static double mean_without_distribution(double log_partition) {
    return log_partition < 0 ? 0 : NAN;
}

static void answer_partition(model_task *t) {
    totals found[MOST_BUNDLED];
    double weights[MOST_BUNDLED] = {0};
    drop_weightless(t);
    dio_inside(t, OWN, NO_MEAN, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        const double total = found[i].log_partition;
        set_own_value(t, i, isfinite(total) ? total + offset_of(t) : total);
        if (t->uses & FOR_MARGINALS)
            weights[i] = outside_weight(own_weight(t, i, 0), total);
    }
    dio_outside(t, weights, NO_MEAN, NULL);
}

static double log_probability(const model_task *t, int member, index_plane structure,
                              totals found) {
    const model_query *query = t->query;
    const model_item *item = &t->items[member];
    const sentence *s = &item->sentence;
    if (!isfinite(found.log_partition))
        return found.log_partition < 0 ? -INFINITY : NAN;
    double result = NAN;
    if (!query->is_exact) {
        result = sum_difference(dio_structure_score(query, s, structure, item->scores, NULL),
                                exact_log_partition(found));
        if (result <= 0 && !t->is_centred[OWN])
            return result;
    }
    const bool is_well_formed = dio_is_well_formed(query, s, structure);
    /* Parts that form no structure need not include one of each choice, so the offset does not
     * cancel. They are scored on the caller's own scores. */
    if (query->is_exact || !is_well_formed) {
        long_sum score = {0};
        const long_sum total = dio_whole_total(t, found);
        const exact_sum rest =
            dio_structure_score(query, s, structure, t->given[member].scores, &score);
        result = rest.high == -INFINITY ? -INFINITY : long_difference(&score, &total);
    }
    return is_well_formed && result > 0 ? 0 : result;
}

/* log p(y) = score(y) - log Z. Its gradient is the counts of y's parts, less the marginals. */
static void answer_probability(model_task *t) {
    const model_query *query = t->query;
    totals found[MOST_BUNDLED];
    double weights[MOST_BUNDLED] = {0};
    dio_inside(t, OWN, NO_MEAN, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        const int64_t index = t->given[i].index;
        for (int64_t rank = 0; rank < query->k; rank++) {
            const index_plane structure = structure_of(query, index, rank);
            const double result = log_probability(t, i, structure, found[i]);
            const double weight = t->uses & FOR_MARGINALS ? own_weight(t, i, rank) : 0;
            set_value(query->values, index, rank, result);
            if (weight == 0 || result == -INFINITY)
                continue;
            if (!isnan(result))
                dio_count_structure(query, &t->items[i].sentence, structure, weight,
                                    t->items[i].outputs);
            weights[i] -= isnan(result) ? NAN : weight;
        }
    }
    dio_outside(t, weights, NO_MEAN, NULL);
}

static void answer_ratio(model_task *t) {
    totals own[MOST_BUNDLED], other[MOST_BUNDLED];
    dio_inside(t, OWN, NO_MEAN, own);
    const bool is_long = is_alone(t); /* only such an item's totals can be huge */
    const long_sum own_total = is_long ? dio_whole_total(t, *own) : (long_sum){0};
    dio_switch_to_other(t);
    dio_inside(t, OWN, NO_MEAN, other);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        double ratio = NAN;
        if (own[i].log_partition < INFINITY && other[i].log_partition < INFINITY)
            ratio =
                other[i].log_partition == -INFINITY
                    ? -INFINITY
                    : sum_difference(exact_log_partition(other[i]), exact_log_partition(own[i]));
        if (is_long && isfinite(own->log_partition) && isfinite(other->log_partition)) {
            const long_sum other_total = dio_whole_total(t, *other);
            ratio = long_difference(&other_total, &own_total);
        }
        set_own_value(t, i, ratio);
    }
}

/* Whether an item's quantity is 0 throughout, as the upstream gradient of unused marginals is. */
static bool has_no_quantity(const model_task *t, int member) {
    const model_item *item = &t->items[member];
    for (part p = {0}; p.tensor < MOST_SCORES; p.tensor++) {
        const score_view *view = &item->others[p.tensor];
        const score_shape shape =
            view->data ? t->query->type->shape_of(&item->sentence, p.tensor, view->strides[0] != 0)
                       : (score_shape){0};
        for (p.at[0] = 0; p.at[0] < shape.sizes[0]; p.at[0]++) {
            for (p.at[1] = 0; p.at[1] < shape.sizes[1]; p.at[1]++) {
                for (p.at[2] = 0; p.at[2] < shape.sizes[2]; p.at[2]++) {
                    if (load_score(item->others, t->query->dtype, p) != 0)
                        return false;
                }
            }
        }
    }
    return true;
}

static void answer_moments(model_task *t) {
    totals found[MOST_BUNDLED];
    double weights[MOST_BUNDLED] = {0}, variances[MOST_BUNDLED] = {0};
    drop_weightless(t);
    dio_inside(t, OWN, OF_QUANTITY, found);
    for (int i = first_live(t); i < t->count && t->uses & FOR_COVARIANCES; i = next_live(t, i)) {
        weights[i] = outside_weight(own_weight(t, i, 0), found[i].log_partition);
        if (isnan(weights[i]) && !t->query->variances && has_no_quantity(t, i))
            weights[i] = 0;
    }
    dio_outside(t, weights, OF_QUANTITY, variances);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        const double total = found[i].log_partition, otherwise = mean_without_distribution(total);
        set_value(t->query->values, t->given[i].index, 0,
                  isfinite(total) ? found[i].mean : otherwise);
        set_value(t->query->variances, t->given[i].index, 0,
                  isfinite(total) ? variances[i] : otherwise);
    }
}

/* Sets each item's `mean` to its entropy, cross-entropy or KL. */
static void find_surprisals(model_task *t, totals *found) {
    totals other[MOST_BUNDLED];
    const expectation of = t->query->of;
    if (of != ENTROPY)
        dio_inside(t, OTHER, NO_MEAN, other);
    dio_inside(t, OWN, of, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        if (!isfinite(found[i].log_partition))
            found[i].mean = mean_without_distribution(found[i].log_partition);
        else if (of != ENTROPY && !isfinite(other[i].log_partition))
            found[i].mean = other[i].log_partition < 0 ? INFINITY : NAN;
    }
}

/* The inside pass finds a divergence with an error of about one epsilon for each word, which
 * swamps a small divergence. With d the scores of q less those of p, KL = Var(d) / 2 + O(d^3),
 * and a variance is a sum of squares that keeps its digits. This returns that estimate if it
 * agrees with `divergence` within the error, as it does where d is small. It gives the task that
 * one item. */
static double refine_divergence(model_task *t, const item_views *given, double divergence) {
    enum { ENOUGH_DIGITS = 256 };
    const sentence s = sentence_of(t->query, given->index);
    const double epsilon =
        t->query->dtype == DIOID_F32 && !t->passes->in_float64 ? FLT_EPSILON : DBL_EPSILON;
    const double error = epsilon * (double)(4 + s.length);
    if (!(divergence < ENOUGH_DIGITS * error))
        return divergence;
    dio_take_differences(t, given);
    const model_item *item = t->items;
    double variance;
    t->passes->inside(t->memory, item, 1, false, OF_QUANTITY, &(totals){0});
    t->passes->outside(t->memory, item, &(double){1}, OF_QUANTITY, &variance);
    return fabs(variance / 2 - divergence) <= error ? variance / 2 : divergence;
}

static void answer_surprisal(model_task *t) {
    totals found[MOST_BUNDLED];
    find_surprisals(t, found);
    const item_views *given = t->given;
    const unsigned put_off = t->put_off;
    for (unsigned left = t->live; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const bool refines = t->query->of == DIVERGENCE && found[i].log_partition != -INFINITY;
        set_value(t->query->values, given[i].index, 0,
                  refines ? refine_divergence(t, given + i, found[i].mean) : found[i].mean);
    }
    t->put_off = put_off;
}

/* A result that is infinite, or 0 for want of structures, stays so when the scores change, and so
 * has no gradient. The gradient for q is q's marginals less p's. */
static void answer_surprisal_gradient(model_task *t) {
    totals found[MOST_BUNDLED];
    double weights[MOST_BUNDLED] = {0}, negated[MOST_BUNDLED] = {0};
    drop_weightless(t);
    find_surprisals(t, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        if (found[i].log_partition != -INFINITY && found[i].mean != INFINITY)
            weights[i] = isnan(found[i].mean) ? NAN : own_weight(t, i, 0);
        negated[i] = -weights[i];
    }
    if (has_any(t->query->outputs))
        dio_outside(t, weights, t->query->of, NULL);
    if (!has_any(t->query->outputs + MOST_SCORES))
        return;
    for (int i = 0; i < t->count; i++)
        memcpy(t->items[i].outputs, t->given[i].outputs + MOST_SCORES, sizeof t->items->outputs);
    dio_outside(t, negated, NO_MEAN, NULL);
    dio_switch_to_other(t);
    dio_inside(t, OWN, NO_MEAN, found);
    dio_outside(t, weights, NO_MEAN, NULL);
}

/* Gives the score `rest` to the item's ranks from `found` on, and writes `found` as its count. */
static void finish_ranks(const model_query *query, int64_t index, int64_t found, double rest) {
    for (int64_t rank = found; rank < query->k && query->values; rank++)
        set_value(query->values, index, rank, rest);
    if (query->counts)
        store_index(value_at(query->counts, index, 0), query->counts->dtype == DIOID_I64, 0, found);
}

/* Writes an item's k best, and returns how many it has. */
static int64_t rank_item(const model_task *t, int member, double best) {
    const model_query *query = t->query;
    const int64_t index = t->given[member].index;
    const dioid_tensor *v = query->values;
    const bool stages = stages_best_scores(query);
    const series scores =
        stages ? (series){t->best_scores, 1}
               : (series){v ? value_at(v, index, 0) : NULL, v && v->rank > 1 ? v->strides[1] : 0};
    const int64_t found =
        t->passes->rank(t->memory, &t->items[member], member, best, offset_of(t), query->k, scores,
                        structure_of(query, index, 0), query->structures.stride);
    for (int64_t rank = 0; stages && rank < found; rank++)
        set_value(v, index, rank,
                  load_real(t->best_scores + rank * element_size(query->dtype), query->dtype));
    return found;
}

static void answer_best(model_task *t) {
    const model_query *query = t->query;
    double best[MOST_BUNDLED];
    index_plane structures[MOST_BUNDLED] = {0};
    dio_maximise(t, best);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        int64_t found = isfinite(best[i]) && query->k > 0;
        if (found && t->takes_shortcut) {
            set_own_value(t, i, query->dtype == DIOID_F32 ? (float)best[i] : best[i]);
            structures[i] = structure_of(query, t->given[i].index, 0);
        } else if (found) {
            found = rank_item(t, i, best[i]);
        }
        finish_ranks(query, t->given[i].index, found, isnan(best[i]) ? NAN : -INFINITY);
    }
    if (t->takes_shortcut && t->live && query->structures.tensor)
        t->shortcut->decode(t->shortcut_memory, structures);
}

static void answer_samples(model_task *t) {
    totals found[MOST_BUNDLED];
    dio_inside(t, OWN, NO_MEAN, found);
    for (int i = first_live(t); i < t->count; i = next_live(t, i)) {
        /* The seed is mixed first, or seeds one increment apart would give the same draws, one item
         * apart. */
        const int64_t index = t->given[i].index;
        const uint64_t seed = random_bits(random_bits(t->query->seed, 0), index);
        for (int64_t rank = 0;
             rank < t->query->k && isfinite(found[i].log_partition) && !is_deferred(t, i); rank++)
            t->passes->sample(t->memory, &t->items[i], i, random_bits(seed, rank),
                              structure_of(t->query, index, rank));
    }
}

/* For an item that has words but no tags or labels to give them, and so no structure. */
static void answer_without_choices(const model_query *query, int64_t index) {
    const bool is_mean = query->question == MOMENTS || query->question == SURPRISAL;
    finish_ranks(query, index, 0, is_mean ? 0 : -INFINITY);
    set_value(query->variances, index, 0, 0);
}

static void answer_live(model_task *t) {
    switch (t->query->question) {
    case PARTITION: answer_partition(t); break;
    case PROBABILITY: answer_probability(t); break;
    case RATIO: answer_ratio(t); break;
    case MOMENTS: answer_moments(t); break;
    case SURPRISAL: (t->query->values ? answer_surprisal : answer_surprisal_gradient)(t); break;
    case BEST: answer_best(t); break;
    case SAMPLES: answer_samples(t); break;
    }
}

static void answer_bundle(void *scratch, const item_views *items, int count) {
    model_task *t = scratch;
    if (t->query->full.choices == 0 && item_length(t->query, items->index) > 0) {
        answer_without_choices(t->query, items->index);
        return;
    }
    dio_take_bundle(t, items, count, true);
    if (t->live)
        answer_live(t);
    for (unsigned left = t->put_off; left; left &= left - 1) {
        dio_take_bundle(t, items + __builtin_ctz(left), 1, false);
        answer_live(t);
    }
}

const model_algorithm dio_by_passes = {dio_measure_task, dio_bundle_size, dio_begin_task,
                                       answer_bundle};
