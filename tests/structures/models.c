/* Extreme scores, threads, and refusals. */
#include "model_reference.h"
#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

#include <stdio.h>

TEST(a_long_steep_chain_stays_accurate) {
    model_case c = full_case(DIOID_CHAIN, 1, scaled(10000, 300), scaled(12, 3));
    score_set scores = dense_scores(&c), marginals = scores_shaped_like(&scores);
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < scores.of[m].count; i++)
            set(&scores.of[m], i, 10 * random_normal());
    }
    const dioid_model model = model_of(&c, &scores);
    buffer entropy = per_item_of(&c);
    OK(dioid_model_marginals(ctx, &model, NULL, marginals.views, NULL, 0));
    OK(dioid_model_entropy(ctx, &model, &entropy.view, 0));
    const summary s = summarise(&c, &scores, &scores, 0);
    const long double wanted = s.log_partition - s.mean;
    long double *exact = tag_marginals(&c, &scores, 0);
    double worst = 0;
    for (int64_t i = 0; i < marginals.of[0].count; i++)
        worst = fmax(worst, expect_near("marginal", i, get(&marginals.of[0], i), exact[i], 1e-4));
    const double error = expect_near("entropy", 0, get(&entropy, 0), wanted, 1e-4 * wanted);
    printf("errors: marginals %.1e, entropy %.1e\n", 1e-4 * worst, 1e-4 * error);
    free(exact);
    FREE(&entropy, &c.lengths);
    free_scores(&scores), free_scores(&marginals);
}

TEST(equal_scores_of_any_size_give_the_uniform_distribution) {
    const double sizes[] = {0, 1e4, -1e4, 1e8, -1e32};
    /* The structures of 5 words: 3^5, Catalan's number, and two kinds of ternary trees. */
    const double counts[VARIANTS] = {243, 14, 143, 273, 14 * 19683};
    for (int turn = 0; turn < VARIANTS * COUNT(sizes); turn++) {
        model_case c = full_case(turn % VARIANTS, 1, 5, 3);
        score_set scores = dense_scores(&c);
        for (int m = 0; m < c.members; m++) {
            for (int64_t i = 0; i < scores.of[m].count; i++)
                set(&scores.of[m], i, sizes[turn / VARIANTS]);
        }
        const dioid_model model = model_of(&c, &scores);
        buffer entropy = per_item_of(&c);
        OK(dioid_model_entropy(ctx, &model, &entropy.view, 0));
        const long double uniform = exact_log(counts[turn % VARIANTS]);
        expect_near("entropy", turn, get(&entropy, 0), uniform, 16 * epsilon() * uniform);
        FREE(&entropy, &c.lengths);
        free_scores(&scores);
    }
}

/* Everything that a model gives for each item, and the sums over the batch. */
typedef struct answers {
    buffer values[4], structures[2];
    score_set marginals;
} answers;

static answers ask_all(const model_case *c, const score_set *scores) {
    const dioid_model model = model_of(c, scores);
    answers a = {{per_item_of(c), per_item_of(c), per_item_of(c), per_item_of(c)},
                 {new_structures(c, -1)}};
    a.structures[1] = buffer_like(&a.structures[0]);
    a.marginals = scores_shaped_like(scores);
    OK(dioid_model_marginals(ctx, &model, NULL, a.marginals.views, &a.values[0].view, 0));
    OK(dioid_model_best(ctx, &model, &a.values[1].view, &a.structures[0].view, NULL, 0));
    OK(dioid_model_entropy(ctx, &model, &a.values[2].view, 0));
    OK(dioid_model_moments(ctx, &model, scores->views, NULL, &a.values[3].view, 0));
    OK(dioid_model_sample(ctx, &model, 7, &a.structures[1].view, 0));
    return a;
}

static void free_answers(answers *a) {
    FREE(&a->values[0], &a->values[1], &a->values[2], &a->values[3], &a->structures[0],
         &a->structures[1]);
    free_scores(&a->marginals);
}

static void expect_same_from(const buffer *a, const buffer *b, int64_t first_item) {
    for (int64_t i = a->count / a->view.shape[0] * first_item; i < a->count; i++)
        assert_true(get(a, i) == get(b, i));
}

static void expect_same_items(const answers *a, const answers *b, int64_t first_item) {
    for (int i = 0; i < 4; i++)
        expect_same_from(&a->values[i], &b->values[i], first_item);
    for (int i = 0; i < 2; i++)
        expect_same_from(&a->structures[i], &b->structures[i], first_item);
    expect_same_from(&a->marginals.of[0], &b->marginals.of[0], first_item);
}

static void expect_same_bits_on_three_threads(const model_case *c) {
    score_set scores = dense_scores(c);
    OK(dioid_set_num_threads(ctx, 1));
    answers alone = ask_all(c, &scores);
    OK(dioid_set_num_threads(ctx, 3));
    answers together = ask_all(c, &scores);
    expect_same_items(&alone, &together, 0);
    for (int m = 1; m < c->members; m++)
        expect_same_bits(&alone.marginals.of[m], &together.marginals.of[m]);
    free_answers(&alone), free_answers(&together), free_scores(&scores);
}

TEST(threads_change_no_bit) {
    for (int variant = 0; variant < ALL_VARIANTS; variant++) {
        model_case c =
            full_case(variant, variant ? scaled(40, 24) : scaled(300, 40), 20, variant ? 2 : 18);
        if (is_graph(&c))
            draw_graph(&c, scaled(200, 40), scaled(900, 300), true);
        expect_same_bits_on_three_threads(&c);
        free_case(&c);
    }
}

/* Three threads get smaller bundles than one does, where those give the same bits. */
TEST(threads_change_no_bit_of_a_small_batch) {
    for (int variant = 0; variant < LABELLED_TREE; variant++) {
        model_case c = full_case(variant, 8, variant ? scaled(44, 36) : 60, 40);
        for (int64_t i = 0; i < c.batch; i++)
            set(&c.lengths, i, (double)(c.full_length - i % 3));
        expect_same_bits_on_three_threads(&c);
        for (int64_t i = 2; i < c.batch; i++) /* the two longest trees then go alone */
            set(&c.lengths, i, (double)(c.full_length - 2 * i - 14));
        expect_same_bits_on_three_threads(&c);
        FREE(&c.lengths);
    }
}

TEST(an_odd_score_stays_in_its_item) {
    const double odd[] = {NAN, INFINITY, lowest()};
    for (int turn = 0; turn < VARIANTS * COUNT(odd); turn++) {
        model_case c = full_case(turn % VARIANTS, 3, 4, 3);
        score_set scores = dense_scores(&c);
        answers before = ask_all(&c, &scores);
        const double value = odd[turn / VARIANTS];
        const int64_t at = index_of(&scores, 0, (model_part){0, {1, c.kind ? 3 : 0}});
        set(&scores.of[0], at, value);
        answers after = ask_all(&c, &scores);
        expect_same_items(&before, &after, 1);
        for (int i = 0; i < 4; i++) {
            const double got = get(&after.values[i], 0);
            assert_true(value < 0            ? isfinite(got)
                        : value > 0 && i < 2 ? got == INFINITY
                                             : isnan(got));
        }
        assert_true(value < 0 ? get(&after.marginals.of[0], at) == 0
                              : isnan(get(&after.marginals.of[0], at)));
        assert_true(c.kind == DIOID_CHAIN || get(&after.marginals.of[0], 0) == 0);
        assert_true((get(&after.structures[0], 1) == -1) == !!isnan(value)); /* the best */
        assert_true((get(&after.structures[1], 1) == -1) == !(value < 0));   /* a sample */
        free_answers(&before), free_answers(&after), free_scores(&scores);
        FREE(&c.lengths);
    }
}

/* The only paths that survive the last step have had weights far below the others all along. */
TEST(a_chain_keeps_paths_that_plain_weights_would_lose) {
    const double gaps[] = {50, 100, 200, 800, 1e4};
    for (int i = 0; i < COUNT(gaps); i++) {
        const double g = gaps[i];
        buffer emissions = buffer_of(dtype, DIMS(1, 3, 2), (double[]){0, -g, 0, 0, -3 * g, 0});
        buffer transitions = buffer_of(dtype, DIMS(2, 2), (double[]){0, -2 * g, -2 * g, 0});
        buffer total = new_buffer(dtype, DIMS(1), DENSE), marginals = buffer_like(&emissions);
        const dioid_model model = {sizeof model, DIOID_CHAIN,
                                   (dioid_tensor[]){emissions.view, transitions.view}, 2};
        OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[]){marginals.view, {0}},
                                 &total.view, 0));
        expect_near("log partition", i, get(&total, 0), -g, 4 * epsilon() * g);
        for (int j = 0; j < 6; j++)
            expect_near("marginal", j, get(&marginals, j), j % 2, 8 * epsilon());
        FREE(&emissions, &transitions, &total, &marginals);
    }
}

TEST(the_transitions_are_padding_to_one_token_under_any_weight) {
    model_case c = full_case(DIOID_CHAIN, 16, 4, 3);
    score_set scores = dense_scores(&c), marginals = scores_shaped_like(&scores);
    buffer weights = per_item_of(&c);
    for (int64_t i = 0; i < c.batch; i++) {
        set(&c.lengths, i, i == 7 ? 1 : 4);
        set(&weights, i, i == 7 ? NAN : 1);
    }
    const dioid_model model = model_of(&c, &scores);
    OK(dioid_model_marginals(ctx, &model, &weights.view, marginals.views, NULL, 0));
    double steps = 0;
    for (int64_t i = 0; i < marginals.of[1].count; i++)
        steps += get(&marginals.of[1], i);
    expect_near("steps", 0, steps, 15 * 3, 45 * 8 * epsilon());
    FREE(&weights, &c.lengths);
    free_scores(&scores), free_scores(&marginals);
}

TEST(plus_inf_beside_sparse_transitions_gives_nan) {
    enum { TAGS = 32 };
    model_case c = full_case(DIOID_CHAIN, 1, 3, TAGS);
    score_set scores = dense_scores(&c), marginals = scores_shaped_like(&scores);
    for (int64_t i = 0; i < scores.of[1].count; i++)
        set(&scores.of[1], i, i / TAGS == i % TAGS ? 0 : -INFINITY);
    set(&scores.of[0], TAGS, INFINITY);
    const dioid_model model = model_of(&c, &scores);
    buffer total = per_item_of(&c);
    OK(dioid_model_marginals(ctx, &model, NULL, marginals.views, &total.view, 0));
    assert_true(isnan(get(&total, 0)));
    for (int64_t i = 0; i < marginals.of[1].count; i++)
        assert_true(isnan(get(&marginals.of[1], i)));
    FREE(&total, &c.lengths);
    free_scores(&scores), free_scores(&marginals);
}

TEST(a_far_transition_keeps_its_small_marginal) {
    buffer emissions = buffer_of(dtype, DIMS(1, 2, 2), (double[]){0, -68, -INFINITY, 0});
    buffer transitions = buffer_of(dtype, DIMS(2, 2), (double[]){0, -88, 0, 0});
    buffer marginals = buffer_like(&emissions);
    const dioid_model model = {sizeof model, DIOID_CHAIN,
                               (dioid_tensor[]){emissions.view, transitions.view}, 2};
    OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[]){marginals.view, {0}}, NULL, 0));
    const long double wanted = 1 / (1 + expl(20));
    expect_near("marginal", 0, get(&marginals, 0), wanted, 100 * epsilon() * wanted);
    FREE(&emissions, &transitions, &marginals);
}

TEST(bad_models_are_refused) {
    model_case c = full_case(DIOID_CHAIN, 2, 3, 4);
    score_set scores = dense_scores(&c), out = scores_shaped_like(&scores);
    buffer values = per_item_of(&c), tags = new_buffer(DIOID_I32, DIMS(2, 3), DENSE);
    const dioid_model good = model_of(&c, &scores);
    const dioid_tensor *v = &values.view;
    dioid_model m = good;
    REFUSED(dioid_model_entropy(ctx, NULL, v, 0), ARGUMENT, "model is NULL");
    REFUSED(dioid_model_entropy(ctx, &m, v, DIOID_ACCUMULATE), ARGUMENT, "flags");
    REFUSED(dioid_model_entropy(ctx, &m, &tags.view, 0), DTYPE, "out is int32");
    REFUSED(dioid_model_entropy(ctx, &m, &out.views[2], 0), SHAPE, "should have [2]");
    REFUSED(dioid_model_kl_divergence(ctx, &m, NULL, v, 0), ARGUMENT, "q[0] is NULL");
    REFUSED(dioid_model_marginals(ctx, &m, NULL, scores.views, v, 0), OVERLAP, "marginals[0]");
    REFUSED(dioid_model_best(ctx, &m, NULL, NULL, NULL, 0), ARGUMENT, "scores is NULL");
    REFUSED(dioid_model_sample(ctx, &m, 0, &c.lengths.view, 0), SHAPE, "should have [2, 3]");
    m.size = 8;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), ARGUMENT, "size is 8");
    m = good, m.kind = 99;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), ARGUMENT, "kind is 99");
    m.kind = DIOID_BINARY_TREE, m.score_count = 5;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), ARGUMENT, "score_count is 5");
    m.score_count = 1;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), SHAPE, "[2, 3, 4], not [B, N, N]");
    m = good, m.scores = (dioid_tensor[]){scores.views[0], scores.views[2]}, m.score_count = 2;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), SHAPE, "scores[1] has shape [4]");
    for (int length = -1; length <= 4; length += 5) {
        set(&c.lengths, 1, length);
        REFUSED(dioid_model_marginals(ctx, &good, NULL, out.views, v, 0), INDEX, "lengths");
    }
    set(&c.lengths, 1, 2);
    for (int i = 0; i < 6; i++)
        set(&tags, i, i);
    REFUSED(dioid_model_score(ctx, &good, &tags.view, v, 0), INDEX, "[4] at place 1 of item 1");
    REFUSED(dioid_model_score_backward(ctx, &good, &tags.view, NULL, out.views, 0), INDEX,
            "item 1");
    set(&tags, 4, -1);
    REFUSED(dioid_model_score(ctx, &good, &tags.view, v, DIOID_COMPLETE), INDEX, "[-1] at place 1");
    REFUSED(dioid_model_log_probability(ctx, &good, &tags.view, v, DIOID_COMPLETE), INDEX,
            "item 1");
    REFUSED(dioid_model_log_probability_backward(ctx, &good, &tags.view, NULL, out.views, v,
                                                 DIOID_COMPLETE),
            INDEX, "item 1");
    const int64_t side = (int64_t)1 << 28;
    m = (dioid_model){sizeof m, DIOID_DEPENDENCY_TREE,
                      &(dioid_tensor){scores.views[0].data, dtype, 3, {2, side, side}}, 1};
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), OVERFLOW, "2^48");
    m.scores = (dioid_tensor[]){m.scores[0], scores.views[1]}, m.score_count = 2;
    REFUSED(dioid_model_entropy(ctx, &m, v, 0), ARGUMENT, "has only 1");
    expect_untouched(&values);
    for (int i = 0; i < 4; i++)
        expect_untouched(&out.of[i]);
    FREE(&values, &tags, &c.lengths);
    free_scores(&scores), free_scores(&out);
}

/* As a program passes it that was compiled against a later release. */
TEST(a_longer_model_is_taken_if_its_new_fields_are_zero) {
    const dioid_tensor emissions = {(float[]){1, 1}, DIOID_F32, 3, {1, 1, 2}, {2, 2, 1}};
    struct {
        dioid_model known;
        int64_t added;
    } model = {{sizeof model, DIOID_CHAIN, &emissions, 1}};
    float entropy;
    const dioid_tensor out = {&entropy, DIOID_F32, 1, {1}, {1}};
    OK(dioid_model_entropy(ctx, &model.known, &out, 0));
    expect_near("entropy", 0, entropy, exact_log(2), 4 * epsilon());
    model.added = 1;
    REFUSED(dioid_model_entropy(ctx, &model.known, &out, 0), ARGUMENT, "sets byte 48");
}

/* As a program passes it that was compiled against 1.0.0, whose model ended with `lengths`. */
TEST(nothing_past_a_shorter_model_is_read) {
    const dioid_tensor emissions = {(float[]){1, 1}, DIOID_F32, 3, {1, 1, 2}, {2, 2, 1}};
    dioid_model model = {offsetof(dioid_model, topology), DIOID_CHAIN, &emissions, 1};
    memset(&model.topology, 0x5a, sizeof model - model.size);
    float entropy;
    const dioid_tensor out = {&entropy, DIOID_F32, 1, {1}, {1}};
    OK(dioid_model_entropy(ctx, &model, &out, 0));
    expect_near("entropy", 0, entropy, exact_log(2), 4 * epsilon());
}

GROUP_OF(models, ONCE(nothing_past_a_shorter_model_is_read),
         ONCE(a_longer_model_is_taken_if_its_new_fields_are_zero),
         IN_BOTH_PRECISIONS(a_long_steep_chain_stays_accurate),
         IN_BOTH_PRECISIONS(equal_scores_of_any_size_give_the_uniform_distribution),
         ONCE(threads_change_no_bit), ONCE(threads_change_no_bit_of_a_small_batch),
         IN_BOTH_PRECISIONS(an_odd_score_stays_in_its_item),
         IN_BOTH_PRECISIONS(a_chain_keeps_paths_that_plain_weights_would_lose),
         IN_BOTH_PRECISIONS(the_transitions_are_padding_to_one_token_under_any_weight),
         IN_BOTH_PRECISIONS(plus_inf_beside_sparse_transitions_gives_nan),
         IN_BOTH_PRECISIONS(a_far_transition_keeps_its_small_marginal),
         ONCE(bad_models_are_refused));
