/* What a query needs before its first pass: how its items are bundled, and a worker's scratch. */
#include "structures/task.h"

#include "structures/paths/paths.h"
#include "structures/score_copy.h"

#include <inttypes.h>

/* The FOR_* flags of the arrays that the passes need for this query. */
static unsigned uses_of(const model_query *query) {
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

/* Spanning trees, which have no grammar, bring exact passes of their own. */
static const model_passes *passes_for(const model_query *query, const kernels *k) {
    const structure_type *type = query->type;
    if (query->is_exact && (type->grammar.describe || type->grammar.paths))
        return &dio_path_passes;
    return type->passes ? type->passes(query, k) : k->chart;
}

static const shortcut_kernels *shortcut_for(const model_query *query, const kernels *k) {
    const shortcut_kernels *shortcut =
        query->type->shortcut && !query->is_exact ? query->type->shortcut(query, k) : NULL;
    if (!shortcut)
        return NULL;
    switch (query->question) {
    case PARTITION:
    case PROBABILITY:
    case RATIO: return shortcut;
    case BEST: return query->k == 1 && shortcut->maximise ? shortcut : NULL;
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
    if (query->batch == 1 || query->is_exact ||
        !(query->type->grammar.is_nested || shortcut_for(query, k)))
        return 1;
    if (shares_matrix(query) &&
        !is_shared(query, query->type->shared_matrix(&query->full).strip.first.tensor))
        return 1;
    if (query->type->passes) /* their shortcuts take one item */
        return 1;
    if (query->type->grammar.follows_arcs) /* its shortcut's scratch is the same for any count */
        return (int)min64(query->batch, MOST_BUNDLED);
    const score_shape first = query->type->shape_of(&query->largest, 0, false);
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

/* This length depends on the whole batch alone, so that smaller bundles for more threads change no
 * bit. */
static int64_t longest_bundled(const model_query *query, const shortcut_kernels *shortcut) {
    return shortcut && shortcut->longest_bundled
               ? shortcut->longest_bundled(query->longest,
                                           uses_of(query) & (FOR_WEIGHTS | FOR_MAXIMA))
               : INT64_MAX;
}

int dio_bundle_size(const model_query *query, const kernels *k, const sentence *items,
                    int available) {
    const shortcut_kernels *shortcut = shortcut_for(query, k);
    if (!shortcut)
        return interleaved_count(query, k, items, available);
    if (items->length > query->longest[KNOWN_LENGTHS - 1] &&
        items->length > longest_bundled(query, shortcut))
        return 1;
    return (int)max64(
        shortcut->bundle_size(items, available, uses_of(query) & (FOR_WEIGHTS | FOR_MAXIMA)), 1);
}

/* Scratch */

enum { TASK_BYTES = (sizeof(model_task) / CACHE_LINE + 1) * CACHE_LINE };

static int64_t ranked_of(const model_query *query) {
    return query->question == BEST ? max64(query->k, 1) : 1;
}

/* Returns the bytes of a worker's scratch, and sets its task up unless `t` is NULL. */
static size_t lay_out_task(const model_query *query, const kernels *k, model_task *t) {
    const structure_type *type = query->type;
    const model_passes *passes = passes_for(query, k);
    const shortcut_kernels *shortcut = shortcut_for(query, k);
    const unsigned uses = uses_of(query) | (query->is_exact ? FOR_HUGE_SCORES : 0);
    const int most = most_bundled(query, k);
    const chart_size size = type->grammar.measure(&query->largest);
    model_item largest;
    largest.grammar = &type->grammar, largest.sentence = query->largest, largest.width = size.width;
    largest.rows = size.rows, largest.holds_floats = query->dtype == DIOID_F32;
    largest.shares_matrix = shares_matrix(query);
    if (type->grammar.is_nested) /* a bundle's lanes are at most 2 * most - 1 */
        largest.width = max64(size.width, min64(size.width * min64(2 * most - 1, k->lanes),
                                                WIDEST_BUNDLE / k->real_size));
    char *const base = (char *)t;
    const size_t after_passes = TASK_BYTES + passes->lay_out(t ? base + TASK_BYTES : NULL, &largest,
                                                             uses, ranked_of(query));
    const size_t after_shortcut =
        after_passes +
        (shortcut ? shortcut->lay_out(t ? base + after_passes : NULL, &query->largest, most, uses)
                  : 0);
    const size_t copies =
        after_shortcut +
        (stages_best_scores(query) ? (size_t)round_up(query->k * k->real_size, CACHE_LINE) : 0);
    const size_t copy_bytes = (size_t)dio_score_copy_bytes(query);
    if (t) {
        t->query = query, t->centring = k->centring, t->copy = k->copy;
        t->passes = passes, t->shortcut = shortcut, t->uses = uses;
        t->longest_bundled = longest_bundled(query, shortcut);
        t->memory = base + TASK_BYTES;
        t->shortcut_memory = base + after_passes;
        t->best_scores = base + after_shortcut;
        t->copies[OWN] = base + copies;
        t->copies[OTHER] = base + copies + copy_bytes;
        t->differences = base + copies + 2 * copy_bytes;
    }
    return copies + (subtracts_scores(query) ? 3 : compares_models(query) ? 2 : 1) * copy_bytes;
}

dioid_status dio_measure_task(dioid_context *ctx, const model_query *query, item_needs *needs) {
    const int64_t most_cells = (int64_t)1 << 48, ranked = ranked_of(query);
    const chart_size size = query->type->grammar.measure(&query->largest);
    const int64_t cells = saturating_mul(
        saturating_add(size.rows, size.work ? 0 : size.matrix_terms), max64(size.width, 1));
    if (max64(cells, size.work / 64) > most_cells ||
        saturating_mul(ranked, size.nodes) > most_cells)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                      "the chart for length %" PRId64 ", %" PRId64
                      " tags or labels and k = %" PRId64
                      " would have over 2^48 cells, or take 2^54 steps",
                      query->largest.length, query->full.choices, ranked);
    const kernels *k = kernels_for(ctx, query->dtype);
    needs->scratch_bytes = lay_out_task(query, k, NULL);
    needs->terms =
        size.work ? size.work : saturating_mul(cells, max64(size.width / 4, size.matrix_terms) + 8);
    needs->flushes = query->question != BEST;
    needs->most_bundled = most_bundled(query, k);
    const grammar *g = &query->type->grammar;
    const unsigned order_matters = g->has_disjoint_operands ? FOR_COVARIANCES : FOR_MARGINALS;
    needs->may_rebundle =
        query->question == BEST ||
        (g->is_nested && (shortcut_for(query, k) || !(uses_of(query) & order_matters)));
    return DIOID_OK;
}

void dio_begin_task(const model_query *query, const kernels *k, void *scratch) {
    lay_out_task(query, k, scratch);
}
