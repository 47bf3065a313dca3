/* Every query of a model, against the list of all its structures. */
#include "model_reference.h"
#include "tests/movement/moving.h"

enum { MOST_ITEMS = 4 };

typedef struct small {
    model_case c;
    score_set scores;
    listing items[MOST_ITEMS];
    double slack; /* relative error allowed in a weight; it grows with the scores' magnitude */
} small;

static small listed_case(model_case c, texture t) {
    small s = {c, random_scores(&c, t)};
    for (int64_t i = 0; i < c.batch; i++) {
        s.items[i] = list_structures(&c, &s.scores, i);
        s.slack = fmax(s.slack, epsilon() * (16 + (double)s.items[i].magnitude));
    }
    return s;
}

static small random_small(int turn) {
    const int variant = turn % ALL_VARIANTS;
    const int64_t longest =
        variant == LABELLED_TREE                                                               ? 3
        : variant == DIOID_BINARY_TREE || variant == CTC_VARIANT || variant == LATTICE_VARIANT ? 6
                                                                                               : 4;
    const int64_t length = random_below(longest + 1);
    const int64_t choices = length <= 2 && variant == DIOID_CHAIN ? 20 : 3;
    return listed_case(new_case(variant, random_below(MOST_ITEMS + 1), length,
                                one_in(20) ? 0 : 1 + random_below(choices)),
                       one_in(3) ? WITH_MASKS : (texture)random_below(TEXTURES));
}

static void free_small(small *s) {
    for (int64_t i = 0; i < s->c.batch; i++)
        free(s->items[i].all);
    free_scores(&s->scores);
    free_case(&s->c);
}

static buffer per_item(const small *s) {
    return new_buffer(dtype, DIMS(s->c.batch), output_layout());
}

/* Expected outputs, which start from what the real ones hold if they are accumulated. */
typedef struct tally {
    score_set out;
    long double *wanted[4];
    uint32_t flags;
} tally;

static tally new_tally(const small *s, bool accumulates) {
    tally t = {random_outputs(&s->c), .flags = accumulating(accumulates)};
    for (int m = 0; m < 4; m++) {
        t.wanted[m] = allocate(t.out.of[m].count, sizeof(long double));
        for (int64_t i = 0; t.flags && i < t.out.of[m].count; i++)
            set(&t.out.of[m], i, (double)(t.wanted[m][i] = random_below(3)));
    }
    return t;
}

static void add_structure(const tally *t, int64_t item, const listed_structure *x, long double v) {
    for (const model_part *p = x->parts; p < x->parts + x->part_count; p++) {
        const int64_t index = index_of(&t->out, item, *p);
        if (index >= 0)
            t->wanted[p->member][index] += v;
    }
}

static void free_tally(tally *t) {
    for (int m = 0; m < 4; m++)
        free(t->wanted[m]);
    free_scores(&t->out);
}

static void check_tally(tally *t, const char *what, double slack) {
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; i < t->out.of[m].count; i++)
            expect_near(what, i, get(&t->out.of[m], i), t->wanted[m][i],
                        slack * fmaxl(1, fabsl(t->wanted[m][i])));
    }
    free_tally(t);
}

static buffer random_weights(dims d) {
    const buffer weights = new_buffer(dtype, d, output_layout());
    for (int64_t i = 0; i < weights.count; i++)
        set(&weights, i, (double)(random_below(5) - 2) / 2);
    return weights;
}

RANDOM_TEST(log_partitions_and_marginals, scaled(2100, 70)) {
    small s = random_small(round);
    const dioid_model model = model_of(&s.c, &s.scores);
    buffer alone = per_item(&s), beside = per_item(&s), weights = random_weights(DIMS(s.c.batch));
    tally t = new_tally(&s, one_in(3));
    const bool weighted = one_in(2);
    OK(dioid_model_log_partition(ctx, &model, &alone.view, 0));
    OK(dioid_model_marginals(ctx, &model, weighted ? &weights.view : NULL, t.out.views,
                             &beside.view, t.flags));
    if (t.out.views[1].rank < 4) /* which takes the path for a matrix at each step */
        expect_same_bits(&alone, &beside);
    for (int64_t i = 0; i < s.c.batch; i++) {
        const listing *l = &s.items[i];
        expect_near("log partition", i, get(&alone, i), l->log_partition,
                    epsilon() * (16 + 2 * l->magnitude));
        const long double weight = weighted ? get(&weights, i) : 1;
        for (int64_t rank = 0; rank < l->possible; rank++)
            add_structure(&t, i, &l->all[rank], l->all[rank].probability * weight);
    }
    check_tally(&t, "marginal", s.slack);
    FREE(&alone, &beside, &weights);
    free_small(&s);
}

/* The quantity may hold anything where a part is forbidden. */
static void spoil_where_forbidden(const small *s, const score_set *quantity) {
    for (int m = 0; m < 4; m++) {
        if (quantity->views[m].rank != s->scores.views[m].rank)
            continue;
        for (int64_t i = 0; i < quantity->of[m].count; i++) {
            if (get(&s->scores.of[m], i) == -INFINITY)
                set(&quantity->of[m], i, one_in(2) ? NAN : INFINITY);
        }
    }
}

RANDOM_TEST(moments_and_covariances, scaled(2100, 70)) {
    small s = random_small(round);
    score_set quantity = random_scores(&s.c, SMOOTH);
    spoil_where_forbidden(&s, &quantity);
    const dioid_model model = model_of(&s.c, &s.scores);
    buffer means = per_item(&s), variances = per_item(&s);
    buffer weights = random_weights(DIMS(s.c.batch));
    tally t = new_tally(&s, one_in(3));
    OK(dioid_model_moments(ctx, &model, quantity.views, &means.view, &variances.view, 0));
    OK(dioid_model_covariance(ctx, &model, quantity.views, &weights.view, t.out.views, t.flags));
    for (int64_t i = 0; i < s.c.batch; i++) {
        const listing *l = &s.items[i];
        long double mean = 0, variance = 0;
        for (int64_t rank = 0; rank < l->possible; rank++)
            mean += l->all[rank].probability * total_of(&l->all[rank], &quantity, i);
        for (int64_t rank = 0; rank < l->possible; rank++) {
            const listed_structure *x = &l->all[rank];
            const long double excess = total_of(x, &quantity, i) - mean;
            variance += x->probability * excess * excess;
            add_structure(&t, i, x, x->probability * excess * get(&weights, i));
        }
        expect_near("mean", i, get(&means, i), mean, s.slack * (4 + fabsl(mean)));
        expect_near("variance", i, get(&variances, i), variance, s.slack * (4 + variance));
    }
    check_tally(&t, "covariance", 4 * s.slack);
    FREE(&means, &variances, &weights);
    free_scores(&quantity);
    free_small(&s);
}

static void check_surprises(const small *s, const score_set *q, int64_t item, const buffer *got) {
    const listing *l = &s->items[item];
    listing other = list_structures(&s->c, q, item);
    long double entropy = 0, cross = 0, size = other.magnitude;
    bool doubtful = false; /* a weight near underflow meets a masked q */
    for (int64_t rank = 0; rank < l->possible; rank++) {
        const listed_structure *x = &l->all[rank];
        const long double score = total_of(x, q, item);
        const bool is_masked = x->score < l->all->score - 5e3;
        doubtful |= x->probability < 1e-12 && !is_masked && score < -1e3;
        if (!is_masked) {
            entropy -= x->probability * exact_log(x->probability);
            cross += score == -INFINITY ? INFINITY : x->probability * (other.log_partition - score);
        }
    }
    expect_near("entropy", item, get(&got[0], item), entropy, s->slack * (1 + entropy));
    const long double slack = s->slack * (1 + cross) + 2 * epsilon() * size;
    if (!doubtful && s->slack < 0.1) {
        expect_near("cross-entropy", item, get(&got[1], item), cross, slack);
        expect_near("KL", item, get(&got[2], item), cross - entropy, slack);
    }
    assert_false(isnan(get(&got[1], item)) || isnan(get(&got[2], item)));
    assert_true(get(&got[3], item) == 0);
    free(other.all);
}

RANDOM_TEST(entropies_and_divergences, scaled(2100, 70)) {
    small s = random_small(round);
    score_set q = random_scores(&s.c, (texture)random_below(TEXTURES));
    const dioid_model model = model_of(&s.c, &s.scores);
    buffer got[] = {per_item(&s), per_item(&s), per_item(&s), per_item(&s)};
    OK(dioid_model_entropy(ctx, &model, &got[0].view, 0));
    OK(dioid_model_cross_entropy(ctx, &model, q.views, &got[1].view, 0));
    OK(dioid_model_kl_divergence(ctx, &model, q.views, &got[2].view, 0));
    OK(dioid_model_kl_divergence(ctx, &model, s.scores.views, &got[3].view, 0));
    for (int64_t i = 0; i < s.c.batch; i++)
        check_surprises(&s, &q, i, got);
    FREE(&got[0], &got[1], &got[2], &got[3]);
    free_scores(&q);
    free_small(&s);
}

RANDOM_TEST(gradients_of_entropies_and_divergences, scaled(2100, 70)) {
    small s = random_small(round);
    score_set q = random_scores(&s.c, one_in(2) ? SMOOTH : RAISED);
    const dioid_model model = model_of(&s.c, &s.scores);
    buffer upstream = random_weights(DIMS(s.c.batch));
    const bool is_entropy = one_in(3), is_kl = !is_entropy && one_in(2);
    tally of_p = new_tally(&s, one_in(3)), of_q = new_tally(&s, of_p.flags);
    if (is_entropy)
        OK(dioid_model_entropy_backward(ctx, &model, &upstream.view, of_p.out.views, of_p.flags));
    else
        OK((is_kl ? dioid_model_kl_divergence_backward : dioid_model_cross_entropy_backward)(
            ctx, &model, q.views, &upstream.view, of_p.out.views, of_q.out.views, of_p.flags));
    for (int64_t i = 0; i < s.c.batch; i++) {
        const listing *l = &s.items[i], other = list_structures(&s.c, &q, i);
        long double *terms = allocate(l->possible, sizeof *terms), mean = 0;
        for (int64_t j = 0; j < l->possible; j++) {
            const long double own = l->all[j].score - l->all[0].score;
            const long double others = total_of(&l->all[j], &q, i) - other.log_partition;
            terms[j] = is_entropy ? -own : (is_kl ? own : 0) - others;
            mean += l->all[j].probability * terms[j];
        }
        for (int64_t j = 0; j < l->possible; j++) {
            const long double share = l->all[j].probability * get(&upstream, i);
            add_structure(&of_p, i, &l->all[j], share * (terms[j] - mean));
            add_structure(&of_q, i, &l->all[j], -share);
        }
        for (int64_t j = 0; l->possible && j < other.possible; j++)
            add_structure(&of_q, i, &other.all[j], other.all[j].probability * get(&upstream, i));
        s.slack = fmax(s.slack, epsilon() * (double)other.magnitude);
        free(terms), free(other.all);
    }
    check_tally(&of_p, "gradient", 4 * s.slack);
    is_entropy ? free_tally(&of_q) : check_tally(&of_q, "gradient at q", 2 * s.slack);
    FREE(&upstream);
    free_scores(&q);
    free_small(&s);
}

/* The position in the item's list of the structure at `at`, or -1 if that is all padding. The test
 * fails if the list lacks it. */
static int64_t find_structure(const small *s, int64_t item, const buffer *structures, int64_t at) {
    const int64_t size = structure_size(&s->c);
    int written[MOST_LISTED_PARTS];
    bool is_none = true;
    for (int64_t i = 0; i < size; i++)
        is_none &= (written[i] = (int)get(structures, at * size + i)) == -1;
    for (int64_t i = 0; i < s->items[item].possible; i++) {
        if (memcmp(s->items[item].all[i].written, written, (size_t)size * sizeof(int)) == 0)
            return i;
    }
    if (!is_none)
        fail_case("structure %d is not a possible one", (int)at);
    return -1;
}

static void check_ranks(const small *s, int64_t item, int64_t k, const buffer *structures,
                        const buffer *scores, const buffer *rescored) {
    const listing *l = &s->items[item];
    bool *seen = allocate(l->count, sizeof *seen);
    for (int64_t rank = 0, at = item * k; rank < k; rank++, at++) {
        const int64_t place = find_structure(s, item, structures, at);
        if (rank >= l->possible) {
            /* An empty structure looks like a missing one. */
            const bool is_empty = l->count == 1 && l->all->part_count == 0;
            assert_true(place == -1 || is_empty);
            assert_true(get(scores, at) == -INFINITY);
            assert_true(get(rescored, at) == (is_empty ? 0 : -INFINITY));
            continue;
        }
        assert_true(place >= 0 && !seen[place]);
        seen[place] = true;
        const long double wanted = l->all[rank].score;
        const long double slack = 8 * epsilon() * (l->magnitude + fabsl(wanted));
        expect_near("k-best score", at, get(scores, at), wanted, slack);
        expect_near("k-best structure", at, (double)l->all[place].score, wanted, slack);
        expect_near("its score", at, get(rescored, at), l->all[place].score, slack);
        assert_true(rank == 0 || get(scores, at) <= get(scores, at - 1));
    }
    free(seen);
}

RANDOM_TEST(the_best_structures_their_scores_and_parts, scaled(2100, 70)) {
    small s = random_small(round);
    const dioid_model model = model_of(&s.c, &s.scores);
    const bool ranked = !one_in(4);
    const int64_t k = ranked ? random_below(one_in(4) ? 100 : 10) : 1;
    const dims shape = ranked ? DIMS(s.c.batch, k) : DIMS(s.c.batch);
    buffer structures = new_structures(&s.c, ranked ? k : -1), weights = random_weights(shape);
    buffer scores = new_buffer(dtype, shape, output_layout()), alone = buffer_like(&scores);
    buffer rescored = buffer_like(&scores);
    buffer counts = new_buffer(index_type(), DIMS(s.c.batch), output_layout());
    tally t = new_tally(&s, one_in(3));
    OK(dioid_model_best(ctx, &model, &scores.view, &structures.view, &counts.view, 0));
    OK(dioid_model_best(ctx, &model, &alone.view, NULL, NULL, 0));
    OK(dioid_model_score(ctx, &model, &structures.view, &rescored.view, 0));
    OK(dioid_model_score_backward(ctx, &model, &structures.view, &weights.view, t.out.views,
                                  t.flags));
    expect_same_bits(&scores, &alone);
    for (int64_t i = 0; i < s.c.batch; i++) {
        const int64_t found = k < s.items[i].possible ? k : s.items[i].possible;
        assert_int_equal(get(&counts, i), found);
        check_ranks(&s, i, k, &structures, &scores, &rescored);
        for (int64_t at = i * k; at < i * k + found; at++)
            add_structure(&t, i, &s.items[i].all[find_structure(&s, i, &structures, at)],
                          get(&weights, at));
    }
    check_tally(&t, "count", 0);
    FREE(&structures, &weights, &scores, &alone, &rescored, &counts);
    free_small(&s);
}

RANDOM_TEST(log_probabilities_and_their_gradients, scaled(2100, 70)) {
    enum { K = 3 };
    small s = random_small(round);
    const dioid_model model = model_of(&s.c, &s.scores);
    const dims shape = DIMS(s.c.batch, K);
    buffer structures = new_structures(&s.c, K), weights = random_weights(shape);
    buffer alone = new_buffer(dtype, shape, output_layout()), beside = buffer_like(&alone);
    tally t = new_tally(&s, one_in(3));
    OK(dioid_model_best(ctx, &model, NULL, &structures.view, NULL, 0));
    OK(dioid_model_log_probability(ctx, &model, &structures.view, &alone.view, 0));
    OK(dioid_model_log_probability_backward(ctx, &model, &structures.view, &weights.view,
                                            t.out.views, &beside.view, t.flags));
    for (int64_t at = 0; at < alone.count; at++) {
        const int64_t item = at / K, place = find_structure(&s, item, &structures, at);
        const listing *l = &s.items[item];
        const long double wanted = place < 0 ? -INFINITY : l->all[place].score - l->log_partition;
        const long double slack = s.slack + 2 * epsilon() * fabsl(wanted);
        expect_near("log-probability", at, get(&alone, at), wanted, slack);
        expect_near("the same from the backward pass", at, get(&beside, at), wanted, slack);
        assert_true(get(&alone, at) <= 0);
        if (place >= 0)
            add_structure(&t, item, &l->all[place], get(&weights, at));
        for (int64_t j = 0; place >= 0 && j < l->possible; j++)
            add_structure(&t, item, &l->all[j], -l->all[j].probability * get(&weights, at));
    }
    check_tally(&t, "gradient", 2 * K * s.slack);
    FREE(&structures, &weights, &alone, &beside);
    free_small(&s);
}

RANDOM_TEST(log_ratios, scaled(500, 20)) {
    small s = random_small(round);
    score_set q = random_scores(&s.c, (texture)random_below(TEXTURES));
    const dioid_model model = model_of(&s.c, &s.scores);
    buffer ratios = per_item(&s);
    OK(dioid_model_log_ratio(ctx, &model, q.views, &ratios.view, 0));
    for (int64_t i = 0; i < s.c.batch; i++) {
        const listing other = list_structures(&s.c, &q, i);
        expect_near("log ratio", i, get(&ratios, i),
                    other.possible ? other.log_partition - s.items[i].log_partition : -INFINITY,
                    2 * (s.slack + epsilon() * other.magnitude));
        free(other.all);
    }
    FREE(&ratios);
    free_scores(&q);
    free_small(&s);
}

/* Tags of one token, heads of one word, or labels of one span. */
static bool are_rivals(const model_case *c, model_part a, model_part b) {
    const int shared_axes = a.member > 0 ? 0 : c->kind == DIOID_BINARY_TREE ? 2 : 1;
    return a.member == b.member && !memcmp(a.at, b.at, (size_t)shared_axes * sizeof *a.at);
}

/* Gives the score +inf to two parts, which may exclude each other. Shared transitions are left out,
 * because one would be forced at every step, and so are the parts that cannot be forced. */
RANDOM_TEST(infinite_scores_force_their_parts, scaled(500, 20)) {
    const int variant = round % ALL_VARIANTS;
    model_case c = full_case(variant, 1, variant == LABELLED_TREE ? 3 : 4, 2);
    small s = {c, dense_scores(&c)};
    const listing any = list_structures(&c, &s.scores, 0);
    if (any.count == 0 || has_segments(&c)) {
        free(any.all);
        free_small(&s);
        return;
    }
    const int barred = c.kind == DIOID_LATTICE ? 0 : 1;
    model_part forced[2];
    for (int i = 0; i < 2; i++) {
        const listed_structure *x = &any.all[random_below(any.count)];
        int place = (int)random_below(x->part_count);
        do
            forced[i] = x->parts[place++ % x->part_count];
        while (forced[i].member == barred || (i > 0 && are_rivals(&c, forced[0], forced[1])));
        set(&s.scores.of[forced[i].member], index_of(&s.scores, 0, forced[i]), 0);
    }
    free(any.all);
    const listing *l = (s.items[0] = list_structures(&c, &s.scores, 0), s.items);
    for (int i = 0; i < 2; i++)
        set(&s.scores.of[forced[i].member], index_of(&s.scores, 0, forced[i]), INFINITY);
    enum { K = 2 };
    const dioid_model model = model_of(&c, &s.scores);
    buffer structures = new_structures(&c, K), scores = new_buffer(dtype, DIMS(1, K), DENSE);
    OK(dioid_model_best(ctx, &model, &scores.view, &structures.view, NULL, 0));
    int64_t rank = 0;
    for (int64_t j = 0; j < l->count && rank < K; j++) {
        unsigned found = 0;
        for (int p = 0; p < l->all[j].part_count; p++) {
            for (int i = 0; i < 2; i++)
                found |=
                    (unsigned)(l->all[j].parts[p].member == forced[i].member &&
                               !memcmp(l->all[j].parts[p].at, forced[i].at, sizeof forced[i].at))
                    << i;
        }
        if (found == 3) {
            const int64_t place = find_structure(&s, 0, &structures, rank);
            assert_true(place >= 0 && get(&scores, rank) == INFINITY);
            expect_near("forced", rank++, (double)l->all[place].score, l->all[j].score,
                        64 * epsilon());
        }
    }
    for (int64_t missing = rank; missing < K; missing++) {
        assert_int_equal(find_structure(&s, 0, &structures, missing), -1);
        assert_true(rank ? get(&scores, missing) == -INFINITY : isnan(get(&scores, missing)));
    }
    FREE(&structures, &scores);
    free_small(&s);
}

TEST(samples_follow_the_distribution) {
    const int64_t draws = scaled(4000, 200);
    for (int turn = 0; turn < scaled(84, ALL_VARIANTS); turn++) {
        const int variant = turn % ALL_VARIANTS;
        small s = listed_case(new_case(variant, 2, variant == LABELLED_TREE ? 3 : 4, 2),
                              turn / ALL_VARIANTS % 2 ? SMOOTH : WITH_MASKS);
        const dioid_model model = model_of(&s.c, &s.scores);
        buffer structures = new_structures(&s.c, draws);
        OK(dioid_model_sample(ctx, &model, (uint64_t)turn, &structures.view, 0));
        for (int64_t i = 0; i < s.c.batch; i++) {
            const listing *l = &s.items[i];
            int64_t *hits = allocate(l->count + 1, sizeof *hits);
            for (int64_t at = i * draws; at < (i + 1) * draws; at++)
                hits[1 + find_structure(&s, i, &structures, at)]++;
            assert_int_equal(hits[0], l->possible ? 0 : draws);
            for (int64_t j = 0; j < l->possible && l->magnitude < 1e6; j++) {
                const long double expected = l->all[j].probability * draws;
                expect_near("hits", j, (double)hits[1 + j], expected,
                            5 * sqrtl(expected) + (expected > 1e-6 ? 3 : 0.5));
            }
            free(hits);
        }
        FREE(&structures);
        free_small(&s);
    }
}

GROUP_OF(small_models, IN_BOTH_PRECISIONS(log_partitions_and_marginals),
         IN_BOTH_PRECISIONS(moments_and_covariances), IN_BOTH_PRECISIONS(entropies_and_divergences),
         IN_BOTH_PRECISIONS(gradients_of_entropies_and_divergences),
         IN_BOTH_PRECISIONS(the_best_structures_their_scores_and_parts),
         IN_BOTH_PRECISIONS(log_probabilities_and_their_gradients), IN_BOTH_PRECISIONS(log_ratios),
         IN_BOTH_PRECISIONS(infinite_scores_force_their_parts),
         IN_BOTH_PRECISIONS(samples_follow_the_distribution));
