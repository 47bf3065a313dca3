/* A chart in memory, and what the passes over it share. kernels/structures.h defines charts and
 * rules, and weights.h the form of a weight. Each *field* of the cells, such as the mantissas, is
 * one array:
 *
 *     [ the matrix b | each a[k] as a whole vector | row 0 | row 1 | ... ]
 *
 * The operands of a STEP or a CHOICE are *staged*: copied to the front of the field, so that one
 * loop over terms serves every form of rule. TRIPLES stage the products of b and their matrix. The
 * lanes that fill up a row's last vector have the weight 0.
 *
 * A bundle is *interleaved*: a row has cell 0 of each item, then cell 1 of each, and so on. To the
 * loops over terms that is one item with longer rows. The cells that a shorter item lacks get the
 * score 0, and nothing that it needs depends on them.
 */
#pragma once

#include "exported.h"
#include "kernels/ranking.h"
#include "structures/scores.h"
#include "structures/weights.h"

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
    checksum staged_checksum;
} inside_weights;

/* The outside pass adds up a shared matrix's marginals over this many steps at a time. */
enum { PENDING_STEPS = 64 };

/* The allowed entries of a shared matrix, or a graph's arcs, in sliced ELLPACK form. Each vector of
 * a STEP's cells has as many terms as its cell with the most, and term k of a cell is its k-th
 * allowed entry. The staged b has these entries in order, and the staged a, which follows, the cell
 * that each reads.
 */
typedef struct sparse_pattern {
    bool is_used;
    int64_t entries, capacity;
    lane_int *starts;  /* the first entry of each vector of cells, and then `entries` */
    lane_int *degrees; /* each cell's allowed entries; its later ones are padding */
    lane_int *sources; /* for each entry, the line of the matrix; 0 for padding */
    /* For each entry of a graph, and otherwise NULL. Padding has the position -1. */
    lane_int *labels, *positions;
    matrix_cache found_in[2]; /* the scores and the others, or a graph's topology */
} sparse_pattern;

INLINE int64_t entry_of(const sparse_pattern *p, int64_t lane, int64_t term) {
    return p->starts[lane / LANES] + term * LANES + lane % LANES;
}

typedef struct chart {
    int bundled, shift; /* the items of the current pass, which take 2^shift lanes for each cell */
    int64_t pitch;      /* the distance between the current item's rows, and its matrices' rows */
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
    checksum staged_checksum;
    sparse_pattern pattern;
    cell *waiting; /* the stack of a trace */
    ranking ranking;
} chart;

/* The score of an entry that is not padding, in the cell `lane`. `from` is the rule's matrix. */
INLINE real entry_score(const sparse_pattern *p, const score_view *views, plane from, int64_t lane,
                        int64_t at) {
    const real *matrix = from.data, *arcs = views[TRANSITIONS].data;
    if (!p->labels)
        return matrix ? matrix[p->sources[at] * from.line_stride + lane * from.step] : 0;
    return (matrix ? matrix[p->labels[at] * from.step] : 0) +
           (arcs ? arcs[p->positions[at] * views[TRANSITIONS].strides[1]] : 0);
}

void EXPORTED(forget_staged)(chart *c);
void EXPORTED(follow_arcs)(chart *c, const sentence *graph);
double EXPORTED(find_pattern)(void *memory, const model_item *item, const score_region *matrix,
                              bool in_others_too);
void EXPORTED(inside)(void *memory, const model_item *items, int count, bool others, expectation of,
                      totals *found);
void EXPORTED(outside)(void *memory, const model_item *items, const double *weights, expectation of,
                       double *variances);
void EXPORTED(maximise)(void *memory, const model_item *items, int count, totals *best);
void EXPORTED(sample)(void *memory, const model_item *item, int member, uint64_t seed,
                      index_plane structure);
int64_t EXPORTED(rank)(void *memory, const model_item *item, int member, double best, double offset,
                       int64_t k, series scores, index_plane structures, int64_t stride);

/* Cells */

/* The pitch for rows of `width` cells. A rule's terms go down the rows, which would crowd into a
 * few sets of the cache if the pitch were a large power of two. */
INLINE int64_t pitch_for(int64_t width) {
    const int64_t whole = in_whole_vectors(width);
    return whole % (8 * CACHE_LINE_REALS) ? whole : whole + CACHE_LINE_REALS;
}

INLINE int64_t row_at(const chart *c, int64_t row) { return c->origin + row * c->pitch; }
INLINE int64_t sums_at(const chart *c, int64_t row) { return c->keeps_sums ? row * c->pitch : 0; }
INLINE int64_t cell_step(const chart *c, cell by) {
    /* by.lane may be negative, and shifting a negative number is undefined. */
    return by.row * c->pitch + by.lane * ((int64_t)1 << c->shift);
}
INLINE int64_t cell_at(const chart *c, cell at) { return c->origin + cell_step(c, at); }

/* Bundles */

INLINE void begin_pass(chart *c, const model_item *items, int count) {
    c->bundled = count;
    c->shift = count > 1 ? 32 - __builtin_clz((unsigned)count - 1) : 0;
    c->pitch = pitch_for(items->width << c->shift);
    if (items->grammar->follows_arcs)
        EXPORTED(follow_arcs)(c, &items->sentence);
}

/* The other cells of a step have paid with their digits for a huge shift of either sign. */
INLINE void note_shift(checksum *c, real shift) {
    c->peak = vec_max(c->peak, vec_abs(vec_splat(shift)));
}

/* The rule of a row, whose count is that of all lanes. */
INLINE void describe_row(const chart *c, const model_item *items, int64_t row, rule *r) {
    items->grammar->describe(&items->sentence, row, r);
    r->count <<= c->shift;
}

/* A member's share of `first`, which lies in the first item's `tensor`. */
INLINE real *same_place(plane first, const score_view *tensor, const score_view *own) {
    return (real *)own->data + ((real *)first.data - (real *)tensor->data);
}

/* How many of a row's cells a member of the bundle has. It may be negative. */
INLINE int64_t cells_of(const chart *c, const model_item *items, int member, const rule *r) {
    return (r->count >> c->shift) - (items->sentence.length - items[member].sentence.length);
}

INLINE int64_t goal_of(const chart *c, const model_item *items, int member) {
    return row_at(c, items[member].rows - 1) + member;
}

/* Writes -inf to a field at the cells that the rule forbids, and in the row's spare lanes. */
INLINE void forbid_cells(const chart *c, const model_item *items, const rule *r, int64_t row,
                         real *field) {
    real *cells = field + row_at(c, row);
    const vec none = vec_splat(-REAL_INF);
    const int64_t last = (r->count - 1) & -(int64_t)LANES;
    vec_store(cells + last, vec_select(lanes_below(r->count, last), vec_load(cells + last), none));
    if (!r->forbids_first)
        return;
    int deeper = c->bundled; /* the items whose goal is in a later row */
    while (deeper > 0 && items[deeper - 1].rows - 1 <= row)
        deeper--;
    vec_store(cells, vec_select(mask_first(deeper), none, vec_load(cells)));
}

/* Clears the lanes of the other members. */
INLINE vec of_member(const chart *c, vec v, int member) {
    return vec_keep(ivec_eq(ivec_iota() & ivec_splat((1 << c->shift) - 1), ivec_splat(member)), v);
}

INLINE checksum checksum_of(const chart *c, checksum all, int member) {
    return (checksum){of_member(c, all.sum, member), of_member(c, all.peak, member)};
}

/* Terms */

/* The offsets in a field of a term's two operands, their steps to the next term, and the number of
 * terms. */
typedef struct terms_at {
    int64_t a, b, a_step, b_step, count;
} terms_at;

/* The terms of one cell of PAIRS or a TOTAL, or of the vector of PAIRS that starts at lane `i`. */
INLINE terms_at locate_pairs(const chart *c, const rule *r, int64_t i) {
    return (terms_at){cell_at(c, r->a.first) + i, cell_at(c, r->b.first) + i,
                      cell_step(c, r->a.step), cell_step(c, r->b.step), r->terms};
}

/* The terms of the vector that starts at lane `i`, for a rule that has some. Those of a TOTAL are
 * shared out among the lanes.
 */
INLINE terms_at locate_terms(const chart *c, const rule *r, int64_t i) {
    if (r->form == PAIRS)
        return locate_pairs(c, r, i);
    if (r->form == TRIPLES)
        return (terms_at){cell_at(c, r->a.first) + i, i, cell_step(c, r->a.step), c->pitch,
                          r->terms};
    if (r->form == TOTAL)
        return (terms_at){cell_at(c, r->a.first), cell_at(c, r->b.first), LANES, LANES,
                          in_whole_vectors(r->terms) / LANES};
    if (r->form == CHOICE)
        return (terms_at){c->origin, i, 0, c->pitch, r->terms};
    if (!c->pattern.is_used)
        return (terms_at){c->splats, i, LANES, c->pitch, r->terms};
    const lane_int *start = c->pattern.starts + i / LANES;
    return (terms_at){c->pattern.entries + *start, *start, LANES, LANES,
                      (start[1] - *start) / LANES};
}

/* Whether a is a cell in each lane, so that the next vector's terms are LANES further on. */
INLINE bool goes_by_cells(const rule *r) { return r->form == PAIRS || r->form == TRIPLES; }

/* For a TOTAL, these give all lanes the sum of the lanes, or the first lane. */

INLINE vec sum_of_cell(const rule *r, vec v) {
    return r->form == TOTAL ? vec_splat(vec_sum_lanes(v)) : v;
}

INLINE vec load_of_cell(const rule *r, const real *from) {
    return r->form == TOTAL ? vec_splat(*from) : vec_load(from);
}

/* Whether the rule's one term is a times 1. */
INLINE bool passes_on(const rule *r) {
    return r->form == PAIRS && r->terms == 1 && r->b.first.row == 0;
}

INLINE terms_at moved_on(terms_at t, int64_t lanes) {
    t.a += lanes;
    t.b += lanes;
    return t;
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

/* The rule's scores in the items' `scores` or `others`, as a row of the chart, or NULL if there
 * are none. They may be a copy in c->lines[0]. */
const real *EXPORTED(row_scores)(const chart *c, const model_item *items, bool others,
                                 const rule *r);

INLINE const real *row_scores(const chart *c, const model_item *items, bool others, const rule *r) {
    return r->scores.by_lane ? EXPORTED(row_scores)(c, items, others, r) : NULL;
}

INLINE vec load_scores(const real *scores, int64_t count, int64_t i) {
    return scores ? vec_load_upto(scores + i, count - i, vec_zero()) : vec_zero();
}

/* Each lane of TRIPLES has its scores in other cache lines, in no order that the hardware follows.
 * This fetches those of the next rule of the kind, in the `direction` 1 or -1. */
INLINE void prefetch_matrix(const score_view *views, const rule *r, int direction) {
    const plane own = plane_of(views, &r->matrix);
    const int64_t ahead = direction * stride_along(&views[r->matrix.first.tensor], r->by_row);
    for (int64_t i = 0; i < r->count && own.line_stride == 1; i++) {
        for (int64_t k = 0; k < r->terms + CACHE_LINE_REALS; k += CACHE_LINE_REALS)
            prefetch((uintptr_t)own.data +
                     (uintptr_t)(ahead + i * own.step + least(k, r->terms)) * sizeof(real));
    }
}

/* Staging */

INLINE bool has_matrix(const rule *r) { return r->form != PAIRS && r->form != TOTAL; }

/* Whether the item's matrix is staged as plain weights too. */
INLINE bool has_plain_matrix(const chart *c, const model_item *item) {
    return item->shares_matrix && !c->pattern.is_used;
}

/* Where a staged matrix lies: in lines of `count` lanes, `pitch` apart, up to the offset `end`. */
typedef struct staged_area {
    int64_t count, pitch, end;
} staged_area;

INLINE staged_area area_of(const chart *c, const rule *r) {
    return c->pattern.is_used ? (staged_area){LANES, LANES, c->pattern.entries}
                              : (staged_area){r->count, c->pitch, r->terms * c->pitch};
}

/* Copies the rule's matrix to the start of `field`, with zeros after each row. Returns its
 * checksum. */
checksum EXPORTED(stage_scores)(const chart *c, const score_view *views, const rule *r,
                                real *field);

/* Stages the rule's matrix as mantissas and exponents in `w`, unless it is there already. Returns
 * its checksum. */
checksum EXPORTED(stage_weights)(const chart *c, inside_weights *w, const model_item *item,
                                 const score_view *views, const rule *r);

/* Stages a STEP's a, less `offset`, in `field`. */
void EXPORTED(stage_cells)(const chart *c, const rule *r, real *field, real offset);

/* For TRIPLES, between a field's b and its staged matrix: multiplies the matrix by b, adds b to the
 * matrix, or adds the matrix to b. */
typedef enum blending { TIMES_CELLS, PLUS_CELLS, INTO_CELLS } blending;
void EXPORTED(blend_cells)(const chart *c, const rule *r, blending how, real *field);

/* What stage_scores() and stage_cells() do for a sparse pattern, and the reverse of each: adding
 * weight * the staged matrix to `to`, and summing the staged a into its cells. */
checksum EXPORTED(gather_entries)(const chart *c, const score_view *views, const rule *r,
                                  real *field);
void EXPORTED(gather_cells)(const chart *c, const real *cells, real *field, real offset);
void EXPORTED(scatter_entries)(const chart *c, plane to, int64_t count, const real *field,
                               real weight);
void EXPORTED(scatter_cells)(const chart *c, real *cells, const real *field);
/* A graph's entry is the rounded sum of two scores, and beside a mask such as -1e4 that costs the
 * other its digits. This multiplies the staged mantissas of large entries by exp(rounding). */
void EXPORTED(restore_digits)(const chart *c, const score_view *views, const rule *r,
                              const inside_weights *w);
/* scatter_entries() for a graph. No label's sum exceeds `most`. */
void EXPORTED(scatter_arcs)(const chart *c, const model_item *item, plane frame, const real *field,
                            real weight, real most);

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
