/* Sums over spanning trees, and samples, without a subtraction. So they keep their digits where the
 * determinant of the matrix-tree theorem cancels.
 *
 * Think of a walk that goes from each word to a head, in proportion to the arcs' weights w. To
 * *eliminate* the word k, as Grassmann, Taksar and Heyman do, is to skip it in all walks:
 *
 *     pivot[k] = sum over the heads h that are left of w[k][h]
 *     w[d][h] += w[d][k] * w[k][h] / pivot[k]
 *
 * Z is the product of all pivots. With escape[h][d] for the chance that a walk from h reaches the
 * root before it reaches d, the word d has the head h in proportion to w[d][h] * escape[h][d]. The
 * escapes for d need all other words eliminated. The words of one half share the elimination of the
 * other half, and so on down, which makes it O(n^3) in all.
 *
 * For one root child, the root's arcs are scaled down until trees with two of them vanish. */
#include "preconditions.h"
#include "spanning/arcs.h"

#if REAL_BITS == 64
#include "spanning/wide_rows.h"

#include <string.h>

typedef struct spanning_sums {
    int64_t words;
    row_form form;
    tree_search search;
    int64_t *heads;
    /* Squares with the search's pitch. The values are those of the quantity, less a constant in
     * each row. */
    real *scores, *values, *marginals, *covariances;
    real *weights, *escapes, *levels, *line; /* in wide rows */
    totals total, other_total;               /* an exact search has these for the capped scores */
    long_sum exact_total, taken_from_other;
    bool has_marginals;
    /* For a sample: */
    uint64_t seed;
    index_plane drawn;
} spanning_sums;

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && !(uses & FOR_MAXIMA));
    const int64_t positions = largest->sentence.length + 1;
    allotment a = {memory, 0};
    spanning_sums *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.search = EXPORTED(allot_search)(&a, positions - 1, uses);
    const int64_t pitch = m.form.pitch = m.search.pitch, square = positions * pitch;
    m.heads = take(&a, true, positions, sizeof *m.heads);
    m.scores = reals(&a, true, square);
    m.values = reals(&a, uses & FOR_MEANS, square);
    m.marginals = reals(&a, true, square);
    m.covariances = reals(&a, uses & FOR_COVARIANCES, square);
    m.weights = reals(&a, true, 3 * square);
    m.escapes = reals(&a, true, 3 * square);
    /* Two whole levels, and then up to 64 that halve, each with a row for the root and one to
     * round. */
    m.levels = reals(&a, true, 3 * (3 * square + 2 * least(positions, 64) * pitch));
    m.line = reals(&a, true, 3 * pitch);
    if (placed)
        *placed = m;
    return a.used;
}

/* Elimination */

/* The words from `first` on, of which the `kept` from `first` + `turn` on are not eliminated. Its
 * rows and columns have the root, then the kept words, and then the others. Its parent has kept
 * them all. */
typedef struct level {
    const struct level *parent;
    real *rows;
    int64_t first, count, kept, turn;
} level;

INLINE int64_t place_in_parent(const level *l, int64_t place) {
    return place == 0 ? 0 : place + l->turn - (place + l->turn > l->count ? l->count : 0);
}

INLINE int64_t word_at(const level *l, int64_t place) {
    return place == 0 ? 0 : l->first + place_in_parent(l, place) - 1;
}

/* Takes a row from the parent, and applies the eliminations of the rows after it. Returns its pivot
 * if it is eliminated itself, by which it is then divided. */
static dual reduce_row(row_form f, const level *l, int64_t place) {
    real *const row = row_at(f, l->rows, place);
    const real *const from = row_at(f, l->parent->rows, place_in_parent(l, place));
    const size_t turned = (size_t)l->turn * sizeof(real),
                 rest = (size_t)l->count * sizeof(real) - turned;
    fill_row(f, row + (l->count & -(int64_t)LANES), 1, NO_WEIGHT);
    for (int64_t field = 0; field < 3 * f.pitch; field += f.pitch) {
        row[field] = from[field];
        memcpy(row + field + 1, from + field + 1 + l->turn, rest);
        memcpy(row + field + 1 + l->count - l->turn, from + field + 1, turned);
    }
    for (int64_t k = l->count; k > place && k > l->kept; k--)
        add_multiple(f, row, weight_at(f, row, k), row_at(f, l->rows, k), k);
    const bool is_kept = place <= l->kept;
    const dual pivot = is_kept ? UNIT_WEIGHT : sum_of_row(f, row, place);
    divide_row(f, row, is_kept ? l->kept + 1 : place, pivot);
    return pivot;
}

static level child_of(row_form f, const level *parent, int64_t first, int64_t kept, int64_t turn) {
    return (level){parent, row_at(f, parent->rows, parent->count + 1), first, parent->kept, kept,
                   turn};
}

/* The level that keeps all words, with a copy of their weights. */
static level top_level(const spanning_sums *m) {
    memcpy(m->levels, m->weights, (size_t)(3 * m->form.pitch * (m->words + 1)) * sizeof(real));
    return (level){NULL, m->levels, 1, m->words, m->words};
}

/* Finds the escapes from a level's eliminated words, for `count` of its kept ones from `word` on.
 * It may overwrite those for later words. */
static void substitute(const spanning_sums *m, const level *l, int64_t word, int64_t count) {
    const row_form f = m->form;
    for (int64_t k = l->kept + 1; k <= l->count; k++) {
        real *const to = row_at(f, m->escapes, word_at(l, k)) + word;
        fill_row(f, to, count, NO_WEIGHT);
        for (int64_t h = 0; h < k; h++)
            add_multiple(f, to, weight_at(f, row_at(f, l->rows, k), h),
                         row_at(f, m->escapes, word_at(l, h)) + word, count);
        divide_row(f, to, count, UNIT_WEIGHT);
    }
}

/* Sets a word's row of the marginals from its escapes, and with means its row of the covariances.
 */
static void weigh_heads(const spanning_sums *m, int64_t word) {
    const row_form f = m->form;
    for (int64_t h = 0; h <= m->words; h++) {
        const dual a = weight_at(f, row_at(f, m->weights, word), h);
        const dual b = weight_at(f, row_at(f, m->escapes, h), word);
        set_weight(f, m->line, h,
                   (dual){a.mantissa * b.mantissa, a.exponent + b.exponent, a.mean + b.mean});
    }
    const dual sum = sum_of_row(f, m->line, m->words + 1);
    for (int64_t h = 0, at = word * f.pitch; h <= m->words; h++, at++) {
        const dual own = weight_at(f, m->line, h);
        m->marginals[at] = own.mantissa *
                           power_of_two(own.exponent - fmax(sum.exponent, -REAL_MAX)) /
                           sum.mantissa;
        if (f.has_means)
            m->covariances[at] = m->marginals[at] * (own.mean - sum.mean);
    }
}

/* Leaves a word only the arc from `head`, in this level and those above it. */
// NOLINTNEXTLINE(misc-no-recursion): once for each level
static void fix_head(row_form f, const level *l, int64_t word, int64_t head) {
    if (l->parent) {
        fix_head(f, l->parent, word, head);
        reduce_row(f, l, word - (l->first + l->turn) + 1);
        return;
    }
    fill_row(f, row_at(f, l->rows, word), l->count + 1, NO_WEIGHT);
    set_weight(f, row_at(f, l->rows, word), head, UNIT_WEIGHT);
}

/* Draws the head of the one word that a level keeps, given the heads so far. */
static void draw_head(const spanning_sums *m, const level *last, int64_t word) {
    for (const level *l = last; l; l = l->parent)
        substitute(m, l, word, 1);
    weigh_heads(m, word);
    const int64_t head = draw_in_proportion(m->marginals + word * m->form.pitch, m->words + 1,
                                            random_fraction(m->seed, word));
    set_index(m->drawn, word, 0, head);
    fix_head(m->form, last, word, head);
}

/* Finds the escapes among the words that `parent` keeps, or for a sample draws their heads. */
static void halve(const spanning_sums *m, const level *parent) { // NOLINT(misc-no-recursion)
    const int64_t first = parent->first + parent->turn, count = parent->kept, half = count / 2;
    if (count == 1) {
        set_weight(m->form, row_at(m->form, m->escapes, first), first, NO_WEIGHT);
        if (m->drawn.at.data)
            draw_head(m, parent, first);
        return;
    }
    for (int side = 0; side < 2; side++) {
        const level l = child_of(m->form, parent, first, side ? count - half : half, side * half);
        for (int64_t place = count; place > 0; place--)
            reduce_row(m->form, &l, place);
        halve(m, &l);
        if (!m->drawn.at.data)
            substitute(m, &l, first + l.turn, l.kept);
    }
}

static void visit_all_words(const spanning_sums *m) {
    const level top = top_level(m);
    fill_row(m->form, m->escapes, m->form.pitch, UNIT_WEIGHT);
    if (m->words > 0)
        halve(m, &top);
}

static void find_marginals(spanning_sums *m) {
    visit_all_words(m);
    for (int64_t word = 1; word <= m->words; word++)
        weigh_heads(m, word);
    m->has_marginals = true;
}

/* The passes */

INLINE real top_of(const spanning_sums *m, int64_t word) {
    vec top = vec_splat(-REAL_INF);
    for (int64_t i = 0; i <= m->words; i += LANES)
        top = vec_max(top, vec_load(m->scores + word * m->form.pitch + i));
    return vec_max_lanes(top);
}

/* Sets the weights, given the best tree's score, and returns the exponent that the root's have
 * lost. Arcs that no tree could afford get none: a mask's huge exponent would round the others
 * away. */
static real set_weights(const spanning_sums *m, real best) {
    const row_form f = m->form;
    real shortfall = -best;
    for (int64_t word = 1; word <= m->words; word++)
        shortfall += top_of(m, word);
    const real reach = 2 * fmin(fabs(shortfall), 0x1p1000) + negligible_lag(m->words);
    const real lowered = m->search.has_one_root && m->words > 0 ? ceil(reach * LOG2_E) : 0;
    for (int64_t word = 1; word <= m->words; word++) {
        real *const row = row_at(f, m->weights, word);
        const vec least_score = vec_splat(top_of(m, word) - reach);
        for (int64_t i = 0; i <= m->words; i += LANES) {
            const vec score = vec_load(m->scores + word * f.pitch + i);
            const wide own =
                wide_exp(vec_select(vec_lt(score, least_score), vec_splat(-REAL_INF), score));
            vec_store(row + i, own.mantissa);
            vec_store(row + f.pitch + i, own.exponent);
            vec_store(row + 2 * f.pitch + i, vec_zero());
        }
        row[f.pitch] -= lowered;
    }
    return lowered;
}

static totals find_total(spanning_sums *m, const model_item *item, const score_view *view) {
    m->words = item->sentence.length;
    m->form.has_means = m->has_marginals = false;
    m->drawn.at.data = NULL;
    const checksum seen = EXPORTED(load_arcs)(item, view, m->form.pitch, m->scores);
    real best = has_distribution(seen)
                    ? EXPORTED(find_best_tree)(&m->search, item, m->scores, m->heads)
                    : NAN;
    if (!isfinite(best))
        return checked((totals){best}, seen);
    if (m->search.duals) {
        m->exact_total = EXPORTED(cap_arcs)(&m->search, m->scores, NULL);
        best = EXPORTED(find_best_tree)(&m->search, item, m->scores, m->heads);
    }
    wide_scalar product = {1, set_weights(m, best)};
    const level top = top_level(m), all = child_of(m->form, &top, 1, 0, 0);
    for (int64_t place = m->words; place > 0; place--) {
        const dual pivot = reduce_row(m->form, &all, place);
        product = wide_of(product.mantissa * pivot.mantissa, product.exponent + pivot.exponent);
    }
    return checked(log_of_weight(product.exponent, product.mantissa), seen);
}

/* Sets m->values to q's scores, and returns q's totals for those. p's marginals come first. */
static totals load_other(spanning_sums *m, const model_item *item) {
    EXPORTED(load_arcs)(item, item->others, m->form.pitch, m->values);
    if (!m->search.duals || !isfinite(m->other_total.log_partition))
        return m->other_total;
    EXPORTED(find_best_tree)(&m->search, item, m->values, m->heads);
    const long_sum taken_out = EXPORTED(cap_arcs)(&m->search, m->values, m->marginals);
    totals q = m->other_total;
    q.log_partition += long_difference(&m->taken_from_other, &taken_out);
    return q;
}

/* A surprisal is a log partition, or the difference of two, plus the mean of minus the scores. Each
 * row of values loses that of its likeliest head, so that only their sum is large. */
static real find_mean(spanning_sums *m, const model_item *item, expectation of) {
    find_marginals(m);
    const totals p = m->total, q = of > ENTROPY ? load_other(m, item) : p;
    if (of == OF_QUANTITY)
        EXPORTED(load_arcs)(item, item->others, m->form.pitch, m->values);
    real large = of == OF_QUANTITY ? 0 : q.log_partition - (of == DIVERGENCE ? p.log_partition : 0);
    real small = of == OF_QUANTITY ? 0 : q.rounding - (of == DIVERGENCE ? p.rounding : 0);
    for (int64_t row = m->form.pitch; row <= m->words * m->form.pitch; row += m->form.pitch) {
        int64_t likeliest = row;
        for (int64_t at = row; at <= row + m->words; at++) {
            likeliest = m->marginals[at] > m->marginals[likeliest] ? at : likeliest;
            if (of != OF_QUANTITY)
                m->values[at] = (of == DIVERGENCE ? m->scores[at] : 0) -
                                (of == ENTROPY ? m->scores[at] : m->values[at]);
        }
        const real centre = isfinite(m->values[likeliest]) ? m->values[likeliest] : 0;
        large += centre;
        for (int64_t at = row; at <= row + m->words; at++) {
            m->values[at] = m->marginals[at] == 0 ? 0 : m->values[at] - centre;
            small += m->marginals[at] * m->values[at];
        }
    }
    const real mean = large + small;
    return of != OF_QUANTITY && mean < 0 ? 0 : mean;
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    assert(count == 1 && (of == NO_MEAN || !others));
    spanning_sums *m = memory;
    *found = find_total(m, item, others ? item->others : item->scores);
    *(others ? &m->other_total : &m->total) = *found;
    if (!isfinite(found->log_partition))
        return;
    if (m->search.duals) {
        if (others)
            m->taken_from_other = m->exact_total;
        add_to_limbs(m->exact_total.limbs, found->log_partition);
        add_to_limbs(m->exact_total.limbs, found->rounding);
        *found = (totals){long_value(&m->exact_total)};
    }
    if (of != NO_MEAN)
        found->mean = find_mean(m, item, of);
}

static const long_sum *exact_total(const void *memory) {
    return &((const spanning_sums *)memory)->exact_total;
}

/* Returns the variance. */
static real find_covariances(spanning_sums *m) {
    const row_form f = m->form;
    const size_t bytes = (size_t)(m->words + 1) * sizeof(real);
    for (int64_t word = 1; word <= m->words; word++)
        memcpy(row_at(f, m->weights, word) + 2 * f.pitch, m->values + word * f.pitch, bytes);
    m->form.has_means = true;
    find_marginals(m);
    real variance = 0;
    for (int64_t word = 1; word <= m->words; word++) {
        for (int64_t at = word * f.pitch; at <= word * f.pitch + m->words; at++)
            variance += m->covariances[at] * m->values[at];
    }
    return variance < 0 ? 0 : variance;
}

static void outside(void *memory, const model_item *item, const double *weight, expectation of,
                    double *variances) {
    spanning_sums *m = memory;
    const bool is_sound = isfinite(m->total.log_partition); /* otherwise the weight is NaN */
    const real variance = is_sound && of != NO_MEAN ? find_covariances(m) : NAN;
    if (is_sound && !m->has_marginals)
        find_marginals(m);
    if (of == OF_QUANTITY)
        *variances = variance;
    EXPORTED(add_arcs)(item, *weight, m->form.pitch, of == NO_MEAN ? m->marginals : m->covariances);
}

static void sample(void *memory, const model_item *item, int member, uint64_t seed,
                   index_plane structure) {
    spanning_sums *m = memory;
    m->seed = seed;
    m->drawn = structure;
    visit_all_words(m);
}

const model_passes EXPORTED(spanning_sums) = {.lay_out = lay_out,
                                              .inside = inside,
                                              .exact_total = exact_total,
                                              .outside = outside,
                                              .sample = sample,
                                              .in_float64 = true};
#endif
