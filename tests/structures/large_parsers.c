/* Spanning trees, second-order trees and segments that are too large to list. Each has two ways to
 * most results, which share no code: a shortcut and the exact passes, or the sums and Viterbi. */
#include "model_case.h"
#include "tests/movement/moving.h"

static model_case large_case(int round) {
    const int variant = SPANNING_VARIANT + round % 6;
    return full_case(variant, 1 + random_below(3), 1 + random_below(scaled(36, 18)),
                     1 + random_below(20));
}

static void scale_scores(const score_set *s, double factor) {
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < s->of[m].count; i++)
            set(&s->of[m], i, factor * get(&s->of[m], i));
    }
}

/* The mean of a quantity is the marginals times that quantity, and the entropy log Z less the mean
 * score. */
RANDOM_TEST(marginals_agree_with_means_and_entropies, scaled(240, 12)) {
    model_case c = large_case(round);
    score_set scores = random_scores(&c, one_in(3) ? STEEP : SMOOTH),
              out = scores_shaped_like(&scores);
    const dioid_model model = model_of(&c, &scores);
    buffer totals = per_item_of(&c), means = per_item_of(&c), entropies = per_item_of(&c);
    OK(dioid_model_marginals(ctx, &model, NULL, out.views, &totals.view, 0));
    OK(dioid_model_moments(ctx, &model, scores.views, &means.view, NULL, 0));
    OK(dioid_model_entropy(ctx, &model, &entropies.view, 0));
    long double by_marginals = 0, by_means = 0, size = (long double)c.full_length;
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < out.of[m].count; i++) {
            const double score = get(&scores.of[m], i), marginal = get(&out.of[m], i);
            assert_true(isnan(score) ? marginal == 0 : marginal >= 0);
            by_marginals += marginal == 0 ? 0 : marginal * score;
            size += marginal == 0 ? 0 : fabs(marginal * score);
        }
    }
    for (int64_t i = 0; i < c.batch; i++) {
        by_means += get(&means, i);
        expect_near("entropy", i, get(&entropies, i), get(&totals, i) - get(&means, i),
                    32 * epsilon() * size);
    }
    expect_near("mean", 0, (double)by_marginals, by_means, 32 * epsilon() * size);
    FREE(&totals, &means, &entropies);
    free_scores(&scores), free_scores(&out), free_case(&c);
}

/* The log partition of t times the scores, over t, exceeds the best by at most log(structures) / t.
 */
RANDOM_TEST(the_best_is_the_limit_of_the_sums, scaled(120, 6)) {
    enum { K = 6, COLD = 1 << 13 };
    model_case c = large_case(round);
    score_set scores = random_scores(&c, one_in(3) ? WHOLE_NUMBERS : SMOOTH);
    const dioid_model model = model_of(&c, &scores);
    buffer best = new_buffer(dtype, DIMS(c.batch, K), DENSE), rescored = buffer_like(&best);
    buffer structures = new_structures(&c, K), totals = per_item_of(&c);
    buffer drawn = new_structures(&c, -1), of_drawn = per_item_of(&c);
    OK(dioid_model_best(ctx, &model, &best.view, &structures.view, NULL, 0));
    OK(dioid_model_score(ctx, &model, &structures.view, &rescored.view, 0));
    scale_scores(&scores, COLD);
    OK(dioid_model_log_partition(ctx, &model, &totals.view, 0));
    OK(dioid_model_sample(ctx, &model, 0, &drawn.view, 0));
    OK(dioid_model_score(ctx, &model, &drawn.view, &of_drawn.view, DIOID_COMPLETE));
    const double slack = 64 * epsilon() * (double)c.full_length,
                 most = 4 * (double)c.full_length / COLD;
    for (int64_t i = 0; i < c.batch; i++) {
        const double top = get(&best, i * K);
        expect_near("cold total", i, get(&totals, i) / COLD, top + most / 2, most / 2 + slack);
        expect_near("cold sample", i, get(&of_drawn, i) / COLD, top, 8 * most + slack);
        for (int64_t at = i * K; at < (i + 1) * K && get(&best, at) > -INFINITY; at++) {
            expect_near("its score", at, get(&rescored, at), get(&best, at), slack);
            assert_true(at == i * K || get(&best, at) <= get(&best, at - 1));
        }
    }
    FREE(&best, &rescored, &structures, &totals, &drawn, &of_drawn);
    free_scores(&scores), free_case(&c);
}

/* The best segments have a kernel of their own, and the two best do not. */
RANDOM_TEST(tied_segments_fall_the_same_way_for_any_k, scaled(60, 4)) {
    model_case c = large_case(SEGMENT_VARIANT - SPANNING_VARIANT + round % 2);
    score_set scores = random_scores(&c, WHOLE_NUMBERS);
    expect_first_of_two(&c, &scores);
    free_scores(&scores), free_case(&c);
}

/* The segment of both tokens has no room for the first token's constant beside the second's. */
TEST(constants_of_two_sizes_on_overlapping_segments_stay_apart) {
    buffer segments = buffer_of(dtype, DIMS(1, 2, 2, 1), (double[]){-1e4, -1e32, -1e32, NAN});
    buffer out = buffer_like(&segments);
    const dioid_model model = {sizeof model, DIOID_SEMI_MARKOV_BY_LENGTH, &segments.view, 1};
    OK(dioid_model_marginals(ctx, &model, NULL, &out.view, NULL, 0));
    for (int i = 0; i < 4; i++)
        expect_near("marginal", i, get(&out, i), i == 1, 8 * epsilon());
    FREE(&segments, &out);
}

TEST(equal_arcs_give_cayleys_numbers) {
    for (int turn = 0; turn < 6; turn++) {
        const int64_t n = turn < 4 ? 7 : scaled(150, 20);
        model_case c = full_case(SPANNING_VARIANT + turn % 2, 1, n, 1);
        score_set scores = dense_scores(&c);
        for (int64_t i = 0; i < scores.of[0].count; i++)
            set(&scores.of[0], i, turn / 2 == 1 ? -1e32 : 0);
        const dioid_model model = model_of(&c, &scores);
        buffer entropy = per_item_of(&c);
        OK(dioid_model_entropy(ctx, &model, &entropy.view, 0));
        const long double wanted = (long double)(n - 1) * exact_log(n + turn % 2);
        expect_near("entropy", turn, get(&entropy, 0), wanted, 8 * epsilon() * wanted);
        FREE(&entropy);
        free_scores(&scores), free_case(&c);
    }
}

/* The words of each pair prefer each other by `gap`, and the pairs hang from one another. */
TEST(a_spanning_tree_gets_out_of_its_cycles) {
    const double gaps[] = {45, 100, 700, 1e4};
    enum { PAIRS = 5, SIDE = 2 * PAIRS + 1 };
    for (int turn = 0; turn < 2 * COUNT(gaps); turn++) {
        model_case c = full_case(SPANNING_VARIANT + turn % 2, 1, SIDE - 1, 1);
        score_set scores = dense_scores(&c), out = scores_shaped_like(&scores);
        const double gap = gaps[turn / 2];
        for (int i = 0; i < SIDE * SIDE; i++) {
            const int own = (i / SIDE + 1) / 2, other = (i % SIDE + 1) / 2;
            set(&scores.of[0], i,
                own == other       ? 0
                : own == other + 1 ? -gap
                : turn < 4         ? -1e32
                                   : -INFINITY);
        }
        const dioid_model model = model_of(&c, &scores);
        buffer total = per_item_of(&c);
        OK(dioid_model_marginals(ctx, &model, NULL, out.views, &total.view, 0));
        const long double wanted = (2 * PAIRS - 1) * exact_log(2) - PAIRS * gap;
        expect_near("log partition", turn, get(&total, 0), wanted, 4 * epsilon() * -wanted);
        for (int i = SIDE; i < SIDE * SIDE; i++) {
            const double score = i / SIDE == i % SIDE ? -INFINITY : get(&scores.of[0], i);
            const double marginal = score == 0 || (score == -gap && i % SIDE == 0) ? 0.5
                                    : score == -gap                                ? 0.25
                                                                                   : 0;
            expect_near("marginal", i, get(&out.of[0], i), marginal, marginal ? 16 * epsilon() : 0);
        }
        FREE(&total);
        free_scores(&scores), free_scores(&out), free_case(&c);
    }
}

/* Two words prefer each other, and their arcs from the root lie where plain weights begin to
 * underflow, the second before the first. */
TEST(a_spanning_tree_keeps_both_ways_out_of_a_cycle) {
    for (int gap = 700; gap < 712; gap++) {
        buffer arcs =
            buffer_of(dtype, DIMS(1, 3, 3), (double[]){0, 0, 0, -gap, 0, 0, -gap - 4, 0, 0});
        buffer out = buffer_like(&arcs);
        const dioid_model model = {sizeof model, DIOID_SPANNING_FOREST, &arcs.view, 1};
        OK(dioid_model_marginals(ctx, &model, NULL, &out.view, NULL, 0));
        expect_near("marginal", gap, get(&out, 6), 1 / (1 + expl(4)), 16 * epsilon());
        FREE(&arcs, &out);
    }
}

TEST(without_sibling_scores_the_second_order_is_the_first) {
    for (int turn = 0; turn < 2; turn++) {
        model_case c = full_case(SIBLING_VARIANT + turn, 3, scaled(50, 19), 1);
        score_set scores = dense_scores(&c), second = scores_shaped_like(&scores),
                  first = scores_shaped_like(&scores);
        for (int64_t i = 0; i < scores.of[1].count; i++)
            set(&scores.of[1], i, 0);
        dioid_model model = model_of(&c, &scores);
        OK(dioid_model_marginals(ctx, &model, NULL, second.views, NULL, 0));
        model.kind = DIOID_DEPENDENCY_TREE + turn, model.score_count = 1;
        OK(dioid_model_marginals(ctx, &model, NULL, first.views, NULL, 0));
        for (int64_t i = 0; i < first.of[0].count; i++)
            expect_near("marginal", i, get(&second.of[0], i), get(&first.of[0], i), 32 * epsilon());
        free_scores(&scores), free_scores(&first), free_scores(&second), free_case(&c);
    }
}

GROUP_OF(large_parsers, IN_BOTH_PRECISIONS(marginals_agree_with_means_and_entropies),
         IN_BOTH_PRECISIONS(the_best_is_the_limit_of_the_sums),
         ONCE(tied_segments_fall_the_same_way_for_any_k),
         IN_BOTH_PRECISIONS(constants_of_two_sizes_on_overlapping_segments_stay_apart),
         IN_BOTH_PRECISIONS(equal_arcs_give_cayleys_numbers),
         IN_BOTH_PRECISIONS(a_spanning_tree_gets_out_of_its_cycles),
         IN_BOTH_PRECISIONS(a_spanning_tree_keeps_both_ways_out_of_a_cycle),
         IN_BOTH_PRECISIONS(without_sibling_scores_the_second_order_is_the_first));
