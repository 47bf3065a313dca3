/* The state of the log-domain semirings, and the weights that follow from it. For the scores w of a
 * line or a block:
 *
 *     peak   = max w
 *     d      = w - peak        the shifted score
 *     e      = exp(d)          the weight
 *     mass   = sum of e        so logsumexp(w) = peak + log(mass)
 *     p      = e / mass        softmax(w)
 *
 * Cross-entropy and KL have second scores u, with their own d(u) and the distribution q. An element
 * may also *carry* a value that is averaged under p: h, or for variance a mean m and a variance v.
 * Nothing is ever derived from w - logsumexp(w), which has no digits left at large scores.
 */
#pragma once

#include "math/log.h"
#include "reduce/walk.h"

#ifdef HAS_LOOKUP
#include "math/table_exp.h"
enum { HAS_TABLE_EXP = true };
#else
enum { HAS_TABLE_EXP = false };
#endif

/* The fields of a state. The log semiring has LOG_FIELDS, and the others MEAN_FIELDS. A compensated
 * sum takes two fields: see sum_add(). */
enum {
    PEAK,
    MASS,
    DISTRIBUTION_FIELDS = MASS + 2,

    /* Log only: the weights that the fold kept are this multiple of e. */
    UNIT = DISTRIBUTION_FIELDS,
    LOG_FIELDS,

    /* The mean under p of a term. With the logs of the masses, which finish() adds, it is the last
     * component of the result.
     *
     *     entropy         h - d
     *     cross-entropy   h - d(u)
     *     KL              h + d - d(u)
     *     variance        v + (m - M)^2, where M is the mean of m
     */
    TERM = DISTRIBUTION_FIELDS,

    /* Variance only: M = pivot + offset. In two parts, M keeps the digits of m - M. */
    OFFSET = TERM + 2,
    PIVOT = OFFSET + 2,

    /* Cross-entropy and KL only: the peak and the mass of u are at Q + PEAK and Q + MASS. */
    Q = TERM + 2,

    /* For a backward pass, a value that is subtracted from each h or v before the sum, so that the
     * gradient keeps the digits of h - E[h]. Otherwise 0. */
    CENTRE = Q + DISTRIBUTION_FIELDS,
    MEAN_FIELDS,
};
_Static_assert((int)MEAN_FIELDS <= MAX_FIELDS && PIVOT < CENTRE, "the fields fit");

/* A vector whose lanes share out the maxima of a row. It may miss a NaN. */
INLINE vec find_lane_peaks(const real *x, int64_t length) {
    enum { CHAINS = 4, SPAN = CHAINS * LANES };
    if (length == 0)
        return vec_splat(-REAL_INF);
    /* The last vector may overlap the others. */
    vec last = vec_load_upto(x + length - least(length, LANES), length, vec_splat(-REAL_INF));
    vec peaks[CHAINS] = {last, last, last, last};
    int64_t i = 0;
    for (; i + SPAN <= length; i += SPAN) {
        UNROLL
        for (int64_t j = 0; j < CHAINS; j++)
            peaks[j] = vec_max(peaks[j], vec_load(x + i + j * LANES));
    }
    for (; i + LANES < length; i += LANES)
        peaks[0] = vec_max(peaks[0], vec_load(x + i));
    return vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3]));
}

static __attribute__((unused)) real find_row_peak(const real *x, int64_t length) {
    return vec_max_lanes(find_lane_peaks(x, length));
}

/* What to subtract from the scores: the peak, but finite if all are -inf, since -inf - -inf is NaN.
 */
INLINE vec shift_of(vec peak) { return vec_max(vec_splat(-REAL_MAX), peak); }

/* score - shift, where inf - inf is 0: scores of +inf share the weight. */
INLINE vec shifted(vec score, vec shift) { return vec_keep(vec_ne(score, shift), score - shift); }

/* d at the cursor, and -inf in unused lanes. Only a vector outside a group can hold +inf. */
INLINE vec fetch_shifted(cursor at, int input, vec shift) {
    const vec score = fetch_input(at, input, -REAL_INF);
    return at.slot == ALONE ? shifted(score, shift) : score - shift;
}

/* Whether d is +0, as it is at the peak. Integers compare on more pipes than floats do. */
INLINE mask is_at_peak(vec d) { return ivec_eq((ivec)d, ivec_splat(0)); }

/* What rounding took from d = a - b, by Knuth's two-sum. */
INLINE vec difference_error(vec a, vec b, vec d) {
    const vec taken = d - a;
    return (a - (d - taken)) - (b + taken);
}

/* The rounding error of d = score - shift, or 0 where d is infinite or so large that the error is 1
 * or more. */
INLINE vec shift_error(vec score, vec shift, vec d) {
    const vec error = difference_error(score, shift, d);
    return vec_keep(vec_lt(vec_abs(error), vec_splat(1)), error);
}

/* Rounding d = score - shift costs the weight exp(d) up to |d| / 2 ULPs. That is nothing beside the
 * mass, but it shows where a small weight multiplies a huge term. So the semirings that carry terms
 * ask for EXACT_SHIFT, which adds the rounding error back inside the exp. */
typedef enum shift_precision { ROUNDED_SHIFT, EXACT_SHIFT } shift_precision;

/* The first half of e = exp(d). d is clamped, so that e * d is 0 and not NaN at a score of -inf. */
INLINE begun_exp begin_weight(shift_precision c, vec score, vec shift, vec d) {
    const begun_exp begun = {exp_clamp(d), exp_reduce(exp_clamp(d))};
    if (c == ROUNDED_SHIFT)
        return begun;
    return (begun_exp){begun.d, {begun.exp.r + shift_error(score, shift, d), begun.exp.scale}};
}

INLINE begun_exp fetch_weight(shift_precision c, cursor at, int input, vec shift) {
    prefetch_input(at, input);
    return begin_weight(c, fetch_input(at, input, -REAL_INF), shift,
                        fetch_shifted(at, input, shift));
}

/* For a backward pass: p at the cursor, from the fold's weights if the tile has them. */
INLINE vec fetch_probability(cursor at, int input, vec shift, vec inverse_mass) {
    const plane kept = at.tile->weights[input];
    return inverse_mass * (kept.data ? fetch(at, kept, 0)
                                     : exp_finish(fetch_weight(EXACT_SHIFT, at, input, shift).exp));
}

/* Whether a backward pass can just scale the fold's weights into its output. That case is usual
 * enough for a loop of its own, without tests. */
INLINE bool overwrites_from_weights(const tile *t) { return t->weights[0].data && !t->accumulate; }

/* The carried h or v at the cursor, less `centre`; or 0 for plain logits, which carry nothing. */
INLINE vec fetch_carried(cursor at, int input, vec centre) {
    return at.tile->in[input].data ? fetch_input(at, input, 0) - centre : vec_zero();
}

/* max(mass, 1). A mass is at least 1, NaN, or 0 if all scores are -inf. Only the 0 changes, so that
 * it is safe to divide by the result or to take its log. */
INLINE vec mass_or_one(const vec *state) { return vec_max(vec_splat(1), sum_value(state + MASS)); }

/* Sets MASS to the number of peaks plus the other weights, and keeps what that sum rounds away. */
INLINE void set_mass(vec *state, vec peaks, vec rest) {
    state[MASS] = peaks + rest;
    state[MASS + 1] = difference_error(peaks, -rest, state[MASS]);
}

/* log(max(mass, 1)). Near 1 the mass's low part holds most of the log. */
INLINE vec log_mass(const vec *state) {
    const vec mass = mass_or_one(state), low = state[MASS + 1] - (mass - state[MASS]);
    const mask is_near_one = mask_and(vec_lt(mass, vec_splat(1.25F)), vec_nonzero(state[MASS]));
    return log_of_normal(mass) + vec_keep(is_near_one, low);
}

/* The functions of logits leave this result absent, and so save a log. */
INLINE void store_logsumexp(const results *to, int component, int64_t line, int64_t lines,
                            const vec *state) {
    if (to->values[component].data)
        store_result(to, component, line, lines, state[PEAK] + log_mass(state));
}

/* The drops and the shares of two blocks: see log_domain_merge.h. */
typedef struct joined {
    vec drop[2], share[2];
} joined;

/* Merges the peak and the mass of `b` into `a`. */
INLINE joined join(vec *a, const vec *b) {
    const vec peak = vec_max(a[PEAK], b[PEAK]);
    joined j = {.drop = {shifted(a[PEAK], peak), shifted(b[PEAK], peak)}};
    const vec scale_a = exp_finish(begin_weight(EXACT_SHIFT, a[PEAK], peak, j.drop[0]).exp);
    const vec scale_b = exp_finish(begin_weight(EXACT_SHIFT, b[PEAK], peak, j.drop[1]).exp);
    const vec high_a = a[MASS] * scale_a, low_a = a[MASS + 1] * scale_a;
    const vec high_b = b[MASS] * scale_b, low_b = b[MASS + 1] * scale_b;
    /* Adding the smaller mass to the larger makes the compensation exact. vec_max() and vec_min()
     * pass on a NaN in their second operand, so the two orders let either side's NaN through. */
    a[PEAK] = peak;
    a[MASS] = vec_max(high_b, high_a);
    a[MASS + 1] = low_a + low_b;
    sum_add(a + MASS, vec_min(high_a, high_b));

    j.share[0] = (high_a + low_a) / mass_or_one(a);
    j.share[1] = (high_b + low_b) / mass_or_one(a);
    return j;
}
