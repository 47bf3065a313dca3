/* The fold of the log semiring, which logsumexp and the softmaxes take. The state and the notation
 * are those of log_domain.h.
 *
 * Beside the peak's weight of 1, a sum rounds small weights away. In a *sharp* line, whose mass is
 * near 1, those are all of log(mass). That shows in log-softmax at the peak, and in logsumexp if
 * the peak is near 0. Such lines go through a slower pass, which counts the peaks apart. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/fold_weights.h"
#include "reduce/short_rows.h"
#include "reduce/stored_row.h"

#define SHARP_MASS (1 + (real)1 / 16)
#define SHARP_GAP ((real)2.78) /* no other score of a sharp line is nearer to the peak */
#define SMALL_PEAK ((real)1 / 16)

enum { PEAK_COUNT = DISTRIBUTION_FIELDS, COUNTING_FIELDS = PEAK_COUNT + 2 };

INLINE void kept_mass_step(cursor at, const vec *state, begun_exp begun, vec *mass) {
    const vec e = exp_finish(begun.exp);
    put(at, at.tile->weights[0], e);
    *mass += e;
}

INLINE void counting_step(cursor at, const vec *state, begun_exp begun, vec *sums) {
    const mask is_peak = is_at_peak(begun.d);
    sums[0] = vec_fma(exp_polynomial(begun.exp.r), vec_drop(is_peak, begun.exp.scale), sums[0]);
    sums[1] += vec_keep(is_peak, vec_splat(1));
}

/* Up to `count` lines of `t` from `first` on. */
INLINE tile lines_of(const tile *t, int64_t first, int64_t count) {
    tile part = *t;
    part.lines = least(count, t->lines - first);
    part.in[0].data = line_of(t->in[0], first).data;
    ASSUME(part.in[0].data);
    if (t->weights[0].data)
        part.weights[0].data = line_of(t->weights[0], first).data;
    return part;
}

static __attribute__((noinline)) void absorb_mass(const tile *t, vec *state) {
    if (t->weights[0].data)
        fold_mass(kept_mass_step, begin_rounded, t, state, LOG_FIELDS);
    else
        fold_mass(mass_step, begin_rounded, t, state, LOG_FIELDS);
}

static __attribute__((noinline)) void absorb_counting_peaks(const tile *t, vec *state) {
    enum { STRIPS = 32 };
    const pass p = {counting_step,     begin_rounded,  .sums = 2,        .fields = COUNTING_FIELDS,
                    .reads = PEAK + 1, .target = MASS, .one_chain = true};
    vec counted[STRIPS * COUNTING_FIELDS];
    for (int64_t first = 0; first < t->lines; first += (int64_t)STRIPS * LANES) {
        const tile part = lines_of(t, first, (int64_t)STRIPS * LANES);
        fold_weights(p, &part, counted);
        const vec *s = counted;
        for (int64_t line = 0; line < part.lines; line += LANES, s += COUNTING_FIELDS) {
            state[PEAK] = s[PEAK];
            set_mass(state, s[PEAK_COUNT], sum_value(s + MASS));
            state += LOG_FIELDS;
        }
    }
}

/* As absorb_counting_peaks(), for COLUMNS so short that they need no compensated sum: see
 * short_rows.h. Returns false if a score is +inf. */
static bool absorb_short_columns(const tile *shared, vec *state) {
    const tile t = *shared;
    for (int64_t line = 0; line < t.lines; line += LANES, state += LOG_FIELDS) {
        const real *x = (const real *)t.in[0].data + line;
        const vec masked = vec_splat(-REAL_INF);
        vec peak = masked, rest = vec_zero();
        for (int64_t i = 0; i < t.length; i++)
            peak = vec_max(peak, vec_load_upto(x + i * t.in[0].step, t.lines - line, masked));
        if (UNLIKELY(mask_any(vec_eq(peak, vec_splat(REAL_INF)))))
            return false;
        const vec shift = shift_of(state[PEAK] = peak);
        ivec peaks = ivec_splat(0);
        for (int64_t i = 0; i < t.length; i++) {
            const vec d = vec_load_upto(x + i * t.in[0].step, t.lines - line, masked) - shift;
            const exp_parts e = exp_reduce(exp_clamp(d));
            peaks = ivec_increment(is_at_peak(d), peaks);
            rest = vec_fma(exp_polynomial(e.r), vec_drop(is_at_peak(d), e.scale), rest);
        }
        set_mass(state, __builtin_convertvector(peaks, vec), rest);
    }
    return true;
}

/* Absorbs again the sharp lines whose |peak| is under `largest_peak`. COLUMNS are redone LANES at a
 * time, and ROWS one by one. */
static void redo_sharp_lines(const tile *t, real largest_peak, vec *state) {
    const vec largest = vec_splat(largest_peak);
    for (int64_t first = 0; first < t->lines; first += LANES, state += LOG_FIELDS) {
        const mask is_sharp = mask_and(vec_lt(vec_abs(state[PEAK]), largest),
                                       vec_lt(state[MASS], vec_splat(SHARP_MASS)));
        unsigned left = mask_bits(mask_and(is_sharp, mask_first(least(t->lines - first, LANES))));
        while (UNLIKELY(left)) {
            const int begin = t->form == ROWS ? __builtin_ctz(left) : 0;
            const tile part = lines_of(t, first + begin, t->form == ROWS ? 1 : LANES);
            vec exact[LOG_FIELDS];
            widen_stored(t, 0);
            absorb_counting_peaks(&part, exact);
            for (; left && __builtin_ctz(left) < begin + part.lines; left &= left - 1) {
                const int lane = __builtin_ctz(left);
                state[MASS][lane] = exact[MASS][lane - begin];
                state[MASS + 1][lane] = exact[MASS + 1][lane - begin];
            }
        }
    }
}

INLINE bool are_short_rows(const tile *t) {
    return !FAVOURS_SIZE && t->form == ROWS && t->length >= LANES && t->length <= SHORT_ROW &&
           t->lines >= LANES;
}

static __attribute__((noinline)) void absorb_short(const tile *t, vec *state) {
    const bool keeps = t->weights[0].data;
    for (int64_t first = 0, count; first < t->lines; first += count) {
        const int64_t whole = least((t->lines - first) & -(int64_t)LANES, ROWS_AT_ONCE);
        vec *own = state + state_offset(first, LOG_FIELDS);
        count = whole ? whole : t->lines - first;
        if (whole && (keeps ? absorb_short_rows(true, t, first, count, own)
                            : absorb_short_rows(false, t, first, count, own)))
            continue;
        const tile part = lines_of(t, first, count);
        (keeps ? absorb_mass : absorb_counting_peaks)(&part, own);
    }
}

/* Absorbs as many lines as it can in one pass, and the others in two. Then it keeps the digits of
 * the sharp lines whose |peak| is under `largest_peak`. Short rows do so in their two passes, which
 * is quicker than redoing them one by one. */
static void absorb_lines(const tile *t, real largest_peak, vec *state) {
    const bool are_short = are_short_rows(t);
    const int64_t done =
        HAS_TABLE_EXP ? EXPORTED(one_pass).absorb(t, are_short ? largest_peak : 0, state) : 0;
    if (done < t->lines) {
        widen_stored(t, 0);
        const tile rest = lines_of(t, done, t->lines);
        vec *own = state + state_offset(done, LOG_FIELDS);
        (are_short ? absorb_short : absorb_mass)(&rest, own);
        fill_field(own, LOG_FIELDS, rest.lines, UNIT, 1);
    }
    if (!are_short && largest_peak > 0 && t->length > 1) /* one score has no weights to lose */
        redo_sharp_lines(t, largest_peak, state);
}

static void absorb_log(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    absorb_lines(t, t->for_backward ? 0 : SMALL_PEAK, state);
    real *block = t->block_peak;
    if (block) {
        block[0] = *state_lane(state, LOG_FIELDS, 0, PEAK);
        block[1] = *state_lane(state, LOG_FIELDS, 0, UNIT);
    }
}

/* A guess from the first of several rows, which spares sharp tiles the first pass. Short lines are
 * too often sharp for that pass to pay. */
static bool looks_sharp(const tile *t) {
    if (t->length < GROUP * LANES)
        return true;
    if (t->form != ROWS || t->lines == 1)
        return false;
    const vec peaks = find_lane_peaks(t->in[0].data, t->length);
    return mask_count(vec_lt(vec_splat(vec_max_lanes(peaks) - SHARP_GAP), peaks)) == 1;
}

static void absorb_for_log_softmax(const tile *t, void *state) {
    assert(can_absorb(t, 1, state) && !t->weights[0].data);
    enum { SHORT_COLUMN = FAVOURS_SIZE ? 0 : 32 };
    if (t->form == COLUMNS && t->length < SHORT_COLUMN && absorb_short_columns(t, state))
        return;
    if (are_short_rows(t))
        absorb_short(t, state);
    else if (looks_sharp(t))
        absorb_counting_peaks(t, state);
    else
        absorb_lines(t, REAL_INF, state);
}

static void merge_log(void *earlier, const void *later, int64_t lines) {
    assert(can_merge(earlier, later, lines));
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += LOG_FIELDS, b += LOG_FIELDS)
        join(a, b);
}

static void finish_log(const void *state, int64_t lines, const results *to) {
    assert(is_state(state, lines));
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += LOG_FIELDS)
        store_logsumexp(to, 0, line, lines, s);
}

#define LOG_FOLD                                                                                   \
    merge_log, finish_log, LOG_FIELDS, .rereads = true, .exponential = true,                       \
                                       .takes_short_rows = true, .streams_rows = HAS_TABLE_EXP,    \
                                       .reads_halves = HAS_TABLE_EXP

const logsumexp_kernels EXPORTED(logsumexp) = {
    .log = {absorb_log, LOG_FOLD}, .for_log_softmax = {absorb_for_log_softmax, LOG_FOLD}};
