/* Token log-probabilities, their entropies and their gradients. */
#include "logits.h"

enum { IGNORED = -100 };

typedef struct trial {
    double temperature, smoothing;
    lines l;
    buffer x, indices, out, entropy, grad_out, grad_entropy, gradient;
    bool has_entropy;
    double *old; /* what the gradient is added to, or NULL */
} trial;

/* Rounding the exponent d costs a weight about |d| epsilons, so each term counts for that many. */
static void check_line(const trial *t, int64_t line) {
    const int64_t index = (int64_t)get(&t->indices, line), n = t->l.length;
    long double *log_p = exact_log_probs(&t->x, t->l, line, t->temperature);
    long double *p = allocate(n + 1, sizeof *p), mean = 0, entropy = 0, spread = 0, out = 0;
    for (int64_t i = 0; i < n && index != IGNORED; i++) {
        p[i] = log_p[i] < -2000 ? 0 : expl(log_p[i]);
        mean += log_p[i] / n;
        entropy -= p[i] == 0 ? 0 : p[i] * log_p[i];
        spread += p[i] == 0 ? 0 : p[i] * log_p[i] * log_p[i];
    }
    if (index != IGNORED)
        out = (t->smoothing < 1 ? (1 - t->smoothing) * log_p[index] : 0) +
              (t->smoothing > 0 ? t->smoothing * mean : 0);
    expect_epsilons("log-probability", &t->out, line, out, 4, fabsl(out) + entropy);
    assert_false(get(&t->out, line) > 0);
    if (t->has_entropy)
        expect_epsilons("entropy", &t->entropy, line, entropy, 4, entropy + spread);

    const bool is_masked = rounded((double)out) == -INFINITY;
    const long double g = index == IGNORED || is_masked ? 0 : get(&t->grad_out, line);
    const long double h = index == IGNORED || !t->has_entropy ? 0 : get(&t->grad_entropy, line);
    for (int64_t i = 0; i < n; i++) {
        const int64_t at = flat_index(t->l, line, i);
        const long double own = (i == index) * (1 - t->smoothing) + t->smoothing / (double)n;
        const long double logged = p[i] == 0 ? 0 : log_p[i], old = t->old ? t->old[at] : 0;
        const long double wanted =
            g == 0 && h == 0 ? 0 : g * (own - p[i]) - h * p[i] * (logged + entropy);
        const long double of_weight =
            (2 + entropy - logged) * (fabsl(g) + fabsl(h) * (entropy - logged));
        const long double size = fabsl(g) * own + p[i] * (of_weight + fabsl(h) * spread);
        expect_epsilons("gradient", &t->gradient, at, old + wanted / t->temperature, 4,
                        (isnan(size) ? 0 : size / t->temperature) + fabsl(old));
    }
    free(log_p);
    free(p);
}

RANDOM_TEST(results_and_gradients_match_the_definition, scaled(200, 25)) {
    int axis;
    const dims d = random_lines(round, &axis), reduced = dims_without(d, axis);
    trial t = {one_in(2) ? 1 : random_uniform(0.3, 3),
               one_in(2)   ? 0
               : one_in(5) ? 1
                           : 0.125,
               lines_along(d, axis),
               random_logits(d, axis),
               new_buffer(one_in(2) ? DIOID_I32 : DIOID_I64, reduced, STRIDED),
               new_buffer(any_float_type(), reduced, STRIDED),
               new_buffer(any_float_type(), reduced, STRIDED),
               random_floats(reduced, ALIASED),
               random_floats(reduced, ALIASED),
               random_floats(d, (layout)random_below(2)),
               one_in(2)};
    t.old = one_in(3) ? get_all(&t.gradient) : NULL;
    describe("%s along %d, dtype %d, temperature %g, smoothing %g", dims_text(d), axis,
             t.x.view.dtype, t.temperature, t.smoothing);
    for (int64_t line = 0; line < t.l.count; line++) {
        int64_t index = random_below(t.l.length + !t.l.length);
        for (int64_t i = one_in(2) ? t.l.length : 0; i < t.l.length; i++) /* the best token */
            index = get(&t.x, flat_index(t.l, line, i)) > get(&t.x, flat_index(t.l, line, index))
                        ? i
                        : index;
        set(&t.indices, line,
            !t.l.length || (t.l.count > 1 && one_in(6)) ? IGNORED : (double)index);
    }
    OK(dioid_token_log_prob(ctx, t.temperature, t.smoothing, &t.x.view, axis, &t.indices.view,
                            IGNORED, &t.out.view, t.has_entropy ? &t.entropy.view : NULL, 0));
    OK(dioid_token_log_prob_backward(ctx, t.temperature, t.smoothing, &t.x.view, axis,
                                     &t.indices.view, IGNORED, &t.grad_out.view,
                                     t.has_entropy ? &t.grad_entropy.view : NULL, &t.gradient.view,
                                     t.old ? DIOID_ACCUMULATE : 0));
    for (int64_t line = 0; line < t.l.count; line++)
        check_line(&t, line);
    free(t.old);
    FREE(&t.x, &t.indices, &t.out, &t.entropy, &t.grad_out, &t.grad_entropy, &t.gradient);
}

TEST(a_near_certain_token_keeps_its_digits_in_place) {
    buffer x = buffer_of(dtype, DIMS(2), (double[]){0, -20});
    buffer index = buffer_of(DIOID_I64, (dims){0}, (double[]){0});
    buffer one = buffer_of(dtype, (dims){0}, (double[]){1}),
           out = new_buffer(dtype, (dims){0}, DENSE);
    const long double rest = expl(-20), tolerance = 4 * epsilon() * rest;
    OK(dioid_token_log_prob(ctx, 1, 0, &x.view, 0, &index.view, IGNORED, &out.view, NULL, 0));
    expect_near("log-probability", 0, get(&out, 0), -rest * (1 - rest / 2), tolerance);
    OK(dioid_token_log_prob_backward(ctx, 1, 0, &x.view, 0, &index.view, IGNORED, &one.view, NULL,
                                     &x.view, 0));
    for (int i = 0; i < 2; i++)
        expect_near("gradient", i, get(&x, i), (i ? -rest : rest) / (1 + rest), tolerance);
    FREE(&x, &index, &one, &out);
}

/* A line is swept in blocks, each of which may have a new top. Here the first is all masked, the
 * last has one score, and each block's scores are equal. */
TEST(each_block_of_a_line_may_raise_its_top) {
    enum { BLOCK = 4096, LENGTH = 4 * BLOCK + 1 };
    const double levels[][5] = {{-INFINITY, -3, 1, 0, 9},
                                {-INFINITY, -1e30, 0, 900, 899},
                                {-INFINITY, 0, INFINITY, 5, INFINITY}};
    buffer x = new_buffer(dtype, DIMS(LENGTH), DENSE);
    buffer index = buffer_of(DIOID_I64, (dims){0}, (double[]){LENGTH - 1});
    buffer out = new_buffer(dtype, (dims){0}, DENSE), entropy = buffer_like(&out);
    for (int turn = 0; turn < COUNT(levels); turn++) {
        for (int i = 0; i < LENGTH; i++)
            set(&x, i, levels[turn][i / BLOCK]);
        OK(dioid_token_log_prob(ctx, 2, 0, &x.view, 0, &index.view, IGNORED, &out.view,
                                &entropy.view, 0));
        long double *log_p = exact_log_probs(&x, lines_along(DIMS(LENGTH), 0), 0, 2), wanted = 0;
        for (int i = 0; i < LENGTH; i += BLOCK)
            wanted -=
                log_p[i] < -2000 ? 0 : (i + 1 < LENGTH ? BLOCK : 1) * expl(log_p[i]) * log_p[i];
        expect_epsilons("log-probability", &out, 0, log_p[LENGTH - 1], 4, wanted);
        expect_epsilons("entropy", &entropy, 0, wanted, 4, wanted);
        free(log_p);
    }
    FREE(&x, &index, &out, &entropy);
}

TEST(bad_arguments_are_named) {
    buffer x = buffer_of(dtype, DIMS(2, 2), (double[]){0, 1, 2, 3});
    buffer at = buffer_of(DIOID_I32, DIMS(2), (double[]){1, 2}),
           out = new_buffer(dtype, DIMS(2), DENSE);
    REFUSED(dioid_token_log_prob(ctx, 1, 0, &x.view, 1, &at.view, -1, &out.view, NULL, 0), INDEX,
            "indices holds 2, which is neither from 0 to 1 nor the ignore_index -1");
    REFUSED(dioid_token_log_prob(ctx, 0, 0, &x.view, 1, &at.view, 2, &out.view, NULL, 0), ARGUMENT,
            "temperature is 0");
    REFUSED(dioid_token_log_prob(ctx, 1, NAN, &x.view, 1, &at.view, 2, &out.view, NULL, 0),
            ARGUMENT, "label_smoothing is");
    REFUSED(dioid_token_log_prob(ctx, 1, 0, &x.view, 1, &at.view, 2, &out.view, &out.view, 0),
            OVERLAP, "entropy");
    expect_untouched(&out);
    FREE(&x, &at, &out);
}

GROUP_OF(token_log_prob, IN_BOTH_PRECISIONS(results_and_gradients_match_the_definition),
         IN_BOTH_PRECISIONS(a_near_certain_token_keeps_its_digits_in_place),
         IN_BOTH_PRECISIONS(each_block_of_a_line_may_raise_its_top),
         IN_BOTH_PRECISIONS(bad_arguments_are_named));
