/* A chart in memory, and what the passes over it share.
 *
 * A cell's weight is a mantissa near 1 times 2 to a whole exponent, which is a real of its own and
 * -inf for the weight 0. That has the range of a log and the precision of a probability, and a sum
 * needs neither exp nor log.
 *
 * Each field of the cells is an array. Before its rows, it has room to stage the operands of a rule
 * with a matrix, so that one loop serves every form of rule: the matrix, and then each a[k] as a
 * whole vector. The lanes that fill up a row's last vector have the weight 0.
 */
#pragma once

#include "exported.h"
#include "kernels/structures.h"
#include "math/whole_exp.h"

/* Which shared matrix is staged. */
typedef struct memo {
    bool valid;
    plane source;
    real probe;
} memo;

/* The inside weights under one set of scores. */
typedef struct inside_weights {
    real *mantissas, *exponents;
    /* Sums. That of a cell's terms is mass 2^top. The surplus is log(mass / mantissa). */
    real *masses, *tops, *surpluses;
    /* For each STEP: the exponent taken out of a, and whether plain weights were enough. */
    real *shifts;
    bool *plain;
    /* A shared matrix is staged without each column's largest exponent, and also as plain weights.
     */
    real *column_tops, *matrix, *transposed;
    memo staged;
} inside_weights;

/* Shared matrices get their marginals from this many steps at a time. */
enum { PENDING_STEPS = 64 };

/* A derivation that follows its parent's up to a position, takes another term there, and goes on by
 * the best terms. */
typedef struct detour {
    double score;
    int64_t parent, position, term;
} detour;

struct chart {
    int64_t pitch;          /* of the current item's rows and matrices */
    int64_t splats, origin; /* where those and row 0 lie in a field; the matrix is at 0 */
    bool keeps_sums;        /* for a later pass; otherwise all rows use one place for them */
    real *lines[3];         /* as long as a row, or as a rule's terms */
    vec *term_values[2];    /* a vector for each term of a rule, between two sweeps over them */
    inside_weights p, q;
    /* A quantity's mean given the cell, the same without the cell's own score (a sum), what each
     * STEP takes out of a's means, and the shared matrix's weights times their quantities. */
    real *means, *centres, *pivots, *weighted;
    /* A cell's marginal, and its covariance with the quantity. */
    real *flows, *slopes, *pending_weights, *pending_shares;
    real *maxima, *columns; /* the second is the shared matrix, transposed */
    memo staged_scores;
    cell *waiting;
    detour *found, *candidates, *route;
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

/* Terms go down the rows, which would crowd into a few sets of the cache at a power of two. */
INLINE int64_t pitch_for(int64_t width) {
    const int64_t whole = in_whole_vectors(width);
    return whole % (8 * CACHE_LINE_REALS) ? whole : whole + CACHE_LINE_REALS;
}

INLINE int64_t row_at(const chart *c, int64_t row) { return c->origin + row * c->pitch; }
INLINE int64_t sums_at(const chart *c, int64_t row) { return c->keeps_sums ? row * c->pitch : 0; }
INLINE int64_t cell_at(const chart *c, cell at) { return row_at(c, at.row) + at.lane; }
INLINE mask lanes_below(int64_t count, int64_t i) { return mask_first(least(count - i, LANES)); }

/* The first term's operands for the lanes from i, and how far the next term's are. */
typedef struct terms_at {
    int64_t a, b, a_step, b_step;
} terms_at;

INLINE terms_at locate_terms(const chart *c, const rule *r, int64_t i) {
    if (r->form == STEP)
        return (terms_at){c->splats, i, LANES, c->pitch};
    if (r->form == CHOICE || r->terms == 0) /* such rules set no operands */
        return (terms_at){c->origin, i, 0, c->pitch};
    return (terms_at){cell_at(c, r->a.first) + i, cell_at(c, r->b.first) + i,
                      r->a.step.row * c->pitch + r->a.step.lane,
                      r->b.step.row * c->pitch + r->b.step.lane};
}

INLINE void next_term(terms_at *t) {
    t->a += t->a_step;
    t->b += t->b_step;
}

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

typedef struct wide {
    vec mantissa, exponent, log_mantissa;
} wide;

/* Of a huge score, only the exponent means anything. */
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

/* From this mass up, the terms that plain weights lose to underflow are below its rounding. */
#define PLAIN_FLOOR BY_PRECISION(0x1p-80F, 0x1p-900)

INLINE vec inverse_of_plain(vec mass) {
    return vec_keep(vec_le(vec_splat(PLAIN_FLOOR), mass), 1 / mass);
}

/* Scores */

/* A probe adds up scores too faintly to overflow. It ends as NaN or +inf if there is no
 * distribution, and that is then the log partition. */
INLINE vec probed(vec probe, vec scores) { return vec_fma(scores, vec_splat(0x1p-64F), probe); }
INLINE bool is_spoilt(real probe) { return !(probe <= REAL_MAX); }

INLINE int64_t stride_along(const score_view *v, unsigned axes) {
    return (axes & 1 ? v->strides[0] : 0) + (axes & 2 ? v->strides[1] : 0) +
           (axes & 4 ? v->strides[2] : 0);
}

/* With a line for each term. */
INLINE plane plane_of(const score_view *views, const strip *s) {
    const score_view *v = &views[s->first.tensor];
    if (!s->by_lane || !v->data)
        return (plane){NULL, 0, 0};
    const int64_t *at = s->first.at;
    return (plane){(real *)v->data + at[0] * v->strides[0] + at[1] * v->strides[1] +
                       at[2] * v->strides[2],
                   stride_along(v, s->by_term), stride_along(v, s->by_lane)};
}

/* The rule's scores in a row, or NULL. They may be in the chart's first line. */
INLINE const real *row_scores(const chart *c, const score_view *views, const rule *r) {
    const plane from = plane_of(views, &r->scores);
    if (!from.data || (from.step == 1 && !r->bars_first))
        return from.data;
    real *line = c->lines[0];
    line[0] = 0;
    UNROLL_BY(4)
    for (int64_t i = r->bars_first, count = r->count; i < count; i++)
        line[i] = ((const real *)from.data)[i * from.step];
    return line;
}

INLINE vec load_scores(const real *scores, int64_t count, int64_t i) {
    return scores ? vec_load_upto(scores + i, count - i, vec_zero()) : vec_zero();
}

/* Whether the rule's matrix is the one in the memo, which it is afterwards. */
INLINE bool recall(memo *m, const model_item *item, const score_view *views, const rule *r) {
    const plane source = plane_of(views, &r->matrix);
    const bool known = m->valid && m->source.data == source.data &&
                       m->source.line_stride == source.line_stride && m->source.step == source.step;
    m->valid = item->shares_matrix;
    m->source = source;
    return known;
}

/* Copies the rule's matrix to the start of a field, with zeros after each row. Returns its probe.
 */
real EXPORTED(stage_scores)(const chart *c, const score_view *views, const rule *r, real *field);

/* The same as weights, unless they are there already. */
real EXPORTED(stage_weights)(const chart *c, inside_weights *w, const model_item *item,
                             const score_view *views, const rule *r);

/* Stages a STEP's a, less `offset`. */
void EXPORTED(stage_splats)(const chart *c, const rule *r, real *field, real offset);

/* Writes a row of the matrix for each column. */
void EXPORTED(transpose_matrix)(const chart *c, const rule *r, const real *matrix, real *to);

/* out[i] = the sum of x[k * x_step] * matrix[k * pitch + i], in whole vectors. */
void EXPORTED(times_matrix)(const real *x, int64_t x_step, const real *matrix, int64_t pitch,
                            int64_t terms, int64_t count, real *out);

INLINE real row_maximum(const real *row, int64_t count) {
    vec top = vec_load(row);
    for (int64_t i = LANES; i < count; i += LANES)
        top = vec_max(top, vec_load(row + i));
    return vec_max_lanes(top);
}
