/* Softmax and log-softmax with their backward passes, and the gradient of logsumexp. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

#ifdef HAS_LOOKUP
#include "simd/half.h"
#endif

/* These three write lines from the state of the log fold:
 *
 *     softmax                 e / mass
 *     gradient of logsumexp   that, times the line's upstream gradient
 *     log-softmax             d - log(mass)
 */

enum { SHIFT, LOG_MASS, LOG_SOFTMAX_FACTORS };
enum { INVERSE_MASS = SHIFT + 1, INVERSE_UNIT, UPSTREAM, SOFTMAX_FACTORS };

/* 1 / unit, rounded so that its product with the unit is not under 1. */
INLINE vec inverse_unit(vec unit) {
    const vec inverse = 1 / unit;
    return (vec)ivec_increment(vec_lt(unit * inverse, vec_splat(1)), (ivec)inverse);
}

/* e from a multiple of it. It is exactly 1 at the peak, so that a lone score has the probability 1,
 * and two ties a half each. */
INLINE vec without_unit(vec weight, vec inverse) {
    return HAS_TABLE_EXP ? vec_min(vec_splat(1), weight * inverse) : weight;
}

static void prepare_softmax(const void *state, int64_t lines, const results *upstream,
                            void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += LOG_FIELDS, f += SOFTMAX_FACTORS) {
        f[SHIFT] = shift_of(s[PEAK]);
        f[INVERSE_MASS] = 1 / mass_or_one(s);
        f[INVERSE_UNIT] = inverse_unit(s[UNIT]);
        f[UPSTREAM] = series_load(upstream->values[0], line, lines);
    }
}

static void prepare_log_softmax(const void *state, int64_t lines, const results *upstream,
                                void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += LOG_FIELDS, f += LOG_SOFTMAX_FACTORS) {
        f[SHIFT] = shift_of(s[PEAK]);
        f[LOG_MASS] = log_mass(s);
    }
}

typedef vec output_formula(cursor at, const vec *f);

INLINE vec fresh_softmax(cursor at, const vec *f) {
    return exp_finish(fetch_weight(ROUNDED_SHIFT, at, 0, f[SHIFT]).exp) * f[INVERSE_MASS];
}

#ifdef HAS_LOOKUP
/* For rows, where all but the score's own exp is the same for each vector. */
INLINE vec softmax_by_table(vec score, const vec *f) {
    const exp_origin origin = exp_origin_for(f[SHIFT]);
    return f[INVERSE_MASS] *
           without_unit(table_exp(origin, score), inverse_unit(table_exp(origin, f[SHIFT])));
}

INLINE vec fresh_softmax_by_table(cursor at, const vec *f) {
    prefetch_input(at, 0);
    return softmax_by_table(fetch_input(at, 0, -REAL_INF), f);
}
#endif

INLINE vec kept_softmax(cursor at, const vec *f) {
    return without_unit(fetch(at, at.tile->weights[0], 0), f[INVERSE_UNIT]) * f[INVERSE_MASS];
}

INLINE vec any_softmax(cursor at, const vec *f) {
    return at.tile->weights[0].data ? kept_softmax(at, f) : fresh_softmax(at, f);
}

INLINE vec log_softmax(cursor at, const vec *f) {
    return fetch_shifted(at, 0, f[SHIFT]) - f[LOG_MASS];
}

INLINE void softmax_step(cursor at, const vec *f) { put_output(at, 0, any_softmax(at, f)); }
INLINE void log_softmax_step(cursor at, const vec *f) { put_output(at, 0, log_softmax(at, f)); }

INLINE void logsumexp_gradient_step(cursor at, const vec *f) {
    put_output(at, 0, times(any_softmax(at, f), f[UPSTREAM]));
}

/* The usual cases, which overwrite the output. */

INLINE void kept_softmax_step(cursor at, const vec *f) {
    put(at, at.tile->out[0], kept_softmax(at, f));
}

INLINE void kept_logsumexp_gradient_step(cursor at, const vec *f) {
    put(at, at.tile->out[0], times(kept_softmax(at, f), f[UPSTREAM]));
}

/* As write_lines(), for ROWS. It computes several vectors before it stores any, which lets their
 * formulas overlap although the output may be the input. A row with +inf goes one vector at a time,
 * as cursor.slot requires. */
INLINE void write_rows(output_formula *formula, int fields, const tile *shared,
                       const vec *factors) {
    enum { VECTORS = 4, SPAN = VECTORS * LANES, ALIGNED_ROW = 32 * LANES };
    const tile t = *shared;
    for (int64_t line = 0; line < t.lines; line++) {
        vec f[SOFTMAX_FACTORS];
        view_state(ROWS, factors + state_offset(line, fields), fields, line, f);
        /* Every other vector of a NumPy array would straddle two cache lines. */
        cursor at = {&t, ROWS, line, 0, 0, ALONE};
        if (t.length >= ALIGNED_ROW)
            at.width = (int64_t)(-(uintptr_t)cursor_address(at, t.out[0]) / sizeof(real) % LANES);
        /* The last vector overlaps the others. A masked store would stall the next row's loads. */
        const bool is_ragged = (t.length - at.width) % LANES != 0;
        const cursor last = {&t, ROWS, line, t.length - least(t.length, LANES), t.length, ALONE};
        const vec ending = is_ragged ? formula(last, f) : vec_zero();
        if (at.width > 0)
            put(at, t.out[0], formula(at, f));
        at.position = at.width;
        at.width = LANES, at.slot = 0;
        const bool is_infinite = formula != kept_softmax && !(f[SHIFT][0] < REAL_INF);
        for (const int64_t end = is_infinite ? 0 : t.length; at.position + SPAN <= end;
             at.position += SPAN) {
            vec v[VECTORS];
            UNROLL
            for (int j = 0; j < VECTORS; j++)
                v[j] = formula(advanced(at, j), f);
            UNROLL
            for (int j = 0; j < VECTORS; j++)
                put(advanced(at, j), t.out[0], v[j]);
        }
        for (at.slot = ALONE; at.position + LANES <= t.length; at.position += LANES)
            put(at, t.out[0], formula(at, f));
        if (is_ragged)
            put(last, t.out[0], ending);
    }
}

/* As write_rows() for kept_softmax(), whose set-up for each row would take longer than a row of a
 * few vectors does. */
static void scale_short_rows(const tile *shared, const vec *factors) {
    const tile t = *shared;
    const real *from = t.weights[0].data;
    real *to = t.out[0].data;
    for (int64_t line = 0, last = t.length - LANES; line < t.lines; line++) {
        vec f[SOFTMAX_FACTORS];
        view_state(ROWS, factors + state_offset(line, SOFTMAX_FACTORS), SOFTMAX_FACTORS, line, f);
        const real *weights = from + line * t.weights[0].line_stride;
        real *out = to + line * t.out[0].line_stride;
        const vec ending = without_unit(vec_load(weights + last), f[INVERSE_UNIT]);
        for (int64_t i = 0; i < last; i += LANES)
            vec_store(out + i,
                      without_unit(vec_load(weights + i), f[INVERSE_UNIT]) * f[INVERSE_MASS]);
        vec_store(out + last, ending * f[INVERSE_MASS]);
    }
}

#ifdef HAS_LOOKUP
typedef vec score_formula(vec score, const vec *f);

INLINE vec softmax_of_any(vec score, const vec *f) {
    return vec_exp(shifted(score, f[SHIFT])) * f[INVERSE_MASS];
}

INLINE vec log_softmax_of_any(vec score, const vec *f) {
    return shifted(score, f[SHIFT]) - f[LOG_MASS];
}

/* From t->stored[0] to t->stored_out, which may be the same. So the last vectors, which overlap the
 * others, are read first. Results are rounded one turn late, when they need not be waited for. */
INLINE void convert_row(score_formula *formula, half_format format, const tile *t, const vec *f) {
    enum { VECTORS = VECTOR_REGISTERS / 8, SPAN = VECTORS * LANES };
    const uint16_t *from = t->stored[0].data;
    uint16_t *to = t->stored_out;
    const int64_t end = t->length - SPAN;
    vec last[VECTORS], late[VECTORS];
    UNROLL
    for (int64_t j = 0; j < VECTORS; j++) {
        last[j] = formula(load_half_floats(format, from + end + j * LANES), f);
        late[j] = formula(load_half_floats(format, from + j * LANES), f);
    }
    for (int64_t i = 0; i < end; i += SPAN) {
        const uint16_t *next = from + least(i + SPAN, end);
        vec scores[VECTORS];
        UNROLL
        for (int64_t j = 0; j < VECTORS; j++)
            scores[j] = load_half_floats(format, next + j * LANES);
        UNROLL
        for (int64_t j = 0; j < VECTORS; j++) {
            store_half_floats(format, to + i + j * LANES, late[j]);
            late[j] = formula(scores[j], f);
        }
    }
    UNROLL
    for (int64_t j = 0; j < VECTORS; j++)
        store_half_floats(format, to + end + j * LANES, last[j]);
}

INLINE void write_stored_row(score_formula *formula, int fields, const tile *t,
                             const vec *factors) {
    vec f[SOFTMAX_FACTORS];
    view_state(ROWS, factors, fields, 0, f);
    if (t->stored[0].format == BFLOAT16)
        convert_row(formula, BFLOAT16, t, f);
    else
        convert_row(formula, FLOAT16, t, f);
}
#endif

INLINE bool overwrites_rows(const tile *t) { return t->form == ROWS && !t->accumulate; }

/* The factors for the tile's weights. Where those are relative to their block's peak, and not to
 * the line's, it makes new ones in `own`. */
static const vec *factors_of_block(const tile *t, const vec *line, vec *own) {
    const real *block = t->block_peak;
    if (!block)
        return line;
    const vec peak = own[SHIFT] = vec_splat(block[0]);
    const begun_exp drop = begin_weight(EXACT_SHIFT, peak, line[SHIFT], shifted(peak, line[SHIFT]));
    own[INVERSE_MASS] = line[INVERSE_MASS] * exp_finish(drop.exp);
    own[INVERSE_UNIT] = inverse_unit(vec_splat(block[1]));
    own[UPSTREAM] = line[UPSTREAM];
    return own;
}

static void apply_softmax(const tile *t, const void *factors) {
    assert(can_apply(t, factors));
    vec own[SOFTMAX_FACTORS];
    const vec *f = factors_of_block(t, factors, own);
    const bool is_short = !FAVOURS_SIZE && t->length >= LANES && t->length <= 8L * LANES;
    if (overwrites_rows(t) && t->weights[0].data && is_short)
        scale_short_rows(t, f);
    else if (overwrites_rows(t) && t->weights[0].data)
        write_rows(kept_softmax, SOFTMAX_FACTORS, t, f);
#ifdef HAS_LOOKUP
    else if (t->stored[0].data && fabsf(f[SHIFT][0]) <= TABLE_EXP_REACH)
        write_stored_row(softmax_by_table, SOFTMAX_FACTORS, t, f);
    else if (t->stored[0].data)
        write_stored_row(softmax_of_any, SOFTMAX_FACTORS, t, f);
    else if (overwrites_rows(t) && t->lines == 1 && fabsf(f[SHIFT][0]) <= TABLE_EXP_REACH)
        write_rows(fresh_softmax_by_table, SOFTMAX_FACTORS, t, f);
#endif
    else if (overwrites_rows(t))
        write_rows(fresh_softmax, SOFTMAX_FACTORS, t, f);
    else if (overwrites_from_weights(t))
        write_lines(kept_softmax_step, SOFTMAX_FACTORS, t, f);
    else
        write_lines(softmax_step, SOFTMAX_FACTORS, t, f);
}

static void apply_logsumexp_gradient(const tile *t, const void *factors) {
    assert(can_apply(t, factors));
    vec own[SOFTMAX_FACTORS];
    const vec *f = factors_of_block(t, factors, own);
    if (overwrites_from_weights(t))
        write_lines(kept_logsumexp_gradient_step, SOFTMAX_FACTORS, t, f);
    else
        write_lines(logsumexp_gradient_step, SOFTMAX_FACTORS, t, f);
}

static void apply_log_softmax(const tile *t, const void *f) {
    assert(can_apply(t, f));
    if (overwrites_rows(t) && !t->stored[0].data)
        write_rows(log_softmax, LOG_SOFTMAX_FACTORS, t, f);
#ifdef HAS_LOOKUP
    else if (t->stored[0].data)
        write_stored_row(log_softmax_of_any, LOG_SOFTMAX_FACTORS, t, f);
#endif
    else
        write_lines(log_softmax_step, LOG_SOFTMAX_FACTORS, t, f);
}

/* Backward, from the output y and its upstream gradient g:
 *
 *     softmax       y (g - sum of y g)
 *     log-softmax   g - exp(y) (sum of g)
 */

enum { Y, G };

INLINE void weighted_upstream_step(cursor at, const vec *state, begun_exp begun, vec *sum) {
    *sum += times(fetch_input(at, Y, 0), fetch_input(at, G, 0));
}

/* g, but 0 where y is -inf: such a log-probability does not move with the scores. */
INLINE vec live_upstream(cursor at) {
    const mask live = vec_ne(fetch_input(at, Y, 0), vec_splat(-REAL_INF));
    return vec_keep(live, fetch_input(at, G, 0));
}

INLINE void live_upstream_step(cursor at, const vec *state, begun_exp begun, vec *sum) {
    *sum += live_upstream(at);
}

static void absorb_weighted_upstream(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    fold((pass){weighted_upstream_step, .sums = 1, .fields = SUM_FIELDS}, t, state);
}

static void absorb_live_upstream(const tile *t, void *state) {
    assert(can_absorb(t, 2, state));
    fold((pass){live_upstream_step, .sums = 1, .fields = SUM_FIELDS}, t, state);
}

static void prepare_backward(const void *state, int64_t lines, const results *upstream,
                             void *factors) {
    assert(is_state(state, lines) && is_state(factors, lines));
    const vec *s = state;
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES, s += SUM_FIELDS)
        *f++ = sum_value(s);
}

INLINE void softmax_gradient_step(cursor at, const vec *sum) {
    put_output(at, 0, times(fetch_input(at, Y, 0), fetch_input(at, G, 0) - *sum));
}

INLINE void log_softmax_gradient_step(cursor at, const vec *sum) {
    prefetch_input(at, Y);
    prefetch_input(at, G);
    put_output(at, 0, live_upstream(at) - times(vec_exp(fetch_input(at, Y, 0)), *sum));
}

static void apply_softmax_gradient(const tile *t, const void *f) {
    assert(can_apply(t, f));
    write_lines(softmax_gradient_step, 1, t, f);
}

static void apply_log_softmax_gradient(const tile *t, const void *f) {
    assert(can_apply(t, f));
    write_lines(log_softmax_gradient_step, 1, t, f);
}

const softmax_kernels EXPORTED(softmax) = {
    .softmax = {prepare_softmax, apply_softmax, .weights = 1, .weights_suffice = true,
                .takes_block_peak = true, .converts_halves = HAS_TABLE_EXP},
    .logsumexp_gradient = {prepare_softmax, apply_logsumexp_gradient, .weights = 1,
                           .weights_suffice = true, .takes_block_peak = true},
    .log_softmax = {prepare_log_softmax, apply_log_softmax, .converts_halves = HAS_TABLE_EXP},
    .weighted_upstream = {absorb_weighted_upstream, merge_sums, .fields = SUM_FIELDS,
                          .exponential = true},
    .live_upstream = {absorb_live_upstream, merge_sums, .fields = SUM_FIELDS, .exponential = true},
    .softmax_gradient = {prepare_backward, apply_softmax_gradient, .weights = 0},
    .log_softmax_gradient = {prepare_backward, apply_log_softmax_gradient, .weights = 0},
};
