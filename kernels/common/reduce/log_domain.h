/* The state of the log-domain semirings, and the weights that follow from it.
 *
 * With the peak m = max w, each term has the shifted score d = w - m and the weight e = exp(d). The
 * mass is the sum of e, and p = e / mass. Nothing is ever derived from w - logsumexp(w), which has
 * no digits left at large scores.
 */
#pragma once

#include "math/log.h"
#include "reduce/walk.h"

/* The log semiring has the first three fields, and the others have room for all. Sums take two
 * each: see sum_add(). */
enum {
    PEAK,
    MASS,
    LOG_FIELDS = MASS + 2,

    /* The mean under p of what the last component sums, short of the logs of the masses:
     * entropy h - d, cross-entropy h - d(u), KL h + d - d(u), variance v + (m - M)^2. */
    TERM = LOG_FIELDS,

    /* Variance goes on with M = pivot + offset, which keeps the digits of m - M. */
    OFFSET = TERM + 2,
    PIVOT = OFFSET + 2,

    /* Cross-entropy and KL go on with the peak and the mass of u instead. */
    Q = TERM + 2,

    /* Taken off each h or v first, so that a gradient has the digits of h - E[h]; else 0. */
    CENTRE = Q + LOG_FIELDS,
    MEAN_FIELDS,
};
_Static_assert((int)MEAN_FIELDS <= MAX_FIELDS && PIVOT < CENTRE, "the fields fit");

/* It may miss a NaN. */
static __attribute__((unused)) real find_row_peak(const real *x, int64_t length) {
    enum { CHAINS = 4, SPAN = CHAINS * LANES };
    if (length == 0)
        return -REAL_INF;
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
    return vec_max_lanes(vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3])));
}

/* A line of -inf must not be shifted by -inf, which would give NaN. */
INLINE vec shift_of(vec peak) { return vec_max(vec_splat(-REAL_MAX), peak); }

/* score - shift, where inf - inf is 0: scores of +inf share the weight. */
INLINE vec shifted(vec score, vec shift) { return vec_keep(vec_ne(score, shift), score - shift); }

/* -inf in unused lanes. */
INLINE vec fetch_shifted(cursor at, int input, vec shift) {
    const vec score = fetch_input(at, input, -REAL_INF);
    return at.slot == ALONE ? shifted(score, shift) : score - shift;
}

/* What rounding took from d = a - b, by Knuth's two-sum. */
INLINE vec difference_error(vec a, vec b, vec d) {
    const vec taken = d - a;
    return (a - (d - taken)) - (b + taken);
}

/* The same for d = score - shift, but 0 where it is meaningless. */
INLINE vec shift_error(vec score, vec shift, vec d) {
    const vec error = difference_error(score, shift, d);
    return vec_keep(vec_lt(vec_abs(error), vec_splat(1)), error);
}

/* Rounding d costs a weight |d| / 2 ULPs. That is nothing beside the mass, but it shows where a
 * small weight meets a huge term, so the semirings that carry terms ask for EXACT_SHIFT. */
typedef enum care { ROUNDED_SHIFT, EXACT_SHIFT } care;

/* The first half of e, with d clamped so that e * d is 0 at a masked term. */
INLINE head_start begin_weight(care c, vec score, vec shift, vec d) {
    const head_start head = {exp_clamp(d), exp_reduce(exp_clamp(d))};
    if (c == ROUNDED_SHIFT)
        return head;
    return (head_start){head.d, {head.exp.r + shift_error(score, shift, d), head.exp.scale}};
}

INLINE head_start fetch_weight(care c, cursor at, int input, vec shift) {
    prefetch_input(at, input);
    return begin_weight(c, fetch_input(at, input, -REAL_INF), shift,
                        fetch_shifted(at, input, shift));
}

/* For a spread: p, from the weights that the fold left if it did. */
INLINE vec fetch_probability(care c, cursor at, int input, vec shift, vec inverse_mass) {
    const plane kept = at.tile->weights[input];
    return inverse_mass *
           (kept.data ? fetch(at, kept, 0) : exp_finish(fetch_weight(c, at, input, shift).exp));
}

/* The usual case of a spread that only scales the weights, which is worth a loop without tests. */
INLINE bool overwrites_from_weights(const tile *t) { return t->weights[0].data && !t->accumulate; }

/* The h or v of an element, which logits lack. */
INLINE vec fetch_carried(cursor at, int input, vec centre) {
    return at.tile->in[input].data ? fetch_input(at, input, 0) - centre : vec_zero();
}

/* A mass is 0, at least 1, or NaN. Dividing by this, or taking its log, leaves the 0 harmless. */
INLINE vec mass_or_one(const vec *state) { return vec_max(vec_splat(1), sum_value(state + MASS)); }
