/* A chart in memory, and what the passes over it share. kernels/structures.h defines charts and
 * rules.
 *
 *     weight of a cell = mantissa * 2^exponent
 *
 * The mantissa is near 1. The exponent is a whole number in a real of its own, and -inf for the
 * weight 0. That has the range of a log and the precision of a probability, and a sum needs neither
 * exp nor log. A *plain* weight is an ordinary real, without such an exponent.
 *
 * Each *field* of the cells, such as the mantissas, is one array:
 *
 *     [ the matrix b | each a[k] as a whole vector | row 0 | row 1 | ... ]
 *
 * The operands of a STEP or a CHOICE are *staged*: copied to the front of the field, so that one
 * loop over terms serves every form of rule. The lanes that fill up a row's last vector have the
 * weight 0.
 */
#pragma once

#include "exported.h"
#include "kernels/structures.h"
#include "math/whole_exp.h"

/* Which shared matrix is staged, and its checksum. */
typedef struct matrix_cache {
    bool valid;
    plane source;
    real checksum;
} matrix_cache;

/* The inside weights under one set of scores. */
typedef struct inside_weights {
    real *mantissas, *exponents;
    /* For each cell:
     *
     *     sum of the cell's terms = masses[i] * 2^tops[i]
     *     log_normalisers[i]      = log(masses[i] / the cell's mantissa)
     */
    real *masses, *tops, *log_normalisers;
    /* For each STEP row: the exponent that was taken out of its a, and whether its sums were done
     * in plain weights. */
    real *shifts;
    bool *plain;
    /* A shared matrix is staged with each column's largest exponent taken out, into `column_tops`.
     * `matrix` has the same entries as plain weights, and `transposed` their transpose. */
    real *column_tops, *matrix, *transposed;
    matrix_cache staged;
} inside_weights;

/* The outside pass adds up a shared matrix's marginals over this many steps at a time. */
enum { PENDING_STEPS = 64 };

/* A derivation that follows derivation number `parent` up to its choice number `position`, takes
 * `term` there, and goes on by the best terms. See derivations.c. */
typedef struct deviation {
    double score;
    int64_t parent, position, term;
} deviation;

struct chart {
    int64_t pitch; /* the distance between the current item's rows, and its matrices' rows */
    int64_t splats, origin; /* the offsets of the staged a and of row 0 in a field */
    /* Whether masses, tops and the like are kept for each row, for a later pass. Otherwise all rows
     * use the same place. */
    bool keeps_sums;
    real *lines[3];      /* scratch, each as long as a row or as a rule's terms */
    vec *term_values[2]; /* scratch with a vector for each term of a rule */
    inside_weights p, q;
    /* See means.h. `means` has each cell's mean, and `centres` the same before the cell's own score
     * goes in. `pivots` has what each STEP takes out of its a's means. `weighted` is the shared
     * matrix's plain weights times their means. */
    real *means, *centres, *pivots, *weighted;
    /* See outside.c: each cell's marginal, its covariance with the quantity, and the operands of
     * the plain steps that the shared matrix has yet to get its marginals from. */
    real *marginals, *covariances, *pending_weights, *pending_shares;
    real *maxima, *columns; /* Viterbi scores, and the shared matrix's scores transposed */
    matrix_cache staged_scores;
    cell *waiting; /* the stack of a trace */
    /* The k best derivations so far, a heap of candidates for the next, and the deviations of the
     * derivation being traced. */
    deviation *found, *candidates, *route;
};

totals EXPORTED(inside)(chart *c, const model_item *item, bool others, expectation of);
double EXPORTED(outside)(chart *c, const model_item *item, double weight, expectation of);
double EXPORTED(maximise)(chart *c, const model_item *item);
void EXPORTED(sample)(chart *c, const model_item *item, uint64_t seed, index_plane structure);
int64_t EXPORTED(rank)(chart *c, const model_item *item, double best, double offset, int64_t k,
                       series scores, index_plane structures, int64_t stride);
bool EXPORTED(has_moderate_scores)(const score_view *views, const score_region *r, double limit);
maxima_range EXPORTED(line_maxima)(const score_view *views, const score_region *r);
void EXPORTED(subtract)(const score_view *views, const score_region *r, double constant);

/* Cells */

INLINE int64_t in_whole_vectors(int64_t count) { return (count + LANES - 1) & -(int64_t)LANES; }

/* The pitch for rows of `width` cells. A rule's terms go down the rows, which would crowd into a
 * few sets of the cache if the pitch were a large power of two. */
INLINE int64_t pitch_for(int64_t width) {
    const int64_t whole = in_whole_vectors(width);
    return whole % (8 * CACHE_LINE_REALS) ? whole : whole + CACHE_LINE_REALS;
}

INLINE int64_t row_at(const chart *c, int64_t row) { return c->origin + row * c->pitch; }
INLINE int64_t sums_at(const chart *c, int64_t row) { return c->keeps_sums ? row * c->pitch : 0; }
INLINE int64_t cell_at(const chart *c, cell at) { return row_at(c, at.row) + at.lane; }
INLINE mask lanes_below(int64_t count, int64_t i) { return mask_first(least(count - i, LANES)); }

/* The offsets in a field of a term's two operands, and their steps to the next term. */
typedef struct terms_at {
    int64_t a, b, a_step, b_step;
} terms_at;

INLINE terms_at locate_terms(const chart *c, const rule *r, int64_t i) {
    if (r->form == STEP)
        return (terms_at){c->splats, i, LANES, c->pitch};
    if (r->form == CHOICE || r->terms == 0) /* these rules leave r->a and r->b unset */
        return (terms_at){c->origin, i, 0, c->pitch};
    return (terms_at){cell_at(c, r->a.first) + i, cell_at(c, r->b.first) + i,
                      r->a.step.row * c->pitch + r->a.step.lane,
                      r->b.step.row * c->pitch + r->b.step.lane};
}

INLINE void next_term(terms_at *t) {
    t->a += t->a_step;
    t->b += t->b_step;
}

/* The sum of a field over a term's two operands. */
INLINE vec both(const real *field, terms_at t) {
    return vec_load(field + t.a) + vec_load(field + t.b);
}

/* Weights */

/* x 2^n, for a whole n <= 0 or -inf. Callers flush subnormals. */
INLINE vec scaled(vec x, vec n) {
#ifdef HAS_SCALE
    return vec_scale(x, n);
#else
    const real rounder = BY_PRECISION(0x1.8p23F, 0x1.8p52) + EXPONENT_BIAS;
    return x * (vec)((uvec)(vec_max(n, vec_splat(-EXPONENT_BIAS)) + rounder) << MANTISSA_BITS);
#endif
}

/* A weight mantissa * 2^exponent, with the log of its mantissa. */
typedef struct wide {
    vec mantissa, exponent, log_mantissa;
} wide;

/* exp(x) as a wide weight. For a huge x, only the exponent means anything, and the mantissa is 1.
 */
INLINE wide wide_exp(vec x) {
    const mask moderate = vec_lt(vec_abs(x), vec_splat(BY_PRECISION(0x1p21F, 0x1p50)));
    const vec kept = vec_keep(moderate, x);
    const exp_split s = split(kept);
    return (wide){1 + s.rest, vec_select(moderate, s.n, vec_floor(x * LOG2_E)),
                  vec_fma(s.n, vec_splat(-LN2_LOW), vec_fma(s.n, vec_splat(-LN2_HIGH), kept))};
}

INLINE vec term_mantissa(const inside_weights *w, terms_at t) {
    return vec_load(w->mantissas + t.a) * vec_load(w->mantissas + t.b);
}

INLINE vec plain_weight(const inside_weights *w, int64_t at, real shift) {
    return scaled(vec_load(w->mantissas + at), vec_load(w->exponents + at) - shift);
}

/* From this mass up, what plain weights lose to underflow is below the rounding of the mass. */
#define PLAIN_FLOOR BY_PRECISION(0x1p-80F, 0x1p-900)

INLINE vec inverse_of_plain(vec mass) {
    return vec_keep(vec_le(vec_splat(PLAIN_FLOOR), mass), 1 / mass);
}

/* Scores */

/* A checksum adds up scores, scaled down so that finite ones cannot overflow. It ends as NaN or
 * +inf if a score is one of those. The scores then define no distribution, and the checksum is
 * returned as the log partition. */
INLINE vec add_to_checksum(vec checksum, vec scores) {
    return vec_fma(scores, vec_splat(0x1p-64F), checksum);
}
INLINE bool is_nan_or_plus_inf(real checksum) { return !(checksum <= REAL_MAX); }

INLINE int64_t stride_along(const score_view *v, unsigned axes) {
    return (axes & 1 ? v->strides[0] : 0) + (axes & 2 ? v->strides[1] : 0) +
           (axes & 4 ? v->strides[2] : 0);
}

/* The scores of a strip, with a line for each term and a position for each lane. The data are NULL
 * if there are none. */
INLINE plane plane_of(const score_view *views, const strip *s) {
    const score_view *v = &views[s->first.tensor];
    if (!s->by_lane || !v->data)
        return (plane){NULL, 0, 0};
    const int64_t *at = s->first.at;
    return (plane){(real *)v->data + at[0] * v->strides[0] + at[1] * v->strides[1] +
                       at[2] * v->strides[2],
                   stride_along(v, s->by_term), stride_along(v, s->by_lane)};
}

/* The rule's scores as a contiguous array, or NULL if it has none. They may be a copy in
 * c->lines[0]. */
INLINE const real *row_scores(const chart *c, const score_view *views, const rule *r) {
    const plane from = plane_of(views, &r->scores);
    if (!from.data || (from.step == 1 && !r->forbids_first))
        return from.data;
    real *line = c->lines[0];
    line[0] = 0;
    UNROLL_BY(4)
    for (int64_t i = r->forbids_first, count = r->count; i < count; i++)
        line[i] = ((const real *)from.data)[i * from.step];
    return line;
}

INLINE vec load_scores(const real *scores, int64_t count, int64_t i) {
    return scores ? vec_load_upto(scores + i, count - i, vec_zero()) : vec_zero();
}

/* Returns whether the rule's matrix is the one that `m` says is staged, and records it in `m`.
 * After false, the caller has to stage it. */
INLINE bool check_cache(matrix_cache *m, const model_item *item, const score_view *views,
                        const rule *r) {
    const plane source = plane_of(views, &r->matrix);
    const bool known = m->valid && m->source.data == source.data &&
                       m->source.line_stride == source.line_stride && m->source.step == source.step;
    m->valid = item->shares_matrix;
    m->source = source;
    return known;
}

/* Copies the rule's matrix to the start of `field`, with zeros after each row. Returns its
 * checksum. */
real EXPORTED(stage_scores)(const chart *c, const score_view *views, const rule *r, real *field);

/* Stages the rule's matrix as mantissas and exponents in `w`, unless it is there already. Returns
 * its checksum. */
real EXPORTED(stage_weights)(const chart *c, inside_weights *w, const model_item *item,
                             const score_view *views, const rule *r);

/* Stages a STEP's a in `field`: each a[k] - offset as a whole vector. */
void EXPORTED(stage_splats)(const chart *c, const rule *r, real *field, real offset);

/* Writes the transpose of a staged `matrix` to `to`, with zeros after each row. */
void EXPORTED(transpose_matrix)(const chart *c, const rule *r, const real *matrix, real *to);

/* out[i] = the sum over k of x[k * x_step] * matrix[k * pitch + i], in whole vectors. */
void EXPORTED(times_matrix)(const real *x, int64_t x_step, const real *matrix, int64_t pitch,
                            int64_t terms, int64_t count, real *out);

INLINE real row_maximum(const real *row, int64_t count) {
    vec top = vec_load(row);
    for (int64_t i = LANES; i < count; i += LANES)
        top = vec_max(top, vec_load(row + i));
    return vec_max_lanes(top);
}
