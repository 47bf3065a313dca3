/* The log partitions and entropies of a bundle of trees, in plain weights. Those are in float64
 * even for scores in float32, whose range the trees of a trained model would leave.
 *
 * Each weight is divided by a power of two, its *gauge*, which every tree has equally often. The
 * *guard* declines a sentence unless each weight is 0 or at least 2^LEAST_WEIGHT, and each cell is
 * 0 or between LEAST_CELL and LARGEST_CELL. Two cells and a weight then cannot underflow, and a
 * gradient that does stands for a marginal under 2^-90. */
#include "preconditions.h"
#include "trees/inside.h"

#if REAL_BITS == 64
#include "math/log.h"
#include "structures/weights.h"

#define LARGEST_CELL 0x1p930
#define LARGEST_GAUGE 0x1p20

/* These are exponents of 2. The gauges put the weight of a sentence's spans near SPAN_HEADROOM, and
 * that of its arcs under TOP_OF_RANGE. BITS_PER_WORD covers the number of trees, and the rounding
 * of a gauge. */
enum {
    LEAST_WEIGHT = -255,
    SPAN_HEADROOM = 320,
    TOP_OF_RANGE = 926,
    BITS_PER_WORD = 4,
    NEGLIGIBLE = 90
};

INLINE vec exponent_near(vec score) {
    return vec_floor(vec_fma(score, vec_splat(LOG2_E), vec_splat(0.5)));
}

/* exp(score) / 2^gauge, if that is a normal number. For floats, a short Taylor series will do: to
 * r^7, or to r^4 beside a table of powers. Both err low, by at most 1e-8, so that the entropy of a
 * certain tree is clamped to 0. For that, the last coefficient of the second is under 1 / 24. */
INLINE vec weight_of(bool is_float, vec score, vec gauge) {
    if (!is_float) {
        const exp_split s = split(score);
        return scaled(1 + s.rest, s.n - gauge);
    }
#ifdef HAS_FRACTIONAL_POWERS
    const real to_steps = 0x1.8p52 / (2 * LANES);
    const vec rounder = to_steps - gauge, biased = vec_fma(score, vec_splat(LOG2_E), rounder);
    const vec r = vec_fma(biased - rounder, vec_splat(-LN2), score);
    vec sum = vec_fma(r, vec_splat(1. / 25), vec_splat(1. / 6));
    sum = vec_fma(vec_fma(vec_fma(sum, r, vec_splat(0.5)), r, vec_splat(1)), r, vec_splat(1));
    return vec_scale(sum * vec_fractional_power((ivec)biased), biased - to_steps);
#else
    const vec rounder = EXPONENT_ROUNDER - gauge;
    const vec biased = vec_fma(score, vec_splat(LOG2_E), rounder);
    const vec r = vec_fma(biased - rounder, vec_splat(-LN2), score);
    static const real terms[] = {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 0.5, 1, 1};
    return polynomial(terms, 8, r, r * r) * (vec)((uvec)biased << MANTISSA_BITS);
#endif
}

/* Sets the weights of a row from `begin` on. A weight that is too small is *lost*, and counts as 0.
 * Returns the largest score whose weight is lost. */
INLINE vec exponentiate(bool is_float, const span_tables *m, int64_t row, int64_t begin,
                        vec gauge) {
    const vec *scores = m->scores + row * m->score_pitch;
    vec *weights = m->weights + row * m->score_pitch;
    const vec lowest = (gauge + LEAST_WEIGHT) * LN2;
    vec highest_lost = vec_splat(-REAL_INF);
    for (int64_t j = begin; j < m->side; j++) {
        const vec score = vec_pinned(scores[j]);
        const mask is_lost = vec_lt(score, lowest);
        highest_lost = vec_select(is_lost, vec_max(highest_lost, score), highest_lost);
        weights[j] = vec_drop(is_lost, weight_of(is_float, score, gauge));
    }
    return highest_lost;
}

/* What the gauges are, and what the guard needs to know of the weights: all as exponents of 2. */
typedef struct gauges {
    vec total, largest; /* of a whole tree's gauges, and of one in size */
    vec highest;
    vec highest_lost; /* of a weight; in the end, of all the trees that have a lost one */
} gauges;

INLINE void add_gauge(gauges *g, vec gauge, vec times) {
    g->total = vec_fma(gauge, times, g->total);
    g->largest = vec_max(g->largest, vec_abs(gauge));
}

/* Every tree has one arc into each word. */
INLINE void weigh_arcs(bool is_float, const span_tables *m, vec words, gauges *g) {
    const vec headroom = vec_floor(TOP_OF_RANGE / words) - BITS_PER_WORD;
    g->highest = headroom;
    for (int64_t i = 0; i < m->side; i++) {
        const mask is_word = mask_and(has_position(m, i), mask_first(i > 0 ? LANES : 0));
        const vec gauge = vec_keep(is_word, exponent_near(m->tops[i]) - headroom);
        add_gauge(g, gauge, vec_splat(1));
        g->highest_lost =
            vec_max(g->highest_lost, exponentiate(is_float, m, i, 0, gauge) * LOG2_E - gauge);
    }
}

/* Every tree has each word's own span, and one span of several words fewer than it has words. The
 * mean of the rows' best scores is a guess at what each of those adds to the log partition. */
INLINE void weigh_spans(bool is_float, const span_tables *m, vec words, gauges *g) {
    vec sum = vec_zero(), rows = vec_zero(), top = vec_splat(-REAL_INF);
    for (int64_t i = 0; i < m->positions; i++) {
        const mask is_unmasked = vec_lt(vec_splat(LEAST_WEIGHT), m->tops[i]);
        sum += vec_keep(is_unmasked, m->tops[i]);
        rows += vec_keep(is_unmasked, vec_splat(1));
        top = vec_max(top, m->tops[i]);
    }
    const vec gauge =
        exponent_near(sum / vec_max(rows, vec_splat(1))) - vec_floor(SPAN_HEADROOM / words);
    add_gauge(g, gauge, words - 1);
    g->highest = vec_max(vec_splat(1), top * LOG2_E - gauge);
    vec highest_lost = vec_splat(-REAL_INF);
    for (int64_t i = 0; i < m->side; i++) {
        const int64_t own = i * m->score_pitch + i;
        const vec of_word = vec_keep(has_position(m, i), exponent_near(m->scores[own]));
        add_gauge(g, of_word, vec_splat(1));
        m->weights[own] =
            vec_keep(has_position(m, i), weight_of(is_float, m->scores[own], of_word));
        highest_lost = vec_max(highest_lost, exponentiate(is_float, m, i, i + 1, gauge));
    }
    g->highest_lost = highest_lost * LOG2_E - gauge;
}

INLINE gauges weigh(bool is_float, const span_tables *m, vec words) {
    gauges g = {.highest_lost = vec_splat(-REAL_INF)};
    if (m->family == BINARY_SPANS)
        weigh_spans(is_float, m, words, &g);
    else
        weigh_arcs(is_float, m, words, &g);
    return g;
}

/* Sets the weights, and returns the lanes that the guard declines for them. */
static mask set_weights(const span_tables *shared, gauges *g) {
    const span_tables copy = *shared, *m = &copy; /* so that stores force no field to be reloaded */
    const bool has_arcs = m->family != BINARY_SPANS;
    const vec words =
        vec_max(__builtin_convertvector(ivec_load(m->ends), vec) + (real)!has_arcs, vec_splat(1));
    *g = m->holds_floats ? weigh(true, m, words) : weigh(false, m, words);
    g->highest_lost += words * (g->highest + BITS_PER_WORD);
    return mask_or(vec_not_le(g->largest, vec_splat(LARGEST_GAUGE)),
                   vec_not_le(g->highest, vec_splat(TOP_OF_RANGE)));
}

/* Sets the totals, and returns the lanes that the guard declines for their goal's weight. */
static unsigned read_goals(const span_tables *m, const gauges *g, expectation of, totals *found) {
    vec weight = vec_splat(1), weighted_mean = vec_zero();
    for (int lane = 0; lane < m->count; lane++) {
        const mask is_own = ivec_eq(ivec_iota(), ivec_splat(lane));
        weight = vec_select(is_own, m->cells[goal_offset(m, lane)], weight);
        if (of == ENTROPY)
            weighted_mean = vec_select(is_own, m->means[goal_offset(m, lane)], weighted_mean);
    }
    const log_parts parts = log_reduce(weight);
    const vec exponent = g->total + parts.n, fraction = log_of_mantissa(parts.r);
    const vec mean_score = weighted_mean / weight;
    for (int lane = 0; lane < m->count; lane++) {
        set_log_of_weight(&found[lane], exponent[lane], fraction[lane]);
        /* What cancels here is far below the digits of float32. */
        const double entropy = found[lane].log_partition - mean_score[lane];
        found[lane].mean = of == ENTROPY && entropy > 0 ? entropy : 0;
    }
    const mask is_in_range =
        mask_and(vec_lt(vec_zero(), weight), vec_le(weight, vec_splat(LARGEST_CELL)));
    return ~mask_bits(mask_and(is_in_range, vec_lt(g->highest_lost, parts.n - NEGLIGIBLE)));
}

unsigned EXPORTED(tree_inside)(void *memory, const model_item *items, int count, bool holds_floats,
                               expectation of, totals *found) {
    span_tables *m = memory;
    assert(of == NO_MEAN || (of == ENTROPY && m->means));
    const unsigned all = (1U << count) - 1;
    unsigned declined = EXPORTED(load_trees)(m, items, count, holds_floats);
    gauges g;
    declined |= mask_bits(set_weights(m, &g));
    if ((declined & all) == all)
        return all;
    const cell_range range = of == ENTROPY ? fill_tables(EXPECTATIONS, m) : fill_tables(SUMS, m);
    declined |=
        mask_bits(mask_or(range.has_tiny, vec_not_le(range.largest, vec_splat(LARGEST_CELL))));
    return (declined | read_goals(m, &g, of, found)) & all;
}
#endif
