/* The outside pass, as the backward pass of inside.c. The goal has the marginal 1, and each cell
 * passes its marginal down to both operands of each of its terms:
 *
 *     P(term)          = m_a m_b 2^(e_a + e_b - top) / mass
 *     marginal of a, b += P(term) * marginal of the cell
 *
 * m and e are the mantissas and exponents of the operands, and the cell's terms add up to mass *
 * 2^top. chart.h defines those, and plain weights and staging.
 *
 * A *quantity* is a number that adds up over a structure's parts; means.h has its mean, and each
 * cell's centre. A cell's covariance is that between the quantity and the cell's being used. It is
 * the derivative of the marginal along the quantity, and the gradient of the mean at the cell's
 * score.
 */
#include "preconditions.h"
#include "structures/means.h"

#include <string.h>

/* A chain's marginals are normalised again at every so many rows, and at each step of one term,
 * whose marginal is the sum of a whole row. */
enum { NORMALISED_ROWS = 32 };

typedef struct outside_pass {
    chart *c;
    const model_item *items;
    const double *weights;
    averaging means;
    bool has_covariances;
    int64_t pending; /* plain steps that are not yet in the matrix's marginals */
    double *variances;
} outside_pass;

INLINE void add_at(real *field, int64_t at, vec v) {
    vec_store(field + at, vec_load(field + at) + v);
}

INLINE void add_to_both(real *field, terms_at t, vec v) {
    add_at(field, t.a, v);
    add_at(field, t.b, v);
}

INLINE void add_product_to_both(real *field, terms_at t, vec x, vec y) {
    vec_store(field + t.a, vec_fma(x, y, vec_load(field + t.a)));
    vec_store(field + t.b, vec_fma(x, y, vec_load(field + t.b)));
}

/* Passes down the marginals of the vector of cells from lane `i` on. */
static void pass_down(const chart *c, const rule *r, int64_t row, int64_t i) {
    const inside_weights w = c->p;
    real *marginals = c->marginals;
    const vec marginal = load_of_cell(r, marginals + row_at(c, row) + i);
    const mask reached = vec_nonzero(marginal); /* the operands of spare lanes may be anything */
    if (!mask_any(reached))
        return;
    const int64_t sums = sums_at(c, row) + i;
    const vec top = vec_load(w.tops + sums);
    const vec share = vec_keep(reached, marginal / vec_load(w.masses + sums));
    terms_at t = locate_terms(c, r, i);
    for (int64_t k = 0; k < t.count; k++, next_term(&t)) {
        const vec weight = scaled(term_mantissa(&w, t), both(w.exponents, t) - top);
        add_product_to_both(marginals, t, vec_keep(reached, weight), share);
    }
}

/* The same bits in fewer operations, for two vectors of PAIRS without spare lanes. Returns false,
 * with nothing done, unless their tops are moderate. */
INLINE bool pass_down_two(const chart *c, terms_at t, const real *own, int64_t sums) {
    const inside_weights w = c->p;
    real *marginals = c->marginals;
    vec tops[2], shares[2];
    UNROLL
    for (int v = 0; v < 2; v++) {
        tops[v] = vec_load(w.tops + sums + v * LANES);
        shares[v] = vec_load(own + v * LANES) / vec_load(w.masses + sums + v * LANES);
    }
    if (!mask_all(mask_and(adds_exactly(tops[0]), adds_exactly(tops[1]))))
        return false;
    for (int64_t k = 0; k < t.count; k++, next_term(&t)) {
        UNROLL
        for (int v = 0; v < 2; v++) {
            const terms_at at = moved_on(t, v * LANES);
            const vec weight = scaled_from(term_mantissa(&w, at), both(w.exponents, at), tops[v]);
            add_product_to_both(marginals, at, weight, shares[v]);
        }
    }
    return true;
}

static void outside_marginals(const chart *c, const rule *r, int64_t row) {
    const real *own = c->marginals + row_at(c, row);
    const int64_t sums = sums_at(c, row), count = r->terms ? r->count : 0;
    if (passes_on(r)) {
        real *a = c->marginals + cell_at(c, r->a.first);
        for (int64_t i = 0; i < count; i += LANES)
            add_at(a, i, vec_load(own + i));
        return;
    }
    const terms_at first = count ? locate_terms(c, r, 0) : (terms_at){0};
    for (int64_t i = 0; i < count; i += LANES) {
        if (goes_by_cells(r) && i + 2 * LANES <= count &&
            pass_down_two(c, moved_on(first, i), own + i, sums + i))
            i += LANES;
        else
            pass_down(c, r, row, i);
    }
}

/* Passes a row's marginals and covariances down, and returns the variance that the choices among
 * its terms add. With excess = the mean given a term - the cell's centre:
 *
 *     covariance of a, b += P(term) (covariance + marginal * excess)
 *     variance           += P(term) marginal * excess^2
 *
 * The excesses have to average to 0, or the rounding of each cell's centre would pass down as a
 * covariance, and add up along a chain. So a first loop finds their average, the `drift`, and the
 * second subtracts it.
 */
INLINE vec outside_covariances(expectation of, const averaging *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    const inside_weights w = c->p;
    real *marginals = c->marginals, *covariances = c->covariances;
    vec *weights = c->term_values[0], *excesses = c->term_values[1];
    const int64_t at = row_at(c, row), sums = sums_at(c, row);
    vec variance = vec_zero();
    for (int64_t i = 0; i < r->count && r->terms > 0; i += LANES) {
        const vec marginal = load_of_cell(r, marginals + at + i),
                  mass = vec_load(w.masses + sums + i);
        const mask reached = vec_nonzero(marginal);
        if (!mask_any(reached))
            continue;
        const vec top = vec_load(w.tops + sums + i), centre = vec_load(c->centres + sums + i);
        const vec q_top = of == CROSS_ENTROPY ? vec_load(s->q->tops + sums + i) : top;
        const terms_at first = locate_terms(c, r, i);
        const int64_t terms = first.count;
        vec drift = vec_zero();
        terms_at t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t)) {
            const vec exponent = both(w.exponents, t) - top;
            const vec weight = weights[k] = scaled(term_mantissa(&w, t), exponent);
            excesses[k] =
                vec_keep_unless_zero(weight, term_mean(of, s, t, exponent, q_top) - centre);
            drift = vec_fma(weight, excesses[k], drift);
        }
        drift = sum_of_cell(r, drift) / mass;
        const vec share = marginal / mass,
                  covariance = load_of_cell(r, covariances + at + i) / mass;
        t = first;
        for (int64_t k = 0; k < terms; k++, next_term(&t)) {
            const vec passed = vec_keep(reached, weights[k] * share);
            const mask live = vec_nonzero(passed);
            const vec excess = vec_keep(live, excesses[k] - drift), gained = passed * excess;
            add_to_both(marginals, t, passed);
            add_to_both(covariances, t, vec_keep(live, vec_fma(weights[k], covariance, gained)));
            variance = vec_fma(gained, excess, variance);
        }
    }
    return variance;
}

static void add_variances(const outside_pass *s, vec variance) {
    for (int member = 0; member < s->c->bundled; member++)
        s->variances[member] += vec_sum_lanes(of_member(s->c, variance, member));
}

static void outside_rule(outside_pass *s, const rule *r, int64_t row) {
    switch (s->means.of) {
    case NO_MEAN: outside_marginals(s->c, r, row); break;
    case OF_QUANTITY: add_variances(s, outside_covariances(OF_QUANTITY, &s->means, r, row)); break;
    case ENTROPY: outside_covariances(ENTROPY, &s->means, r, row); break;
    default: outside_covariances(CROSS_ENTROPY, &s->means, r, row); /* and the divergence */
    }
}

static void clear(const outside_pass *s, int64_t at, int64_t count) {
    memset(s->c->marginals + at, 0, (size_t)count * sizeof(real));
    if (s->has_covariances)
        memset(s->c->covariances + at, 0, (size_t)count * sizeof(real));
}

/* Clamps marginals to `most`, the number of times that their part can occur. Rounding can lift that
 * of a certain part just above it. */
INLINE void cap_marginals(real *marginals, int64_t count, real most) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(marginals + i, vec_min(vec_splat(most), vec_load(marginals + i)));
}

/* Scales the marginals of a STEP's a, one token's tags, to add up to 1. Steps that round alike
 * would let that sum drift with the length. */
static void normalise_marginals(const chart *c, const rule *r) {
    real *marginals = c->marginals + cell_at(c, r->a.first);
    vec total = vec_zero();
    for (int64_t k = 0; k < r->terms; k += LANES)
        total += vec_keep(lanes_below(r->terms, k), vec_load(marginals + k));
    const real sum = vec_sum_lanes(total);
    for (int64_t k = 0; k < r->terms && sum > 0; k += LANES)
        vec_store(marginals + k, vec_load(marginals + k) / sum);
}

INLINE const real *results_of(const outside_pass *s) {
    return s->has_covariances ? s->c->covariances : s->c->marginals;
}

/* Adds a row's marginals or covariances to the outputs at its scores. */
static void add_row(const outside_pass *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    const plane to = plane_of(s->items->outputs, &r->scores);
    const real *from = results_of(s) + row_at(c, row);
    const int64_t lanes = (int64_t)1 << c->shift, first = r->forbids_first;
    if (!s->has_covariances)
        cap_marginals(c->marginals + row_at(c, row), r->count, 1);
    if (to.data && to.step == 1 && lanes == 1 && !first) {
        for (int64_t i = 0; i < r->count; i += LANES)
            add_run((real *)to.data + i, 1, r->count - i, (real)*s->weights, vec_load(from + i));
        return;
    }
    const int tensor = r->scores.first.tensor;
    for (int member = 0; member < c->bundled && to.data; member++) {
        const int64_t count = s->weights[member] == 0 ? 0 : cells_of(c, s->items, member, r);
        const real weight = (real)s->weights[member];
        real *own = same_place(to, s->items->outputs + tensor, s->items[member].outputs + tensor);
        UNROLL_BY(2)
        for (int64_t i = first; i < count; i++)
            add_one(own + i * to.step, weight, from[i * lanes + member]);
    }
}

/* Adds the pending plain steps to the shared matrix's marginals, as one matrix product:
 *
 *     marginal[k][i] += matrix[k][i] * sum over the steps of weights[k] * shares[i]
 */
static void add_pending_steps(const chart *c, const rule *r, int64_t steps) {
    enum { HEIGHT = LANES < 8 ? LANES : 8 };
    const int64_t pitch = c->pitch;
    for (int64_t k = 0; k < r->terms; k += HEIGHT) {
        for (int64_t i = 0; i < r->count; i += LANES) {
            const real *weights = c->pending_weights + k, *shares = c->pending_shares + i;
            vec sums[HEIGHT] = {0};
            for (int64_t step = 0; step < steps; step++, weights += pitch, shares += pitch) {
                UNROLL
                for (int j = 0; j < HEIGHT; j++)
                    sums[j] = vec_fma(vec_splat(weights[j]), vec_load(shares), sums[j]);
            }
            UNROLL
            for (int j = 0; j < HEIGHT; j++) {
                const int64_t at = (k + j) * pitch + i;
                add_at(c->marginals, at, sums[j] * vec_load(c->p.matrix + at));
            }
        }
    }
}

static void add_matrix(const chart *c, const rule *r, plane to, const real *field, real weight) {
    if (c->pattern.is_used) {
        EXPORTED(scatter_entries)(c, to, r->count, field, weight);
    } else if (to.line_stride == 1 && to.step != 1) {
        for (int64_t i = 0; i < r->count; i += LANES) {
            for (int64_t k = 0; k < r->terms; k += LANES) {
                vec transposed[LANES];
                vec_load_transposed(field + k * c->pitch + i, c->pitch, transposed);
                for (int64_t j = 0; j < least(r->count - i, LANES); j++)
                    add_run((real *)to.data + (i + j) * to.step + k, 1, r->terms - k, weight,
                            transposed[j]);
            }
        }
    } else {
        for (int64_t k = 0; k < r->terms; k++) {
            for (int64_t i = 0; i < r->count; i += LANES)
                add_run((real *)to.data + k * to.line_stride + i * to.step, to.step, r->count - i,
                        weight, vec_load(field + k * c->pitch + i));
        }
    }
}

/* Adds the staged matrix's marginals or covariances, from `steps` rules, to its output, and clears
 * them. They lie at the start of each field. */
static void flush_matrix(outside_pass *s, const rule *r, int64_t steps) {
    const chart *c = s->c;
    const plane to = plane_of(s->items->outputs, &r->matrix);
    const int64_t end = area_of(c, r).end;
    if (to.data && s->pending)
        add_pending_steps(c, r, s->pending);
    s->pending = 0;
    if (to.data && !s->has_covariances)
        cap_marginals(c->marginals, end, (real)steps);
    const real weight = (real)*s->weights, most = s->has_covariances ? REAL_INF : 1;
    if (c->pattern.labels)
        EXPORTED(scatter_arcs)(c, s->items, to, results_of(s), weight, most);
    else if (to.data && r->forbids_first) /* whose scores are padding */
        add_matrix(c, &(rule){.count = r->count - 1, r->terms},
                   (plane){(real *)to.data + to.step, to.line_stride, to.step}, results_of(s) + 1,
                   weight);
    else if (to.data)
        add_matrix(c, r, to, results_of(s), weight);
    clear(s, 0, end);
}

/* The marginals of a STEP's a, by a real product of plain weights:
 *
 *     shares[i]        = marginal of cell i / its mass
 *     marginal of a[k] = weights[k] * sum over i of matrix[k][i] * shares[i]
 *
 * The weights and the shares are kept for add_pending_steps().
 */
static void outside_plain_step(outside_pass *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    const int64_t at = row_at(c, row), to = cell_at(c, r->a.first);
    real *weights = c->pending_weights + s->pending * c->pitch;
    real *shares = c->pending_shares + s->pending++ * c->pitch;
    for (int64_t i = 0; i < r->count; i += LANES)
        vec_store(shares + i, vec_load(c->marginals + at + i) *
                                  inverse_of_plain(vec_load(c->p.masses + sums_at(c, row) + i)));
    EXPORTED(times_matrix)
    (shares, 1, c->p.transposed, c->pitch, r->count, r->terms, c->marginals + to);
    for (int64_t k = 0; k < r->terms; k += LANES) {
        const vec weight = plain_weight(&c->p, to + k, c->p.shifts[row]);
        vec_store(weights + k, weight);
        vec_store(c->marginals + to + k, weight * vec_load(c->marginals + to + k));
    }
}

/* Sums the staged a of a STEP into its own cells. */
static void sum_staged_cells(const chart *c, const rule *r, real *field) {
    real *to = field + cell_at(c, r->a.first);
    if (c->pattern.is_used) {
        EXPORTED(scatter_cells)(c, to, field);
        return;
    }
    for (int64_t k = 0; k < r->terms; k++)
        to[k] = vec_sum_lanes(vec_load(field + c->splats + k * LANES));
}

static void outside_step(outside_pass *s, const rule *r, int64_t row) {
    const chart *c = s->c;
    if (c->p.plain[row] && !s->has_covariances) {
        outside_plain_step(s, r, row);
        return;
    }
    stage_step(&s->means, r, row);
    if (c->pattern.is_used)
        clear(s, c->pattern.entries, c->pattern.entries);
    else
        clear(s, c->splats, r->terms * LANES);
    outside_rule(s, r, row);
    sum_staged_cells(c, r, c->marginals);
    if (s->has_covariances)
        sum_staged_cells(c, r, c->covariances);
}

static void outside_triples(outside_pass *s, const rule *r, int64_t row) {
    EXPORTED(stage_triples)(&s->means, s->items->scores, r);
    prefetch_matrix(s->items->outputs, r, -1);
    outside_rule(s, r, row);
    EXPORTED(blend_cells)(s->c, r, INTO_CELLS, s->c->marginals);
    if (s->has_covariances)
        EXPORTED(blend_cells)(s->c, r, INTO_CELLS, s->c->covariances);
}

void EXPORTED(outside)(void *memory, const model_item *items, const double *weights, expectation of,
                       double *variances) {
    chart *c = memory;
    assert(c->marginals && (of == NO_MEAN || (c->means && c->covariances)));
    assert(c->pitch == pitch_for(items->width << c->shift));
    outside_pass s = {c,
                      items,
                      weights,
                      begin_averaging(c, items, &c->p, of),
                      of != NO_MEAN,
                      .variances = variances};
    clear(&s, 0, c->pattern.is_used ? c->pattern.entries : c->origin);
    clear(&s, c->origin, items->rows * c->pitch + LANES);
    for (int member = 0; member < c->bundled; member++) {
        c->marginals[goal_of(c, items, member)] = (real)(weights[member] != 0);
        if (of == OF_QUANTITY)
            variances[member] = 0;
    }
    int64_t steps = 0;
    rule r, unflushed;
    for (int64_t row = items->rows - 1; row > 0; row--) {
        describe_row(c, items, row, &r);
        if (r.scores.by_lane)
            add_row(&s, &r, row);
        if (!has_matrix(&r)) {
            outside_rule(&s, &r, row);
            continue;
        }
        /* A shared matrix is still staged from the inside pass. */
        if (!items->shares_matrix && r.form != TRIPLES) {
            EXPORTED(stage_weights)(c, &c->p, items, items->scores, &r);
            if (s.has_covariances)
                stage_means(&s.means, &r);
        }
        if (r.form == STEP)
            outside_step(&s, &r, row);
        else if (r.form == TRIPLES)
            outside_triples(&s, &r, row);
        else
            outside_rule(&s, &r, row);
        if (r.form == STEP && (r.terms == 1 || row % NORMALISED_ROWS == 0))
            normalise_marginals(c, &r);
        if (steps++ == 0)
            unflushed = r;
        if (!items->shares_matrix || steps == PENDING_STEPS) {
            flush_matrix(&s, &unflushed, steps);
            steps = 0;
        }
    }
    if (steps > 0)
        flush_matrix(&s, &unflushed, steps);
}
