/* The shortcut (see kernels/structures.h) for spanning trees: the elimination of exact.c in plain
 * weights, and its reverse for the marginals. With q = w[k] / pivot[k], and G for the gradient of
 * log Z at the weights, which is the same before and after an elimination:
 *
 *     G[d][k] = sum over h of G[d][h] q[h]
 *     through[h] = sum over d of w[d][k] G[d][h]
 *     G[k][h] = (through[h] + 1 - sum over h' of through[h'] q[h']) / pivot[k]
 *
 * What cancels there is the expected number of k's children, so a marginal is good to a few
 * epsilons of float64 for each word. For one root child, the root's arcs are left out of all pivots
 * but the last, which is the limit of scaling them down.
 *
 * No weight is above 1. The guard declines a sentence if Z is under 2^LEAST_TOTAL of the product of
 * the rows' sums, since only then could an underflow show. */
#include "preconditions.h"
#include "spanning/arcs.h"

#if REAL_BITS == 64
#include "structures/weights.h"

#include <string.h>

enum { LEAST_TOTAL = -800 };
#define LARGEST_GAUGE 0x1p20

typedef struct plain_tree {
    int64_t words, pitch;
    bool has_one_root;
    int64_t last; /* the word that has changed places with the first, to be eliminated last */
    real *scores, *weights, *reduced, *gradients; /* squares; the last ends with the marginals */
    real *gauges, *inverse_pivots;                /* for each word */
} plain_tree;

static int bundle_size(const sentence *items, int available, unsigned use) {
    return items->length > 0;
}

static size_t lay_out(void *memory, const sentence *longest, int most_bundled, unsigned uses) {
    assert(is_vector_aligned(memory));
    allotment a = {memory, 0};
    plain_tree *placed = take(&a, true, 1, sizeof *placed),
               m = {.pitch = pitch_for_words(longest->length)};
    const int64_t square = (longest->length + 1) * m.pitch;
    m.scores = reals(&a, true, square);
    m.weights = reals(&a, true, square);
    m.reduced = reals(&a, true, square);
    m.gradients = reals(&a, uses & (FOR_MARGINALS | FOR_MEANS), square);
    m.gauges = reals(&a, true, m.pitch);
    m.inverse_pivots = reals(&a, true, m.pitch);
    if (placed)
        *placed = m;
    return a.used;
}

INLINE void swap(real *a, real *b) {
    const real kept = *a;
    *a = *b, *b = kept;
}

static void swap_first_and_last(const plain_tree *m, real *square) {
    for (int64_t i = 0; i <= m->words && m->last != 1; i++)
        swap(square + m->pitch + i, square + m->last * m->pitch + i);
    for (int64_t word = 1; word <= m->words && m->last != 1; word++)
        swap(square + word * m->pitch + 1, square + word * m->pitch + m->last);
}

INLINE real gauge_for(real top) { return floor(top * LOG2_E) + 2; }

/* Sets each word's gauge, and returns the further one of the root's arcs. With one root child, the
 * word that gains most from the root goes last. If that has no other head, no other word may have
 * the root, and their arcs from it are dropped. */
static real set_gauges(plain_tree *m) {
    real most_gain = -REAL_INF;
    m->last = 1;
    for (int64_t word = 1; word <= m->words; word++) {
        const real *row = m->scores + word * m->pitch;
        vec top = vec_select(mask_first(m->has_one_root), vec_splat(-REAL_INF), vec_load(row));
        for (int64_t i = LANES; i <= m->words; i += LANES)
            top = vec_max(top, vec_load(row + i));
        const real gain = gauge_for(row[0]) - (m->gauges[word] = gauge_for(vec_max_lanes(top)));
        if (m->has_one_root && gain > most_gain)
            most_gain = gain, m->last = word;
    }
    if (!m->has_one_root || most_gain < REAL_INF)
        return m->has_one_root ? most_gain : 0;
    m->gauges[m->last] = gauge_for(m->scores[m->last * m->pitch]);
    for (int64_t word = 1; word <= m->words; word++)
        m->scores[word * m->pitch] = word == m->last ? m->scores[word * m->pitch] : -REAL_INF;
    return 0;
}

/* Returns the exponent that Z has lost, or NaN to decline. Adds the exponent of the rows' sums to
 * `bound`. */
static real set_weights(plain_tree *m, real *bound) {
    const real of_root = set_gauges(m);
    real total = of_root;
    bool is_moderate = fabs(of_root) <= LARGEST_GAUGE;
    for (int64_t word = 1; word <= m->words && is_moderate; word++) {
        vec gauge = m->gauges[word] + vec_keep(mask_first(1), vec_splat(of_root)), sum = vec_zero();
        for (int64_t at = word * m->pitch, end = at + m->words; at <= end; at += LANES) {
            const exp_split s =
                split(vec_max(vec_splat(-4 * LARGEST_GAUGE), vec_load(m->scores + at)));
            const vec weight = scaled(1 + s.rest, s.n - gauge);
            vec_store(m->weights + at, weight);
            sum += weight;
            gauge = vec_splat(m->gauges[word]);
        }
        is_moderate = fabs(m->gauges[word]) <= LARGEST_GAUGE;
        total += m->gauges[word];
        *bound += wide_of(vec_sum_lanes(sum), 1).exponent;
    }
    return is_moderate ? total : NAN;
}

/* The lanes, of the first vector of a row, that count towards the pivot of the word k. */
INLINE mask in_pivot(const plain_tree *m, int64_t k) {
    return mask_not(mask_first(m->has_one_root && k > 1));
}

/* Leaves in m->reduced the row and the column of each word as they were when it went. Returns Z. */
static wide_scalar eliminate(const plain_tree *m) {
    const int64_t pitch = m->pitch;
    real *const rows = m->reduced;
    wide_scalar product = {1, 0};
    memcpy(rows + pitch, m->weights + pitch, (size_t)(m->words * pitch) * sizeof(real));
    swap_first_and_last(m, rows);
    for (int64_t k = m->words; k > 0; k--) {
        real *const q = m->gauges; /* they are no longer needed */
        const real *const own = rows + k * pitch;
        vec sum = vec_keep(mask_and(in_pivot(m, k), lanes_below(k, 0)), vec_load(own));
        for (int64_t i = LANES; i < k; i += LANES)
            sum += vec_keep(lanes_below(k, i), vec_load(own + i));
        const real pivot = vec_sum_lanes(sum), inverse = m->inverse_pivots[k] = 1 / pivot;
        if (!(pivot >= REAL_MIN && pivot < REAL_INF))
            return (wide_scalar){1, -REAL_INF};
        product = wide_of(product.mantissa * pivot, product.exponent);
        for (int64_t i = 0; i < k; i += LANES)
            vec_store(q + i, vec_keep(lanes_below(k, i), vec_load(own + i) * inverse));
        for (real *row = rows + pitch; row < own; row += pitch) {
            const vec factor = vec_splat(row[k]);
            for (int64_t i = 0; i < k; i += LANES)
                vec_store(row + i, vec_fma(factor, vec_load(q + i), vec_load(row + i)));
        }
    }
    return product;
}

static void find_marginals(const plain_tree *m) {
    const int64_t pitch = m->pitch;
    real *const gradients = m->gradients, *const q = m->gauges;
    memset(gradients, 0, (size_t)((m->words + 1) * pitch) * sizeof(real));
    for (int64_t k = 1; k <= m->words; k++) {
        real *const through = gradients + k * pitch;
        const real inverse = m->inverse_pivots[k];
        for (int64_t i = 0; i < k; i += LANES)
            vec_store(q + i,
                      vec_keep(lanes_below(k, i), vec_load(m->reduced + k * pitch + i) * inverse));
        real children = 0;
        for (int64_t d = 1; d < k; d++) {
            real *const row = gradients + d * pitch;
            const real factor = m->reduced[d * pitch + k];
            vec sum = vec_zero();
            for (int64_t i = 0; i < k; i += LANES) {
                sum = vec_fma(vec_load(row + i), vec_load(q + i), sum);
                vec_store(through + i,
                          vec_fma(vec_load(row + i), vec_splat(factor), vec_load(through + i)));
            }
            children += factor * (row[k] = vec_sum_lanes(sum));
        }
        mask counts = in_pivot(m, k);
        for (int64_t i = 0; i < k; i += LANES, counts = mask_first(LANES)) {
            const vec own = vec_load(through + i) + vec_keep(counts, vec_splat(1 - children));
            vec_store(through + i, vec_keep(lanes_below(k, i), own * inverse));
        }
    }
    swap_first_and_last(m, gradients);
    for (int64_t word = 1; word <= m->words; word++) {
        for (int64_t at = word * pitch, end = at + m->words; at <= end; at += LANES) {
            const vec marginal = vec_load(gradients + at) * vec_load(m->weights + at);
            vec_store(gradients + at, vec_min(vec_splat(1), vec_max(vec_zero(), marginal)));
        }
    }
}

static real mean_score(const plain_tree *m) {
    vec sum = vec_zero();
    for (int64_t word = 1; word <= m->words; word++) {
        for (int64_t at = word * m->pitch, end = at + m->words; at <= end; at += LANES) {
            const vec marginal = vec_load(m->gradients + at);
            sum = vec_fma(marginal, vec_keep(vec_nonzero(marginal), vec_load(m->scores + at)), sum);
        }
    }
    return vec_sum_lanes(sum);
}

static unsigned inside(void *memory, const model_item *item, int count, expectation of,
                       totals *found) {
    assert(count == 1 && (of == NO_MEAN || of == ENTROPY));
    plain_tree *m = memory;
    m->words = item->sentence.length;
    m->has_one_root = item->grammar->has_one_root;
    if (!has_distribution(EXPORTED(load_arcs)(item, item->scores, m->pitch, m->scores)))
        return 1;
    real bound = 0;
    const real taken_out = set_weights(m, &bound);
    if (isnan(taken_out))
        return 1;
    const wide_scalar total = eliminate(m);
    if (!(total.exponent - bound >= LEAST_TOTAL) || (of == ENTROPY && !item->holds_floats))
        return 1;
    *found = log_of_weight(total.exponent + taken_out, total.mantissa);
    if (of == ENTROPY) { /* what cancels here is far below the digits of float32 */
        find_marginals(m);
        found->mean = fmax(found->log_partition - mean_score(m), 0);
    }
    return 0;
}

static void outside(void *memory, const model_item *item, const double *weight) {
    const plain_tree *m = memory;
    find_marginals(m);
    EXPORTED(add_arcs)(item, *weight, m->pitch, m->gradients);
}

const shortcut_kernels EXPORTED(spanning_trees) = {
    .bundle_size = bundle_size,
    .lay_out = lay_out,
    .inside = inside,
    .outside = outside,
    .needs_no_centring = true,
    .finds_entropies = true,
};
#endif
