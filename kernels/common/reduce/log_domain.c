/* The folds of the entropy, cross-entropy, KL and variance semirings. This file absorbs a
 * block into the state that log_domain.h defines, and uses that file's notation. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/fold_weights.h"
#include "reduce/log_domain_finish.h"
#include "reduce/log_domain_merge.h"
#include "reduce/near_divergence.h"
#include "reduce/stored_row.h"

/* Terms are summed at this scale, so that even MAX_BLOCK terms near the largest real have a finite
 * sum. Terms get that large when u is masked with the lowest float. */
#define TERM_SCALE ((real)0.5 / MAX_BLOCK)

INLINE begun_exp begin_exact(cursor at, const vec *state) {
    return fetch_weight(EXACT_SHIFT, at, 0, shift_of(state[PEAK]));
}

INLINE void logit_entropy_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    const vec e = exp_finish(begun.exp);
    sums[0] += e;
    sums[1] = vec_fma(e, begun.d, sums[1]);
}

INLINE vec keep_weight(cursor at, begun_exp begun) {
    const vec e = exp_finish(begun.exp);
    if (at.tile->weights[0].data)
        put(at, at.tile->weights[0], e);
    return e;
}

/* sums[0] += e and sums[1] += e * term * TERM_SCALE */
INLINE void add_term(cursor at, begun_exp begun, vec term, vec *sums) {
    const vec e = keep_weight(at, begun);
    sums[0] += e;
    sums[1] = add_weighted(sums[1], e, term * TERM_SCALE);
}

/* The mass of u, by the same arithmetic as add_term() uses for w, so that q equals p to the bit
 * when u equals w. */
INLINE void second_mass_step(cursor at, const vec *state, begun_exp begun, vec *mass) {
    *mass += keep_weight(at, begun);
}

INLINE void entropy_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    if (at.tile->in[1].data)
        prefetch_input(at, 1);
    add_term(at, begun, fetch_carried(at, 1, state[CENTRE]) - begun.d, sums);
}

INLINE void cross_entropy_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    add_term(at, begun,
             fetch_carried(at, 2, state[CENTRE]) - fetch_shifted(at, 1, shift_of(state[Q + PEAK])),
             sums);
}

INLINE void kl_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    const vec d_u = fetch_shifted(at, 1, shift_of(state[Q + PEAK]));
    add_term(at, begun, fetch_carried(at, 2, state[CENTRE]) + (begun.d - d_u), sums);
}

INLINE void mean_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    prefetch_input(at, 1);
    prefetch_input(at, 2);
    add_term(at, begun, fetch_input(at, 1, 0), sums);
}

/* With c = m - pivot: sums[0] += e (v + c^2) and sums[1] += e c, both at TERM_SCALE. */
INLINE void moments_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    const vec e = fetch(at, at.tile->weights[0], 0);
    const vec centred = vec_keep(vec_nonzero(e), fetch_input(at, 1, 0) - state[PIVOT]);
    const vec scaled = centred * TERM_SCALE,
              carried = fetch_carried(at, 2, state[CENTRE]) * TERM_SCALE;
    sums[0] = vec_fma(e * centred, scaled, add_weighted(sums[0], e, carried));
    sums[1] = vec_fma(e, scaled, sums[1]);
}

INLINE void centre_step(cursor at, const vec *state, begun_exp begun, vec *centre) {
    const mask heaviest = vec_eq(fetch_input(at, 0, NAN), state[PEAK]);
    *centre = vec_select(heaviest, vec_max(*centre, fetch_input(at, 1, 0)), *centre);
}

/* Sets CENTRE to the input `carried` at the largest score, or to 0 if no backward pass follows.
 * That term has the largest p, so p |centre - mean| is no larger than an entry of the gradient, and
 * neither are the rounding errors that the centre causes. */
static void find_centres(const tile *t, int carried, vec *state) {
    const int fields = MEAN_FIELDS;
    if (!t->for_backward || !t->in[carried].data) {
        fill_field(state, fields, t->lines, CENTRE, 0);
        return;
    }
    tile pair = *t;
    pair.in[1] = t->in[carried];
    fold((pass){peak_step, .maxima = 1, .fields = fields, .target = PEAK}, t, state);
    fold((pass){centre_step, .maxima = 1, .fields = fields, .reads = PEAK + 1, .target = CENTRE},
         &pair, state);
    for (int64_t line = 0; line < t->lines; line += LANES, state += fields)
        state[CENTRE] = vec_keep(is_finite(state[CENTRE]), state[CENTRE]);
}

INLINE vec scaled_mean(const vec *state, int field) {
    return unscaled(sum_value(state + field) / mass_or_one(state), TERM_SCALE);
}

/* Sets PEAK, MASS, and in TERM the mean of the terms that `step` adds. `infinite` says that another
 * input holds +inf. */
INLINE void absorb_mean(fold_step *step, bool infinite, const tile *t, vec *state) {
    const int fields = MEAN_FIELDS;
    const pass p = {
        step,           begin_exact,         .sums = 2, .fields = fields, .reads = fields,
        .target = MASS, .infinite = infinite};
    fold_weights(p, t, state);
    for (int64_t line = 0; line < t->lines; line += LANES, state += fields)
        state[TERM] = scaled_mean(state, TERM);
}

static void absorb_entropy(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    find_centres(t, 1, state);
    absorb_mean(entropy_step, false, t, state);
}

static void absorb_logit_entropy(const tile *t, void *state) {
    const pass p = {logit_entropy_step, begin_rounded,  .sums = 2,        .fields = MEAN_FIELDS,
                    .reads = PEAK + 1,  .target = MASS, .one_chain = true};
    fold_weights(p, t, state);
    vec *s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += MEAN_FIELDS) {
        s[TERM] = -sum_value(s + TERM) / mass_or_one(s);
        s[CENTRE] = vec_zero();
    }
}

/* The tile with u in the place of w. */
INLINE tile second_scores(const tile *t) {
    tile u = *t;
    u.in[0] = t->in[1];
    u.weights[0] = t->weights[1];
    u.ahead[0] = t->ahead[1];
    return u;
}

/* Sets CENTRE, and the peak and the mass of u. Returns whether any u is +inf. */
static __attribute__((noinline)) bool begin_pair(const tile *t, vec *state) {
    const tile u = second_scores(t);
    find_centres(t, 2, state);
    return fold_mass(second_mass_step, begin_exact, &u, state + Q, MEAN_FIELDS);
}

static void absorb_cross_entropy(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    absorb_mean(cross_entropy_step, begin_pair(t, state), t, state);
}

static void absorb_kl(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    absorb_mean(kl_step, begin_pair(t, state), t, state);
}

/* Plain logits can do without EXACT_SHIFT. A rounded d costs a weight at most 8 epsilons down to d
 * = -32, and smaller weights matter only beside terms over 2^24. Multiplied by GUARD_SCALE, such
 * terms overflow, and the tile is then absorbed again with EXACT_SHIFT. */
#define GUARD_SCALE BY_PRECISION(0x1p104F, 0x1p1000)

INLINE void guarded_step(bool kl, cursor at, const vec *state, begun_exp begun, vec *sums) {
    const vec scale = vec_splat(GUARD_SCALE), fraction = exp_polynomial(begun.exp.r);
    const vec u = fetch_input(at, 1, 0), shift = shift_of(state[Q + PEAK]);
    const vec minus_d_u = HAS_FMA ? vec_fma(u, -scale, shift * scale) : (shift - u) * scale;
    const vec term = kl ? vec_fma(begun.d, scale, minus_d_u) : minus_d_u;
    /* The same bits as mass_step() gives for u. */
    sums[0] = vec_fma(fraction, begun.exp.scale, sums[0]);
    sums[1] =
        vec_fma(fraction, begun.exp.scale * vec_keep_unless_zero(begun.exp.scale, term), sums[1]);
}

INLINE void guarded_cross_entropy_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    guarded_step(false, at, state, begun, sums);
}

INLINE void guarded_kl_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    guarded_step(true, at, state, begun, sums);
}

static __attribute__((noinline)) void absorb_second_logits(const tile *t, vec *state) {
    const tile u = second_scores(t);
    fold_mass(mass_step, begin_rounded, &u, state + Q, MEAN_FIELDS);
}

/* Returns false if a mean is not finite, as after an overflow at GUARD_SCALE. */
INLINE bool absorb_logit_pair(fold_step *step, const tile *t, vec *state) {
    const pass p = {
        step,          begin_rounded, .sums = 2, .fields = MEAN_FIELDS, .reads = Q + PEAK + 1,
        .target = MASS};
    absorb_second_logits(t, state);
    fold_weights(p, t, state);
    mask failed = mask_first(0);
    for (int64_t line = 0; line < t->lines; line += LANES, state += MEAN_FIELDS) {
        state[TERM] = sum_value(state + TERM) / mass_or_one(state) * (1 / GUARD_SCALE);
        state[CENTRE] = vec_zero();
        failed = mask_or(failed,
                         mask_and(mask_first(t->lines - line), mask_not(is_finite(state[TERM]))));
    }
    return !mask_any(failed);
}

static void absorb_logit_cross_entropy(const tile *t, void *state) {
    if (!absorb_logit_pair(guarded_cross_entropy_step, t, state))
        absorb_cross_entropy(t, state);
}

static void absorb_logit_kl(const tile *t, void *state) {
    if (!absorb_logit_pair(guarded_kl_step, t, state))
        absorb_kl(t, state);
}

/* One pass of the shifted-data variance, with c = m - pivot:
 *
 *     OFFSET = E[c],    TERM = E[v + c^2] - E[c]^2
 *
 * A pivot that is a few ULPs off the mean swamps a variance that is smaller still, as that of equal
 * values is. If `may_move`, such a pivot moves to pivot + OFFSET. Returns whether any moved, in
 * which case the pass has to run again.
 */
static bool absorb_moments(const tile *t, vec *state, bool may_move) {
    const pass p = {moments_step, .sums = 2, .fields = MEAN_FIELDS, .reads = MEAN_FIELDS,
                    .target = TERM};
    fold(p, t, state);
    mask any = mask_first(0);
    vec *s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += MEAN_FIELDS) {
        const vec second = scaled_mean(s, TERM), offset = scaled_mean(s, OFFSET);
        const vec nearest = s[PIVOT] + offset, square = offset * offset;
        s[OFFSET] = offset;
        s[TERM] = vec_select(is_finite(second), second - square, second);
        const mask swamped =
            mask_or(mask_not(vec_lt(square, s[TERM])), mask_not(is_finite(second)));
        const mask moves = mask_and(mask_and(swamped, mask_first(may_move ? LANES : 0)),
                                    mask_and(is_finite(nearest), vec_ne(nearest, s[PIVOT])));
        s[PIVOT] = vec_select(moves, nearest, s[PIVOT]);
        any = mask_or(any, moves);
    }
    return mask_any(any);
}

/* The first pass finds the mean of m, which is the pivot of the second. */
static void absorb_variance(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    assert(t->weights[0].data);
    find_centres(t, 2, state);
    absorb_mean(mean_step, false, t, state);
    vec *s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += MEAN_FIELDS)
        s[PIVOT] = vec_keep(is_finite(s[TERM]), s[TERM]);
    if (absorb_moments(t, state, true))
        absorb_moments(t, state, false);
}

/* Long enough rows go to `quick`, from logit_rows.c, if the ISA has it. */
INLINE void absorb_logits(logit_row_kernel *quick, absorb_kernel *general, const tile *t,
                          const real *peaks, void *state) {
    if (quick && t->form == ROWS && t->length >= GROUP * LANES)
        quick(t, peaks, general, state);
    else
        general(t, state);
}

static void absorb_any_entropy(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    const real peaks[] = {widen_stored(t, 0), NAN};
    absorb_logits(EXPORTED(logit_rows).entropy, absorb_logit_entropy, t, peaks, state);
}

static void absorb_any_cross_entropy(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    const real peaks[] = {widen_stored(t, 0), widen_stored(t, 1)};
    absorb_logits(EXPORTED(logit_rows).cross_entropy, absorb_logit_cross_entropy, t, peaks, state);
}

/* Absorbs by the formula of near_divergence.h, and returns whether it is valid for all lines of the
 * tile. For a tile of up to LANES lines, `holds` receives the lines for which it is. */
static bool absorb_near_logits(const tile *t, vec *state, mask *holds) {
    const tile u = second_scores(t);
    fold((pass){peak_step, .maxima = 1, .fields = MEAN_FIELDS, .target = OTHER_PEAK}, &u, state);
    fold_weights((pass){near_step, begin_rounded, .sums = 3, .fields = MEAN_FIELDS,
                        .reads = MEAN_FIELDS, .target = MASS, .one_chain = true},
                 t, state);
    bool all = true;
    for (int64_t line = 0; line < t->lines; line += LANES, state += MEAN_FIELDS) {
        *holds = conclude_near(state);
        all &= !mask_any(mask_and(mask_not(*holds), mask_first(least(t->lines - line, LANES))));
    }
    return all;
}

/* Recomputes small divergences by the formula of near_divergence.h. `chosen` has a bit for each of
 * the LANES lines from `first`, and `state` is theirs. COLUMNS are redone together, and ROWS one by
 * one. */
static void refine_divergences(const tile *t, int64_t first, unsigned chosen, vec *state) {
    while (chosen) {
        const int begin = t->form == ROWS ? __builtin_ctz(chosen) : 0;
        tile part = *t;
        part.lines = t->form == ROWS ? 1 : least(t->lines - first, LANES);
        for (int i = 0; i < 2; i++)
            part.in[i].data = line_of(t->in[i], first + begin).data;
        vec near[MEAN_FIELDS];
        mask holds;
        absorb_near_logits(&part, near, &holds);
        const unsigned lanes = ((1U << part.lines) - 1) << begin;
        for (unsigned left = chosen & lanes & mask_bits(holds) << begin; left; left &= left - 1) {
            const int lane = __builtin_ctz(left);
            state[TERM][lane] = near[TERM][lane - begin];
            state[DIVERGENCE][lane] = near[DIVERGENCE][lane - begin];
        }
        chosen &= ~lanes;
    }
}

static void absorb_any_kl(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    const real peaks[] = {widen_stored(t, 0), widen_stored(t, 1)};
    mask holds;
    if (looks_near(t, 0) && looks_near(t, t->lines - 1) && absorb_near_logits(t, state, &holds))
        return;
    absorb_logits(EXPORTED(logit_rows).kl, absorb_logit_kl, t, peaks, state);
    vec *s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += MEAN_FIELDS) {
        s[DIVERGENCE] = plain_divergence(s);
        const mask small =
            mask_and(vec_lt(s[DIVERGENCE], vec_splat(SMALL_DIVERGENCE)), vec_nonzero(s[MASS]));
        refine_divergences(
            t, line, mask_bits(mask_and(small, mask_first(least(t->lines - line, LANES)))), s);
    }
}

#define LOG_DOMAIN .rereads = true, .exponential = true
#define LOGITS LOG_DOMAIN, .reads_halves = HAS_TABLE_EXP

const log_domain_kernels EXPORTED(log_domain) = {
    .entropy = {absorb_entropy, merge_entropy, finish_entropy, MEAN_FIELDS, LOG_DOMAIN},
    .logit_entropy = {absorb_any_entropy, merge_entropy, finish_entropy, MEAN_FIELDS, LOGITS},
    .cross_entropy = {absorb_cross_entropy, merge_cross_entropy, finish_cross_entropy, MEAN_FIELDS,
                      LOG_DOMAIN},
    .kl = {absorb_kl, merge_kl, finish_kl, MEAN_FIELDS, LOG_DOMAIN},
    .logit_cross_entropy = {absorb_any_cross_entropy, merge_cross_entropy, finish_cross_entropy,
                            MEAN_FIELDS, LOGITS},
    .logit_kl = {absorb_any_kl, merge_logit_kl, finish_logit_kl, MEAN_FIELDS, LOGITS},
    .variance = {absorb_variance, merge_variance, finish_variance, MEAN_FIELDS, .weights = 1,
                 LOG_DOMAIN},
};
