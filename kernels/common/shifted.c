/* Sums in the log, entropy, cross-entropy, KL and variance semirings. */
#include "shifted.h"
#include "exported.h"

/* Terms are summed at this scale, so that a block of them near the largest real has a finite mean.
 * They get there when q is masked with the lowest float. */
#define TERM_SCALE ((real)0.5 / MAX_BLOCK)

/* Absorbing a block */

INLINE void peak_step(cursor at, const vec *state, head_start head, vec *peak) {
    *peak = vec_max(*peak, fetch_input(at, 0, -REAL_INF));
}

/* Returns whether any is +inf. A NaN may be missed among the peaks, but not by the mass. */
static bool find_column_peaks(const tile *shared, vec *state, int fields) {
    const tile t = *shared;
    const pass p = {peak_step, .maxima = 1, .fields = fields, .target = PEAK};
    clear_totals(p, t.lines, state);
    fold_columns(p, &t, state);
    mask infinite = mask_first(0);
    for (int64_t line = 0; line < t.lines; line += LANES, state += fields)
        infinite = mask_or(infinite, vec_eq(state[PEAK], vec_splat(REAL_INF)));
    return mask_any(infinite);
}

static real find_row_peak(const real *x, int64_t length) {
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

/* Finds the peaks, runs a pass that needs them, and returns whether any was +inf. Each row's peak
 * is found one row early: the row is then in L1 for its exps, which need not wait for the peak. */
INLINE bool fold_weights(pass p, const tile *shared, vec *state) {
    const tile t = *shared;
    const bool given = p.infinite;
    clear_totals(p, t.lines, state);
    if (t.form == COLUMNS) {
        p.infinite |= find_column_peaks(shared, state, p.fields);
        fold_columns(p, &t, state);
        return p.infinite;
    }
    fill_field(state, p.fields, t.lines, PEAK, 0);
    bool any = given;
    for (int64_t line = -1; line < t.lines; line++) {
        if (line + 1 < t.lines)
            *state_lane(state, p.fields, line + 1, PEAK) = find_row_peak(
                (const real *)t.in[0].data + (line + 1) * t.in[0].line_stride, t.length);
        if (line < 0)
            continue;
        p.infinite = given || *state_lane(state, p.fields, line, PEAK) == REAL_INF;
        any |= p.infinite;
        fold_row(p, &t, line, state);
    }
    return any;
}

INLINE head_start rounded_lead(cursor at, const vec *state) {
    return fetch_weight(ROUNDED_SHIFT, at, 0, shift_of(state[PEAK]));
}

INLINE head_start exact_lead(cursor at, const vec *state) {
    return fetch_weight(EXACT_SHIFT, at, 0, shift_of(state[PEAK]));
}

INLINE void mass_step(cursor at, const vec *state, head_start head, vec *mass) {
    *mass = vec_fma(exp_polynomial(head.exp.r), head.exp.scale, *mass);
}

INLINE void kept_mass_step(cursor at, const vec *state, head_start head, vec *mass) {
    const vec e = exp_finish(head.exp);
    put(at, at.tile->weights[0], e);
    *mass += e;
}

INLINE void logit_entropy_step(cursor at, const vec *state, head_start head, vec *sums) {
    const vec e = exp_finish(head.exp);
    sums[0] += e;
    sums[1] = vec_fma(-e, head.d, sums[1]);
}

/* sum + weight * term, where a weight of 0 silences any term. */
INLINE vec add_weighted(vec sum, vec weight, vec term) {
    return vec_fma(weight, vec_keep(vec_nonzero(weight), term), sum);
}

/* Adds to the mass and to the weighted sum of the terms. */
INLINE void weigh(cursor at, head_start head, vec term, vec *sums) {
    const vec e = exp_finish(head.exp);
    if (at.tile->weights[0].data)
        put(at, at.tile->weights[0], e);
    sums[0] += e;
    sums[1] = add_weighted(sums[1], e, term * TERM_SCALE);
}

INLINE void entropy_step(cursor at, const vec *state, head_start head, vec *sums) {
    if (at.tile->in[1].data)
        prefetch_input(at, 1);
    weigh(at, head, fetch_carried(at, 1) - head.d, sums);
}

INLINE void cross_entropy_step(cursor at, const vec *state, head_start head, vec *sums) {
    weigh(at, head, fetch_carried(at, 2) - fetch_shifted(at, 1, shift_of(state[Q + PEAK])), sums);
}

INLINE void kl_step(cursor at, const vec *state, head_start head, vec *sums) {
    const vec d_u = fetch_shifted(at, 1, shift_of(state[Q + PEAK]));
    weigh(at, head, fetch_carried(at, 2) + (head.d - d_u), sums);
}

INLINE void mean_step(cursor at, const vec *state, head_start head, vec *sums) {
    prefetch_input(at, 1);
    prefetch_input(at, 2);
    weigh(at, head, fetch_input(at, 1, 0), sums);
}

INLINE void moments_step(cursor at, const vec *state, head_start head, vec *sums) {
    const vec e = fetch(at, at.tile->weights[0], 0), centred = fetch_input(at, 1, 0) - state[PIVOT];
    sums[0] = add_weighted(sums[0], e, vec_fma(centred, centred, fetch_input(at, 2, 0)));
    sums[1] = add_weighted(sums[1], e, centred);
}

INLINE bool fold_mass(fold_step *step, const tile *t, vec *state, int fields) {
    const pass p = {step,          rounded_lead, .sums = 1, .fields = fields, .reads = PEAK + 1,
                    .target = MASS};
    return fold_weights(p, t, state);
}

/* Not inlined, so that it also serves the u of a pair. */
static __attribute__((noinline)) bool absorb_mass(const tile *t, vec *state, int fields) {
    return t->weights[0].data ? fold_mass(kept_mass_step, t, state, fields)
                              : fold_mass(mass_step, t, state, fields);
}

/* Leaves the peak, the mass, and the mean of the terms. The exact steps sum them at TERM_SCALE. */
INLINE void absorb_mean(fold_step *step, care c, bool infinite, const tile *t, vec *state,
                        int fields) {
    const pass p = {step,
                    c == EXACT_SHIFT ? exact_lead : rounded_lead,
                    .sums = 2,
                    .fields = fields,
                    .reads = fields,
                    .target = MASS,
                    .infinite = infinite};
    fold_weights(p, t, state);
    for (int64_t line = 0; line < t->lines; line += LANES, state += fields)
        state[TERM] =
            sum_value(state + TERM) / (mass_or_one(state) * (c == EXACT_SHIFT ? TERM_SCALE : 1));
}

static void absorb_log(const tile *t, void *state) { absorb_mass(t, state, LOG_FIELDS); }

static void absorb_entropy(const tile *t, void *state) {
    absorb_mean(entropy_step, EXACT_SHIFT, false, t, state, ENTROPY_FIELDS);
}

static void absorb_logit_entropy(const tile *t, void *state) {
    absorb_mean(logit_entropy_step, ROUNDED_SHIFT, false, t, state, ENTROPY_FIELDS);
}

INLINE void absorb_pair(fold_step *step, const tile *t, vec *state) {
    tile u = *t;
    u.in[0] = t->in[1];
    u.weights[0] = t->weights[1];
    absorb_mean(step, EXACT_SHIFT, absorb_mass(&u, state + Q, PAIR_FIELDS), t, state, PAIR_FIELDS);
}

static void absorb_cross_entropy(const tile *t, void *s) { absorb_pair(cross_entropy_step, t, s); }
static void absorb_kl(const tile *t, void *s) { absorb_pair(kl_step, t, s); }

/* The first sweep's mean is the pivot for the second. */
static void absorb_variance(const tile *t, void *state) {
    absorb_mean(mean_step, EXACT_SHIFT, false, t, state, VARIANCE_FIELDS);
    vec *s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += VARIANCE_FIELDS)
        s[PIVOT] = vec_keep(vec_lt(vec_abs(s[TERM]), vec_splat(REAL_INF)), s[TERM]);

    const pass p = {moments_step, .sums = 2, .fields = VARIANCE_FIELDS, .reads = PIVOT + 1,
                    .target = TERM};
    fold(p, t, state);
    s = state;
    for (int64_t line = 0; line < t->lines; line += LANES, s += VARIANCE_FIELDS) {
        s[OFFSET] = sum_value(s + OFFSET) / mass_or_one(s);
        s[TERM] = sum_value(s + TERM) / mass_or_one(s) - s[OFFSET] * s[OFFSET];
    }
}

/* Merging two blocks */

/* How each side's peak fell short of the joint one, and its share of the joint mass. */
typedef struct joined {
    vec drop[2], share[2];
} joined;

INLINE joined join(vec *a, const vec *b) {
    const vec peak = vec_max(a[PEAK], b[PEAK]);
    joined j = {.drop = {shifted(a[PEAK], peak), shifted(b[PEAK], peak)}};
    const vec scale_a = exp_finish(begin_weight(EXACT_SHIFT, a[PEAK], peak, j.drop[0]).exp);
    const vec scale_b = exp_finish(begin_weight(EXACT_SHIFT, b[PEAK], peak, j.drop[1]).exp);
    const vec high_a = a[MASS] * scale_a, low_a = a[MASS + 1] * scale_a;
    const vec high_b = b[MASS] * scale_b, low_b = b[MASS + 1] * scale_b;
    /* Adding the smaller to the larger makes the compensation exact. Either side's NaN gets through
     * one of the two. */
    a[PEAK] = peak;
    a[MASS] = vec_max(high_b, high_a);
    a[MASS + 1] = low_a + low_b;
    sum_add(a + MASS, vec_min(high_a, high_b));

    j.share[0] = (high_a + low_a) / mass_or_one(a);
    j.share[1] = (high_b + low_b) / mass_or_one(a);
    return j;
}

INLINE vec mix(joined j, vec a, vec b) {
    return add_weighted(add_weighted(vec_zero(), j.share[0], a), j.share[1], b);
}

static void merge_log(void *earlier, const void *later, int64_t lines) {
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += LOG_FIELDS, b += LOG_FIELDS)
        join(a, b);
}

static void merge_entropy(void *earlier, const void *later, int64_t lines) {
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines; line += LANES, a += ENTROPY_FIELDS, b += ENTROPY_FIELDS) {
        const joined p = join(a, b);
        a[TERM] = mix(p, a[TERM] - p.drop[0], b[TERM] - p.drop[1]);
    }
}

INLINE void merge_pair(bool kl, vec *a, const vec *b, int64_t lines) {
    for (int64_t line = 0; line < lines; line += LANES, a += PAIR_FIELDS, b += PAIR_FIELDS) {
        const joined p = join(a, b), q = join(a + Q, b + Q);
        a[TERM] = mix(p, a[TERM] + (kl ? p.drop[0] - q.drop[0] : -q.drop[0]),
                      b[TERM] + (kl ? p.drop[1] - q.drop[1] : -q.drop[1]));
    }
}

static void merge_cross_entropy(void *a, const void *b, int64_t n) { merge_pair(false, a, b, n); }
static void merge_kl(void *a, const void *b, int64_t n) { merge_pair(true, a, b, n); }

/* The heavier side's pivot stays: the lighter one may have no weight at all. */
static void merge_variance(void *earlier, const void *later, int64_t lines) {
    vec *a = earlier;
    const vec *b = later;
    for (int64_t line = 0; line < lines;
         line += LANES, a += VARIANCE_FIELDS, b += VARIANCE_FIELDS) {
        const joined p = join(a, b);
        const vec pivot = vec_select(vec_lt(p.share[0], p.share[1]), b[PIVOT], a[PIVOT]);
        const vec mean_a = (a[PIVOT] - pivot) + a[OFFSET], mean_b = (b[PIVOT] - pivot) + b[OFFSET];
        const vec mean = mix(p, mean_a, mean_b), gap_a = mean_a - mean, gap_b = mean_b - mean;
        a[TERM] = mix(p, vec_fma(gap_a, gap_a, a[TERM]), vec_fma(gap_b, gap_b, b[TERM]));
        a[PIVOT] = pivot;
        a[OFFSET] = mean;
    }
}

/* Finishing */

INLINE vec log_mass(const vec *state) { return vec_log(mass_or_one(state)); }

/* The functions of logits do not ask for this, and so save a log. */
INLINE void store_logsumexp(const results *to, int component, int64_t line, int64_t lines,
                            const vec *state) {
    if (to->values[component].data)
        store_result(to, component, line, lines, state[PEAK] + log_mass(state));
}

static void finish_log(const void *state, int64_t lines, const results *to) {
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += LOG_FIELDS)
        store_logsumexp(to, 0, line, lines, s);
}

static void finish_entropy(const void *state, int64_t lines, const results *to) {
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += ENTROPY_FIELDS) {
        const vec logged = log_mass(s);
        if (to->values[0].data)
            store_result(to, 0, line, lines, s[PEAK] + logged);
        store_result(to, 1, line, lines, s[TERM] + logged);
    }
}

INLINE void finish_pair(bool kl, const vec *s, int64_t lines, const results *to) {
    for (int64_t line = 0; line < lines; line += LANES, s += PAIR_FIELDS) {
        store_logsumexp(to, 0, line, lines, s);
        store_logsumexp(to, 1, line, lines, s + Q);
        /* One log of the ratio: the two logs would cancel when p is close to q. */
        const vec logged = kl ? vec_log(mass_or_one(s + Q) / mass_or_one(s)) : log_mass(s + Q);
        store_result(to, 2, line, lines, vec_keep(vec_nonzero(s[MASS]), s[TERM] + logged));
    }
}

static void finish_cross_entropy(const void *s, int64_t lines, const results *to) {
    finish_pair(false, s, lines, to);
}

static void finish_kl(const void *s, int64_t lines, const results *to) {
    finish_pair(true, s, lines, to);
}

static void finish_variance(const void *state, int64_t lines, const results *to) {
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += VARIANCE_FIELDS) {
        store_logsumexp(to, 0, line, lines, s);
        store_result(to, 1, line, lines, s[PIVOT] + s[OFFSET]);
        store_result(to, 2, line, lines, s[TERM]);
    }
}

#define SHIFTED .rereads = true, .exponential = true

const shifted_kernels EXPORTED(shifted) = {
    .log = {absorb_log, merge_log, finish_log, LOG_FIELDS, SHIFTED},
    .entropy = {absorb_entropy, merge_entropy, finish_entropy, ENTROPY_FIELDS, SHIFTED},
    .logit_entropy = {absorb_logit_entropy, merge_entropy, finish_entropy, ENTROPY_FIELDS, SHIFTED},
    .cross_entropy = {absorb_cross_entropy, merge_cross_entropy, finish_cross_entropy, PAIR_FIELDS,
                      SHIFTED},
    .kl = {absorb_kl, merge_kl, finish_kl, PAIR_FIELDS, SHIFTED},
    .variance = {absorb_variance, merge_variance, finish_variance, VARIANCE_FIELDS, .weights = 1,
                 SHIFTED},
};
