/* The shortcut (see kernels/structures.h) for the log partition and marginals of a semi-Markov
 * chain.
 *
 * The sums over segments give each weight an exponent of its own (see structures/weights.h). A
 * transition is a real product of plain weights, and the guard declines an item if one of those
 * sums is so small that underflow could show. The forward pass leaves each segment's part of its
 * sum, by which the backward pass splits the marginals. */
#include "math/log.h"
#include "preconditions.h"
#include "segments/segments.h"
#include "structures/chart.h"
#include "structures/matrix_vector.h"

#include <string.h>

/* Exponents add up exactly below this. */
#define LARGEST_EXPONENT BY_PRECISION(0x1p22F, 0x1p50)

typedef struct segment_sums {
    int64_t pitch; /* of every line over the labels */
    /* The transitions as plain weights, with each column's largest exponent taken out. */
    real *matrix, *transposed, *column_tops;
    matrix_cache staged;
    bool has_harmless_matrix;
    /* A line for each token. `begun` is the weight of what comes before a segment that starts
     * there, and `ended` that of the segments that end there: as plain weights, and their mass. */
    real *begun_mantissas, *begun_exponents, *inverse_begun, *ended, *inverse_ended;
    real *parts;                       /* a line for each last token and each length */
    bool keeps_parts;                  /* otherwise each token overwrites those of the last */
    real *lines;                       /* one for each length */
    real *pair_sums, *product_scratch; /* for the transitions' marginals */
    real total;                        /* of the last token's `ended` */
} segment_sums;

static int bundle_size(const sentence *items, int available, unsigned use) {
    return items->length > 0 && items->choices > 0;
}

static size_t lay_out(void *memory, const sentence *s, int most_bundled, unsigned uses) {
    assert(is_vector_aligned(memory));
    allotment a = {memory, 0};
    segment_sums *placed = take(&a, true, 1, sizeof *placed), m = {in_whole_vectors(s->choices)};
    m.matrix = reals(&a, true, m.pitch * m.pitch);
    m.transposed = reals(&a, true, m.pitch * m.pitch);
    m.column_tops = reals(&a, true, m.pitch);
    real **const per_token[] = {&m.begun_mantissas, &m.begun_exponents, &m.inverse_begun, &m.ended,
                                &m.inverse_ended};
    for (size_t i = 0; i < sizeof per_token / sizeof *per_token; i++)
        *per_token[i] = reals(&a, true, s->length * m.pitch);
    m.parts = reals(&a, true, (uses & FOR_MARGINALS ? s->length : 1) * longest_in(s) * m.pitch);
    m.lines = reals(&a, true, (longest_in(s) + 1) * m.pitch);
    m.keeps_parts = uses & FOR_MARGINALS;
    m.pair_sums = reals(&a, m.keeps_parts, m.pitch * m.pitch);
    m.product_scratch = reals(&a, m.keeps_parts, (int64_t)PRODUCT_DEPTH * 2 * LANES);
    if (placed)
        *placed = m;
    return a.used;
}

static void forget_matrices(void *memory) { ((segment_sums *)memory)->staged.valid = false; }

/* Returns whether the transitions are harmless. */
static bool stage_transitions(segment_sums *m, const model_item *item) {
    const int64_t labels = item->sentence.choices, *strides = item->scores[TRANSITIONS].strides;
    const plane from = {item->scores[TRANSITIONS].data, strides[1], strides[2]};
    if (check_cache(&m->staged, from, true))
        return m->has_harmless_matrix;
    mask is_harmless = mask_first(LANES);
    for (int64_t i = 0; i < labels; i += LANES) {
        vec top = vec_splat(-REAL_MAX);
        for (int64_t k = 0, at = i; k < labels; k++, at += m->pitch) {
            const vec scores = from.data
                                   ? load_strided((const real *)from.data + k * from.line_stride,
                                                  from.step, labels, i, 0)
                                   : vec_zero();
            const wide own =
                wide_exp(vec_select(lanes_below(labels, i), scores, vec_splat(-REAL_INF)));
            vec_store(m->matrix + at, own.mantissa);
            vec_store(m->transposed + at, own.exponent);
            top = vec_max(top, own.exponent);
            is_harmless = still_harmless(is_harmless, scores);
        }
        vec_store(m->column_tops + i, top);
        for (int64_t k = 0, at = i; k < labels; k++, at += m->pitch)
            vec_store(m->matrix + at,
                      scaled(vec_load(m->matrix + at), vec_load(m->transposed + at) - top));
    }
    memset(m->transposed, 0, (size_t)(m->pitch * m->pitch) * sizeof(real));
    EXPORTED(copy).copy(&(plane){m->transposed, 1, m->pitch}, &(plane){m->matrix, m->pitch, 1},
                        labels, labels);
    return m->has_harmless_matrix = mask_all(is_harmless);
}

/* The segments that end at `token`, with a line for each length from 1 up. */
INLINE plane segments_to(const model_item *item, const score_view *v, int64_t token) {
    const segment_offsets at = segments_ending_at(item, v, token);
    return (plane){v->data ? (real *)v->data + at.first : NULL, at.step, v->strides[2]};
}

/* The segments that end at one token lie on a diagonal, which the CPU does not foresee. */
enum { TOKENS_AHEAD = 4 };

INLINE void prefetch_segments(const model_item *item, const score_view *v, int64_t token,
                              int64_t lengths, int64_t label) {
    const segment_offsets at = segments_ending_at(item, v, token);
    for (int64_t k = 0; k < lengths; k++)
        prefetch((uintptr_t)v->data + (uintptr_t)(at.first + k * at.step + label) * sizeof(real));
}

/* out = x * matrix. A call would add to the wait of each token for the one before. */
INLINE void take_transition(const real *x, const real *matrix, int64_t pitch, int64_t labels,
                            real *out) {
    if (LANES >= 16 && pitch == LANES)
        product_vectors(false, 1, x, 1, matrix, LANES, labels, out);
    else
        EXPORTED(times_matrix)(x, 1, matrix, pitch, labels, labels, out);
}

INLINE real *parts_at(const segment_sums *m, const sentence *s, int64_t token) {
    return m->parts + (m->keeps_parts ? token * longest_in(s) * m->pitch : 0);
}

static void pack_scores(plane from, int64_t lengths, int64_t labels, int64_t i, int64_t pitch,
                        real *to) {
    for (int64_t k = 0; k < lengths; k++)
        vec_store(to + k * pitch, from.data
                                      ? load_strided((const real *)from.data + k * from.line_stride,
                                                     from.step, labels, i, 0)
                                      : vec_zero());
}

/* Multiplies one or two segments by their `begun`, from the offset `begun` back, into `parts` and
 * m->lines from the offset `at` on. Two exponentials side by side hide each other's latency. */
INLINE void weigh_segments(int count, const segment_sums *m, const real *scores, int64_t stride,
                           int64_t begun, real *parts, int64_t at, vec *top, mask *is_harmless) {
    wide own[2];
    UNROLL
    for (int k = 0; k < count; k++)
        own[k] = rough_wide_exp(vec_load(scores + k * stride));
    UNROLL
    for (int k = 0; k < count; k++, begun -= m->pitch, at += m->pitch) {
        const vec exponent = own[k].exponent + vec_load(m->begun_exponents + begun);
        *is_harmless = still_harmless(*is_harmless, own[k].exponent);
        *top = vec_max(*top, exponent);
        vec_store(m->lines + at, exponent);
        vec_store(parts + at, own[k].mantissa * vec_load(m->begun_mantissas + begun));
    }
}

/* Sets a token's `ended`, and returns the exponent that its plain weights have lost. */
INLINE real end_segments(const segment_sums *m, const model_item *item, int64_t token,
                         mask *is_harmless) {
    const int64_t labels = item->sentence.choices, pitch = m->pitch, row = token * pitch;
    const int64_t lengths = least(item->sentence.room, token + 1);
    const plane from = segments_to(item, item->scores, token);
    real *const parts = parts_at(m, &item->sentence, token), *const tops =
                                                                 m->lines + lengths * pitch;
    vec highest = vec_splat(-REAL_MAX);
    for (int64_t i = 0; i < m->pitch; i += LANES) {
        vec top = vec_splat(-REAL_MAX), mass = vec_zero();
        const real *scores = m->lines + i;
        int64_t stride = pitch;
        if (from.data && from.step == 1 && i + LANES <= labels)
            scores = (const real *)from.data + i, stride = from.line_stride;
        else
            pack_scores(from, lengths, labels, i, pitch, m->lines + i);
        prefetch_segments(item, item->scores, token + TOKENS_AHEAD, lengths, i);
        if (item->outputs->data) /* in a dense batch, the next item's, which are cleared next */
            prefetch_segments(item, item->outputs, token + item->sentence.length, lengths, i);
        int64_t k = lengths; /* the shortest come last, as they wait for the token before */
        for (; k >= 2; k -= 2)
            weigh_segments(2, m, scores + (k - 2) * stride, stride, row - (k - 2) * pitch + i,
                           parts, (k - 2) * pitch + i, &top, is_harmless);
        if (k > 0)
            weigh_segments(1, m, scores, stride, row + i, parts, i, &top, is_harmless);
        vec other = vec_zero(); /* two sums take turns */
        for (int64_t at = i; at < lengths * pitch; at += pitch) {
            const vec own = scaled(vec_load(parts + at), vec_load(m->lines + at) - top);
            vec_store(parts + at, own);
            const vec sum = other + own;
            other = mass, mass = sum;
        }
        mass += other;
        vec_store(m->ended + row + i, mass);
        vec_store(m->inverse_ended + row + i, inverse_of_plain(mass));
        vec_store(tops + i, top);
        highest = vec_max(highest, top);
    }
    const real shift = vec_max_lanes(highest);
    for (int64_t i = 0; i < m->pitch; i += LANES)
        vec_store(m->ended + row + i,
                  scaled(vec_load(m->ended + row + i), vec_load(tops + i) - shift));
    return shift;
}

/* Sets the `begun` of a token after the first. Returns false if underflow may have cost accuracy.
 */
INLINE bool begin_segments(const segment_sums *m, int64_t labels, int64_t token, real shift) {
    const int64_t row = token * m->pitch;
    take_transition(m->ended + row - m->pitch, m->matrix, m->pitch, labels, m->lines);
    mask is_doubtful = mask_first(0);
    for (int64_t i = 0; i < m->pitch; i += LANES) {
        const vec mass = vec_load(m->lines + i), top = vec_load(m->column_tops + i);
        const mask is_low = vec_lt(mass, vec_splat(PLAIN_FLOOR));
        const log_parts own = log_reduce(mass);
        is_doubtful = mask_or(is_doubtful, mask_and(is_low, vec_lt(vec_splat(-REAL_MAX), top)));
        vec_store(m->begun_mantissas + row + i, own.mantissa);
        vec_store(m->begun_exponents + row + i,
                  vec_select(is_low, vec_splat(-REAL_INF), own.n + top + shift));
        vec_store(m->inverse_begun + row + i, inverse_of_plain(mass));
    }
    return shift == -REAL_MAX || !mask_any(is_doubtful); /* no segment ends there, or all is well */
}

/* With a line in one vector, the loops over lines would be half of all instructions. */
INLINE bool is_one_vector(const segment_sums *m) { return LANES >= 16 && m->pitch == LANES; }

/* A copy, so that stores cannot force its fields to be reloaded. */
INLINE segment_sums specialised(bool one_vector, const segment_sums *m) {
    segment_sums own = *m;
    own.pitch = one_vector ? LANES : own.pitch;
    return own;
}

INLINE unsigned run_forward(bool one_vector, segment_sums *memory, const model_item *given,
                            totals *found) {
    const model_item copy = *given, *item = &copy;
    const int64_t tokens = item->sentence.length, labels = item->sentence.choices;
    if (tokens > 1 && !stage_transitions(memory, given))
        return 1;
    mask is_harmless = mask_first(LANES);
    const segment_sums own = specialised(one_vector, memory), *m = &own;
    for (int64_t i = 0; i < m->pitch; i += LANES) {
        vec_store(m->begun_mantissas + i, vec_splat(1));
        vec_store(m->begun_exponents + i,
                  vec_select(lanes_below(labels, i), vec_zero(), vec_splat(-REAL_INF)));
    }
    real shift = 0;
    for (int64_t token = 0; token < tokens; token++) {
        if (token > 0 && !begin_segments(m, labels, token, shift))
            return 1;
        if (!((shift = end_segments(m, item, token, &is_harmless)) < LARGEST_EXPONENT))
            return 1;
    }
    vec sum = vec_zero();
    for (int64_t i = 0; i < m->pitch; i += LANES)
        sum += vec_load(m->ended + (tokens - 1) * m->pitch + i);
    *found = log_of_weight(shift, memory->total = vec_sum_lanes(sum));
    return !mask_all(is_harmless) || shift <= -LARGEST_EXPONENT;
}

static unsigned inside(void *memory, const model_item *item, int count, expectation of,
                       totals *found) {
    assert(count == 1 && of == NO_MEAN);
    return is_one_vector(memory) ? run_forward(true, memory, item, found)
                                 : run_forward(false, memory, item, found);
}

/* `shares` has each token's marginals of `begun` over their masses. The sums go in pieces, since
 * floats would round a long one. */
static void add_transitions(const segment_sums *m, const model_item *item, const real *shares,
                            real weight) {
    const int64_t steps = item->sentence.length - 1, labels = item->sentence.choices;
    const score_view *to = &item->outputs[TRANSITIONS];
    for (int64_t first = 0; first < steps && to->data; first += PRODUCT_DEPTH) {
        const int64_t count = least(steps - first, PRODUCT_DEPTH), row = first * m->pitch;
        const product_tile t = {{m->ended + row, 1, m->pitch},
                                {(real *)shares + row + m->pitch, m->pitch, 1},
                                {m->pair_sums, m->pitch, 1},
                                labels,
                                m->pitch,
                                count,
                                .alpha = 1};
        EXPORTED(real_product).multiply(&t, m->product_scratch);
        for (int64_t k = 0, at = 0; k < labels; k++) {
            for (int64_t i = 0; i < labels; i += LANES, at += LANES)
                add_run((real *)to->data + k * to->strides[1] + i * to->strides[2], to->strides[2],
                        labels - i, weight, vec_load(m->pair_sums + at) * vec_load(m->matrix + at));
        }
    }
}

INLINE void run_backward(bool one_vector, const segment_sums *memory, const model_item *given,
                         real weight) {
    const model_item copy = *given, *item = &copy;
    const segment_sums own = specialised(one_vector, memory), *m = &own;
    const int64_t tokens = item->sentence.length, labels = item->sentence.choices, pitch = m->pitch;
    real *const begun = m->begun_exponents; /* now the marginals, and then their shares */
    memset(begun, 0, (size_t)(tokens * pitch) * sizeof(real));
    for (int64_t i = 0; i < pitch; i += LANES)
        vec_store(m->lines + i, vec_splat(1 / m->total));
    for (int64_t token = tokens - 1, row = token * pitch; token >= 0; token--, row -= pitch) {
        const int64_t lengths = least(item->sentence.room, token + 1);
        const plane to = segments_to(item, item->outputs, token);
        const real *parts = parts_at(m, &item->sentence, token);
        for (int64_t i = 0; i < pitch; i += LANES) {
            const vec share = vec_load(m->lines + i) *
                              (vec_load(m->ended + row + i) * vec_load(m->inverse_ended + row + i));
            if (to.data)
                prefetch_segments(item, item->outputs, token - TOKENS_AHEAD, lengths, i);
            for (int64_t k = 0; k < lengths; k++) {
                const vec marginal = vec_load(parts + k * pitch + i) * share;
                real *const start = begun + row - k * pitch + i;
                vec_store(start, vec_load(start) + marginal);
            }
            for (int64_t k = 0; k < lengths && to.data; k++)
                add_run((real *)to.data + k * to.line_stride + i * to.step, to.step, labels - i,
                        weight, vec_min(vec_splat(1), vec_load(parts + k * pitch + i) * share));
            if (token > 0)
                vec_store(begun + row + i,
                          vec_load(begun + row + i) * vec_load(m->inverse_begun + row + i));
        }
        if (token > 0)
            take_transition(begun + row, m->transposed, pitch, labels, m->lines);
    }
}

static void outside(void *memory, const model_item *item, const double *weight) {
    const segment_sums *m = memory;
    assert(m->keeps_parts);
    if (is_one_vector(m))
        run_backward(true, m, item, (real)*weight);
    else
        run_backward(false, m, item, (real)*weight);
    add_transitions(m, item, m->begun_exponents, (real)*weight);
}

const shortcut_kernels EXPORTED(segments) = {
    .bundle_size = bundle_size,
    .lay_out = lay_out,
    .forget_matrices = forget_matrices,
    .inside = inside,
    .outside = outside,
    .needs_no_centring = true,
};
