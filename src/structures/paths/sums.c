/* The inside and outside passes over paths. Given its node, a term has the probability
 *
 *     share = weight of `from` * weight of the slot / weight of the node
 *
 * and a path's probability is the product of its terms' shares. So a mean is that of `from` plus
 * the term's own value, averaged by the shares, and for a surprisal that value is -log share. The
 * outside pass follows the equations of kernels/common/structures/outside.c. */
#include "structures/paths/paths.h"

static path_logs allot_logs(allotment *a, bool wanted, path_size size, int limbs) {
    path_logs logs = {take(a, wanted, size.slots, sizeof(double))};
    logs.nodes = take(a, wanted && limbs > 0, size.nodes * limbs, sizeof(double));
    return logs;
}

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    const path_grammar *g = largest->grammar->paths ? largest->grammar->paths : &dio_chart_paths;
    const path_size size = g->measure(largest);
    allotment a = {memory, 0};
    path_memory *placed = take(&a, true, 1, sizeof *placed),
                m = {g, .is_exact = uses & FOR_HUGE_SCORES};
    const int limbs = !m.is_exact ? 1 : largest->holds_floats ? FLOAT_LIMBS : MOST_LIMBS;
    m.graph.index = take(&a, true, size.index, sizeof(int64_t));
    for (path_weights *w = &m.p; w; w = w == &m.p ? &m.q : NULL) {
        const bool wanted = uses & (w == &m.p ? FOR_WEIGHTS : FOR_OTHER_WEIGHTS);
        w->slots = take(&a, wanted && !m.is_exact, size.slots, sizeof(path_weight));
        w->nodes = take(&a, wanted && !m.is_exact, size.nodes, sizeof(path_weight));
        w->logs = allot_logs(&a, wanted, size, m.is_exact ? limbs : 0);
    }
    m.best = allot_logs(&a, uses & FOR_MAXIMA, size, limbs);
    m.values = take(&a, uses & FOR_MEANS, size.slots, sizeof(double));
    m.results = take(&a, uses & FOR_MARGINALS, size.slots, sizeof(double));
    m.means = take(&a, uses & FOR_MEANS, size.nodes, sizeof(double));
    m.marginals = take(&a, uses & FOR_MARGINALS, size.nodes, sizeof(double));
    m.covariances = take(&a, uses & FOR_COVARIANCES, size.nodes, sizeof(double));
    m.terms = take(&a, true, size.most_terms, sizeof(path_term));
    m.shares = take(&a, true, size.most_terms, sizeof(double));
    m.term_means = take(&a, uses & FOR_MEANS, size.most_terms, sizeof(double));
    m.term_logs = take(&a, true, size.most_terms * limbs, sizeof(double));
    m.path = take(&a, uses & FOR_TRACES, size.longest, sizeof(path_step));
    m.waiting = take(&a, uses & FOR_TRACES && m.is_exact, size.longest, sizeof(int64_t));
    m.ranking = allot_ranking(&a, uses & FOR_MAXIMA, k, size.longest);
    if (placed)
        *placed = m;
    return a.used;
}

/* For a huge score, only the exponent means anything. */
static path_weight weight_of_score(double score) {
    const double exponent = rint(score * (1 / WIDE_LN2));
    const double rest =
        fabs(score) < 0x1p50 ? fma(exponent, -WIDE_LN2, score) - exponent * WIDE_LN2_REST : 0;
    return (path_weight){exp(rest), exponent, rest};
}

static inline double exponent_of(const path_weights *w, path_term t) {
    return w->nodes[t.from].exponent + w->slots[t.slot].exponent;
}

/* Each of these two sums the `count` m->terms under `w`, and sets `node` to that unless it is 0.
 * It returns the mass, of which each term's part is left in m->shares, and adds sign * -log share
 * to the mean given each term. */

static double sum_weights(const path_memory *m, const path_weights *w, int64_t count, double sign,
                          int64_t node) {
    double top = -DBL_MAX, mass = 0;
    for (int64_t i = 0; i < count; i++) {
        const double exponent = exponent_of(w, m->terms[i]);
        top = exponent > top ? exponent : top;
    }
    for (int64_t i = 0; i < count; i++) {
        const path_term t = m->terms[i];
        mass += m->shares[i] = w->nodes[t.from].mantissa * w->slots[t.slot].mantissa *
                               power_of_two(exponent_of(w, t) - top);
    }
    const double log_mass = sign != 0 ? log(mass) : 0;
    for (int64_t i = 0; i < count && sign != 0; i++) {
        const path_term t = m->terms[i];
        const double own = w->nodes[t.from].log_mantissa + w->slots[t.slot].log_mantissa;
        const double below_top = top - exponent_of(w, t);
        m->term_means[i] +=
            sign * (below_top == INFINITY ? INFINITY : (log_mass - own) + below_top * WIDE_LN2);
    }
    if (node) {
        const wide_scalar own = wide_of(mass, top);
        const bool needs_log = w == &m->q || sign != 0;
        w->nodes[node] =
            (path_weight){own.mantissa, own.exponent, needs_log ? log(own.mantissa) : 0};
    }
    return mass;
}

static double sum_logs(const path_memory *m, const path_weights *w, int64_t count, double sign,
                       int64_t node) {
    const int64_t best = dio_add_up_terms(m, &w->logs, count);
    double others = 0;
    for (int64_t i = 0; i < count; i++) {
        const double lead = best < 0 ? -INFINITY : lead_of(m, &w->logs, i, best);
        m->shares[i] = lead > DBL_MIN_EXP * WIDE_LN2 ? exp(lead) : 0;
        others += i == best ? 0 : m->shares[i];
    }
    const double log_mass = log1p(others);
    for (int64_t i = 0; i < count && sign != 0; i++)
        m->term_means[i] += sign * (best < 0 ? INFINITY : log_mass - lead_of(m, &w->logs, i, best));
    if (node)
        dio_set_node(m, &w->logs, node, best, log_mass);
    return 1 + others;
}

/* Sets the terms of a node, their shares under `w`, and the means given them; and if it `is_new`,
 * its weight. Returns the number of terms. */
static int64_t visit_node(const path_memory *m, const path_weights *w, expectation of, int64_t node,
                          bool is_new) {
    const int64_t count = m->grammar->describe(&m->graph, node, m->terms);
    const path_term *terms = m->terms;
    for (int64_t i = 0; i < count && of != NO_MEAN; i++)
        m->term_means[i] =
            of == OF_QUANTITY ? m->values[terms[i].slot] + m->values[terms[i].second_slot] : 0;
    if (of > ENTROPY)
        (m->is_exact ? sum_logs : sum_weights)(m, &m->q, count, 1, 0);
    const double sign = of == ENTROPY ? 1 : of == DIVERGENCE ? -1 : 0;
    const double mass =
        (m->is_exact ? sum_logs : sum_weights)(m, w, count, sign, is_new ? node : 0);
    for (int64_t i = 0; i < count; i++) {
        m->shares[i] = m->shares[i] == 0 ? 0 : m->shares[i] / mass;
        if (of != NO_MEAN) { /* a term without weight may have any value */
            const double earlier = m->means[terms[i].from] + m->means[terms[i].second_from];
            m->term_means[i] = m->shares[i] == 0 ? 0 : m->term_means[i] + earlier;
        }
    }
    return count;
}

int64_t dio_share_out(const path_memory *m, int64_t node) {
    return visit_node(m, &m->p, NO_MEAN, node, false);
}

static double mean_of_terms(const path_memory *m, int64_t count, double less) {
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += m->shares[i] * (m->term_means[i] - less);
    return mean;
}

/* Returns a checksum of the exponents, which are +inf for the largest finite scores too. */
static double weigh_slots(const path_memory *m, const path_weights *w) {
    double checksum = 0;
    for (int64_t slot = 0; slot < m->size.slots; slot++)
        checksum += (w->slots[slot] = weight_of_score(w->logs.scores[slot])).exponent * 0x1p-64;
    w->nodes[0] = (path_weight){1};
    return checksum;
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    (void)count;
    path_memory *m = memory;
    path_weights *w = others ? &m->q : &m->p;
    const totals scores =
        dio_begin_path_pass(m, item, others ? item->others : item->scores, &w->logs);
    const double checksum = m->is_exact ? scores.log_partition : weigh_slots(m, w);
    if (of == OF_QUANTITY)
        dio_load_slots(m, item->others, m->values);
    if (of != NO_MEAN)
        m->means[0] = 0;
    const int64_t goal = m->size.nodes - 1;
    for (int64_t node = 1; node <= goal; node++) {
        const int64_t terms = visit_node(m, w, of, node, true);
        if (of != NO_MEAN)
            m->means[node] = mean_of_terms(m, terms, 0);
    }
    if (m->is_exact)
        copy_goal(m, &w->logs);
    *found = m->is_exact ? (totals){long_value(&m->total)}
                         : log_of_weight(w->nodes[goal].exponent, w->nodes[goal].mantissa);
    found->mean = of == NO_MEAN || (of >= ENTROPY && m->means[goal] < 0) ? 0 : m->means[goal];
    found->peak = scores.peak;
    if (!(checksum <= DBL_MAX))
        *found = (totals){checksum, NAN};
}

static const long_sum *exact_total(const void *memory) {
    return &((const path_memory *)memory)->total;
}

/* Adds `x` to an array at a term's `first` node or slot, and at its `second` if it has one. */
static inline void add_to_both(double *array, int64_t first, int64_t second, double x) {
    array[first] += x;
    if (second)
        array[second] += x;
}

/* Passes a node's marginal and covariance down. Returns the variance that its choice adds. */
static double pass_down(const path_memory *m, expectation of, int64_t node) {
    const int64_t count = visit_node(m, &m->p, of, node, false);
    const double drift = of == NO_MEAN ? 0 : mean_of_terms(m, count, m->means[node]);
    double variance = 0;
    for (int64_t i = 0; i < count; i++) {
        const path_term t = m->terms[i];
        const double passed = m->shares[i] * m->marginals[node];
        add_to_both(m->marginals, t.from, t.second_from, passed);
        if (of == NO_MEAN) {
            add_to_both(m->results, t.slot, t.second_slot, passed);
        } else if (passed != 0) {
            const double excess = (m->term_means[i] - m->means[node]) - drift;
            const double covariance = m->shares[i] * m->covariances[node] + passed * excess;
            add_to_both(m->covariances, t.from, t.second_from, covariance);
            add_to_both(m->results, t.slot, t.second_slot, covariance);
            variance += passed * excess * excess;
        }
    }
    return variance;
}

static void outside(void *memory, const model_item *item, const double *weight, expectation of,
                    double *variances) {
    const path_memory *m = memory;
    const size_t node_bytes = (size_t)m->size.nodes * sizeof(double);
    memset(m->results, 0, (size_t)m->size.slots * sizeof(double));
    memset(m->marginals, 0, node_bytes);
    if (of != NO_MEAN)
        memset(m->covariances, 0, node_bytes);
    m->marginals[m->size.nodes - 1] = 1;
    double variance = 0;
    for (int64_t node = m->size.nodes - 1; node > 0; node--)
        variance += m->marginals[node] == 0 ? 0 : pass_down(m, of, node);
    if (of == OF_QUANTITY)
        *variances = variance;
    const int32_t dtype = dtype_of(item);
    for (int64_t slot = 1; slot < m->size.slots; slot++) {
        const part p = m->grammar->locate(&m->graph, slot);
        void *to = p.tensor == PADDING ? NULL : score_address(item->outputs, dtype, p);
        /* Only a shared score counts more than once, and rounding must not suggest one. */
        const double own = m->results[slot];
        const bool is_rounded_up = of == NO_MEAN && own > 1 && own < 1 + 0x1p-40;
        if (to)
            store_real(to, dtype, load_real(to, dtype) + *weight * (is_rounded_up ? 1 : own));
    }
}

const model_passes dio_path_passes = {
    .lay_out = lay_out,
    .inside = inside,
    .exact_total = exact_total,
    .outside = outside,
    .maximise = dio_path_maximise,
    .sample = dio_path_sample,
    .rank = dio_path_rank,
    .in_float64 = true,
};
