/* The forward-backward algorithm in plain weights, for a bundle of chains. With w for the weights
 * of the emissions and M for those of the transitions, and up to a power of two for each token:
 *
 *     mass[t]  = alpha[t - 1] M            share[t]        = marginal[t] / mass[t]
 *     alpha[t] = mass[t] w[t]              marginal[t - 1] = alpha[t - 1] (M share[t])
 *
 * Only the products with M can lose digits to underflow, since mass * w is taken in the form of
 * structures/weights.h. The *guard* declines an item if any mass is under a floor at which that
 * loss would show, unless its alpha would be 0 even at the floor.
 */
#include "chains/lane_product.h"
#include "math/log.h"
#include "preconditions.h"
#include "structures/weights.h"

/* Each token's largest alpha is near 2^HEADROOM, which puts the floor that much further below it.
 * Each column's largest entry of M is near 2^TOP_ENTRY. Entries under 2^LEAST_ENTRY count as 0, so
 * that no sum of alpha * share overflows. */
enum { HEADROOM = BY_PRECISION(36, 300), TOP_ENTRY = 24, LEAST_ENTRY = BY_PRECISION(-100, -900) };

/* The marginals of a token are scaled to add up to 1 at every so many tokens. Steps that round
 * alike would let that sum drift with the length. */
enum { NORMALISED_TOKENS = 32 };

/* Turns the staged scores into M, and sets the floors. */
static void exponentiate_matrix(shortcut_memory *m) {
    const int64_t tags = m->shape.tags;
    vec highest = vec_zero();
    for (int64_t j = 0; j < tags; j += LANES) {
        real *column = m->matrix + panel_offset(tags, 0, j);
        vec top = vec_splat(-REAL_INF), lost = top;
        for (int64_t i = 0; i < tags; i++)
            top = vec_max(top, vec_load(column + i * PANEL));
        top = vec_max(wide_exp(top).exponent - TOP_ENTRY, vec_splat(-REAL_MAX));
        vec_store(m->column_tops + j, top);
        for (int64_t i = 0; i < tags; i++) {
            const wide entry = wide_exp(vec_load(column + i * PANEL));
            const vec exponent = entry.exponent - top;
            const mask is_lost = vec_lt(exponent, vec_splat(LEAST_ENTRY));
            lost = vec_select(is_lost, vec_max(lost, exponent), lost);
            vec_store(column + i * PANEL, vec_drop(is_lost, scaled(entry.mantissa, exponent)));
        }
        /* An alpha that is flushed is under 2 REAL_MIN, and M is under 2^(TOP_ENTRY + 1). An entry
         * that is set to 0 is under 2^(lost + 1), and an alpha under 2^(HEADROOM + 1). So a term
         * loses under 8 * `error`, and a mass at the floor under half an epsilon. A lost entry
         * counts for more than that, since it takes the digits of small marginals with it. */
        const vec error = vec_max(scaled(vec_splat(1 / REAL_EPSILON), lost + HEADROOM),
                                  vec_splat(REAL_MIN * (1 << TOP_ENTRY)));
        const vec floor = error * (8 * (real)tags / (REAL_EPSILON / 2));
        vec_store(m->floors + j, floor);
        highest = vec_max(highest, floor);
    }
    m->highest_floor = vec_max_lanes(highest);
}

static void transpose_panels(const shortcut_memory *m) {
    const int64_t tags = m->shape.tags;
    for (int64_t at = panel_offset(tags, 0, (tags - 1) & -PANEL), end = at + tags * PANEL; at < end;
         at += LANES)
        vec_store(m->transposed + at, vec_zero());
    for (int64_t i = 0; i < tags; i += PANEL) {
        for (int64_t j = 0; j < tags; j += PANEL)
            EXPORTED(copy).copy(&(plane){m->transposed + panel_offset(tags, j, i), 1, PANEL},
                                &(plane){m->matrix + panel_offset(tags, i, j), PANEL, 1},
                                least(tags - i, PANEL), least(tags - j, PANEL));
    }
}

/* Returns whether the transitions are harmless. */
static bool stage_matrix(shortcut_memory *m, const model_item *item) {
    const plane from = chain_plane(item->scores, TRANSITIONS);
    if (!check_cache(&m->staged, from, true)) {
        EXPORTED(stage_transitions)(m, from);
        exponentiate_matrix(m);
        if (m->transposed)
            transpose_panels(m);
    }
    return m->has_harmless_matrix;
}

/* For the first `tracks`: to = from * matrix, where each track's `to` is a token of m->line. Every
 * other token takes the panels from the last, which a matrix too large for L2 has left there. */
static void multiply_rows(const shortcut_memory *m, int64_t token, int tracks, const vec *from,
                          const real *matrix) {
    const trellis_shape *s = &m->shape;
    for (int64_t turn = 0, last = (s->tags - 1) & -PANEL; turn <= last; turn += PANEL) {
        const int64_t j = token % 2 ? last - turn : turn;
        real *to = (real *)m->line + j;
        const int64_t width = least(s->span * LANES - j, PANEL);
        if (tracks == 1) {
            product_with_matrix(false, (const real *)from, 1, matrix + j * s->tags, PANEL, s->tags,
                                width, to);
            continue;
        }
        for (int64_t i = 0, depth; i < s->tags; i += depth) {
            depth = least(s->tags - i, 4 * (int64_t)PRODUCT_DEPTH);
            const product_tile t = {{(real *)from + i, s->track_stride * LANES, 1},
                                    {(real *)matrix + panel_offset(s->tags, i, j), PANEL, 1},
                                    {to, s->span * LANES, 1},
                                    tracks,
                                    width,
                                    depth,
                                    .alpha = 1,
                                    .beta = i > 0};
            EXPORTED(real_product).multiply(&t, NULL);
        }
    }
}

INLINE void store_product(void *line, int64_t tag, vec product) { ((vec *)line)[tag] = product; }

INLINE void multiply(form f, const shortcut_memory *m, int64_t token, int tracks, const vec *from,
                     const real *matrix) {
    if (f == ROWS)
        multiply_rows(m, token, tracks, from, matrix);
    else
        lane_product(false, from, matrix, m->shape.tags, store_product, m->line);
}

/* The number of tracks that have the token. */
INLINE int tracks_at(form f, const shortcut_memory *m, int64_t token) {
    int tracks = 0;
    while (tracks < (f == ROWS ? m->count : 1) && token < m->lengths[tracks])
        tracks++;
    return tracks;
}

/* Forward */

typedef struct track_totals {
    lane_totals shifts; /* the sum of the exponents that were taken out of the alphas */
    mask is_declined;
} track_totals;

INLINE wide times_exp(wide w, vec scores) {
    const wide factor = rough_wide_exp(scores);
    return (wide){w.mantissa * factor.mantissa, w.exponent + factor.exponent};
}

/* Replaces a token's emissions with its alphas. Its masses come from m->line. A token `is_edge` if
 * it is the first, or the last of some item, and its w then takes in the start or the end scores.
 */
INLINE void finish_token(form f, bool is_edge, const shortcut_memory *m, int track, int64_t token,
                         real least_gap, track_totals *so_far) {
    const int64_t span = m->shape.span;
    vec *alphas = token_at(&m->shape, m->alphas, track, token), *line = m->line + track * span;
    vec *masses = m->masses ? token_at(&m->shape, m->masses, track, token) : alphas;
    const real *column_tops = m->column_tops, *floors = m->floors;
    const vec none = vec_splat(-REAL_INF);
    vec top = vec_splat(-REAL_MAX), top_of_low = none;
    mask is_harmless = mask_first(LANES);
    UNROLL_BY(FEW_TAGS)
    for (int64_t v = 0; v < span; v++) {
        is_harmless = still_harmless(is_harmless, alphas[v]);
        wide own = rough_wide_exp(alphas[v]);
        if (is_edge)
            own = times_exp(own, vec_keep(ends_at(f, m, track, token), m->ends[track * span + v]));
        if (is_edge && token == 0)
            own = times_exp(own, m->starts[track * span + v]);
        else
            own.exponent += of_tags(f, column_tops, v);
        const vec mass = masses[v] = line[v];
        const log_parts parts = log_reduce(mass * own.mantissa);
        alphas[v] = parts.mantissa;
        top = vec_max(top, line[v] = own.exponent + parts.n);
        top_of_low = vec_max(top_of_low,
                             vec_select(vec_lt(mass, of_tags(f, floors, v)), own.exponent, none));
    }
    top = max_of_tags(f, top);
    const vec shift = top - HEADROOM;
    UNROLL_BY(FEW_TAGS)
    for (int64_t v = 0; v < span; v++)
        alphas[v] = scaled(alphas[v], line[v] - shift);
    const mask is_live = ivec_gt(lengths_of(f, m, track), ivec_splat((lane_int)token));
    const mask is_out_of_range = mask_not(mask_and(is_harmless, adds_exactly(top + top)));
    so_far->is_declined =
        mask_or(so_far->is_declined,
                mask_and(is_live, mask_or(is_out_of_range, vec_lt(top - least_gap, top_of_low))));
    so_far->shifts += __builtin_convertvector(vec_keep(is_live, shift), lane_totals);
}

INLINE unsigned declined_items(form f, const shortcut_memory *m, const track_totals *tracks) {
    if (f == COLUMNS)
        return mask_bits(tracks->is_declined);
    unsigned bits = 0;
    for (int i = 0; i < m->count; i++)
        bits |= (unsigned)mask_any(tracks[i].is_declined) << i;
    return bits;
}

INLINE unsigned run_forward(form f, const shortcut_memory *m, track_totals *tracks) {
    const trellis_shape *s = &m->shape;
    /* A low mass does no harm if the exponent of its w lies this far under the token's top: its
     * true alpha is then under REAL_MIN. The 4 covers twice the floor, and three mantissas. */
    const real least_gap =
        log_reduce(vec_splat(m->highest_floor)).n[0] + HEADROOM + EXPONENT_BIAS + 4;
    const unsigned all = (1U << m->count) - 1;
    for (int64_t v = 0; v < s->tracks * s->span; v++)
        m->line[v] = vec_splat(1);
    for (int track = 0; track < s->tracks; track++)
        tracks[track].is_declined = mask_not(has_harmless_ends(m, track));
    for (int64_t token = 0; token < s->tokens; token++) {
        const int live = tracks_at(f, m, token);
        if (token > 0)
            multiply(f, m, token, live, token_at(s, m->alphas, 0, token - 1), m->matrix);
        for (int track = 0; track < live; track++) {
            if (UNLIKELY(token == 0 || mask_any(ends_at(f, m, track, token))))
                finish_token(f, true, m, track, token, least_gap, tracks + track);
            else
                finish_token(f, false, m, track, token, least_gap, tracks + track);
        }
        if (token % 8 == 1 && declined_items(f, m, tracks) == all)
            break;
    }
    return declined_items(f, m, tracks);
}

/* For a constant number of `tags`, which keeps the line in registers. */
INLINE unsigned run_few_tags(int tags, const shortcut_memory *m, track_totals *tracks) {
    vec line[4];
    shortcut_memory own = *m;
    own.shape.tags = own.shape.span = tags, own.shape.tracks = 1, own.line = line;
    track_totals so_far = *tracks;
    const unsigned declined = run_forward(COLUMNS, &own, &so_far);
    *tracks = so_far;
    return declined;
}

static unsigned run_any_forward(const shortcut_memory *m, track_totals *tracks) {
    if (m->shape.form == ROWS)
        return run_forward(ROWS, m, tracks);
    switch (m->shape.tags <= FEW_TAGS ? m->shape.tags : 0) {
    case 2: return run_few_tags(2, m, tracks);
    case 3: return run_few_tags(3, m, tracks);
    case 4: return run_few_tags(4, m, tracks);
    default: return run_forward(COLUMNS, m, tracks);
    }
}

/* The sum of the alphas of an item's last token. */
static double last_mass(const shortcut_memory *m, int item) {
    const trellis_shape *s = &m->shape;
    const bool is_row = s->form == ROWS;
    const real *alphas = (real *)token_at(s, m->alphas, is_row ? item : 0, m->lengths[item] - 1);
    double sum = 0;
    for (int64_t tag = 0; tag < s->tags; tag++)
        sum += alphas[is_row ? tag : tag * LANES + item];
    return sum;
}

unsigned EXPORTED(chain_forward)(void *memory, const model_item *items, int count, expectation of,
                                 totals *found) {
    shortcut_memory *m = memory;
    assert(of == NO_MEAN && m->column_tops && items[count - 1].sentence.length > 0);
    const form f = EXPORTED(form_for_weights)(items, count);
    EXPORTED(begin_bundle)(m, f, items, count);
    if (!stage_matrix(m, items))
        return (1U << count) - 1;
    EXPORTED(load_chains)(m, items);
    track_totals tracks[MOST_ROWS] = {0};
    const unsigned declined = run_any_forward(m, tracks);
    for (int i = 0; i < count; i++) {
        const double shifts = f == ROWS ? tracks[i].shifts[0] : tracks->shifts[i];
        const double mass = last_mass(m, i);
        m->last_masses[i] = (real)mass;
        if (!(declined >> i & 1))
            found[i] = log_of_weight(shifts + HEADROOM, mass * ldexp(1, -HEADROOM));
    }
    return declined;
}

/* Backward */

typedef struct item_factors {
    real weights[MOST_BUNDLED], inverse_totals[MOST_BUNDLED];
} item_factors;

INLINE vec of_items(form f, const real *numbers, int track) {
    return f == ROWS ? vec_splat(numbers[track]) : vec_load(numbers);
}

/* Sets a token's weighted marginals, and replaces its masses with its shares. m->line has M share
 * of the next token, for the items that have one. */
INLINE void share_token(form f, const shortcut_memory *m, int track, int64_t token,
                        const item_factors *factors, vec *marginals) {
    const int64_t span = m->shape.span;
    const vec *alphas = token_at(&m->shape, m->alphas, track, token);
    vec *masses = token_at(&m->shape, m->masses, track, token), *line = m->line + track * span;
    const vec lowest = vec_splat(REAL_MIN); /* only a mass whose marginal is 0 can be lower */
    const mask is_last = ends_at(f, m, track, token);
    if (UNLIKELY(mask_any(is_last))) {
        for (int64_t v = 0; v < span; v++)
            line[v] = vec_select(is_last, of_items(f, factors->inverse_totals, track), line[v]);
    }
    if (token % NORMALISED_TOKENS == NORMALISED_TOKENS - 1) {
        vec sum = vec_zero();
        for (int64_t v = 0; v < span; v++)
            sum = vec_fma(alphas[v], line[v], sum);
        sum = sum_of_tags(f, sum);
        for (int64_t v = 0; v < span; v++)
            line[v] = vec_keep(vec_nonzero(sum), line[v] / sum);
    }
    const vec weight = of_items(f, factors->weights, track);
    const mask counts = mask_and(vec_nonzero(weight),
                                 ivec_gt(lengths_of(f, m, track), ivec_splat((lane_int)token)));
    for (int64_t v = 0; v < span; v++) {
        /* The division is not in the chain of steps that wait for each other. */
        const vec inverse = 1 / vec_max(masses[v], lowest);
        const vec marginal = alphas[v] * line[v];
        marginals[v] = vec_keep(counts, weight * vec_min(vec_splat(1), marginal));
        masses[v] = marginal * inverse;
    }
}

INLINE void run_backward(form f, const shortcut_memory *m, const model_item *items,
                         const item_factors *factors) {
    const trellis_shape *s = &m->shape;
    for (int64_t v = 0; v < s->tracks * s->span; v++)
        m->line[v] = vec_zero();
    const int64_t piece = f == COLUMNS ? piece_tokens(s->tags) : s->tokens;
    for (int64_t end = s->tokens, first = (end - 1) / piece * piece; end > 0;
         end = first, first -= piece) {
        for (int64_t token = end - 1; token >= first; token--) {
            const int live = tracks_at(f, m, token);
            for (int track = 0; track < live; track++)
                share_token(f, m, track, token, factors,
                            token_at(s, m->marginals, track, token - first));
            if (token > 0)
                multiply(f, m, token, live, token_at(s, m->masses, 0, token), m->transposed);
        }
        if (f == COLUMNS)
            EXPORTED(take_piece)(m, items, first, end);
    }
}

void EXPORTED(chain_backward)(void *memory, const model_item *items, const double *weights) {
    const shortcut_memory *m = memory;
    assert(m->marginals && m->transposed);
    item_factors factors = {0};
    for (int i = 0; i < m->count; i++) {
        factors.weights[i] = (real)weights[i];
        factors.inverse_totals[i] = weights[i] == 0 ? 0 : 1 / m->last_masses[i];
    }
    if (m->shape.form == COLUMNS)
        run_backward(COLUMNS, m, items, &factors);
    else
        run_backward(ROWS, m, items, &factors);
    EXPORTED(add_chain_marginals)(m, items, weights);
}
