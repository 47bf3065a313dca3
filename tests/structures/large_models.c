/* Models too large to list, against the recurrences in long double: single items, batches that
 * fill the lanes, sparse transitions and absent ones. */
#include "model_reference.h"
#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

/* Over the parts: the quantity is NaN in the padding, where the other has to be 0. */
static long double inner_product(const score_set *a, const score_set *quantity, long double *size) {
    long double sum = *size = 0;
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < a->of[m].count; i++) {
            const long double term =
                get(&a->of[m], i) ? get(&a->of[m], i) * get(&quantity->of[m], i) : 0;
            sum += term, *size += fabsl(term);
        }
    }
    return sum;
}

static void check_ranking(const model_case *c, const dioid_model *model, const summary *wanted,
                          double size) {
    enum { K = 5 };
    buffer structures = new_structures(c, K), scores = new_buffer(dtype, DIMS(c->batch, K), DENSE);
    buffer rescored = buffer_like(&scores);
    OK(dioid_model_best(ctx, model, &scores.view, &structures.view, NULL, 0));
    OK(dioid_model_score(ctx, model, &structures.view, &rescored.view, 0));
    for (int64_t i = 0; i < scores.count; i++) {
        const double slack = 8 * epsilon() * (size + fabs(get(&scores, i)));
        if (i % K == 0)
            expect_near("best", i, get(&scores, i), wanted[i / K].best, slack);
        if (length_of(c, i / K) > 0)
            expect_near("score of the best", i, get(&rescored, i), get(&scores, i), slack);
    }
    FREE(&structures, &scores, &rescored);
}

static void remove_transitions(score_set *s) {
    if (s->views[1].dtype)
        FREE(&s->of[1]);
    s->of[1] = (buffer){0};
    s->views[1] = (dioid_tensor){0};
}

/* Each item's share of the marginals of a chain's tags, times that item's own weight. */
static void check_tag_marginals(const model_case *c, const score_set *scores, long double slack) {
    const dioid_model model = model_of(c, scores);
    buffer weights = per_item_of(c), marginals = buffer_like(&scores->of[0]),
           totals = per_item_of(c);
    for (int64_t item = 0; item < c->batch; item++)
        set(&weights, item, (double)random_below(4) - 1);
    OK(dioid_model_marginals(ctx, &model, &weights.view, (dioid_tensor[4]){marginals.view},
                             &totals.view, 0));
    const int64_t size = c->full_length * c->choices;
    for (int64_t item = 0; item < c->batch; item++) {
        const int64_t own = get(&totals, item) > -INFINITY ? length_of(c, item) * c->choices : 0;
        long double *exact = own ? tag_marginals(c, scores, item) : NULL;
        for (int64_t i = 0; i < size; i++)
            expect_near("marginal", item * size + i, get(&marginals, item * size + i),
                        i < own ? exact[i] * get(&weights, item) : 0, i < own ? slack : 0);
        free(exact);
    }
    FREE(&weights, &marginals, &totals);
}

static void check_large(const model_case *c, const score_set *given, texture t) {
    const score_set scores = *given;
    score_set quantity = random_scores(c, SMOOTH);
    if (!scores.views[1].dtype && c->choices >= 64)
        remove_transitions(&quantity);
    score_set marginals = scores_shaped_like(&quantity),
              covariances = scores_shaped_like(&quantity);
    const dioid_model model = model_of(c, &scores);
    buffer totals = per_item_of(c), means = per_item_of(c), variances = per_item_of(c);
    buffer entropies = per_item_of(c), divergences = per_item_of(c);
    OK(dioid_model_marginals(ctx, &model, NULL, marginals.views, &totals.view, 0));
    OK(dioid_model_covariance(ctx, &model, quantity.views, NULL, covariances.views, 0));
    OK(dioid_model_moments(ctx, &model, quantity.views, &means.view, &variances.view, 0));
    OK(dioid_model_entropy(ctx, &model, &entropies.view, 0));
    OK(dioid_model_kl_divergence(ctx, &model, quantity.views, &divergences.view, 0));
    const double parts = 2 * (double)c->full_length + 1;
    double size = t == STEEP ? 100 : t == RAISED ? 300 : 4; /* of a score that matters */
    summary *wanted = allocate(c->batch, sizeof *wanted);
    long double mean = 0, variance = 0, terms;
    for (int64_t i = 0; i < c->batch; i++) {
        const summary w = wanted[i] = summarise(c, &scores, &quantity, i);
        const bool possible = w.log_partition > -INFINITY;
        size = fmax(size, possible && w.best < -5e3 ? -(double)w.best : 0);
        const long double slack = epsilon() * (16 + size) * sqrt(parts);
        expect_near("log partition", i, get(&totals, i), w.log_partition,
                    slack + 2 * epsilon() * fabsl(w.log_partition));
        expect_near("mean", i, get(&means, i), possible ? w.mean : 0, 4 * slack);
        expect_near("variance", i, get(&variances, i), possible ? w.variance : 0,
                    slack * (4 + w.variance));
        /* The reference's own subtraction loses a little too. */
        const long double entropy = w.log_partition - summarise(c, &scores, &scores, i).mean;
        const long double cross = summarise(c, &quantity, &quantity, i).log_partition - w.mean;
        expect_near("entropy", i, get(&entropies, i), possible ? entropy : 0,
                    slack * (4 + parts / 8));
        expect_near("KL", i, get(&divergences, i), possible ? cross - entropy : 0,
                    slack * (4 + parts / 4));
        mean += possible ? w.mean : 0, variance += possible ? w.variance : 0;
    }
    const long double slack = epsilon() * (16 + size) * sqrt(parts);
    const long double by_marginals = inner_product(&marginals, &quantity, &terms);
    expect_near("mean by marginals", 0, (double)by_marginals, mean, slack * (1 + terms));
    const long double by_covariances = inner_product(&covariances, &quantity, &terms);
    expect_near("variance by covariances", 0, (double)by_covariances, variance,
                slack * (4 + terms));
    check_ranking(c, &model, wanted, size * parts);
    if (c->kind == DIOID_CHAIN && size < 5e3)
        check_tag_marginals(c, &scores, slack);
    free(wanted);
    FREE(&totals, &means, &variances, &entropies, &divergences);
    free_scores(&quantity), free_scores(&marginals), free_scores(&covariances);
}

static void check_texture(const model_case *c, texture t) {
    score_set scores = random_scores(c, t);
    check_large(c, &scores, t);
    free_scores(&scores);
}

/* q forbids what p does, so that the two together are sparse too. */
static void check_divergence_within_the_pattern(const model_case *c, const score_set *p) {
    score_set q = scores_shaped_like(p), gaps = scores_shaped_like(p);
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < p->of[m].count; i++) {
            const double own = get(&p->of[m], i);
            set(&q.of[m], i, own + random_normal());
            set(&gaps.of[m], i, isfinite(own) ? own - get(&q.of[m], i) : 0);
        }
    }
    const dioid_model model = model_of(c, p);
    buffer divergences = per_item_of(c);
    OK(dioid_model_kl_divergence(ctx, &model, q.views, &divergences.view, 0));
    for (int64_t i = 0; i < c->batch; i++) {
        const summary own = summarise(c, p, &gaps, i), other = summarise(c, &q, &gaps, i);
        expect_near("KL", i, get(&divergences, i),
                    own.mean - own.log_partition + other.log_partition,
                    128 * epsilon() * (double)(4 + c->full_length));
    }
    FREE(&divergences);
    free_scores(&q), free_scores(&gaps);
}

RANDOM_TEST(large_models_match_the_recurrences, scaled(100, 10)) {
    const int variant = round % 2 ? DIOID_CHAIN : 1 + round / 2 % (VARIANTS - 1);
    int64_t length = 1 + random_below(scaled(36, 18)), choices = 1 + random_below(scaled(40, 18));
    if (variant == DIOID_CHAIN && one_in(2))
        length = one_in(2) ? 60 + length * 2 : 3,
        choices = length > 3 ? 1 + choices / 4 : 49 + 2 * choices;
    model_case c = new_case(variant, slow_machine ? 1 : 2, length, choices);
    check_texture(&c, one_in(3) ? WITH_MASKS : (texture)random_below(TEXTURES));
    FREE(&c.lengths);
}

RANDOM_TEST(bundles_match_the_recurrences, scaled(120, 10)) {
    const int variant = round % 2 ? DIOID_CHAIN : 1 + round / 2 % (VARIANTS - 1);
    const bool has_many_tags = variant == DIOID_CHAIN && one_in(4);
    const int64_t choices =
        has_many_tags ? 20 + random_below(scaled(60, 16)) : 1 + random_below(11);
    const int64_t length = 1 + random_below(has_many_tags ? 6
                                            : variant     ? scaled(12, 6)
                                                          : scaled(80, 8));
    model_case c =
        new_case(variant, 2 + random_below(has_many_tags ? 6 : scaled(36, 18)), length, choices);
    for (int64_t i = 0; i < c.batch && round % 3 == 0; i++)
        set(&c.lengths, i, (double)length);
    check_texture(&c, (texture)random_below(TEXTURES));
    FREE(&c.lengths);
}

static void narrow_to_item(dioid_tensor *tensors, int count, int64_t item) {
    for (dioid_tensor *t = tensors; t < tensors + count; t++) {
        t->data = (char *)t->data + item * t->strides[0] * dioid_dtype_size(t->dtype);
        t->shape[0] = 1;
    }
}

/* A batch of trees takes the shortcut if its lengths are alike, and a single tree the chart. The
 * scores range from those that the shortcut's guard accepts to those that it must decline. */
RANDOM_TEST(bundled_trees_agree_with_single_ones, scaled(300, 6)) {
    model_case c =
        new_case(1 + round % 3, 2 + random_below(scaled(9, 2)), 1 + random_below(scaled(44, 9)), 1);
    for (int64_t i = 0; i < c.batch && round % 2; i++)
        set(&c.lengths, i, (double)(c.full_length - random_below(1 + c.full_length / 8)));
    score_set scores = random_scores(&c, SMOOTH), marginals[2];
    const double deviation = exp(random_uniform(0, 4.5)), mask = -exp(random_uniform(4, 8));
    const int64_t rarity = one_in(2) ? INT64_MAX : 2 + random_below(20);
    for (int64_t i = 0; i < scores.of[0].count; i++)
        set(&scores.of[0], i, get(&scores.of[0], i) * deviation + (one_in(rarity) ? mask : 0));
    buffer totals[2], entropies[2];
    for (int alone = 0; alone < 2; alone++) {
        marginals[alone] = scores_shaped_like(&scores);
        totals[alone] = per_item_of(&c), entropies[alone] = per_item_of(&c);
        for (int64_t item = 0; item < (alone ? c.batch : 1); item++) {
            dioid_tensor t[] = {scores.views[0], c.lengths.view, marginals[alone].views[0],
                                totals[alone].view, entropies[alone].view};
            if (alone)
                narrow_to_item(t, COUNT(t), item);
            const dioid_model model = {sizeof model, c.kind, t, 1, t + 1};
            OK(dioid_model_marginals(ctx, &model, NULL, t + 2, t + 3, 0));
            OK(dioid_model_entropy(ctx, &model, t + 4, 0));
        }
    }
    /* Without an FMA, the chart's weights are good to an epsilon of their scores. */
    const double slack = epsilon() * (64 + 8 * deviation - (rarity < INT64_MAX ? mask : 0));
    for (int64_t i = 0; i < marginals->of[0].count; i++)
        expect_near("marginal", i, get(&marginals[0].of[0], i), get(&marginals[1].of[0], i), slack);
    for (int64_t i = 0; i < c.batch; i++) {
        expect_near("log partition", i, get(totals, i), get(totals + 1, i),
                    slack + 2 * epsilon() * fabs(get(totals, i)));
        expect_near("entropy", i, get(entropies, i), get(entropies + 1, i),
                    slack * (double)(1 + c.full_length));
    }
    FREE(totals, totals + 1, entropies, entropies + 1, &c.lengths);
    free_scores(&scores), free_scores(marginals), free_scores(marginals + 1);
}

/* A constant past 256 on a line of the scores has to be centred, in a bundle just as in the chart.
 */
RANDOM_TEST(a_bundled_best_tree_has_the_bits_of_a_single_one, scaled(300, 12)) {
    model_case c =
        new_case(1 + round % 3, 2 + random_below(18), 1 + random_below(scaled(24, 9)), 1);
    score_set scores = random_scores(&c, SMOOTH);
    const int64_t side = c.full_length + 1, line = random_below(one_in(2) ? 2 : side);
    const double constant = (one_in(3) ? 1 : -1) * exp(random_uniform(5, 9));
    for (int64_t i = 0, along = random_below(4); i < scores.of[0].count; i++) {
        const int64_t row = i / side % side, column = i % side;
        const int64_t own_lines[] = {row, column, column - row, column == c.full_length ? row : -1};
        set(&scores.of[0], i, get(&scores.of[0], i) + (own_lines[along] == line ? constant : 0));
    }
    buffer best[2], trees[2];
    for (int alone = 0; alone < 2; alone++) {
        best[alone] = new_buffer(dtype, DIMS(c.batch, 1), DENSE),
        trees[alone] = new_structures(&c, 1);
        for (int64_t item = 0; item < (alone ? c.batch : 1); item++) {
            dioid_tensor t[] = {scores.views[0], c.lengths.view, best[alone].view,
                                trees[alone].view};
            if (alone)
                narrow_to_item(t, COUNT(t), item);
            const dioid_model model = {sizeof model, c.kind, t, 1, t + 1};
            OK(dioid_model_best(ctx, &model, t + 2, t + 3, NULL, 0));
        }
    }
    for (int64_t i = 0; i < c.batch; i++)
        expect_near("best score", i, get(best, i), get(best + 1, i), 0);
    for (int64_t i = 0; i < trees->count; i++)
        assert_true(get(trees, i) == get(trees + 1, i));
    FREE(best, best + 1, trees, trees + 1, &c.lengths);
    free_scores(&scores);
}

/* Only two trees are allowed. The one that branches to the left underflows in plain weights, until
 * its last span makes it the better by 80. */
TEST(bundled_trees_keep_subtrees_that_plain_weights_would_lose) {
    enum { BATCH = 8, WORDS = 10, SIDE = WORDS + 1 };
    buffer spans = new_buffer(dtype, DIMS(BATCH, SIDE, SIDE), DENSE);
    buffer totals = new_buffer(dtype, DIMS(BATCH), DENSE);
    for (int at = 0; at < spans.count; at++) {
        const int begin = at / SIDE % SIDE, end = at % SIDE;
        const bool is_common = end == begin + 1 || end == begin + WORDS;
        const double to_the_left = end == WORDS - 1 ? 600 : -120;
        set(&spans, at, is_common ? 0 : begin == 0 ? to_the_left : end == WORDS ? -40 : -INFINITY);
    }
    const dioid_model model = {sizeof model, DIOID_BINARY_TREE, &spans.view, 1};
    OK(dioid_model_log_partition(ctx, &model, &totals.view, 0));
    for (int item = 0; item < BATCH; item++)
        expect_near("log partition", item, get(&totals, item), 600 - 7 * 120, 2000 * epsilon());
    FREE(&spans, &totals);
}

/* The errors of the weights add up over a tree's parts, and must not show as uncertainty. */
TEST(a_bundled_tree_that_is_certain_has_no_entropy) {
    enum { BATCH = 64, WORDS = 12, SIDE = WORDS + 1 };
    buffer spans = new_buffer(dtype, DIMS(BATCH, SIDE, SIDE), DENSE);
    buffer entropies = new_buffer(dtype, DIMS(BATCH), DENSE);
    for (int at = 0; at < spans.count; at++) {
        const int item = at / (SIDE * SIDE), begin = at / SIDE % SIDE, end = at % SIDE;
        set(&spans, at, end == begin + 1 || begin == 0 ? 0.014 * item : -INFINITY);
    }
    const dioid_model model = {sizeof model, DIOID_BINARY_TREE, &spans.view, 1};
    OK(dioid_model_entropy(ctx, &model, &entropies.view, 0));
    for (int item = 0; item < BATCH; item++)
        expect_near("entropy", item, get(&entropies, item), 0, 1e-12);
    FREE(&spans, &entropies);
}

/* One chain with few tags has a kernel of its own for its best path, but not for the two best. */
RANDOM_TEST(tied_tags_fall_the_same_way_for_any_k, scaled(80, 8)) {
    model_case c = full_case(DIOID_CHAIN, 1, 2 + random_below(40), 2 + round % 15);
    score_set scores = random_scores(&c, WHOLE_NUMBERS);
    expect_first_of_two(&c, &scores);
    free_scores(&scores), free_case(&c);
}

/* Transitions along a few diagonals, or at random places; sometimes with a state that all reach. */
RANDOM_TEST(sparse_transitions_match_the_recurrences, scaled(40, 4)) {
    const int64_t tags = 40 + random_below(scaled(130, 16)), diagonals = 1 + random_below(3);
    model_case c = full_case(DIOID_CHAIN, 1 + random_below(scaled(4, 2)),
                             2 + random_below(round % 8 ? 5 : scaled(80, 5)), tags);
    const texture t = one_in(2) ? SMOOTH : STEEP;
    score_set scores = random_scores(&c, t);
    const bool is_band = one_in(2), has_hub = tags > 120;
    for (int64_t i = 0; i < scores.of[1].count; i++) {
        const int64_t from = i / tags % tags, to = i % tags;
        const bool is_allowed =
            is_band ? to >= from && to < from + diagonals : one_in(tags) || to == from;
        if (!is_allowed && !(has_hub && to == tags - 1))
            set(&scores.of[1], i, -INFINITY);
    }
    check_large(&c, &scores, t);
    check_divergence_within_the_pattern(&c, &scores);
    free_scores(&scores);
    FREE(&c.lengths);
}

RANDOM_TEST(chains_without_transitions_match_the_recurrences, scaled(20, 2)) {
    model_case c =
        new_case(DIOID_CHAIN, 2, 1 + random_below(scaled(6, 3)), 64 + random_below(scaled(80, 9)));
    const texture t = (texture)random_below(TEXTURES);
    score_set scores = random_scores(&c, t);
    remove_transitions(&scores);
    check_large(&c, &scores, t);
    free_scores(&scores);
    FREE(&c.lengths);
}

/* A matrix of so many tags would take 4 TB. Each token's marginals are its softmax. */
TEST(a_chain_without_transitions_needs_no_matrix) {
    const int64_t tags = scaled(1000000, 3000);
    buffer emissions = random_buffer(DIMS(1, 3, tags), DENSE), marginals = buffer_like(&emissions);
    buffer wanted = buffer_like(&emissions), best = new_buffer(DIOID_I32, DIMS(1, 3), DENSE);
    const dioid_model model = {sizeof model, DIOID_CHAIN, &emissions.view, 1};
    for (int64_t token = 0; token < 3; token++)
        set(&emissions, token * tags + 1000 * token + 7, 30);
    OK(dioid_model_marginals(ctx, &model, NULL, &marginals.view, NULL, 0));
    OK(dioid_model_best(ctx, &model, NULL, &best.view, NULL, 0));
    OK(dioid_softmax(ctx, &emissions.view, 2, &wanted.view, 0));
    for (int64_t i = 0; i < wanted.count; i++)
        expect_near("marginal", i, get(&marginals, i), get(&wanted, i),
                    64 * epsilon() * get(&wanted, i));
    for (int64_t token = 0; token < 3; token++)
        assert_true(get(&best, token) == (double)(1000 * token + 7));
    FREE(&emissions, &marginals, &wanted, &best);
}

/* Rows of 128 cells are spaced out for the cache's sake, and so take more room than rows of 129. */
TEST(a_shorter_sentence_fits_the_chart_of_a_longer_one) {
    for (int variant = DIOID_BINARY_TREE; variant <= DIOID_DEPENDENCY_TREE && !slow_machine;
         variant++) {
        const int64_t length = (dtype == DIOID_F32 ? 129 : 65) - (variant != DIOID_BINARY_TREE);
        model_case c = full_case(variant, 2, length, 1);
        set(&c.lengths, 1, (double)length - 1);
        check_texture(&c, SMOOTH);
        FREE(&c.lengths);
    }
}

/* Emptying the other items leaves an item alone, and at the index that its samples depend on. */
RANDOM_TEST(decodings_and_samples_ignore_the_rest_of_the_batch, scaled(60, 5)) {
    model_case c = new_case(round % 2 ? DIOID_CHAIN : round / 2 % VARIANTS, 2 + random_below(20),
                            1 + random_below(scaled(20, 6)), 1 + random_below(one_in(4) ? 70 : 10));
    score_set scores = random_scores(&c, (texture)random_below(TEXTURES));
    const dioid_model model = model_of(&c, &scores);
    const int64_t item = random_below(c.batch), k = one_in(3) ? 3 : 1;
    buffer results[2][3];
    for (int alone = 0; alone < 2; alone++) {
        for (int64_t i = 0; i < c.batch && alone; i++)
            set(&c.lengths, i, i == item ? get(&c.lengths, i) : 0);
        buffer *r = results[alone];
        r[0] = new_buffer(dtype, DIMS(c.batch, k), DENSE);
        r[1] = new_structures(&c, k), r[2] = new_structures(&c, k);
        OK(dioid_model_best(ctx, &model, &r[0].view, &r[1].view, NULL, 0));
        OK(dioid_model_sample(ctx, &model, 3, &r[2].view, 0));
    }
    for (int which = 0; which < 3; which++) {
        const int64_t size = results[0][which].count / c.batch;
        for (int64_t i = item * size; i < (item + 1) * size; i++)
            assert_true(get(&results[0][which], i) == get(&results[1][which], i));
        FREE(&results[0][which], &results[1][which]);
    }
    free_scores(&scores);
    FREE(&c.lengths);
}

GROUP_OF(large_models, IN_BOTH_PRECISIONS(large_models_match_the_recurrences),
         IN_BOTH_PRECISIONS(bundles_match_the_recurrences),
         IN_BOTH_PRECISIONS(bundled_trees_agree_with_single_ones),
         IN_BOTH_PRECISIONS(a_bundled_best_tree_has_the_bits_of_a_single_one),
         IN_BOTH_PRECISIONS(bundled_trees_keep_subtrees_that_plain_weights_would_lose),
         IN_BOTH_PRECISIONS(a_bundled_tree_that_is_certain_has_no_entropy),
         IN_BOTH_PRECISIONS(tied_tags_fall_the_same_way_for_any_k),
         IN_BOTH_PRECISIONS(sparse_transitions_match_the_recurrences),
         IN_BOTH_PRECISIONS(chains_without_transitions_match_the_recurrences),
         IN_BOTH_PRECISIONS(a_chain_without_transitions_needs_no_matrix),
         IN_BOTH_PRECISIONS(a_shorter_sentence_fits_the_chart_of_a_longer_one),
         IN_BOTH_PRECISIONS(decodings_and_samples_ignore_the_rest_of_the_batch));
