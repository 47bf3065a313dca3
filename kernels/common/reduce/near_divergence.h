/* The KL divergence of logits, with its digits kept where p is near q. As in log_domain.h, w and u
 * are the logits of p and q, d and d(u) the same less their maxima, and e = exp(d).
 *
 * With the *gap* t = d(u) - d, KL = log E[exp t] - E[t] under p. Where p is near q, both terms are
 * of the order of t and their difference of t^2, so subtracting them leaves only noise. With the
 * remainders of the two Taylor series,
 *
 *     g(t) = exp(t) - 1 - t,    h(x) = x - log(1 + x),    KL = E[g(t)] - h(E[t] + E[g(t)]),
 *
 * in which all that cancels is of the second order. The divergence of a block is a field of its
 * state, and two blocks merge by the chain rule of KL.
 */
#pragma once

#include "preconditions.h"
#include "reduce/log_domain_finish.h"
#include "reduce/log_domain_merge.h"

enum {
    DIVERGENCE = TERM + 1, /* TERM's low part is free once a block is absorbed */
    /* While near_step() runs: */
    GAP_SUM = TERM,
    REMAINDER_SUM = TERM + 2,
    OTHER_PEAK = CENTRE,
};

/* The series hold while t, E[t] and E[g(t)] are at most this large. h is log_shortfall(), which
 * holds for the sum of the last two. */
#define NEAR_REACH ((real)0.125)

/* Below this divergence, the few epsilons of error in plain_divergence() would be over about 0.5%
 * of the result in float32. The fold then takes the block again, by near_step(). */
#define SMALL_DIVERGENCE BY_PRECISION(0x1p-14F, 0x1p-26)

/* g(t), by Taylor's series to t^LAST. For |t| <= NEAR_REACH, the first term left out is 2 |t|^(LAST
 * - 1) / (LAST + 1)! of the leading one: under 7e-7 in float32, and 4e-18 in float64. */
INLINE vec exp_remainder_of(vec t) {
    enum { LAST = BY_PRECISION(5, 11) };
    double factorial = 1;
    UNROLL
    for (int n = 2; n <= LAST; n++)
        factorial *= n;
    vec sum = vec_splat((real)(1 / factorial));
    UNROLL
    for (int n = LAST; n > 2; n--)
        sum = vec_fma(sum, t, vec_splat((real)(1 / (factorial /= n))));
    return sum * (t * t);
}

INLINE mask is_within_reach(vec x) { return vec_le(vec_abs(x), vec_splat(NEAR_REACH)); }

/* KL from gap = E[t] and remainder = E[g(t)], both of which have to be within NEAR_REACH. */
INLINE vec near_divergence(vec gap, vec remainder) {
    return vec_max(vec_zero(), remainder - log_shortfall(gap + remainder));
}

/* Sums e, e t and e g(t). Where |t| is beyond NEAR_REACH, e g(t) = exp(d(u)) - e - e t. */
INLINE void near_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    prefetch_input(at, 1);
    const vec w = fetch_input(at, 0, -REAL_INF), u = fetch_input(at, 1, -REAL_INF);
    const vec w_shift = shift_of(state[PEAK]), u_shift = shift_of(state[OTHER_PEAK]);
    const vec own = u - w, common = u_shift - w_shift;
    vec t = own - common;
    /* Where the rows differ by a large constant, as logits and log-probabilities do, `own` and
     * `common` both round, so their errors are added back. */
    const mask is_offset = mask_not(is_within_reach(common));
    if (mask_any(is_offset))
        t += vec_keep(is_offset,
                      difference_error(u, w, own) - difference_error(u_shift, w_shift, common));
    const mask near = is_within_reach(t);
    const vec e = exp_finish(begun.exp), kept = vec_keep(near, t), d_u = u - u_shift;
    sums[0] += e;
    sums[1] = vec_fma(e, kept, sums[1]);
    sums[2] = vec_fma(e, exp_remainder_of(kept), sums[2]);
    const mask far =
        mask_and(mask_not(near), vec_not_le(vec_max(begun.d, d_u), vec_splat(EXP_FLOOR)));
    if (UNLIKELY(mask_any(far))) {
        const vec weighted_gap = vec_keep(far, times(e, d_u - begun.d));
        sums[1] += weighted_gap;
        sums[2] += vec_keep(far, vec_exp(d_u) - e) - weighted_gap;
    }
}

/* Turns the sums of near_step() into the state of log_domain.h. Returns the lanes in which E[t] and
 * E[g(t)] are within NEAR_REACH, so that the state is valid. */
INLINE mask conclude_near(vec *s) {
    const vec mass = sum_value(s + MASS), gaps = sum_value(s + GAP_SUM);
    const vec remainders = sum_value(s + REMAINDER_SUM), reach = mass * NEAR_REACH;
    const vec gap = gaps / mass_or_one(s);
    s[TERM] = -gap; /* E[d - d(u)] */
    s[DIVERGENCE] = near_divergence(gap, remainders / mass_or_one(s));
    s[Q + PEAK] = s[OTHER_PEAK];
    s[Q + MASS] = s[MASS];
    s[Q + MASS + 1] = s[MASS + 1];
    sum_add(s + Q + MASS, gaps + remainders);
    s[CENTRE] = vec_zero();
    return mask_and(vec_le(vec_abs(gaps), reach), vec_le(remainders, reach));
}

/* Guesses whether p is near q, from up to 16 positions of a line. The guess decides only which
 * formula is tried first. */
static bool looks_near(const tile *t, int64_t line) {
    enum { SAMPLES = 16 };
    const series w = line_of(t->in[0], line), u = line_of(t->in[1], line);
    real first = 0;
    int found = 0;
    for (int64_t i = 0; i < t->length; i += t->length / SAMPLES + 1) {
        const real score = ((const real *)w.data)[i * w.stride];
        const real gap = ((const real *)u.data)[i * u.stride] - score;
        if (!(score > -0x1p13F)) /* a masked score says nothing */
            continue;
        first = found++ ? first : gap;
        if (!(gap - first <= NEAR_REACH / 2 && first - gap <= NEAR_REACH / 2))
            return false;
    }
    return found > 1;
}

/* KL by the formula of log_domain_finish.h, kept at 0 or above. */
INLINE vec plain_divergence(const vec *s) { return vec_max(vec_zero(), pair_result(true, s)); }

/* log(sum of exp u / sum of exp w) over the block `a`, less the same over the block `b`. */
INLINE vec log_ratio_gap(const vec *a, const vec *b) {
    const vec of_a = a[Q + PEAK] - a[PEAK], of_b = b[Q + PEAK] - b[PEAK];
    const vec errors =
        difference_error(a[Q + PEAK], a[PEAK], of_a) - difference_error(b[Q + PEAK], b[PEAK], of_b);
    return (of_a - of_b) + (errors + ((a[DIVERGENCE] - a[TERM]) - (b[DIVERGENCE] - b[TERM])));
}

/* The chain rule, where the shares are each block's part of the total mass:
 *
 *     KL = sum of (share in p) KL(block) + KL(shares in p || shares in q)
 *
 * The last term is the divergence of a line of two entries, of which the heavier is given the gap
 * 0. Beyond NEAR_REACH, the plain formula is taken instead.
 */
static void merge_logit_kl(void *earlier, const void *later, int64_t lines) {
    assert(can_merge(earlier, later, lines));
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += MEAN_FIELDS, b += MEAN_FIELDS) {
        const vec a_over_b = log_ratio_gap(a, b);
        const joined p = join(a, b), q = join(a + Q, b + Q);
        merge_terms(p, a, b, p.drop[0] - q.drop[0], p.drop[1] - q.drop[1]);

        const vec t = heavier(p, -a_over_b, a_over_b), light = heavier(p, p.share[1], p.share[0]);
        /* light * exp(t), from the shares, since exp(t) alone may overflow */
        const vec tilted = heavier(p, p.share[0], p.share[1]) *
                           heavier(p, q.share[1] / q.share[0], q.share[0] / q.share[1]);
        const vec gap = times(light, t);
        const vec remainder =
            vec_select(is_within_reach(t), light * exp_remainder_of(t), (tilted - light) - gap);
        const vec chained = mix(p, a[DIVERGENCE], b[DIVERGENCE]) + near_divergence(gap, remainder);
        const vec plain = plain_divergence(a);
        const mask holds = mask_and(mask_and(is_within_reach(gap), is_within_reach(remainder)),
                                    mask_and(is_within_reach(chained), is_within_reach(plain)));
        a[DIVERGENCE] = vec_select(holds, chained, plain);
    }
}

static void finish_logit_kl(const void *state, int64_t lines, const results *to) {
    assert(is_state(state, lines));
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += MEAN_FIELDS)
        store_result(to, 2, line, lines, s[DIVERGENCE]);
}
