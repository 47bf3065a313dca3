/* The log-domain matrix product, computed by a real product of weights. A *line* is a row of a or a
 * column of b, and its *peak* is its largest score.
 *
 *     weight[k] = exp(score[k] - peak)
 *     mass      = sum over k of (weight of a)[k] (weight of b)[k]
 *     c         = peak of a + peak of b + log(mass)
 *
 * A small mass means that the terms that matter lie far below the peaks. Their weights may then
 * have underflowed, and subtracting the peaks has rounded them. Such an entry is *rejected*, and is
 * summed directly as logsumexp(a + b).
 */
#include "exported.h"
#include "math/formulas.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

#include <string.h>

/* A line's record (see record_layout) starts with its peak. The peak is NaN if the line has a NaN
 * or +inf; the weights are then 0, so all the line's entries are rejected. At the offset SUPPORT
 * follows a bit mask of the scores that are above -inf. */
enum { SUPPORT = 8 / sizeof(real) };

INLINE int64_t whole_vectors(int64_t reals) { return (reals + LANES - 1) & -(int64_t)LANES; }
INLINE int64_t support_words(int64_t depth) { return (depth + 63) / 64; }

static record_layout lay_out(int64_t depth, bool backward) {
    assert(depth >= 0);
    record_layout l = {.depth = depth, .padded = whole_vectors(depth)};
    l.scores = whole_vectors(SUPPORT * (1 + support_words(depth)));
    l.weights = l.scores + l.padded;
    l.gradient = l.weights + l.padded;
    l.pitch = l.gradient + (backward ? l.padded : 0);
    return l;
}

/* Copies up to 64 scores, and returns their word of the support. It raises `peaks`, and notes NaN
 * and +inf in `special`. */
INLINE uint64_t scan_scores(real *to, const real *from, int64_t count, vec *peaks, mask *special) {
    uint64_t support = 0;
    UNROLL_BY(8)
    for (int64_t k = 0; k < count; k += LANES) {
        const vec score = vec_load_upto(from + k, count - k, vec_splat(-REAL_INF));
        vec_store(to + k, score);
        *peaks = vec_max(*peaks, score);
        *special = mask_or(*special, vec_not_le(score, vec_splat(REAL_MAX)));
        support |= (uint64_t)mask_bits(vec_ne(score, vec_splat(-REAL_INF))) << k;
    }
    return support;
}

static void exponentiate_line(const record_layout *layout, real *record, const real *from) {
    const record_layout l = *layout;
    real *scores = record + l.scores, *weights = record + l.weights;
    uint64_t *support = (uint64_t *)(record + SUPPORT);
    vec peaks = vec_splat(-REAL_INF);
    mask special = mask_first(0);
    int64_t done = 0;
    for (; done + 64 <= l.depth; done += 64)
        *support++ = scan_scores(scores + done, from + done, 64, &peaks, &special);
    if (done < l.depth)
        *support = scan_scores(scores + done, from + done, l.depth - done, &peaks, &special);
    if (UNLIKELY(mask_any(special))) {
        *record = NAN;
        memset(weights, 0, (size_t)l.padded * sizeof(real));
        return;
    }
    *record = vec_max_lanes(peaks);
    const vec shift = shift_of(vec_splat(*record));
    UNROLL_BY(4)
    for (int64_t k = 0; k < l.padded; k += LANES)
        vec_store(weights + k, vec_exp(vec_load(scores + k) - shift));
}

static void exponentiate(const record_layout *l, void *records, const plane *scores,
                         int64_t lines) {
    assert(l->padded == whole_vectors(l->depth));
    plane from = *scores;
    if (from.step != 1) {
        from = (plane){(real *)records + l->scores, l->pitch, 1};
        EXPORTED(copy).copy(&from, scores, lines, l->depth);
    }
    for (int64_t line = 0; line < lines; line++)
        exponentiate_line(l, (real *)records + line * l->pitch, line_of(from, line).data);
}

/* Which masses can be trusted */

/* Above this mass, the roundings of score - peak and of the log come to under 80 epsilons. */
#define SAFE_MASS ((real)0x1p-86)

/* Above this mass, underflow does no harm: each of the `depth` terms loses less than twice the
 * smallest normal number, which in all is 2^-25 of this mass in float32 and 2^-54 in float64. */
INLINE real least_mass(int64_t depth) { return (real)depth * BY_PRECISION(0x1p-100F, 0x1p-967); }

INLINE mask is_safe(vec mass, int64_t depth) {
    return vec_lt(vec_max(vec_splat(SAFE_MASS), vec_splat(least_mass(depth))), mass);
}

/* The direct sum for one entry */

INLINE const real *record_of(const record_layout *l, const void *records, int64_t line) {
    return (const real *)records + line * l->pitch;
}

/* Whether every term is -inf, as the supports show without any arithmetic. */
INLINE bool is_zero(const record_layout *l, const real *own, const real *other) {
    const uint64_t *a = (const uint64_t *)(own + SUPPORT), *b = (const uint64_t *)(other + SUPPORT);
    for (int64_t word = 0; word < support_words(l->depth); word++) {
        if (a[word] & b[word])
            return false;
    }
    return !isnan(*own + *other);
}

typedef struct direct_sum {
    real peak, mass;
} direct_sum;

/* The sum of exp(a + b - shift). With `keeps`, the exps are also stored in `weights`.
 * `has_infinity` is needed if a term is +inf. */
INLINE real mass_of(bool has_infinity, bool keeps, const real *a, const real *b, int64_t length,
                    vec shift, real *weights) {
    enum { RUN = 16 * LANES };
    vec total[2] = {vec_zero(), vec_zero()};
    for (int64_t start = 0; start < length; start += RUN) {
        vec sum = vec_zero();
        UNROLL_BY(4)
        for (int64_t k = start; k < least(start + RUN, length); k += LANES) {
            const vec term = vec_load(a + k) + vec_load(b + k);
            const vec e = vec_exp(has_infinity ? shifted(term, shift) : term - shift);
            if (keeps)
                vec_store(weights + k, e);
            sum += e;
        }
        sum_add(total, sum);
    }
    return vec_sum_lanes(total[0] + total[1]);
}

INLINE direct_sum sum_directly(bool keeps, const record_layout *l, const real *own,
                               const real *other, real *weights) {
    const real *a = own + l->scores, *b = other + l->scores;
    vec peaks = vec_splat(-REAL_INF), odd = peaks;
    UNROLL_BY(4)
    for (int64_t k = 0; k < l->padded; k += LANES) {
        const vec raised = vec_max(peaks, vec_load(a + k) + vec_load(b + k));
        peaks = odd;
        odd = raised;
    }
    /* A NaN may be missed or kept here, and hide the true peak. The mass is NaN either way. */
    const real peak = vec_max_lanes(vec_max(peaks, odd));
    const vec shift = shift_of(vec_splat(peak));
    return (direct_sum){peak, UNLIKELY(peak == REAL_INF)
                                  ? mass_of(true, keeps, a, b, l->padded, shift, weights)
                                  : mass_of(false, keeps, a, b, l->padded, shift, weights)};
}

/* Forward */

/* Sums directly the entries from `column` on that have a bit in `rejected`, and replaces their
 * lanes of `peak` and `mass`. */
static __attribute__((noinline)) void redo(const log_tile *t, int64_t row, int64_t column,
                                           unsigned rejected, vec *peak, vec *mass) {
    const record_layout *l = &t->layout;
    for (; rejected; rejected &= rejected - 1) {
        const int lane = __builtin_ctz(rejected);
        const real *own = record_of(l, t->own, row), *other = record_of(l, t->other, column + lane);
        const direct_sum sum = is_zero(l, own, other) ? (direct_sum){-REAL_INF, 1}
                                                      : sum_directly(false, l, own, other, NULL);
        ((real *)peak)[lane] = sum.peak;
        ((real *)mass)[lane] = sum.mass;
    }
}

/* Copies the peaks of t->other's records into the contiguous array `peaks`. */
INLINE const real *gather_peaks(const log_tile *t, real *peaks) {
    for (int64_t j = 0; j < t->columns; j++)
        peaks[j] = *record_of(&t->layout, t->other, j);
    return peaks;
}

static void finish(const log_tile *t, bool accumulate, void *scratch) {
    assert(t->columns <= LOG_TILE_COLUMNS && is_contiguous(t->masses.step, t->columns));
    const record_layout *l = &t->layout;
    const real *peaks = gather_peaks(t, scratch);
    const int64_t columns = t->columns;
    for (int64_t row = 0; row < t->rows; row++) {
        const real own_peak = *record_of(l, t->own, row), *masses = line_of(t->masses, row).data;
        for (int64_t j = 0; j < columns; j += LANES) {
            vec mass = vec_load_upto(masses + j, columns - j, vec_splat(1));
            vec peak = own_peak + vec_load_upto(peaks + j, columns - j, vec_zero());
            const unsigned rejected = mask_bits(mask_not(is_safe(mass, l->depth)));
            if (rejected)
                redo(t, row, j, rejected & mask_bits(mask_first(columns - j)), &peak, &mass);
            const series out = line_of(t->values, row);
            const vec result = peak + log_of_normal(mass);
            series_store(out, j, columns,
                         accumulate ? logaddexp_value(series_load(out, j, columns), result)
                                    : result);
        }
    }
}

/* Backward. With ratio = upstream / mass for each entry, a line's gradient is
 *
 *     gradient[k] = weight[k] * sum over the other side's lines of ratio * (their weight)[k]
 *
 * The caller does that sum as a real product, between divide() and apply_weights().
 */

static bool divide(const log_tile *t, void *scratch) {
    assert(t->columns <= LOG_TILE_COLUMNS && is_contiguous(t->masses.step, t->columns));
    const record_layout *l = &t->layout;
    const real *peaks = gather_peaks(t, scratch);
    mask any = mask_first(0);
    for (int64_t row = 0; row < t->rows; row++) {
        real own_peak = *record_of(l, t->own, row), *masses = line_of(t->masses, row).data;
        for (int64_t j = 0; j < t->columns; j += LANES) {
            const vec mass = vec_load_upto(masses + j, t->columns - j, vec_splat(1));
            const vec upstream = series_load(line_of(t->values, row), j, t->columns);
            const vec peak = own_peak + vec_load_upto(peaks + j, t->columns - j, vec_zero());
            /* The ratios are summed before the weights scale them down, so they need room not to
             * overflow. */
            const vec ratio = upstream / mass;
            const mask fits = vec_lt(vec_abs(ratio), vec_splat(REAL_MAX * (real)0x1p-32));
            const vec kept =
                vec_keep(mask_and(mask_and(is_safe(mass, l->depth), is_finite(peak)), fits), ratio);
            vec_store_upto(masses + j, t->columns - j, kept);
            any = mask_or(any, mask_and(vec_nonzero(upstream), vec_eq(kept, vec_zero())));
        }
    }
    return mask_any(any);
}

static void apply_weights(const record_layout *l, void *records, int64_t lines) {
    assert(l->pitch >= l->gradient + l->padded);
    for (real *record = records; lines > 0; lines--, record += l->pitch) {
        for (int64_t k = 0; k < l->padded; k += LANES)
            vec_store(record + l->gradient + k,
                      vec_load(record + l->gradient + k) * vec_load(record + l->weights + k));
    }
}

static void add_rejected(const log_tile *t, void *scratch) {
    assert(t->layout.pitch >= t->layout.gradient + t->layout.padded);
    const record_layout *l = &t->layout;
    real *weights = scratch;
    for (int64_t row = 0; row < t->rows; row++) {
        real *own = (real *)t->own + row * l->pitch, *gradient = own + l->gradient;
        const real *ratios = line_of(t->masses, row).data, *upstream = line_of(t->values, row).data;
        for (int64_t j = 0; j < t->columns; j++) {
            const real g = upstream[j * t->values.step], *other = record_of(l, t->other, j);
            if (ratios[j * t->masses.step] != 0 || g == 0 || is_zero(l, own, other))
                continue;
            const direct_sum sum = sum_directly(true, l, own, other, weights);
            const vec inverse_mass = 1 / vec_max(vec_splat(1), vec_splat(sum.mass));
            for (int64_t k = 0; k < l->padded; k += LANES)
                vec_store(gradient + k,
                          vec_load(gradient + k) +
                              times(vec_load(weights + k) * inverse_mass, vec_splat(g)));
        }
    }
}

const log_product_kernels EXPORTED(log_product) = {lay_out, exponentiate,  finish,
                                                   divide,  apply_weights, add_rejected};
