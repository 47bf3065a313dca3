/* The log fold in one pass, with the exp of math/table_exp.h. The state and the notation are those
 * of log_domain.h.
 *
 * That exp needs no peak, but only a pivot that is near enough, and a few scores give a guess at
 * one. So the peaks are found beside the sums, and then show whether the guess held:
 *
 *     unit = table_exp(peak),    mass = sum of table_exp(score) / unit
 *
 * A lone score has the mass 1 exactly, as it has when the peak is subtracted first. */
#include "exported.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

#ifdef HAS_LOOKUP
#include "simd/half.h"

/* In natural logs. The exp's results span 174 below their largest, of which a sum of MAX_BLOCK
 * needs the top 12. A mass needs the weights down to 30 below the peak, and softmax all normal
 * numbers. What is left is the room that a peak has around the guess. */
enum { HIGHEST_PEAK = 74, LOWEST_PEAK = -57, LOWEST_KEPT_PEAK = 0 };

INLINE real lowest_peak(bool keeps) { return keeps ? LOWEST_KEPT_PEAK : LOWEST_PEAK; }
INLINE real room(bool keeps) { return (HIGHEST_PEAK - lowest_peak(keeps)) / 2; }
INLINE vec pivot_for(bool keeps, vec guess) { return guess - (HIGHEST_PEAK - room(keeps)); }

/* Scores in float32, or else in 16 bits. */
typedef struct scores {
    const void *data;
    bool are_halves;
    half_format format;
} scores;

INLINE scores scores_from(scores x, int64_t position) {
    x.data = (const char *)x.data + position * (int64_t)(x.are_halves ? 2 : sizeof(real));
    return x;
}

INLINE vec load_scores(scores x, int64_t position) {
    const void *from = scores_from(x, position).data;
    return x.are_halves ? load_half_floats(x.format, from) : vec_load(from);
}

/* Vectors that are `step` apart, with their kept weights. */
typedef struct group {
    scores x;
    real *kept;
    int64_t step, kept_step;
    uintptr_t ahead; /* for rows */
    /* A row's last vector moves `back` over the one before it, and adds only its `fresh` lanes. */
    bool ends_row;
    int64_t back;
    mask fresh;
    vec *late_total, late; /* a sum to add on the way, if there is a total */
} group;

INLINE void advance(bool keeps, group *g, int64_t positions, int64_t kept_positions) {
    g->x = scores_from(g->x, positions);
    if (keeps)
        g->kept += kept_positions;
}

enum { MOST_VECTORS = 12, CHAIN = GROUP / 2 };

/* Returns the sum of the weights of `count` vectors, and raises `peak` to their scores. It is
 * pipelined as in walk.h. */
INLINE vec weigh_group(bool keeps, form f, int count, exp_origin origin, group g, vec *peak) {
    exp_parts begun[MOST_VECTORS] = {0};
    vec chains[MOST_VECTORS / CHAIN] = {-vec_zero(), -vec_zero(), -vec_zero()};
    UNROLL
    for (int pair = -LOOKAHEAD; pair < count; pair += 2) {
        UNROLL
        for (int j = pair + LOOKAHEAD; j < pair + LOOKAHEAD + 2; j++) {
            if (j >= count)
                continue;
            const bool is_moved = g.ends_row && j == count - 1;
            const vec score = load_scores(g.x, j * g.step - (is_moved ? g.back : 0));
            if (f == ROWS && j % (CACHE_LINE_VECTORS << g.x.are_halves) == 0)
                prefetch((uintptr_t)scores_from(g.x, j * g.step).data + g.ahead);
            *peak = vec_max(*peak, score);
            begun[j] = table_reduce(origin, table_clamp(origin, score));
        }
        if (pair == 0 && g.late_total)
            sum_add(g.late_total, g.late);
        UNROLL
        for (int j = pair; j < pair + 2; j++) {
            if (j < 0 || j >= count)
                continue;
            const bool is_moved = g.ends_row && j == count - 1;
            const vec fraction = table_polynomial(begun[j].r), scale = begun[j].scale;
            vec *chain = &chains[j % ((count + CHAIN - 1) / CHAIN)];
            if (keeps)
                vec_store(g.kept + j * g.kept_step - (is_moved ? g.back : 0), fraction * scale);
            *chain = is_moved ? vec_fma(fraction, vec_keep(g.fresh, scale), *chain)
                     : keeps  ? *chain + fraction * scale
                              : vec_fma(fraction, scale, *chain);
        }
    }
    return chains[0] + chains[1] + chains[2];
}

/* Sets a state from its lines' peaks and sums. Returns false if a peak is too far from the guess,
 * or is under `smallest_peak` in size. */
INLINE bool conclude(bool keeps, vec guess, real smallest_peak, vec peak, vec sum, vec *state) {
    const mask is_masked = vec_eq(peak, vec_splat(-REAL_INF));
    const vec unit = table_exp(exp_origin_for(pivot_for(keeps, guess)), peak);
    state[PEAK] = peak;
    state[UNIT] = vec_select(is_masked, vec_splat(1), unit);
    state[MASS] = sum / state[UNIT];
    state[MASS + 1] = vec_zero();
    const mask holds = mask_and(vec_le(vec_abs(peak - guess), vec_splat(room(keeps))),
                                vec_le(vec_splat(smallest_peak), vec_abs(peak)));
    return mask_all(mask_or(holds, is_masked));
}

/* The largest of the first vector, a middle one and the last. One of them is
 * likely to have escaped a mask. */
INLINE vec sampled(scores x, int64_t middle, int64_t last) {
    return vec_max(vec_max(load_scores(x, 0), load_scores(x, middle)), load_scores(x, last));
}

INLINE bool can_be_guess(real guess) { return fabsf(guess) <= TABLE_EXP_REACH - HIGHEST_PEAK; }

/* Rows. Their lanes are folded for LANES rows at a time. */

enum { ROWS_AT_ONCE = 4 * LANES }; /* so that folding need not wait for the last exps */

typedef struct weighed_rows {
    vec peaks[ROWS_AT_ONCE], sums[ROWS_AT_ONCE];
    _Alignas(vec) real guesses[ROWS_AT_ONCE];
} weighed_rows;

INLINE group row_group(bool keeps, const tile *t, int64_t row) {
    const int64_t back = -t->length & (LANES - 1);
    return (group){{line_of(t->in[0], row).data},
                   keeps ? line_of(t->weights[0], row).data : NULL,
                   LANES,
                   LANES,
                   t->ahead[0],
                   .back = back,
                   .fresh = mask_pinned(mask_not(mask_first(back)))};
}

INLINE real guess_for_row(scores x, int64_t length) {
    return vec_max_lanes(sampled(x, (length - LANES) / 2, length - LANES));
}

INLINE void weigh_short_rows(bool keeps, int vectors, const tile *t, int64_t first, int64_t count,
                             exp_origin origin, weighed_rows *w) {
    const int64_t stride = t->in[0].line_stride, kept_stride = t->weights[0].line_stride;
    group g = row_group(keeps, t, first);
    g.ends_row = true;
    for (int64_t i = 0; i < count; i++, advance(keeps, &g, stride, kept_stride)) {
        vec peak = load_scores(g.x, 0);
        w->sums[i] = weigh_group(keeps, ROWS, vectors, origin, g, &peak);
        w->peaks[i] = peak;
    }
}

/* Short rows share the guess of the first. This and the functions below return false if a guess is
 * out of reach. */
INLINE bool weigh_any_short_rows(bool keeps, const tile *t, int64_t first, int64_t count,
                                 weighed_rows *w) {
    const real guess = guess_for_row((scores){line_of(t->in[0], first).data}, t->length);
    const exp_origin o = exp_origin_for(pivot_for(keeps, vec_splat(guess)));
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(w->guesses + i, vec_splat(guess));
    _Static_assert(MOST_VECTORS == 12, "a case for each count");
    switch (can_be_guess(guess) ? (t->length + LANES - 1) / LANES : 0) {
    case 2: weigh_short_rows(keeps, 2, t, first, count, o, w); return true;
    case 3: weigh_short_rows(keeps, 3, t, first, count, o, w); return true;
    case 4: weigh_short_rows(keeps, 4, t, first, count, o, w); return true;
    case 5: weigh_short_rows(keeps, 5, t, first, count, o, w); return true;
    case 6: weigh_short_rows(keeps, 6, t, first, count, o, w); return true;
    case 7: weigh_short_rows(keeps, 7, t, first, count, o, w); return true;
    case 8: weigh_short_rows(keeps, 8, t, first, count, o, w); return true;
    case 9: weigh_short_rows(keeps, 9, t, first, count, o, w); return true;
    case 10: weigh_short_rows(keeps, 10, t, first, count, o, w); return true;
    case 11: weigh_short_rows(keeps, 11, t, first, count, o, w); return true;
    case 12: weigh_short_rows(keeps, 12, t, first, count, o, w); return true;
    default: return false;
    }
}

INLINE bool weigh_long_row(bool keeps, group g, int64_t length, int64_t row, weighed_rows *w) {
    enum { SPAN = GROUP * LANES, PAIR = 2 * LANES };
    const real guess = w->guesses[row] = guess_for_row(g.x, length);
    if (!can_be_guess(guess))
        return false;
    const exp_origin origin = exp_origin_for(pivot_for(keeps, vec_splat(guess)));
    vec peak = vec_splat(-REAL_INF), total[2] = {0};
    g.late_total = total;
    for (; length >= SPAN; length -= SPAN, advance(keeps, &g, SPAN, SPAN))
        g.late = weigh_group(keeps, ROWS, GROUP, origin, g, &peak);
    for (; length >= PAIR; length -= PAIR, advance(keeps, &g, PAIR, PAIR))
        g.late = weigh_group(keeps, ROWS, 2, origin, g, &peak);
    g.ends_row = true;
    if (length > 0)
        g.late = length > LANES ? weigh_group(keeps, ROWS, 2, origin, g, &peak)
                                : weigh_group(keeps, ROWS, 1, origin, g, &peak);
    w->sums[row] = total[0] + (total[1] + g.late);
    w->peaks[row] = peak;
    return true;
}

INLINE bool weigh_stored_row(half_format format, const tile *t, weighed_rows *w) {
    enum { AHEAD = 2048 };
    group g = row_group(false, t, 0);
    g.x = (scores){t->stored[0].data, true, format};
    g.ahead = AHEAD;
    return weigh_long_row(false, g, t->length, 0, w);
}

INLINE bool weigh_rows(bool keeps, const tile *t, int64_t first, int64_t count, weighed_rows *w) {
    if (!keeps && t->stored[0].data)
        return t->stored[0].format == BFLOAT16 ? weigh_stored_row(BFLOAT16, t, w)
                                               : weigh_stored_row(FLOAT16, t, w);
    if (t->length <= (int64_t)MOST_VECTORS * LANES)
        return weigh_any_short_rows(keeps, t, first, count, w);
    for (int64_t i = 0; i < count; i++) {
        if (!weigh_long_row(keeps, row_group(keeps, t, first + i), t->length, i, w))
            return false;
    }
    return true;
}

INLINE int64_t absorb_rows(bool keeps, const tile *t, real smallest_peak, vec *state) {
    for (int64_t first = 0; first < t->lines; first += ROWS_AT_ONCE) {
        const int64_t count = least(t->lines - first, ROWS_AT_ONCE);
        weighed_rows w;
        if (!weigh_rows(keeps, t, first, count, &w))
            return first;
        for (int64_t i = count; i % LANES; i++)
            w.peaks[i] = vec_splat(-REAL_INF), w.sums[i] = vec_zero(), w.guesses[i] = 0;
        for (int64_t i = 0; i < count; i += LANES) {
            w.peaks[i] = across_lanes(true, w.peaks + i);
            w.sums[i] = across_lanes(false, w.sums + i);
        }
        for (int64_t i = 0; i < count; i += LANES, state += LOG_FIELDS) {
            if (!conclude(keeps, vec_load(w.guesses + i), smallest_peak, w.peaks[i], w.sums[i],
                          state))
                return first + i;
        }
    }
    return t->lines;
}

/* Columns, in bands of GROUP positions as in walk.h. The last vector of lines overlaps the one
 * before it, and its results move to their lanes at the end. */

INLINE vec moved_down(vec v, int64_t lanes) {
    const vec twice[] = {v, v};
    return vec_load((const real *)twice + lanes);
}

INLINE vec weigh_band(bool keeps, int64_t count, exp_origin origin, group g, vec *peak) {
    _Static_assert(GROUP == 8, "a case for each count");
    switch (count) {
    case 1: return weigh_group(keeps, COLUMNS, 1, origin, g, peak);
    case 2: return weigh_group(keeps, COLUMNS, 2, origin, g, peak);
    case 3: return weigh_group(keeps, COLUMNS, 3, origin, g, peak);
    case 4: return weigh_group(keeps, COLUMNS, 4, origin, g, peak);
    case 5: return weigh_group(keeps, COLUMNS, 5, origin, g, peak);
    case 6: return weigh_group(keeps, COLUMNS, 6, origin, g, peak);
    case 7: return weigh_group(keeps, COLUMNS, 7, origin, g, peak);
    default: return weigh_group(keeps, COLUMNS, GROUP, origin, g, peak);
    }
}

INLINE int64_t absorb_columns(bool keeps, const tile *t, vec *state) {
    const int64_t length = t->length, lines = t->lines;
    const plane x = t->in[0], kept = keeps ? t->weights[0] : x;
    const vec sample = sampled((scores){x.data}, length / 2 * x.step, (length - 1) * x.step);
    const vec guess = vec_splat(vec_max_lanes(sample));
    const mask is_astray = vec_lt(sample, guess - room(keeps));
    if (!can_be_guess(guess[0]) || mask_any(mask_and(is_astray, is_finite(sample))))
        return 0;
    const exp_origin origin = exp_origin_for(pivot_for(keeps, guess));
    for (int64_t i = 0; i < length; i += GROUP) {
        vec *s = state;
        for (int64_t line = 0; line < lines; line += LANES, s += LOG_FIELDS) {
            const int64_t at = least(line, lines - LANES);
            const group g = {{(const real *)x.data + i * x.step + at},
                             (real *)kept.data + i * kept.step + at,
                             x.step,
                             kept.step};
            vec peak = i == 0 ? vec_splat(-REAL_INF) : s[PEAK];
            const vec sum = weigh_band(keeps, length - i, origin, g, &peak);
            s[PEAK] = peak;
            if (i == 0)
                s[MASS] = sum, s[MASS + 1] = vec_zero();
            else
                sum_add(s + MASS, sum);
        }
    }
    for (int64_t line = 0; line < lines; line += LANES, state += LOG_FIELDS) {
        vec peak = state[PEAK], sum = state[MASS] + state[MASS + 1];
        if (line + LANES > lines)
            peak = moved_down(peak, line + LANES - lines),
            sum = moved_down(sum, line + LANES - lines);
        if (!conclude(keeps, guess, 0, peak, sum, state))
            return line;
    }
    return lines;
}

enum { FEWEST_SCORES = 256 }; /* for which a tile of rows gains more than its setting up costs */

static int64_t absorb(const tile *t, real smallest_peak, void *state) {
    assert(can_absorb(t, 1, state));
    const bool keeps = t->weights[0].data;
    if (t->weights[0].data == t->in[0].data) /* a wrong guess would lose the scores */
        return 0;
    if (t->form == COLUMNS) {
        if (t->lines < LANES || t->length < 3)
            return 0;
        return keeps ? absorb_columns(true, t, state) : absorb_columns(false, t, state);
    }
    if (t->length < LANES || t->lines * t->length < FEWEST_SCORES)
        return 0;
    return keeps ? absorb_rows(true, t, smallest_peak, state)
                 : absorb_rows(false, t, smallest_peak, state);
}

const one_pass_kernels EXPORTED(one_pass) = {absorb};
#else
const one_pass_kernels EXPORTED(one_pass) = {0};
#endif
