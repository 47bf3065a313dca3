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

/* exp(score) / 2^gauge, if that is a normal number. For floats, Taylor's series to r^7 will do. */
INLINE vec weight_of(bool is_float, vec score, vec gauge) {
    if (!is_float) {
        const exp_split s = split(score);
        return scaled(1 + s.rest, s.n - gauge);
    }
    const vec rounder = EXPONENT_ROUNDER - gauge;
    const vec biased = vec_fma(score, vec_splat(LOG2_E), rounder);
    const vec r = vec_fma(biased - rounder, vec_splat(-LN2), score);
    static const real terms[] = {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 0.5, 1, 1};
    return polynomial(terms, 8, r, r * r) * (vec)((uvec)biased << MANTISSA_BITS);
}

/* Sets the weights of a row from `begin` on, which is even. A weight that is too small is *lost*,
 * and counts as 0. Returns the exponent of the largest that is. */
INLINE vec exponentiate_as(bool is_float, const span_tables *m, int64_t row, int64_t begin,
                           vec gauge) {
    const vec *scores = m->scores + row * m->score_pitch;
    vec *weights = m->weights + row * m->score_pitch;
    const vec lowest = (gauge + LEAST_WEIGHT) * LN2, none = vec_splat(-REAL_INF);
    vec highest_lost = none;
    for (int64_t j = begin, end = m->side; j < end; j += 2) {
        const vec pair[] = {scores[j], scores[j + 1]};
        UNROLL
        for (int n = 0; n < 2; n++) {
            const mask is_lost = vec_lt(pair[n], lowest);
            highest_lost = vec_max(highest_lost, vec_select(is_lost, pair[n], none));
            weights[j + n] = vec_drop(is_lost, weight_of(is_float, pair[n], gauge));
        }
    }
    return highest_lost * LOG2_E - gauge;
}

static vec exponentiate(const span_tables *m, int64_t row, int64_t begin, vec gauge) {
    return m->holds_floats ? exponentiate_as(true, m, row, begin, gauge)
                           : exponentiate_as(false, m, row, begin, gauge);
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
static void weigh_arcs(const span_tables *m, vec words, gauges *g) {
    const vec headroom = vec_floor(TOP_OF_RANGE / words) - BITS_PER_WORD;
    g->highest = headroom;
    for (int64_t i = 0; i < m->side; i++) {
        const mask is_word = mask_and(has_position(m, i), mask_first(i > 0 ? LANES : 0));
        const vec gauge = vec_keep(is_word, exponent_near(m->tops[i]) - headroom);
        add_gauge(g, gauge, vec_splat(1));
        g->highest_lost = vec_max(g->highest_lost, exponentiate(m, i, 0, gauge));
    }
}

/* Every tree has each word's own span, and one span of several words fewer than it has words. The
 * mean of the rows' best scores is a guess at what each of those adds to the log partition. */
static void weigh_spans(const span_tables *m, vec words, gauges *g) {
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
    for (int64_t i = 0; i < m->side; i++) {
        const int64_t own = i * m->score_pitch + i;
        const vec score = m->scores[own];
        m->scores[own] = vec_splat(-REAL_INF);
        g->highest_lost = vec_max(g->highest_lost, exponentiate(m, i, i & -2, gauge));
        m->scores[own] = score;
        const vec of_word = vec_keep(has_position(m, i), exponent_near(score));
        add_gauge(g, of_word, vec_splat(1));
        m->weights[own] = vec_keep(has_position(m, i), weight_of(false, score, of_word));
    }
}

/* Sets the weights, and returns the lanes that the guard declines for them. */
static mask set_weights(const span_tables *m, gauges *g) {
    const bool has_arcs = m->family != BINARY_SPANS;
    const vec words =
        vec_max(__builtin_convertvector(ivec_load(m->ends), vec) + (real)!has_arcs, vec_splat(1));
    *g = (gauges){.highest_lost = vec_splat(-REAL_INF)};
    (has_arcs ? weigh_arcs : weigh_spans)(m, words, g);
    g->highest_lost += words * (g->highest + BITS_PER_WORD);
    return mask_or(vec_not_le(g->largest, vec_splat(LARGEST_GAUGE)),
                   vec_not_le(g->highest, vec_splat(TOP_OF_RANGE)));
}

unsigned EXPORTED(tree_inside)(void *memory, const model_item *items, int count, bool holds_floats,
                               expectation of, totals *found) {
    span_tables *m = memory;
    assert(m->weights && (of == NO_MEAN || (of == ENTROPY && m->means)));
    const unsigned all = (1U << count) - 1;
    unsigned declined = EXPORTED(load_trees)(m, items, count, holds_floats);
    gauges g;
    declined |= mask_bits(set_weights(m, &g));
    if ((declined & all) == all)
        return all;
    const cell_range range = of == ENTROPY ? fill_tables(EXPECTATIONS, m) : fill_tables(SUMS, m);
    declined |=
        mask_bits(mask_or(range.has_tiny, vec_not_le(range.largest, vec_splat(LARGEST_CELL))));
    for (int lane = 0; lane < count; lane++) {
        const int64_t goal = goal_offset(m, lane);
        int exponent;
        const double weight = m->cells[goal][lane], mantissa = frexp(weight, &exponent);
        declined |= (unsigned)!(weight > 0 && weight <= LARGEST_CELL &&
                                g.highest_lost[lane] < exponent - NEGLIGIBLE)
                    << lane;
        found[lane] = log_of_weight(g.total[lane] + (exponent - 1), 2 * mantissa);
        /* What cancels here is far below the digits of float32. */
        if (of == ENTROPY)
            found[lane].mean = fmax(found[lane].log_partition - m->means[goal][lane] / weight, 0);
    }
    return declined & all;
}
#endif
