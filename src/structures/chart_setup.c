/* What a query needs before its first pass: how its items are bundled, and a worker's scratch. */
#include "structures/chart_task.h"

#include "structures/score_copy.h"

#include <inttypes.h>

/* The FOR_* flags of the arrays that the chart needs for this query. */
static unsigned chart_uses(const model_query *query) {
    const bool has_outputs = has_any(query->outputs);
    switch (query->question) {
    case PARTITION:
    case PROBABILITY:
    case RATIO: return FOR_WEIGHTS | (has_outputs ? FOR_MARGINALS : 0);
    case MOMENTS:
        return FOR_WEIGHTS | FOR_MEANS |
               (has_outputs || query->variances ? FOR_MARGINALS | FOR_COVARIANCES : 0);
    case SURPRISAL: /* the value of a KL takes an outside pass too: see refine_divergence() */
        return FOR_WEIGHTS | FOR_MEANS | FOR_SURPRISAL |
               (query->of == ENTROPY ? 0 : FOR_OTHER_WEIGHTS) |
               (query->values && query->of != DIVERGENCE ? 0 : FOR_MARGINALS | FOR_COVARIANCES);
    case BEST: return FOR_MAXIMA | FOR_TRACES;
    default: return FOR_WEIGHTS | FOR_TRACES;
    }
}

/* The chart, whose lanes run along a row, is quicker for a single tree. */
static const shortcut_kernels *shortcut_for(const model_query *query, const kernels *k) {
    const structure_type *type = query->type;
    if (!type->shortcut || !(type->grammar.is_nested ? query->batch > 1 : shares_matrix(query)))
        return NULL;
    const shortcut_kernels *shortcut = type->shortcut(k);
    switch (query->question) {
    case PARTITION:
    case PROBABILITY:
    case RATIO: return shortcut;
    case BEST: return query->k == 1 ? shortcut : NULL;
    case SURPRISAL:
        return query->of == ENTROPY && query->values && shortcut->finds_entropies ? shortcut : NULL;
    default: return NULL;
    }
}

/* Bundles */

/* The most bytes of scores in a bundle of several, which bounds its scratch. */
enum { BUNDLE_BYTES = 8 * KIB * KIB };

/* The most bytes in a row of an interleaved chart, and in one of its fields. Larger charts would
 * leave the cache, and their rows fill the lanes anyway. */
enum { WIDEST_BUNDLE = 2 * KIB, LARGEST_BUNDLE = 480 * KIB };

static int most_bundled(const model_query *query, const kernels *k) {
    if (query->batch == 1 || !(query->type->grammar.is_nested || shortcut_for(query, k)))
        return 1;
    if (shares_matrix(query)) { /* it has to be the same for all items */
        const int tensor = query->type->shared_matrix(&(sentence){0}).strip.first.tensor;
        if (query->scores[tensor].batch_stride || query->others[tensor].batch_stride)
            return 1;
    }
    const score_shape first =
        query->type->shape_of(&(sentence){query->longest, query->choices}, 0, false);
    const int64_t elements = saturating_mul(first.sizes[0], first.sizes[1]);
    const int64_t bytes = max64(saturating_mul(max64(elements, 1), k->real_size),
                                dio_widened_bytes(query, query->scores, MOST_SCORES));
    return (int)max64(min64(BUNDLE_BYTES / bytes, min64(query->batch, MOST_BUNDLED)), 1);
}

/* Picks the number of lanes for each cell that does the most useful work in a cycle. A sentence of
 * n words has about (n + 4)^3 terms, and each row costs as much as some vectors of cells more. */
static int interleaved_count(const model_query *query, const kernels *k, const sentence *items,
                             int available) {
    enum { ROW_VECTORS = 4 };
    const chart_size size = query->type->grammar.measure(items);
    const int64_t lane_bytes = saturating_mul(size.width, k->real_size), side = items->length + 4;
    int64_t work = 0, best_work = 0, best_cost = 1;
    int best = 1;
    for (int lanes = 1, count = 0; lanes <= k->lanes && count < available; lanes *= 2) {
        if (lane_bytes > WIDEST_BUNDLE / lanes || lane_bytes * lanes * size.rows > LARGEST_BUNDLE)
            break;
        for (; count < min64(lanes, available); count++) {
            const int64_t own = items[count].length + 4;
            work += own * own * own;
        }
        const int64_t cost = lanes * side + ROW_VECTORS * (int64_t)k->lanes;
        if (work * best_cost > best_work * cost)
            best_work = work, best_cost = cost, best = count;
    }
    return best;
}

int dio_chart_bundle_size(const model_query *query, const kernels *k, const sentence *items,
                          int available) {
    const shortcut_kernels *shortcut = shortcut_for(query, k);
    if (!shortcut)
        return interleaved_count(query, k, items, available);
    return (int)max64(
        shortcut->bundle_size(items, available, chart_uses(query) & (FOR_WEIGHTS | FOR_MAXIMA)), 1);
}

/* Scratch */

enum { TASK_BYTES = (sizeof(chart_task) / CACHE_LINE + 1) * CACHE_LINE };

static int64_t ranked_of(const model_query *query) {
    return query->question == BEST ? max64(query->k, 1) : 1;
}

/* Returns the bytes of a worker's scratch, and sets its task up unless `t` is NULL. */
static size_t lay_out_task(const model_query *query, const kernels *k, chart_task *t) {
    const sentence longest = {query->longest, query->choices};
    const shortcut_kernels *shortcut = shortcut_for(query, k);
    const unsigned uses = chart_uses(query);
    const int most = most_bundled(query, k);
    chart_size size = query->type->grammar.measure(&longest);
    if (query->type->grammar.is_nested) /* a bundle's lanes are at most 2 * most - 1 */
        size.width = max64(size.width, min64(size.width * min64(2 * most - 1, k->lanes),
                                             WIDEST_BUNDLE / k->real_size));
    char *const base = (char *)t;
    const size_t after_chart = TASK_BYTES + k->models->lay_out(t ? base + TASK_BYTES : NULL, &size,
                                                               uses, ranked_of(query));
    const size_t after_shortcut =
        after_chart +
        (shortcut ? shortcut->lay_out(t ? base + after_chart : NULL, &longest, most, uses) : 0);
    const bool narrows = query->question == BEST && query->values && is_half(query->values->dtype);
    const size_t copies =
        after_shortcut +
        (narrows ? (size_t)round_up(query->k * (int64_t)sizeof(float), CACHE_LINE) : 0);
    const size_t copy_bytes = (size_t)dio_score_copy_bytes(query);
    if (t) {
        t->query = query, t->kernels = k->models, t->copy = k->copy, t->shortcut = shortcut;
        t->uses = uses;
        t->chart = (chart *)(base + TASK_BYTES);
        t->shortcut_memory = base + after_chart;
        t->best_scores = (float *)(base + after_shortcut);
        t->copies[OWN] = base + copies;
        t->copies[OTHER] = base + copies + copy_bytes;
    }
    return copies + (compares_models(query) ? 2 : 1) * copy_bytes;
}

dioid_status dio_measure_chart(dioid_context *ctx, const model_query *query, item_needs *needs) {
    const int64_t most_cells = (int64_t)1 << 48, ranked = ranked_of(query);
    const chart_size size =
        query->type->grammar.measure(&(sentence){query->longest, query->choices});
    const int64_t cells =
        saturating_mul(saturating_add(size.rows, size.matrix_terms), max64(size.width, 1));
    if (cells > most_cells || saturating_mul(ranked, size.nodes) > most_cells)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                      "the chart for length %" PRId64 ", %" PRId64
                      " tags or labels and k = %" PRId64 " would have over 2^48 cells",
                      query->longest, query->choices, ranked);
    const kernels *k = kernels_for(ctx, query->dtype);
    needs->scratch_bytes = lay_out_task(query, k, NULL);
    needs->terms = saturating_mul(cells, max64(size.width / 4, size.matrix_terms) + 8);
    needs->flushes = query->question != BEST;
    needs->most_bundled = most_bundled(query, k);
    const grammar *g = &query->type->grammar;
    const unsigned order_matters = g->has_disjoint_operands ? FOR_COVARIANCES : FOR_MARGINALS;
    needs->may_rebundle =
        query->question == BEST ||
        (g->is_nested && (shortcut_for(query, k) || !(chart_uses(query) & order_matters)));
    return DIOID_OK;
}

void dio_begin_chart_task(const model_query *query, const kernels *k, void *scratch) {
    lay_out_task(query, k, scratch);
}
