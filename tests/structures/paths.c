/* CTC and graphs that are too large to list, against the forward-backward algorithm in long double.
 */
#include "model_case.h"
#include "tests/movement/moving.h"

#include <float.h>

/* Any of the three as a graph: `layers` + 1 copies of the states, with arcs from each to the next.
 * A lattice has one copy, with its arcs within it. */
typedef struct plain_arc {
    int64_t source, target, label, position;
} plain_arc;

typedef struct plain_graph {
    const model_case *c;
    const score_set *scores;
    int64_t item, states, layers, count;
    plain_arc *arcs;
} plain_graph;

static plain_graph graph_of(const model_case *c, const score_set *s, int64_t item) {
    plain_graph g = {c, s, item, c->states, c->kind == DIOID_LATTICE ? 0 : length_of(c, item)};
    if (is_graph(c)) { /* the analysis is checked against the lists of small graphs */
        g.arcs = allocate(c->arcs, sizeof *g.arcs);
        const int64_t first = c->ends->view.rank > 1 ? item * c->arcs : 0;
        for (int64_t row = first; row < first + c->arcs && get(&c->topology, 4 * row) >= 0; row++) {
            const int64_t arc = (int64_t)get(&c->topology, 4 * row + 3);
            g.arcs[g.count++] =
                (plain_arc){end_of(c, item, arc, SOURCE), end_of(c, item, arc, TARGET),
                            end_of(c, item, arc, LABEL), arc};
        }
        return g;
    }
    for (g.states = 1; label_of(c, item, g.states / 2) >= 0;)
        g.states += 2;
    g.arcs = allocate(3 * g.states, sizeof *g.arcs);
    for (int64_t state = 0; state < g.states; state++) {
        const int64_t label = state % 2 ? label_of(c, item, state / 2) : c->blank;
        const bool skips = state % 2 && state > 1 && label != label_of(c, item, state / 2 - 1);
        for (int64_t back = 0; back <= 1 + skips && back <= state; back++)
            g.arcs[g.count++] = (plain_arc){state - back, state, label};
    }
    return g;
}

static long double end_score(const plain_graph *g, bool is_final, int64_t state) {
    if (!is_graph(g->c))
        return (is_final ? state >= g->states - 2 : state == 0) ? 0 : -INFINITY;
    return score_at(g->scores, g->item, (model_part){g->c->members - 2 + is_final, {state}, true});
}

/* Returns how many parts an arc has at a frame. */
static int parts_at(const plain_graph *g, const plain_arc *a, int64_t frame, model_part *parts) {
    int count = 0;
    if (g->c->kind != DIOID_LATTICE)
        parts[count++] = (model_part){0, {frame, a->label}};
    if (is_graph(g->c))
        parts[count++] = (model_part){g->c->members - 3, {a->position}, true};
    return count;
}

static long double arc_score(const plain_graph *g, const plain_arc *a, int64_t frame) {
    model_part parts[2];
    long double score = 0;
    for (int i = parts_at(g, a, frame, parts); i > 0; i--)
        score += score_at(g->scores, g->item, parts[i - 1]);
    return score;
}

static void include(long double *sum, long double x, bool takes_maximum) {
    const long double high = fmaxl(*sum, x), low = fminl(*sum, x);
    *sum = takes_maximum || !(high - low < 50) ? high : high + exact_log1p(expl(low - high));
}

/* Returns the sums of all nodes in one direction, and then the total. */
static long double *sums_of(const plain_graph *g, bool backward, bool takes_maximum) {
    const int64_t nodes = (g->layers + 1) * g->states, span = g->layers ? g->states : 0;
    const int64_t steps = g->c->kind == DIOID_LATTICE ? 1 : g->layers, last = nodes - g->states;
    long double *sums = allocate(nodes + 1, sizeof *sums);
    for (int64_t i = 0; i <= nodes; i++)
        sums[i] = -INFINITY;
    for (int64_t state = 0; state < g->states; state++)
        sums[(backward ? last : 0) + state] = end_score(g, backward, state);
    for (int64_t i = 0; i < steps * g->count; i++) {
        const int64_t at = backward ? steps * g->count - 1 - i : i, frame = at / g->count;
        const plain_arc *a = &g->arcs[at % g->count];
        const int64_t ends[] = {frame * span + a->source, (frame + 1) * span + a->target};
        include(&sums[ends[!backward]], sums[ends[backward]] + arc_score(g, a, frame),
                takes_maximum);
    }
    for (int64_t state = 0; state < g->states; state++)
        include(&sums[nodes], sums[(backward ? 0 : last) + state] + end_score(g, !backward, state),
                takes_maximum);
    return sums;
}

static long double total_in(const plain_graph *g, const long double *sums) {
    return sums[(g->layers + 1) * g->states];
}

/* Adds the item's marginals to `wanted`, and returns its log partition. */
static long double add_marginals(const plain_graph *g, const score_set *out, long double **wanted) {
    long double *alpha = sums_of(g, false, false), *beta = sums_of(g, true, false);
    const long double total = total_in(g, alpha);
    const int64_t span = g->layers ? g->states : 0;
    const int64_t steps = total == -INFINITY ? 0 : g->c->kind == DIOID_LATTICE ? 1 : g->layers;
    for (int64_t i = 0; i < steps * g->count; i++) {
        const int64_t frame = i / g->count;
        const plain_arc *a = &g->arcs[i % g->count];
        const long double marginal = expl(alpha[frame * span + a->source] + arc_score(g, a, frame) +
                                          beta[(frame + 1) * span + a->target] - total);
        model_part parts[2];
        for (int p = parts_at(g, a, frame, parts) - 1; p >= 0; p--) {
            if (out->views[parts[p].member].dtype)
                wanted[parts[p].member][index_of(out, g->item, parts[p])] += marginal;
        }
    }
    for (int64_t i = 0; is_graph(g->c) && total > -INFINITY && i < 2 * g->states; i++) {
        const int is_final = i >= g->states;
        const model_part p = {g->c->members - 2 + is_final, {i % g->states}, true};
        const long double rest = is_final ? alpha[g->layers * g->states + *p.at] : beta[*p.at];
        if (out->views[p.member].dtype)
            wanted[p.member][index_of(out, g->item, p)] +=
                expl(end_score(g, is_final, *p.at) + rest - total);
    }
    free(alpha), free(beta);
    return total;
}

static model_case large_case(int round) {
    const int variant = CTC_VARIANT + round % 3;
    const int64_t frames = 1 + random_below(variant == CTC_VARIANT ? scaled(200, 80) : 30);
    model_case c =
        new_case(variant, 1 + random_below(variant == FRAME_GRAPH_VARIANT ? scaled(20, 6) : 3),
                 frames, 2 + random_below(variant == CTC_VARIANT && one_in(2) ? 40 : 20));
    const int64_t states = 1 + random_below(variant == LATTICE_VARIANT ? scaled(900, 200) : 30);
    if (variant == CTC_VARIANT)
        draw_targets(&c, random_below(frames * 3 / 4 + 1));
    else
        draw_graph(&c, states, random_below(6 * states), !one_in(4));
    return c;
}

RANDOM_TEST(sums_and_best_paths_agree_with_the_recurrences, scaled(240, 12)) {
    model_case c = large_case(round);
    const texture t = (texture)random_below(TEXTURES);
    score_set scores = one_in(2) ? random_scores(&c, t) : dense_scores(&c),
              out = random_outputs(&c);
    const dioid_model model = model_of(&c, &scores);
    buffer totals = per_item_of(&c), best = per_item_of(&c), rescored = per_item_of(&c);
    buffer paths = new_structures(&c, -1);
    OK(dioid_model_marginals(ctx, &model, NULL, out.views, &totals.view, 0));
    OK(dioid_model_best(ctx, &model, &best.view, &paths.view, NULL, 0));
    OK(dioid_model_score(ctx, &model, &paths.view, &rescored.view, 0));
    long double *wanted[4], size = 0;
    for (int m = 0; m < 4; m++)
        wanted[m] = allocate(out.of[m].count, sizeof(long double));
    for (int64_t i = 0; i < c.batch; i++) {
        const plain_graph g = graph_of(&c, &scores, i);
        long double *maxima = sums_of(&g, false, true);
        const long double total = add_marginals(&g, &out, wanted), top = total_in(&g, maxima);
        const long double own = total == -INFINITY ? 0 : fabsl(total);
        const long double slack = 4 * epsilon() * (own + 100 * (g.layers + 1));
        size = fmaxl(size, own);
        expect_near("log partition", i, get(&totals, i), total, slack);
        expect_near("best", i, get(&best, i), top, slack);
        expect_near("its path", i, get(&rescored, i), top, slack);
        free(maxima), free(g.arcs);
    }
    /* The reference's logs have 11 bits more than a double, and a finite mask costs both digits. */
    const long double slack =
        256 * epsilon() + size * (size < 1e4 && dtype == DIOID_F32 ? 0 : epsilon());
    for (int m = 0; m < 4 && size < 1e6; m++) {
        for (int64_t i = 0; i < out.of[m].count; i++)
            expect_near("marginal", i, get(&out.of[m], i), wanted[m][i],
                        wanted[m][i] == 0 && t != WITH_MASKS ? 0 : slack * (1 + wanted[m][i]));
    }
    for (int m = 0; m < 4; m++)
        free(wanted[m]);
    FREE(&totals, &best, &rescored, &paths);
    free_scores(&scores), free_scores(&out), free_case(&c);
}

/* The best alignment has a kernel of its own, and the two best do not. */
RANDOM_TEST(tied_alignments_fall_the_same_way_for_any_k, scaled(60, 6)) {
    model_case c = large_case(0);
    score_set scores = random_scores(&c, WHOLE_NUMBERS);
    expect_first_of_two(&c, &scores);
    free_scores(&scores), free_case(&c);
}

/* Two states with loops. The one that loses by `gap` at the first frame wins by more at the last.
 */
TEST(a_graph_keeps_paths_that_plain_weights_would_lose) {
    const double gaps[] = {20, 60, 100, 800, 1e4};
    buffer loops = buffer_of(DIOID_I32, DIMS(2, 4), (double[]){0, 0, 0, 0, 1, 1, 1, 1});
    buffer zeros = buffer_of(dtype, DIMS(2), (double[]){0, 0});
    for (int i = 0; i < COUNT(gaps); i++) {
        const double g = gaps[i], one[] = {0, -g, 0, -g, -4 * g, 0};
        buffer frames = new_buffer(dtype, DIMS(2, 3, 2), DENSE), out = buffer_like(&frames);
        for (int j = 0; j < 12; j++)
            set(&frames, j, one[j % 6]);
        const dioid_model model = {
            sizeof model, DIOID_FRAME_GRAPH, (dioid_tensor[]){frames.view, {0}, zeros.view}, 3,
            NULL,         &loops.view};
        OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[]){out.view, {0}, {0}}, NULL, 0));
        for (int j = 0; j < 12; j++)
            expect_near("marginal", j, get(&out, j), j % 2, 8 * epsilon());
        FREE(&frames, &out);
    }
    FREE(&loops, &zeros);
}

/* Both arcs are masked, and only their labels' scores tell them apart. An arc that no path takes
 * keeps the mask from being a constant that all share. */
TEST(a_masked_arc_keeps_the_digits_of_its_label) {
    buffer table = buffer_of(DIOID_I32, DIMS(3, 4), (double[]){0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 2});
    buffer frames = buffer_of(dtype, DIMS(1, 1, 2), (double[]){0.1, 0.15}),
           out = buffer_like(&frames);
    buffer arcs = buffer_of(dtype, DIMS(3), (double[]){-1e4, -1e4, 0});
    buffer starts = buffer_of(dtype, DIMS(2), (double[]){0, -INFINITY});
    const dioid_tensor scores[] = {frames.view, arcs.view, starts.view};
    const dioid_model model = {sizeof model, DIOID_FRAME_GRAPH, scores, 3, NULL, &table.view};
    OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[]){out.view, {0}, {0}}, NULL, 0));
    const long double odds = expl((long double)get(&frames, 1) - get(&frames, 0));
    expect_near("marginal", 1, get(&out, 1), odds / (1 + odds), 8 * epsilon());
    FREE(&table, &frames, &out, &arcs, &starts);
}

/* With a frame for each label there is one alignment. Small alphabets are held in registers. */
TEST(each_label_takes_the_score_of_its_own_class) {
    for (int64_t labels = 1; labels <= 40; labels++) {
        buffer frames = new_buffer(dtype, DIMS(1, labels, labels + 1), DENSE);
        buffer target = new_buffer(DIOID_I32, DIMS(labels), DENSE);
        buffer total = new_buffer(dtype, DIMS(1), DENSE), best = buffer_like(&total);
        for (int64_t i = 0; i < frames.count; i++)
            set(&frames, i, (double)(i % (labels + 1)));
        for (int64_t i = 0; i < labels; i++)
            set(&target, i, (double)i + 1);
        const dioid_model model = {sizeof model, DIOID_CTC, &frames.view, 1, NULL, &target.view};
        OK(dioid_model_log_partition(ctx, &model, &total.view, 0));
        OK(dioid_model_best(ctx, &model, &best.view, NULL, NULL, 0));
        const double wanted = (double)(labels * (labels + 1)) / 2;
        expect_near("log partition", labels, get(&total, 0), wanted, 8 * epsilon() * wanted);
        expect_near("best", labels, get(&best, 0), wanted, 0);
        FREE(&frames, &target, &total, &best);
    }
}

/* L labels without a repeat have binomial(T + L, 2 L) alignments to T frames: here e^1289. */
TEST(alignments_are_counted_past_the_range_of_a_double) {
    enum { FRAMES = 1500, LABELS = 400 };
    buffer zero = buffer_of(dtype, DIMS(1), (double[]){0}), total = buffer_like(&zero);
    buffer target = new_buffer(DIOID_I32, DIMS(LABELS), DENSE);
    for (int i = 0; i < LABELS; i++)
        set(&target, i, 1 + i % 2);
    const dioid_tensor frames = {zero.view.data, dtype, 3, {1, FRAMES, 3}};
    const dioid_model model = {sizeof model, DIOID_CTC, &frames, 1, NULL, &target.view};
    OK(dioid_model_log_partition(ctx, &model, &total.view, 0));
    long double wanted = 0;
    for (int i = 1; i <= 2 * LABELS; i++)
        wanted += exact_log((long double)(FRAMES - LABELS + i) / i);
    expect_near("log partition", 0, get(&total, 0), wanted, 8 * epsilon() * wanted);
    FREE(&zero, &total, &target);
}

TEST(a_mask_on_whole_frames_changes_no_probability) {
    for (int round = 0; round < 12; round++) {
        model_case c = full_case(round % 2 ? CTC_VARIANT : FRAME_GRAPH_VARIANT, 1, 12, 4);
        score_set scores = dense_scores(&c), before = scores_shaped_like(&scores);
        score_set after = scores_shaped_like(&scores);
        const dioid_model model = model_of(&c, &scores);
        for (int masked = 0; masked < 2; masked++) {
            for (int i = 8; i < 28; i++)
                set(&scores.of[0], i, !masked ? 0 : round % 4 < 2 ? -1e32 : lowest());
            OK(dioid_model_marginals(ctx, &model, NULL, (masked ? &after : &before)->views, NULL,
                                     0));
        }
        for (int64_t i = 0; i < before.of[0].count; i++)
            expect_near("marginal", i, get(&after.of[0], i), get(&before.of[0], i), 32 * epsilon());
        free_scores(&scores), free_scores(&before), free_scores(&after), free_case(&c);
    }
}

TEST(bad_graphs_are_refused) {
    buffer sources = buffer_of(DIOID_I64, DIMS(4), (double[]){3, 0, 1, 2});
    buffer targets = buffer_of(DIOID_I32, DIMS(4), (double[]){0, 1, 2, 1});
    buffer table = new_buffer(DIOID_I32, DIMS(4, 4), DENSE);
    const dioid_tensor *from = &sources.view, *to = &targets.view, *out = &table.view;
    REFUSED(dioid_sort_arcs(ctx, 4, from, to, NULL, out, 0), INDEX,
            "state 2 of graph 0 lies on a cycle");
    REFUSED(dioid_sort_arcs(ctx, 3, from, to, NULL, out, 0), INDEX,
            "arc 0 of graph 0 goes from state 3");
    REFUSED(dioid_sort_arcs(ctx, 0, from, to, NULL, out, 0), ARGUMENT, "needs a state");
    REFUSED(dioid_sort_arcs(ctx, 1 << 26, from, to, NULL, out, 0), OVERFLOW, "at most");
    REFUSED(dioid_sort_arcs(ctx, 4, from, out, NULL, out, 0), SHAPE, "targets has shape");
    expect_untouched(&table);
    OK(dioid_sort_arcs(ctx, 4, from, to, from, out, 0));

    buffer arcs = buffer_of(dtype, DIMS(1, 4), (double[]){0, 0, 0, 0});
    buffer ends = buffer_of(dtype, DIMS(4), (double[]){0, 0, 0, 0});
    buffer frames = buffer_of(dtype, DIMS(1, 1, 3), (double[]){0, 0, 0});
    buffer total = new_buffer(dtype, DIMS(1), DENSE);
    dioid_model m = {
        sizeof m, DIOID_FRAME_GRAPH, (dioid_tensor[]){frames.view, arcs.view, ends.view}, 3, NULL,
        out};
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), INDEX,
            "arc 0 of item 0 goes from state 3 to 0 with the label 3");
    m.score_count = 2;
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), ARGUMENT, "needs its start scores");
    OK(dioid_sort_arcs(ctx, 4, from, to, &(dioid_tensor){(int32_t[]){0}, DIOID_I32, 1, {4}}, out,
                       0));
    m.kind = DIOID_LATTICE, m.scores++;
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), INDEX, "out of the order");
    m.kind = DIOID_CHAIN, m.scores--, m.score_count = 1;
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), ARGUMENT, "this structure has none");
    m.kind = DIOID_CTC, m.topology = to, m.blank = 2;
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), INDEX,
            "has 2 at place 2, which is the blank");
    m.blank = 3;
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), INDEX, "blank is 3");
    m.blank = 0, set(&targets, 0, -1);
    REFUSED(dioid_model_entropy(ctx, &m, &total.view, 0), INDEX, "after its padding");
    expect_untouched(&total);
    FREE(&sources, &targets, &table, &arcs, &ends, &frames, &total);
}

GROUP_OF(paths, IN_BOTH_PRECISIONS(sums_and_best_paths_agree_with_the_recurrences),
         ONCE(tied_alignments_fall_the_same_way_for_any_k),
         IN_BOTH_PRECISIONS(a_graph_keeps_paths_that_plain_weights_would_lose),
         IN_BOTH_PRECISIONS(a_masked_arc_keeps_the_digits_of_its_label),
         IN_BOTH_PRECISIONS(each_label_takes_the_score_of_its_own_class),
         IN_BOTH_PRECISIONS(alignments_are_counted_past_the_range_of_a_double),
         IN_BOTH_PRECISIONS(a_mask_on_whole_frames_changes_no_probability),
         ONCE(bad_graphs_are_refused));
