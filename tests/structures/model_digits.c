/* Results of models that a last subtraction, or rounding at each step, could rob of their digits.
 */
#include "model_reference.h"

TEST(a_likely_structure_keeps_the_digits_of_its_log_probability) {
    buffer arcs = buffer_of(dtype, DIMS(1, 3, 3), (double[]){0, 0, 0, 59.6, 0, 140, 0, 92, 0});
    buffer heads = buffer_of(DIOID_I32, DIMS(1, 3, 3), (double[]){-1, 0, 1, -1, 2, 0, -1, 2, 1});
    buffer out = new_buffer(dtype, DIMS(1, 3), DENSE);
    const dioid_model model = {sizeof model, DIOID_DEPENDENCY_TREE, &arcs.view, 1};
    OK(dioid_model_log_probability(ctx, &model, &heads.view, &out.view, 0));
    const long double gap = (long double)rounded(59.6) + 92 - 140,
                      likely = -exact_log1p(expl(-gap));
    expect_near("the likely tree", 0, get(&out, 0), likely, 4 * epsilon());
    expect_near("the other tree", 1, get(&out, 1), likely - gap, 4 * epsilon() * gap);
    expect_near("a cycle", 2, get(&out, 2), likely - gap + 92, 4 * epsilon() * 92);
    FREE(&arcs, &heads, &out);
}

RANDOM_TEST(probabilities_stay_in_their_range, scaled(300, 10)) {
    model_case c = full_case(round % VARIANTS, 1, 2 + random_below(12), 3);
    score_set scores = dense_scores(&c), marginals = scores_shaped_like(&scores);
    for (int64_t i = 0; i < scores.of[0].count; i++)
        set(&scores.of[0], i, 60 * random_normal());
    const dioid_model model = model_of(&c, &scores);
    buffer best = new_structures(&c, -1), out = per_item_of(&c);
    OK(dioid_model_best(ctx, &model, NULL, &best.view, NULL, 0));
    OK(dioid_model_log_probability(ctx, &model, &best.view, &out.view, 0));
    OK(dioid_model_marginals(ctx, &model, NULL, marginals.views, NULL, 0));
    assert_true(get(&out, 0) <= 0);
    for (int m = 0; m < c.members; m++) {
        for (int64_t i = 0; i < marginals.of[m].count; i++)
            assert_true(get(&marginals.of[m], i) <= (m == 1 ? c.full_length - 1 : 1));
    }
    FREE(&best, &out, &c.lengths);
    free_scores(&scores), free_scores(&marginals);
}

/* With one tag there is one structure, and every step rounds the same way. */
RANDOM_TEST(rounding_does_not_add_up_along_a_chain, scaled(20, 2)) {
    model_case c = full_case(DIOID_CHAIN, 1, scaled(20000, 500), 1);
    score_set scores = dense_scores(&c), quantity = dense_scores(&c);
    score_set out = scores_shaped_like(&scores);
    for (int64_t i = 1; i < c.full_length; i++) {
        set(&scores.of[0], i, get(&scores.of[0], 0));
        set(&quantity.of[0], i, get(&quantity.of[0], 0));
    }
    const dioid_model model = model_of(&c, &scores);
    OK(dioid_model_marginals(ctx, &model, NULL, out.views, NULL, 0));
    for (int64_t i = 0; i < c.full_length; i++)
        expect_near("marginal", i, get(&out.of[0], i), 1, 64 * epsilon());
    OK(dioid_model_covariance(ctx, &model, quantity.views, NULL, out.views, 0));
    for (int64_t i = 0; i < c.full_length; i++)
        expect_near("covariance", i, get(&out.of[0], i), 0, epsilon());
    FREE(&c.lengths);
    free_scores(&scores), free_scores(&quantity), free_scores(&out);
}

/* KL = Var(d) / 2 up to a term of the third order in d, the difference of the scores. */
RANDOM_TEST(near_models_keep_the_digits_of_their_divergence, scaled(100, 20)) {
    model_case c = full_case(round % VARIANTS, 1, 3 + random_below(scaled(30, 8)), 4);
    score_set p = dense_scores(&c), q = dense_scores(&c), d = dense_scores(&c);
    const double constant = round / VARIANTS % 2 ? 20 : 0;
    /* Either a few ULP apart, or as far as the variance still serves. */
    const double distance =
        round / (2 * VARIANTS) % 2 ? sqrt(epsilon()) / 4 : epsilon() * (2 + constant);
    for (int m = 0; m < c.members; m++) {
        for (int64_t i = 0; i < p.of[m].count; i++) {
            set(&q.of[m], i, get(&p.of[m], i) + constant + distance * get(&d.of[m], i));
            set(&d.of[m], i, (get(&q.of[m], i) - constant) - get(&p.of[m], i));
        }
    }
    const dioid_model model = model_of(&c, &p);
    buffer out = per_item_of(&c);
    OK(dioid_model_kl_divergence(ctx, &model, q.views, &out.view, 0));
    const long double wanted = summarise(&c, &p, &d, 0).variance / 2;
    expect_near("KL", 0, get(&out, 0), wanted, wanted / 1000);
    FREE(&out, &c.lengths);
    free_scores(&p), free_scores(&q), free_scores(&d);
}

GROUP_OF(model_digits,
         IN_BOTH_PRECISIONS(a_likely_structure_keeps_the_digits_of_its_log_probability),
         IN_BOTH_PRECISIONS(probabilities_stay_in_their_range),
         IN_BOTH_PRECISIONS(rounding_does_not_add_up_along_a_chain),
         IN_BOTH_PRECISIONS(near_models_keep_the_digits_of_their_divergence));
