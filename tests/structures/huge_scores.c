/* Models with large constants, masks and bonuses, which must not round the other scores away. */
#include "model_reference.h"

#include <float.h>

/* Sets of parts of which every structure has equally many. */
typedef enum choice {
    TOKEN,
    TWO_TOKENS,
    TRANSITIONS,
    FIRST_AND_LAST,
    WORD_SPAN,
    WHOLE_SPAN,
    INNER_SPANS,
    HEADS,
    TWO_WORDS_HEADS,
    ROOT_ARCS,
    OTHER_ARCS,
} choice;

enum { LENGTH = 6, TAGS = 3 };

static bool belongs(choice set, int member, int64_t i, int64_t j) {
    switch (set) {
    case TOKEN: return member == 0 && i == 2;
    case TWO_TOKENS: return member == 0 && i % 5 == 0;
    case TRANSITIONS: return member == 1;
    case FIRST_AND_LAST: return member > 1;
    case WORD_SPAN: return i == 2 && j == 3;
    case WHOLE_SPAN: return i == 0 && j == LENGTH;
    case INNER_SPANS: return j - i > 1 && j - i < LENGTH;
    case HEADS: return i == 2;
    case TWO_WORDS_HEADS: return i == 1 || i == LENGTH;
    case ROOT_ARCS: return j == 0;
    default: return j > 0;
    }
}

static void fill_choice(const score_set *s, choice set_of_parts, double value) {
    for (int m = 0; m < 4; m++) {
        const dims d = dims_of(&s->views[m]);
        const int64_t inner = dims_product(d, 3, d.rank), row = dims_product(d, 2, d.rank);
        for (int64_t at = 0; at < s->of[m].count; at++) {
            if (belongs(set_of_parts, m, at / row, at % row / inner))
                set(&s->of[m], at, value);
        }
    }
}

enum { ENTROPY, TO_OTHER, FROM_OTHER, VARIANCE, LOG_PROBABILITY, VALUES, RANKS = 4 };

typedef struct probabilities {
    buffer values[VALUES], best, samples;
    score_set marginals, entropy_gradient;
} probabilities;

static probabilities ask(const model_case *c, const score_set *scores, const score_set *other) {
    const dioid_model model = model_of(c, scores), other_model = model_of(c, other);
    probabilities p = {.best = new_structures(c, RANKS),
                       .marginals = scores_shaped_like(scores),
                       .entropy_gradient = scores_shaped_like(scores)};
    p.samples = new_structures(c, -1);
    for (int i = 0; i < VALUES; i++)
        p.values[i] = per_item_of(c);
    OK(dioid_model_marginals(ctx, &model, NULL, p.marginals.views, NULL, 0));
    OK(dioid_model_best(ctx, &model, NULL, &p.best.view, NULL, 0));
    OK(dioid_model_sample(ctx, &model, 1, &p.samples.view, 0));
    OK(dioid_model_entropy(ctx, &model, &p.values[ENTROPY].view, 0));
    OK(dioid_model_entropy_backward(ctx, &model, &p.values[ENTROPY].view, p.entropy_gradient.views,
                                    0));
    OK(dioid_model_kl_divergence(ctx, &model, other->views, &p.values[TO_OTHER].view, 0));
    OK(dioid_model_kl_divergence(ctx, &other_model, scores->views, &p.values[FROM_OTHER].view, 0));
    OK(dioid_model_moments(ctx, &model, other->views, NULL, &p.values[VARIANCE].view, 0));
    OK(dioid_model_log_probability(ctx, &model, &p.samples.view, &p.values[LOG_PROBABILITY].view,
                                   0));
    return p;
}

static void expect_within(const char *what, const buffer *got, const buffer *wanted, double more) {
    for (int64_t i = 0; i < got->count; i++)
        expect_near(what, i, get(got, i), get(wanted, i),
                    64 * epsilon() * (1 + fabs(get(wanted, i))) + more);
}

static void expect_close(const char *what, const buffer *got, const buffer *wanted) {
    expect_within(what, got, wanted, 0);
}

static void free_probabilities(probabilities *p) {
    for (int i = 0; i < VALUES; i++)
        FREE(&p->values[i]);
    FREE(&p->best, &p->samples);
    free_scores(&p->marginals), free_scores(&p->entropy_gradient);
}

TEST(a_constant_that_every_structure_has_changes_no_probability) {
    const struct {
        int variant;
        choice first, last;
    } cases[] = {{DIOID_CHAIN, TOKEN, FIRST_AND_LAST},
                 {DIOID_BINARY_TREE, WORD_SPAN, INNER_SPANS},
                 {LABELLED_TREE, WORD_SPAN, INNER_SPANS},
                 {DIOID_DEPENDENCY_FOREST, HEADS, TWO_WORDS_HEADS},
                 {DIOID_DEPENDENCY_TREE, HEADS, OTHER_ARCS}};
    const double constants[] = {-1e4, -1e9, 1e9, -1e32, lowest()};
    for (int i = 0; i < COUNT(cases); i++) {
        for (choice set_of_parts = cases[i].first; set_of_parts <= cases[i].last; set_of_parts++) {
            model_case c = full_case(cases[i].variant, 1, LENGTH, TAGS);
            score_set scores = dense_scores(&c), other = dense_scores(&c);
            fill_choice(&scores, set_of_parts, 0);
            probabilities wanted = ask(&c, &scores, &other);
            buffer ratio = per_item_of(&c),
                   wanted_scores = new_buffer(dtype, DIMS(1, RANKS), DENSE);
            buffer got_scores = buffer_like(&wanted_scores);
            const dioid_model model = model_of(&c, &scores);
            for (int j = 0; j < COUNT(constants); j++) {
                describe("variant %d, set %d, constant %g", cases[i].variant, set_of_parts,
                         constants[j]);
                fill_choice(&scores, set_of_parts, constants[j]);
                probabilities got = ask(&c, &scores, &other);
                OK(dioid_model_log_ratio(ctx, &model, scores.views, &ratio.view, 0));
                assert_true(get(&ratio, 0) == 0);
                for (int v = 0; v < VALUES; v++)
                    expect_close("value", &got.values[v], &wanted.values[v]);
                for (int m = 0; m < c.members; m++) {
                    expect_close("marginal", &got.marginals.of[m], &wanted.marginals.of[m]);
                    expect_close("gradient", &got.entropy_gradient.of[m],
                                 &wanted.entropy_gradient.of[m]);
                }
                /* Ties abound, so the best structures are compared by their scores. */
                fill_choice(&scores, set_of_parts, 0);
                OK(dioid_model_score(ctx, &model, &wanted.best.view, &wanted_scores.view, 0));
                OK(dioid_model_score(ctx, &model, &got.best.view, &got_scores.view, 0));
                expect_close("best", &got_scores, &wanted_scores);
                free_probabilities(&got);
            }
            free_probabilities(&wanted), free_scores(&scores), free_scores(&other);
            FREE(&ratio, &wanted_scores, &got_scores, &c.lengths);
        }
    }
}

TEST(a_huge_bonus_leaves_the_other_parts_their_say) {
    for (int variant = 0; variant < VARIANTS; variant++) {
        model_case c = full_case(variant, 1, LENGTH, TAGS);
        score_set scores = dense_scores(&c), other = dense_scores(&c);
        const int64_t at = index_of(&scores, 0, (model_part){0, {1, 2, 1}});
        set(&scores.of[0], at, 60);
        probabilities wanted = ask(&c, &scores, &other);
        set(&scores.of[0], at, variant % 2 ? 1e9 : -lowest());
        probabilities got = ask(&c, &scores, &other);
        expect_close("entropy", &got.values[ENTROPY], &wanted.values[ENTROPY]);
        expect_close("KL", &got.values[TO_OTHER], &wanted.values[TO_OTHER]);
        expect_close("marginal", &got.marginals.of[0], &wanted.marginals.of[0]);
        expect_close("best", &got.best, &wanted.best);
        free_probabilities(&wanted), free_probabilities(&got), free_scores(&scores),
            free_scores(&other);
        FREE(&c.lengths);
    }
}

/* Sets each score that has a level above 0 to that many units. */
static void set_levels(const score_set *s, const score_set *levels, double unit) {
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < s->of[m].count; i++) {
            if (get(&levels->of[m], i) > 0)
                set(&s->of[m], i, get(&levels->of[m], i) * unit);
        }
    }
}

/* The log partition, the best score, and the KL divergence from another model. */
static void ask_totals(const model_case *c, const score_set *scores, const score_set *other,
                       buffer totals[3]) {
    const dioid_model model = model_of(c, scores), other_model = model_of(c, other);
    for (int i = 0; i < 3; i++)
        totals[i] = per_item_of(c);
    OK(dioid_model_log_partition(ctx, &model, &totals[0].view, 0));
    OK(dioid_model_best(ctx, &model, &totals[1].view, NULL, NULL, 0));
    OK(dioid_model_kl_divergence(ctx, &other_model, scores->views, &totals[2].view, 0));
}

/* Masks that contradict each other, or bonuses on parts of any kind. A unit of 128 already leaves
 * the structures that lag by one without weight, so a larger unit has to change no probability. */
RANDOM_TEST(huge_scores_that_cannot_be_centred_leave_the_others_their_say, scaled(1200, 60)) {
    const double sizes[] = {1e7, 1e9, 1e11, 1e16, 1e20, 1e32};
    const double sign = one_in(2) ? 1 : -1,
                 unit = sign * rounded(sizes[random_below(COUNT(sizes))]);
    model_case c = full_case(round % ALL_VARIANTS, 1 + random_below(4), 5, TAGS);
    describe("variant %d, unit %g", round % ALL_VARIANTS, unit);
    score_set scores = dense_scores(&c), other = dense_scores(&c), levels = dense_scores(&c);
    for (int m = 0; m < c.members; m++) {
        for (int64_t i = 0; i < levels.of[m].count; i++)
            set(&levels.of[m], i, random_below(8) < (sign > 0 ? 1 : 5) ? 1 + one_in(3) : 0);
    }
    const dioid_model model = model_of(&c, &scores);
    buffer totals[3][3];
    for (int turn = 0; turn < 3; turn++) {
        set_levels(&scores, &levels, turn < 2 ? sign * (1024 << turn) : unit);
        ask_totals(&c, &scores, &other, totals[turn]);
    }
    for (int v = 0; v < 3; v++) { /* each grows in proportion to the unit */
        for (int64_t i = 0; i < c.batch && isfinite(get(&totals[0][v], i)); i++) {
            const long double low = get(&totals[0][v], i),
                              slope = (get(&totals[1][v], i) - low) / 1024;
            expect_near("total", v, get(&totals[2][v], i), low + slope * (fabs(unit) - 1024),
                        256 * epsilon() * fabs(unit));
        }
        FREE(&totals[0][v], &totals[1][v], &totals[2][v]);
    }
    probabilities got = ask(&c, &scores, &other);
    set_levels(&scores, &levels, sign * 128);
    probabilities wanted = ask(&c, &scores, &other);
    OK(dioid_model_log_probability(ctx, &model, &got.samples.view,
                                   &wanted.values[LOG_PROBABILITY].view, 0));
    /* The rounding of the 128 above, and of a spanning tree's capped scores in float64. */
    const double more = 128 * epsilon() + 2048 * DBL_EPSILON;
    for (int v = 0; v < VALUES; v++) {
        if (v != FROM_OTHER)
            expect_within("value", &got.values[v], &wanted.values[v], more);
    }
    for (int m = 0; m < c.members; m++) {
        expect_within("marginal", &got.marginals.of[m], &wanted.marginals.of[m], more);
        expect_within("gradient", &got.entropy_gradient.of[m], &wanted.entropy_gradient.of[m],
                      more);
    }
    buffer ranked[2] = {new_buffer(dtype, DIMS(c.batch, RANKS), DENSE)};
    ranked[1] = buffer_like(&ranked[0]);
    OK(dioid_model_score(ctx, &model, &got.best.view, &ranked[0].view, 0));
    OK(dioid_model_score(ctx, &model, &wanted.best.view, &ranked[1].view, 0));
    for (int64_t i = 0; i < ranked->count; i += RANKS)
        expect_near("best", i, get(&ranked[0], i), get(&ranked[1], i), 1e-3);
    FREE(&ranked[0], &ranked[1]);
    free_probabilities(&wanted), free_probabilities(&got);
    free_scores(&scores), free_scores(&other), free_scores(&levels), free_case(&c);
}

/* Two sequences, in which bonuses and masks of several sizes leave a difference of 1. */
TEST(huge_scores_of_many_sizes_cancel_exactly) {
    const double sizes[] = {rounded(1e32), rounded(1e20), 1e9}, none = -INFINITY;
    buffer emissions =
        buffer_of(dtype, DIMS(1, 2, 2), (double[]){sizes[0], none, -sizes[0], -sizes[0]});
    buffer steps = buffer_of(dtype, DIMS(2, 2), (double[]){sizes[1], 1, 0, 0});
    buffer starts = buffer_of(dtype, DIMS(2), (double[]){sizes[2], 0});
    buffer ends = buffer_of(dtype, DIMS(2), (double[]){-sizes[1], 0});
    const dioid_tensor scores[] = {emissions.view, steps.view, starts.view, ends.view};
    const dioid_model model = {sizeof model, DIOID_CHAIN, scores, 4};
    buffer marginals = buffer_like(&emissions), out = new_buffer(dtype, DIMS(1, 2), DENSE);
    buffer ranked = new_buffer(DIOID_I32, DIMS(1, 2, 2), DENSE);
    OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[4]){marginals.view}, NULL, 0));
    OK(dioid_model_best(ctx, &model, NULL, &ranked.view, NULL, 0));
    OK(dioid_model_log_probability(ctx, &model, &ranked.view, &out.view, 0));
    for (int rank = 0; rank < 2; rank++) {
        const long double log_p = 1 - rank - exact_log1p(expl(1));
        assert_true(get(&ranked, 2 * rank + 1) == 1 - rank);
        expect_near("log-probability", rank, get(&out, rank), log_p, 4 * epsilon());
        expect_near("marginal", rank, get(&marginals, 3 - rank), expl(log_p), 4 * epsilon());
    }
    FREE(&emissions, &steps, &starts, &ends, &marginals, &out, &ranked);
}

/* Each path takes one segment with a mask, which is too small to be huge. */
TEST(a_needed_mask_keeps_its_fraction) {
    buffer segments = buffer_of(dtype, DIMS(1, 2, 2, 1), (double[]){-1e4, -9999, 0, 0.5});
    buffer marginals = buffer_like(&segments);
    const dioid_model model = {sizeof model, DIOID_SEMI_MARKOV, &segments.view, 1};
    OK(dioid_model_marginals(ctx, &model, NULL, &marginals.view, NULL, 0));
    expect_near("marginal", 0, get(&marginals, 0), 1 / (1 + expl(0.5)), 8 * epsilon());
    FREE(&segments, &marginals);
}

/* A lattice of two steps, each with two arcs. */
TEST(huge_scores_of_two_sizes_keep_their_order_and_their_values) {
    buffer sources = buffer_of(DIOID_I32, DIMS(4), (double[]){0, 0, 1, 1});
    buffer targets = buffer_of(DIOID_I32, DIMS(4), (double[]){1, 1, 2, 2});
    buffer topology = new_buffer(DIOID_I32, DIMS(4, 4), DENSE);
    OK(dioid_sort_arcs(ctx, 3, &sources.view, &targets.view, NULL, &topology.view, 0));
    buffer starts = buffer_of(dtype, DIMS(3), (double[]){0, -INFINITY, -INFINITY});
    buffer finals = buffer_of(dtype, DIMS(3), (double[]){-INFINITY, -INFINITY, 0});
    buffer path = buffer_of(DIOID_I32, DIMS(1, 3, 2), (double[]){0, 0, 1, 2, 2, -1});
    const double sizes[] = {2e4, 1e9, 1e20};
    for (int i = 0; i < COUNT(sizes); i++) {
        const double size = rounded(sizes[i]);
        buffer arcs = buffer_of(dtype, DIMS(1, 4), (double[]){1e32, 0, size, 2 * size});
        buffer even = buffer_of(dtype, DIMS(1, 4), (double[]){1e32, 0, 0, 0});
        buffer marginals = buffer_like(&arcs), out = new_buffer(dtype, DIMS(1), DENSE);
        const dioid_tensor scores[] = {arcs.view, starts.view, finals.view};
        dioid_model model = {sizeof model, DIOID_LATTICE, scores, 3, .topology = &topology.view};
        OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[3]){marginals.view}, NULL, 0));
        for (int arc = 0; arc < 4; arc++)
            expect_near("marginal", arc, get(&marginals, arc), arc % 3 == 0, 8 * epsilon());
        OK(dioid_model_log_probability(ctx, &model, &path.view, &out.view, 0));
        expect_near("log-probability", i, get(&out, 0), -size, size * 1e-6);
        const dioid_tensor even_scores[] = {even.view, starts.view, finals.view};
        model.scores = even_scores;
        OK(dioid_model_cross_entropy(ctx, &model, scores, &out.view, 0));
        expect_near("cross-entropy", i, get(&out, 0), size / 2, size * 1e-6);
        FREE(&arcs, &even, &marginals, &out);
    }
    FREE(&sources, &targets, &topology, &starts, &finals, &path);
}

/* Both models break a mask in every sequence, and q breaks one more in those that end in tag 1. */
TEST(a_huge_divergence_has_the_right_probabilities) {
    const double m = -1e32, unlikely = 2 / (3 * exp(2) + 2);
    buffer p = buffer_of(dtype, DIMS(1, 3, 2), (double[]){0, m, m, 0, 2, 0});
    buffer q = buffer_of(dtype, DIMS(1, 3, 2), (double[]){0, m, m, 0, 0, m});
    buffer steps = buffer_of(dtype, DIMS(2, 2), (double[]){0, m, 0, 0});
    buffer out = new_buffer(dtype, DIMS(1), DENSE);
    const dioid_model model = {sizeof model, DIOID_CHAIN, (dioid_tensor[]){p.view, steps.view}, 2};
    OK(dioid_model_kl_divergence(ctx, &model, (dioid_tensor[]){q.view, steps.view}, &out.view, 0));
    expect_near("KL", 0, get(&out, 0), -m * unlikely, -m * 1e-7);
    FREE(&p, &q, &steps, &out);
}

/* A shared matrix is known by its address, and every centred copy has the same one. */
TEST(items_keep_their_own_large_transitions) {
    buffer emissions = buffer_of(dtype, DIMS(2, 3, 2), (double[12]){0});
    buffer transitions =
        buffer_of(dtype, DIMS(2, 2, 2), (double[]){1099, 1e3, 1e3, 1e3, 1e3, 1e3, 1e3, 1e3});
    buffer entropies = new_buffer(dtype, DIMS(2), DENSE), best = buffer_like(&entropies);
    const dioid_model model = {sizeof model, DIOID_CHAIN,
                               (dioid_tensor[]){emissions.view, transitions.view}, 2};
    OK(dioid_model_entropy(ctx, &model, &entropies.view, 0));
    OK(dioid_model_best(ctx, &model, &best.view, NULL, NULL, 0));
    for (int i = 0; i < 2; i++) {
        expect_near("entropy", i, get(&entropies, i), i * exact_log(8), 16 * epsilon());
        expect_near("best", i, get(&best, i), i ? 2000 : 2198, 0);
    }
    FREE(&emissions, &transitions, &entropies, &best);
}

GROUP_OF(huge_scores,
         IN_BOTH_PRECISIONS(a_constant_that_every_structure_has_changes_no_probability),
         IN_BOTH_PRECISIONS(a_huge_bonus_leaves_the_other_parts_their_say),
         IN_BOTH_PRECISIONS(huge_scores_that_cannot_be_centred_leave_the_others_their_say),
         IN_BOTH_PRECISIONS(huge_scores_of_many_sizes_cancel_exactly),
         IN_BOTH_PRECISIONS(a_needed_mask_keeps_its_fraction),
         IN_BOTH_PRECISIONS(huge_scores_of_two_sizes_keep_their_order_and_their_values),
         IN_BOTH_PRECISIONS(a_huge_divergence_has_the_right_probabilities),
         IN_BOTH_PRECISIONS(items_keep_their_own_large_transitions));
