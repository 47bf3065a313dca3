/* The backward passes of the log-domain semirings that carry a mean, in the notation of
 * log_domain.h.
 *
 * The results are logsumexp(w), with the upstream gradient g_w, and the mean T of a term t under p,
 * with the upstream gradient g_t:
 *
 *     gradient at w                  = p (g_w + g_t (t - T))
 *     gradient at the carried h or v = p g_t
 *
 * The logs of the masses are the same all along a line, and so drop out of t - T.
 */
#include "exported.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

/* The factors of a line. Each semiring has those up to its own _FACTORS. */
enum {
    SHIFT,
    INVERSE_MASS,
    G_W,
    DISTRIBUTION_FACTORS,
    G_TERM = DISTRIBUTION_FACTORS,
    MEAN_TERM,
    TERM_CENTRE,
    ENTROPY_FACTORS,
    Q_FACTORS = ENTROPY_FACTORS, /* SHIFT, INVERSE_MASS and G_W again, for u */
    PAIR_FACTORS = Q_FACTORS + DISTRIBUTION_FACTORS,
    G_MEAN = ENTROPY_FACTORS,
    MEAN_PIVOT,
    MEAN_OFFSET,
    VARIANCE_FACTORS,
};

INLINE void prepare_distribution(const vec *state, vec upstream, vec *f) {
    f[SHIFT] = shift_of(state[PEAK]);
    f[INVERSE_MASS] = 1 / mass_or_one(state);
    f[G_W] = upstream;
}

INLINE void prepare_mean(const vec *s, const results *upstream, int last, int64_t line,
                         int64_t lines, vec *f) {
    prepare_distribution(s, series_load(upstream->values[0], line, lines), f);
    f[G_TERM] = series_load(upstream->values[last], line, lines);
    f[MEAN_TERM] = s[TERM];
    f[TERM_CENTRE] = s[CENTRE];
}

/* p (g_w + g_t (t - T)). The product p g_t comes first, since t may be near the largest real. For
 * an infinite t, t - T is taken as t, which is its limit as t grows. */
INLINE vec score_gradient(const vec *f, vec p, vec term) {
    const mask infinite = vec_eq(vec_abs(term), vec_splat(REAL_INF));
    return times(p, f[G_W]) +
           times(times(p, f[G_TERM]), vec_select(infinite, term, term - f[MEAN_TERM]));
}

INLINE void put_carried(cursor at, int output, vec p, const vec *f) {
    if (at.tile->out[output].data)
        put_output(at, output, times(p, f[G_TERM]));
}

/* Runs `step`, with a loop of its own for the usual gradient of logits: the output is overwritten,
 * the fold kept the weights of all `scores` inputs, and no h is carried. In that loop the compiler
 * can drop the step's tests. */
INLINE void backward_logits(backward_step *step, int fields, int scores, const tile *t,
                            const void *f) {
    if (FAVOURS_SIZE || !overwrites_from_weights(t) || !t->weights[scores - 1].data ||
        t->in[scores].data || t->out[scores].data) {
        write_lines(step, fields, t, f);
        return;
    }
    tile known = *t;
    known.accumulate = false;
    known.in[scores].data = known.out[scores].data = NULL;
    ASSUME(known.weights[0].data && known.weights[scores - 1].data);
    write_lines(step, fields, &known, f);
}

/* Entropy */

static void prepare_entropy(const void *state, int64_t lines, const results *upstream,
                            void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += MEAN_FIELDS, f += ENTROPY_FACTORS)
        prepare_mean(s, upstream, 1, line, lines, f);
}

INLINE void entropy_step(cursor at, const vec *f) {
    const vec p = fetch_probability(at, 0, f[SHIFT], f[INVERSE_MASS]);
    const vec term =
        fetch_carried(at, 1, f[TERM_CENTRE]) - shifted(fetch_input(at, 0, 0), f[SHIFT]);
    put_output(at, 0, score_gradient(f, p, term));
    put_carried(at, 1, p, f);
}

static void apply_entropy(const tile *t, const void *f) {
    assert(can_apply(t, f));
    backward_logits(entropy_step, ENTROPY_FACTORS, 1, t, f);
}

/* Cross-entropy and KL. Through -E[log q], the gradient at u is q g_u + (q - p) g_t. */

static void prepare_pair(const void *state, int64_t lines, const results *upstream, void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += MEAN_FIELDS, f += PAIR_FACTORS) {
        prepare_mean(s, upstream, 2, line, lines, f);
        prepare_distribution(s + Q, series_load(upstream->values[1], line, lines), f + Q_FACTORS);
        /* If all w are -inf, the last component is 0 whatever u is. */
        f[G_TERM] = vec_keep(vec_nonzero(s[MASS]), f[G_TERM]);
        /* A NaN anywhere in u makes every log q NaN. */
        f[Q_FACTORS + SHIFT] =
            vec_select(vec_is_nan(s[Q + MASS]), s[Q + MASS], f[Q_FACTORS + SHIFT]);
    }
}

INLINE void pair_step(bool kl, cursor at, const vec *f) {
    const vec *f_u = f + Q_FACTORS;
    const vec p = fetch_probability(at, 0, f[SHIFT], f[INVERSE_MASS]);
    const vec q = fetch_probability(at, 1, f_u[SHIFT], f_u[INVERSE_MASS]);
    if (at.tile->out[0].data) {
        const vec d = kl ? shifted(fetch_input(at, 0, 0), f[SHIFT]) : vec_zero();
        const vec d_u = shifted(fetch_input(at, 1, 0), f_u[SHIFT]);
        const vec term = fetch_carried(at, 2, f[TERM_CENTRE]) + (d - d_u);
        put_output(at, 0, score_gradient(f, p, term));
    }
    if (at.tile->out[1].data)
        put_output(at, 1, times(q, f_u[G_W]) + times(q - p, f[G_TERM]));
    put_carried(at, 2, p, f);
}

INLINE void cross_entropy_step(cursor at, const vec *f) { pair_step(false, at, f); }
INLINE void kl_step(cursor at, const vec *f) { pair_step(true, at, f); }

static void apply_cross_entropy(const tile *t, const void *f) {
    assert(can_apply(t, f));
    backward_logits(cross_entropy_step, PAIR_FACTORS, 2, t, f);
}

static void apply_kl(const tile *t, const void *f) {
    assert(can_apply(t, f));
    backward_logits(kl_step, PAIR_FACTORS, 2, t, f);
}

/* Variance. The mean M of m is a result too, with the upstream gradient g_M. It adds p g_M (m - M)
 * to the gradient at w, and the gradient at m is p (g_M + 2 g_t (m - M)). */

static void prepare_variance(const void *state, int64_t lines, const results *upstream,
                             void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += MEAN_FIELDS, f += VARIANCE_FACTORS) {
        prepare_mean(s, upstream, 2, line, lines, f);
        f[G_MEAN] = series_load(upstream->values[1], line, lines);
        f[MEAN_PIVOT] = s[PIVOT];
        f[MEAN_OFFSET] = s[OFFSET];
    }
}

INLINE void variance_step(cursor at, const vec *f) {
    const vec p = fetch_probability(at, 0, f[SHIFT], f[INVERSE_MASS]);
    const vec centred = (fetch_input(at, 1, 0) - f[MEAN_PIVOT]) - f[MEAN_OFFSET];
    const vec term = vec_fma(centred, centred, fetch_carried(at, 2, f[TERM_CENTRE]));
    put_output(at, 0, score_gradient(f, p, term) + times(times(p, f[G_MEAN]), centred));
    put_output(at, 1, times(p, f[G_MEAN] + times(f[G_TERM], 2 * centred)));
    put_carried(at, 2, p, f);
}

static void apply_variance(const tile *t, const void *f) {
    assert(can_apply(t, f));
    write_lines(variance_step, VARIANCE_FACTORS, t, f);
}

const log_domain_backward_kernels EXPORTED(log_domain_backward) = {
    .entropy = {prepare_entropy, apply_entropy, .weights = 1},
    .cross_entropy = {prepare_pair, apply_cross_entropy, .weights = 2},
    .kl = {prepare_pair, apply_kl, .weights = 2},
    .variance = {prepare_variance, apply_variance, .weights = 1},
};
