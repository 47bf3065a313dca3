/* The entropy, cross-entropy and KL of rows of logits, with the exp of math/table_exp.h. The state
 * and the notation are those of log_domain.h. A row whose peak is out of that exp's reach, or whose
 * sums are not finite, goes to the general kernel. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

#ifdef HAS_LOOKUP

/* The term that is averaged under p:
 *
 *     NO_TERM       none, for the mass of u
 *     OWN_SCORE     -d, for the entropy
 *     OTHER_SCORE   -d(u), for the cross-entropy
 *     SCORE_GAP     d - d(u), for KL
 *     NEAR_GAP      the same, as (w - u) - (peak of w - peak of u)
 *
 * NEAR_GAP saves a subtraction for each vector. It is for peaks within NEAR of each other, where
 * the rounding of w - u does no harm.
 */
typedef enum summand { NO_TERM, OWN_SCORE, OTHER_SCORE, SCORE_GAP, NEAR_GAP } summand;
enum { NEAR = 2 };

typedef struct row {
    const real *x, *other, *next;
    exp_origin origin;
    vec peak, other_peak;
} row;

typedef struct sums {
    vec mass, term;
} sums;

/* The exp subtracts no peak, so the result's `d` is the clamped score itself. */
INLINE begun_exp begin(const row *r, vec score) {
    const vec clamped = table_clamp(r->origin, score);
    return (begun_exp){clamped, table_reduce(r->origin, clamped)};
}

INLINE vec term_of(summand kind, const row *r, vec score, vec other) {
    if (kind == NEAR_GAP)
        return (score - other) - (r->peak - r->other_peak);
    return kind == SCORE_GAP ? (r->other_peak - other) - (r->peak - score) : r->other_peak - other;
}

/* The mass is summed alike for w and u, so that q equals p to the bit when they are equal. */
INLINE sums add_term(summand kind, const row *r, begun_exp begun, vec score, vec other, sums s) {
    const vec fraction = table_polynomial(begun.exp.r), scale = begun.exp.scale;
    if (kind == OWN_SCORE)
        return (sums){s.mass + fraction * scale,
                      vec_fma(fraction * scale, r->peak - begun.d, s.term)};
    const vec term = vec_keep_unless_zero(scale, term_of(kind, r, score, other));
    return (sums){vec_fma(fraction, scale, s.mass),
                  kind == NO_TERM ? s.term : vec_fma(fraction, scale * term, s.term)};
}

INLINE void add_sums(summand kind, vec *totals, sums s) {
    sum_add(totals, s.mass);
    if (kind == NO_TERM)
        return;
    sum_add(totals + 2, s.term);
    __asm__ volatile(""
                     :
                     : "r"(totals)
                     : "memory"); /* keeps the four totals in memory: the exps need the registers */
}

/* Adds the row's mass to totals[0..1] and its weighted terms to totals[2..3], and returns the next
 * row's peak. The loop is pipelined as in walk.h: an exp begins early, and a group's sums join the
 * totals late. */
INLINE real sum_row(summand kind, const row *r, int64_t length, uintptr_t ahead, vec *totals) {
    enum { SPAN = GROUP * LANES };
    const int64_t grouped = length & -(int64_t)SPAN;
    const sums none = {-vec_zero(), -vec_zero()};
    const vec masked = vec_splat(-REAL_INF);
    vec next_peak = masked;
    sums late = none;
    begun_exp early = begin(r, vec_load(r->x));
    for (int64_t i = 0; i < grouped; i += SPAN) {
        sums halves[] = {none, none};
        UNROLL
        for (int64_t j = 0; j < GROUP; j++) {
            const int64_t at = i + j * LANES;
            const begun_exp begun = early;
            early = begin(
                r, vec_load(r->x + (j + 1 < GROUP || at + LANES < grouped ? at + LANES : at)));
            if (j == 1)
                add_sums(kind, totals, late);
            if (j % CACHE_LINE_VECTORS == 0)
                prefetch((uintptr_t)(r->x + at) + ahead);
            next_peak = vec_max(next_peak, vec_load(r->next + at));
            halves[2 * j / GROUP] = add_term(kind, r, begun, vec_load(r->x + at),
                                             vec_load(r->other + at), halves[2 * j / GROUP]);
        }
        late = (sums){halves[0].mass + halves[1].mass, halves[0].term + halves[1].term};
    }
    add_sums(kind, totals, late);
    for (int64_t i = grouped; i < length; i += LANES) {
        const vec score = vec_load_upto(r->x + i, length - i, masked);
        next_peak = vec_max(next_peak, vec_load_upto(r->next + i, length - i, masked));
        add_sums(kind, totals,
                 add_term(kind, r, begin(r, score), score,
                          vec_load_upto(r->other + i, length - i, masked), none));
    }
    return vec_max_lanes(next_peak);
}

/* Absorbs one row of t->in[input], and returns the next row's peak. `lane` points to the row's lane
 * in the first field of its state. */
INLINE real absorb_row(summand kind, const tile *t, int input, int64_t line, real peak,
                       real *lane) {
    const bool has_other = kind >= OTHER_SCORE;
    const row r = {line_of(t->in[input], line).data,
                   line_of(t->in[has_other], line).data,
                   line_of(t->in[input], least(line + 1, t->lines - 1)).data,
                   exp_origin_for(vec_splat(peak)),
                   vec_splat(peak),
                   vec_splat(has_other ? lane[(Q + PEAK) * LANES] : 0)};
    vec totals[4];
    totals[0] = totals[1] = totals[2] = totals[3] = vec_zero();
    const real next_peak = sum_row(kind, &r, t->length, t->ahead[input], totals);
    lane[PEAK * LANES] = peak;
    lane[MASS * LANES] = sum_across_lanes(totals);
    if (kind != NO_TERM)
        lane[TERM * LANES] = sum_across_lanes(totals + 2);
    return next_peak;
}

static __attribute__((noinline)) real absorb_second_row(const tile *t, int64_t line, real peak,
                                                        real *lane) {
    return absorb_row(NO_TERM, t, 1, line, peak, lane + Q * LANES);
}

/* Divides the masses by the peak's weight. Returns the lanes whose peak is out of reach or whose
 * mass is NaN. */
static mask normalise(vec *s) {
    s[MASS] /= table_exp(exp_origin_for(s[PEAK]), s[PEAK]);
    return mask_or(is_out_of_reach(s[PEAK]), vec_is_nan(s[MASS]));
}

/* Absorbs one row again, with the general kernel. */
static void redo(const tile *t, int64_t line, absorb_kernel *general, vec *state) {
    tile one = *t;
    one.lines = 1;
    for (int i = 0; i < 2 && t->in[i].data; i++)
        one.in[i].data = line_of(t->in[i], line).data;
    vec own[MEAN_FIELDS];
    general(&one, own);
    for (int field = 0; field < MEAN_FIELDS; field++)
        *state_lane(state, MEAN_FIELDS, line, field) = own[field][0];
}

INLINE void absorb_rows(summand kind, const tile *t, const real *peaks, absorb_kernel *general,
                        vec *state) {
    assert(t->form == ROWS && t->length >= GROUP * LANES);
    const bool pair = kind != OWN_SCORE;
    real peak = isnan(peaks[0]) ? find_row_peak(t->in[0].data, t->length) : peaks[0];
    real other_peak = pair && isnan(peaks[1]) ? find_row_peak(t->in[1].data, t->length) : peaks[1];
    for (int64_t first = 0; first < t->lines; first += LANES) {
        vec *s = state + state_offset(first, MEAN_FIELDS);
        const int64_t count = least(LANES, t->lines - first);
        UNROLL
        for (int field = 0; field < MEAN_FIELDS; field++)
            s[field] = vec_zero();
        for (int64_t i = 0; i < count; i++) {
            const bool near = kind == SCORE_GAP && fabsf(peak - other_peak) <= NEAR;
            if (pair)
                other_peak = absorb_second_row(t, first + i, other_peak, (real *)s + i);
            peak = near ? absorb_row(NEAR_GAP, t, 0, first + i, peak, (real *)s + i)
                        : absorb_row(kind, t, 0, first + i, peak, (real *)s + i);
        }
        s[TERM] /= s[MASS];
        mask failed = mask_or(mask_not(is_finite(s[TERM])), normalise(s));
        if (pair)
            failed = mask_or(failed, normalise(s + Q));
        for (unsigned left = mask_bits(mask_and(failed, mask_first(count))); left; left &= left - 1)
            redo(t, first + __builtin_ctz(left), general, state);
    }
}

static void entropy(const tile *t, const real *peaks, absorb_kernel *general, void *state) {
    absorb_rows(OWN_SCORE, t, peaks, general, state);
}

static void cross_entropy(const tile *t, const real *peaks, absorb_kernel *general, void *state) {
    absorb_rows(OTHER_SCORE, t, peaks, general, state);
}

static void kl(const tile *t, const real *peaks, absorb_kernel *general, void *state) {
    absorb_rows(SCORE_GAP, t, peaks, general, state);
}

const logit_row_kernels EXPORTED(logit_rows) = {entropy, cross_entropy, kl};
#else
const logit_row_kernels EXPORTED(logit_rows) = {0};
#endif
