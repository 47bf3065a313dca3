/* The inside and outside passes over paths. Given its node, a term has the probability
 *
 *     share = weight of `from` * weight of the slot / weight of the node
 *
 * and a path's probability is the product of its terms' shares. So a mean is that of `from` plus
 * the term's own value, averaged by the shares, and for a surprisal that value is -log share. The
 * outside pass follows the equations of kernels/common/structures/outside.c. */
#include "structures/types/paths.h"

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    const path_grammar *g = largest->grammar->paths;
    const path_size size = g->measure(&largest->sentence);
    allotment a = {memory, 0};
    path_memory *placed = take(&a, true, 1, sizeof *placed), m = {g};
    m.graph.index = take(&a, true, size.index, sizeof(int64_t));
    m.p.slots = take(&a, uses & FOR_WEIGHTS, size.slots, sizeof(path_weight));
    m.p.nodes = take(&a, uses & FOR_WEIGHTS, size.nodes, sizeof(path_weight));
    m.q.slots = take(&a, uses & FOR_OTHER_WEIGHTS, size.slots, sizeof(path_weight));
    m.q.nodes = take(&a, uses & FOR_OTHER_WEIGHTS, size.nodes, sizeof(path_weight));
    m.values = take(&a, true, size.slots, sizeof(double));
    m.results = take(&a, uses & FOR_MARGINALS, size.slots, sizeof(double));
    m.means = take(&a, uses & FOR_MEANS, size.nodes, sizeof(double));
    m.marginals = take(&a, uses & FOR_MARGINALS, size.nodes, sizeof(double));
    m.covariances = take(&a, uses & FOR_COVARIANCES, size.nodes, sizeof(double));
    m.maxima = take(&a, uses & FOR_MAXIMA, size.nodes, sizeof(double));
    m.terms = take(&a, true, size.most_terms, sizeof(path_term));
    m.shares = take(&a, true, size.most_terms, sizeof(double));
    m.term_means = take(&a, uses & FOR_MEANS, size.most_terms, sizeof(double));
    m.path = take(&a, uses & FOR_TRACES, size.longest, sizeof(path_term));
    m.ranking = allot_ranking(&a, uses & FOR_MAXIMA, k, size.longest);
    if (placed)
        *placed = m;
    return a.used;
}

void dio_begin_path_pass(path_memory *m, const model_item *item) {
    m->graph.sentence = &item->sentence;
    m->size = m->grammar->measure(&item->sentence);
    if (m->grammar->prepare)
        m->grammar->prepare(&m->graph);
}

double dio_load_slots(const path_memory *m, const model_item *item, const score_view *views) {
    double checksum = m->values[0] = 0;
    for (int64_t slot = 1; slot < m->size.slots; slot++) {
        m->values[slot] = load_score(views, dtype_of(item), m->grammar->locate(&m->graph, slot));
        checksum += m->values[slot] * 0x1p-64;
    }
    return checksum;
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

/* The sum of a node's terms is mass * 2^top. */
typedef struct term_sum {
    double mass, top;
} term_sum;

/* Leaves each term's part of the mass in m->shares. */
static term_sum sum_terms(const path_memory *m, const path_weights *w, int64_t count) {
    term_sum sum = {0, -DBL_MAX};
    for (int64_t i = 0; i < count; i++) {
        const double exponent = exponent_of(w, m->terms[i]);
        sum.top = exponent > sum.top ? exponent : sum.top;
    }
    for (int64_t i = 0; i < count; i++) {
        const path_term t = m->terms[i];
        sum.mass += m->shares[i] = w->nodes[t.from].mantissa * w->slots[t.slot].mantissa *
                                   power_of_two(exponent_of(w, t) - sum.top);
    }
    return sum;
}

/* Adds sign * -log share to the mean given each term. */
static void add_surprisals(const path_memory *m, const path_weights *w, int64_t count, term_sum sum,
                           double sign) {
    const double log_mass = log(sum.mass);
    for (int64_t i = 0; i < count; i++) {
        const path_term t = m->terms[i];
        const double own = w->nodes[t.from].log_mantissa + w->slots[t.slot].log_mantissa;
        const double below_top = sum.top - exponent_of(w, t);
        m->term_means[i] +=
            sign * (below_top == INFINITY ? INFINITY : (log_mass - own) + below_top * WIDE_LN2);
    }
}

/* Sets the terms of a node, their shares under `w`, and the means given them. Returns their number.
 */
static int64_t visit_node(const path_memory *m, const path_weights *w, expectation of, int64_t node,
                          term_sum *sum) {
    const int64_t count = m->grammar->describe(&m->graph, node, m->terms);
    for (int64_t i = 0; i < count && of != NO_MEAN; i++)
        m->term_means[i] = of == OF_QUANTITY ? m->values[m->terms[i].slot] : 0;
    if (of > ENTROPY)
        add_surprisals(m, &m->q, count, sum_terms(m, &m->q, count), 1);
    *sum = sum_terms(m, w, count);
    if (of == ENTROPY || of == DIVERGENCE)
        add_surprisals(m, w, count, *sum, of == ENTROPY ? 1 : -1);
    for (int64_t i = 0; i < count; i++) {
        m->shares[i] = m->shares[i] == 0 ? 0 : m->shares[i] / sum->mass;
        if (of != NO_MEAN) /* a term without weight may have any value */
            m->term_means[i] =
                m->shares[i] == 0 ? 0 : m->term_means[i] + m->means[m->terms[i].from];
    }
    return count;
}

int64_t dio_share_out(const path_memory *m, int64_t node) {
    return visit_node(m, &m->p, NO_MEAN, node, &(term_sum){0});
}

static double mean_of_terms(const path_memory *m, int64_t count, double less) {
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += m->shares[i] * (m->term_means[i] - less);
    return mean;
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    (void)count;
    path_memory *m = memory;
    const path_weights *w = others ? &m->q : &m->p;
    dio_begin_path_pass(m, item);
    dio_load_slots(m, item, others ? item->others : item->scores);
    double checksum = 0; /* of the exponents, which are +inf for the largest finite scores too */
    for (int64_t slot = 0; slot < m->size.slots; slot++)
        checksum += (w->slots[slot] = weight_of_score(m->values[slot])).exponent * 0x1p-64;
    if (of == OF_QUANTITY)
        dio_load_slots(m, item, item->others);
    w->nodes[0] = (path_weight){1};
    if (of != NO_MEAN)
        m->means[0] = 0;
    for (int64_t node = 1; node < m->size.nodes; node++) {
        term_sum sum;
        const int64_t terms = visit_node(m, w, of, node, &sum);
        const wide_scalar own = wide_of(sum.mass, sum.top);
        const bool needs_log = others || of >= ENTROPY;
        w->nodes[node] =
            (path_weight){own.mantissa, own.exponent, needs_log ? log(own.mantissa) : 0};
        if (of != NO_MEAN)
            m->means[node] = mean_of_terms(m, terms, 0);
    }
    const int64_t goal = m->size.nodes - 1;
    *found = log_of_weight(w->nodes[goal].exponent, w->nodes[goal].mantissa);
    found->mean = of == NO_MEAN || (of >= ENTROPY && m->means[goal] < 0) ? 0 : m->means[goal];
    if (!(checksum <= DBL_MAX))
        *found = (totals){checksum, NAN};
}

/* Passes a node's marginal and covariance down. Returns the variance that its choice adds. */
static double pass_down(const path_memory *m, expectation of, int64_t node) {
    const int64_t count = visit_node(m, &m->p, of, node, &(term_sum){0});
    const double drift = of == NO_MEAN ? 0 : mean_of_terms(m, count, m->means[node]);
    double variance = 0;
    for (int64_t i = 0; i < count; i++) {
        const path_term t = m->terms[i];
        const double passed = m->shares[i] * m->marginals[node];
        m->marginals[t.from] += passed;
        if (of == NO_MEAN) {
            m->results[t.slot] += passed;
        } else if (passed != 0) {
            const double excess = (m->term_means[i] - m->means[node]) - drift;
            const double covariance = m->shares[i] * m->covariances[node] + passed * excess;
            m->covariances[t.from] += covariance;
            m->results[t.slot] += covariance;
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
        void *to = score_address(item->outputs, dtype, m->grammar->locate(&m->graph, slot));
        if (to)
            store_real(to, dtype, load_real(to, dtype) + *weight * m->results[slot]);
    }
}

const model_passes dio_path_passes = {
    .lay_out = lay_out,
    .inside = inside,
    .outside = outside,
    .maximise = dio_path_maximise,
    .sample = dio_path_sample,
    .rank = dio_path_rank,
    .in_float64 = true,
};
