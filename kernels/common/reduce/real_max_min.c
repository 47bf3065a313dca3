/* The folds and the gradients of the real, max and min semirings. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/walk.h"

/* Real */

INLINE void sum_step(cursor at, const vec *state, begun_exp begun, vec *sum) {
    *sum += fetch_input(at, 0, 0);
}

static void absorb_sum(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    fold((pass){sum_step, .sums = 1, .fields = SUM_FIELDS}, t, state);
}

static void finish_sum(const void *state, int64_t lines, const results *to) {
    assert(is_state(state, lines));
    const vec *s = state;
    for (int64_t line = 0; line < lines; line += LANES, s += SUM_FIELDS)
        store_result(to, 0, line, lines, sum_value(s));
}

static void prepare_sum_gradient(const void *state, int64_t lines, const results *upstream,
                                 void *factors) {
    assert(is_state(factors, lines));
    vec *f = factors;
    for (int64_t line = 0; line < lines; line += LANES)
        *f++ = series_load(upstream->values[0], line, lines);
}

INLINE void sum_gradient_step(cursor at, const vec *factors) { put_output(at, 0, factors[0]); }

static void apply_sum_gradient(const tile *t, const void *factors) {
    assert(can_apply(t, factors));
    write_lines(sum_gradient_step, 1, t, factors);
}

/* Max, and min as the max of the negated values. The *winner* is the first position that holds the
 * best value, or a NaN. A position does not fit a float32 lane, so the state holds it as two
 * integers: position = (POSITION_HIGH << LOW_BITS) + POSITION_LOW. SAW_NAN is needed only before
 * the position is known, and shares its field. */

enum { BEST, SAW_NAN, POSITION_LOW = SAW_NAN, POSITION_HIGH, BEST_FIELDS };
enum { LOW_BITS = 24, LOW_MASK = (1 << LOW_BITS) - 1 };

/* x86's max drops NaNs, so they are looked for separately. In a group, every second step takes two
 * vectors. */
INLINE void best_step(bool smallest, cursor at, vec *best) {
    if (at.slot % 2 == 0)
        return;
    const vec x = vec_pinned(fetch_input(at, 0, smallest ? REAL_INF : -REAL_INF));
    const vec before = at.slot == ALONE ? x : vec_pinned(fetch_input(advanced(at, -1), 0, 0));
    const vec better = smallest ? -vec_min(before, x) : vec_max(before, x);
    best[BEST] = vec_max(best[BEST], better);
    best[SAW_NAN] = vec_select(vec_either_nan(x, before), vec_splat(1), best[SAW_NAN]);
}

INLINE void max_step(cursor at, const vec *state, begun_exp begun, vec *best) {
    best_step(false, at, best);
}

INLINE void min_step(cursor at, const vec *state, begun_exp begun, vec *best) {
    best_step(true, at, best);
}

/* Sets BEST to the maximum or minimum. Every NaN becomes the same NaN, so that the ISAs agree. */
INLINE void absorb_best(bool smallest, const tile *t, vec *state) {
    fold((pass){smallest ? min_step : max_step, .maxima = 2, .fields = BEST_FIELDS}, t, state);
    for (int64_t line = 0; line < t->lines; line += LANES, state += BEST_FIELDS) {
        state[BEST] = vec_select(vec_lt(vec_zero(), state[SAW_NAN]), vec_splat(NAN),
                                 smallest ? -state[BEST] : state[BEST]);
        state[POSITION_LOW] = state[POSITION_HIGH] = vec_zero();
    }
}

static void absorb_max(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    absorb_best(false, t, state);
}
static void absorb_min(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    absorb_best(true, t, state);
}

INLINE mask is_winner(vec x, vec best) { return mask_or(vec_eq(x, best), vec_is_nan(x)); }

/* Keeps the maximum of -position over the matches, which is the first match. */
INLINE void winner_step(cursor at, const vec *state, begun_exp begun, vec *first) {
    const vec here = vec_max(*first, vec_splat((real) - (at.position + slot_positions(at))));
    *first = vec_select(is_winner(fetch_input(at, 0, 0), state[BEST]), here, *first);
}

static int64_t find_winner(const real *x, int64_t length, vec best) {
    enum { VECTORS = 4, SPAN = VECTORS * LANES }; /* a span's mask fits 64 bits */
    int64_t i = 0;
    for (; i + SPAN <= length; i += SPAN) {
        mask found = mask_first(0);
        UNROLL
        for (int64_t j = 0; j < SPAN; j += LANES)
            found = mask_or(found, is_winner(vec_load(x + i + j), best));
        if (mask_any(found))
            break;
    }
    uint64_t bits = 0;
    for (int64_t j = 0; j < least(SPAN, length - i); j += LANES)
        bits |= (uint64_t)mask_bits(is_winner(vec_load_upto(x + i + j, length - i - j, best), best))
                << j;
    return bits ? i + __builtin_ctzll(bits) : 0;
}

/* Sets the winners' positions, in a second pass over a tile that is now in cache. */
static void locate_winners(const tile *t, vec *state) {
    if (t->form == ROWS) {
        for (int64_t line = 0; line < t->lines; line++) {
            const real *x = (const real *)t->in[0].data + line * t->in[0].line_stride;
            const vec best = vec_splat(*state_lane(state, BEST_FIELDS, line, BEST));
            *state_lane(state, BEST_FIELDS, line, POSITION_LOW) =
                (real)-find_winner(x, t->length, best);
        }
    } else {
        const tile columns = *t;
        fill_field(state, BEST_FIELDS, t->lines, POSITION_LOW, -MAX_BLOCK);
        const pass p = {winner_step, .maxima = 1, .fields = BEST_FIELDS, .reads = BEST + 1,
                        .target = POSITION_LOW};
        fold_columns(p, &columns, state);
    }
    for (int64_t line = 0; line < t->lines; line += LANES, state += BEST_FIELDS) {
        const ivec offset = __builtin_convertvector(-state[POSITION_LOW], ivec);
        state[POSITION_LOW] = (vec)(offset + (lane_int)(t->start & LOW_MASK));
        state[POSITION_HIGH] = (vec)ivec_splat((lane_int)(t->start >> LOW_BITS));
    }
}

static void absorb_argmax(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    absorb_max(t, state);
    locate_winners(t, state);
}

static void absorb_argmin(const tile *t, void *state) {
    assert(can_absorb(t, 1, state));
    absorb_min(t, state);
    locate_winners(t, state);
}

INLINE void merge_best(bool smallest, vec *a, const vec *b, int64_t lines) {
    for (int64_t line = 0; line < lines; line += LANES, a += BEST_FIELDS, b += BEST_FIELDS) {
        const mask beats = smallest ? vec_not_le(a[BEST], b[BEST]) : vec_not_le(b[BEST], a[BEST]);
        const mask later_wins = mask_and(beats, vec_eq(a[BEST], a[BEST]));
        UNROLL
        for (int i = 0; i < BEST_FIELDS; i++)
            a[i] = vec_select(later_wins, b[i], a[i]);
    }
}

static void merge_max(void *a, const void *b, int64_t lines) {
    assert(can_merge(a, b, lines));
    merge_best(false, a, b, lines);
}
static void merge_min(void *a, const void *b, int64_t lines) {
    assert(can_merge(a, b, lines));
    merge_best(true, a, b, lines);
}

/* `zero` is the semiring's zero. A line whose best value is `zero` has no winner, and gets -1. */
INLINE void finish_best(real zero, const vec *s, int64_t lines, const results *to) {
    for (int64_t line = 0; line < lines; line += LANES, s += BEST_FIELDS) {
        store_result(to, 0, line, lines, s[BEST]);
        if (!to->where.data)
            continue;
        const mask none = vec_eq(s[BEST], vec_splat(zero));
        const ivec low = ivec_select(none, ivec_splat(-1), (ivec)s[POSITION_LOW]);
        const ivec high = (ivec)vec_keep(mask_not(none), s[POSITION_HIGH]);
        for (int i = 0; i < least(lines - line, LANES); i++) {
            const int64_t position = ((int64_t)high[i] << LOW_BITS) + low[i];
            store_index(to->where.data, to->wide_where, (line + i) * to->where.stride, position);
        }
    }
}

static void finish_max(const void *s, int64_t lines, const results *to) {
    assert(is_state(s, lines));
    finish_best(-REAL_INF, s, lines, to);
}

static void finish_min(const void *s, int64_t lines, const results *to) {
    assert(is_state(s, lines));
    finish_best(REAL_INF, s, lines, to);
}

/* The factors are the state, with the upstream gradient in place of the best value. */
INLINE void prepare_winner(real zero, const vec *s, int64_t lines, const results *upstream,
                           vec *f) {
    for (int64_t line = 0; line < lines; line += LANES, s += BEST_FIELDS, f += BEST_FIELDS) {
        f[BEST] = vec_keep(vec_ne(s[BEST], vec_splat(zero)),
                           series_load(upstream->values[0], line, lines));
        f[POSITION_LOW] = s[POSITION_LOW];
        f[POSITION_HIGH] = s[POSITION_HIGH];
    }
}

static void prepare_max_gradient(const void *s, int64_t lines, const results *upstream, void *f) {
    assert(is_state(s, lines) && is_state(f, lines));
    prepare_winner(-REAL_INF, s, lines, upstream, f);
}

static void prepare_min_gradient(const void *s, int64_t lines, const results *upstream, void *f) {
    assert(is_state(s, lines) && is_state(f, lines));
    prepare_winner(REAL_INF, s, lines, upstream, f);
}

INLINE void winner_gradient_step(cursor at, const vec *f) {
    const int64_t start = at.tile->start;
    const mask near = ivec_eq((ivec)f[POSITION_HIGH], ivec_splat((lane_int)(start >> LOW_BITS)));
    const vec gradient = vec_keep(near, f[BEST]);
    const ivec offset = (ivec)f[POSITION_LOW] - (lane_int)(start & LOW_MASK);
    put_output(at, 0, vec_keep(ivec_eq(cursor_positions(at), offset), gradient));
}

static void apply_winner_gradient(const tile *t, const void *factors) {
    assert(can_apply(t, factors));
    write_lines(winner_gradient_step, BEST_FIELDS, t, factors);
}

const real_max_min_kernels EXPORTED(real_max_min) = {
    .sum = {absorb_sum, merge_sums, finish_sum, .fields = SUM_FIELDS},
    .max = {absorb_max, merge_max, finish_max, .fields = BEST_FIELDS},
    .min = {absorb_min, merge_min, finish_min, .fields = BEST_FIELDS},
    .argmax = {absorb_argmax, merge_max, finish_max, .fields = BEST_FIELDS, .rereads = true},
    .argmin = {absorb_argmin, merge_min, finish_min, .fields = BEST_FIELDS, .rereads = true},
    .sum_gradient = {prepare_sum_gradient, apply_sum_gradient, .weights = 0},
    .max_gradient = {prepare_max_gradient, apply_winner_gradient, .weights = 0},
    .min_gradient = {prepare_min_gradient, apply_winner_gradient, .weights = 0},
};
