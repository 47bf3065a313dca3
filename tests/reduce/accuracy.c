/* The error bounds on long and awkward lines. It prints the worst errors for docs/accuracy.md. */
#include "reference.h"
#include "trial.h"

TEST(bounds_hold_at_any_length) {
    const pattern patterns[] = {NORMAL, SPREAD, OFFSET, RISING, FLAT_TAIL};
    const trial cases[] = {{.shape = DIMS(scaled(500, 8), 7), .axis = 1},
                           {.shape = DIMS(scaled(100, 2), 200), .axis = 1},
                           {.shape = DIMS(scaled(5000, 100), 9), .axis = 0},
                           {.shape = DIMS(scaled(140000, 500)), .axis = 0}};
    EACH_OPERATION(op) {
        errors worst = {0, 0};
        for (int c = 0; c < COUNT(cases); c++) {
            for (int p = 0; p < COUNT(patterns); p++) {
                if (!is_in_share(op - operations + c + p))
                    continue;
                trial t = cases[c];
                t.op = op;
                t.pattern = patterns[p];
                /* On other input a gradient's terms can cancel to nothing, as q - p does. */
                t.strict =
                    (t.pattern == NORMAL || t.pattern == OFFSET) && t.shape.size[t.axis] >= 100;
                const errors e = run_trial(t);
                worst = (errors){fmax(worst.forward, e.forward), fmax(worst.backward, e.backward)};
            }
        }
        printf("%-18s worst error over its bound: forward %.2f, backward %.2f\n", op->name,
               worst.forward, worst.backward);
    }
}

/* A broadcast value is a line of any length, with a known sum. */
TEST(sums_do_not_stall_on_huge_lines) {
    const int64_t repeats = scaled(((int64_t)1 << 31) + 5, 300001);
    buffer x = buffer_of(dtype, DIMS(1), (double[]){0.1}),
           out = new_buffer(dtype, (dims){0}, DENSE);
    const double value = get(&x, 0), n = (double)repeats;
    dioid_tensor line;
    OK(dioid_tensor_broadcast(ctx, &x.view, 1, &repeats, &line));
    OK(dioid_set_num_threads(ctx, 2));
    OK(dioid_sum(ctx, DIOID_REAL, &line, 0, &out.view, NULL, 0));
    expect_near("sum", 0, get(&out, 0), (long double)n * value, 16 * epsilon() * n * value);
    OK(dioid_logsumexp(ctx, &line, 0, &out.view, 0));
    expect_near("logsumexp", 0, get(&out, 0), value + logl(n), 4 * epsilon() * log(n));
    assert_true(dioid_scratch_bytes(ctx) <= 2 << 20);
    FREE(&x, &out);
}

/* The rounding of w - max w must not show when a tiny weight carries nearly all of the result. */
TEST(small_weights_keep_their_digits) {
    for (int i = 0; i < 200; i++) {
        const double top = rounded(random_uniform(0, 1)), low = rounded(random_uniform(-70, -40));
        buffer x = buffer_of(dtype, DIMS(2, 2), (double[]){top, low, 0, 0x1p110});
        buffer out = new_buffer(dtype, DIMS(2), DENSE);
        const long double wanted = expl((long double)low - top) * 0x1p110;
        OK(dioid_sum(ctx, DIOID_ENTROPY, &x.view, 0, &out.view, NULL, 0));
        expect_near("h", i, get(&out, 1), wanted, 16 * epsilon() * wanted);
        FREE(&x, &out);
    }
}

/* The fast kernels for logits have to notice a tiny weight with a huge cost, in rows and in
 * columns, and fall back on the precise ones. */
TEST(small_weights_of_logits_keep_their_digits) {
    double worst = 0;
    for (int64_t i = 0; i < scaled(6000, 40); i++) {
        const int64_t length = 2 + random_below(150), width = i % 2 ? 1 : 17;
        const int64_t odd = width * (1 + random_below(length - 1)) + width - 1;
        const double top = rounded(random_uniform(0, 1)),
                     low =
                         rounded(i % 4 < 2 ? random_uniform(-80, -5) : random_uniform(-16.5, -15));
        /* Half of the cases are just inside what the quick path accepts. */
        const double cost =
            rounded(i % 4 < 2 ? exp(-low) * random_uniform(1, 100) : random_uniform(1e7, 0x1p24));
        buffer p = new_buffer(dtype, DIMS(length, width), DENSE), q = buffer_like(&p);
        buffer out = new_buffer(dtype, DIMS(width), DENSE);
        for (int64_t j = 0; j < p.count; j++) {
            set(&p, j, j < width ? top : j == odd ? low : -INFINITY);
            set(&q, j, j < width ? 0 : j == odd ? -cost : -INFINITY);
        }
        describe("weight exp(%g), cost %g", low, cost);
        const long double d = (long double)low - top, e = expl(d), cross = e / (1 + e) * cost;
        OK(dioid_cross_entropy(ctx, &p.view, &q.view, 0, &out.view, 0));
        worst = fmax(worst, expect_near("cross-entropy", i, get(&out, width - 1), cross,
                                        16 * epsilon() * fmaxl(cross, 1)));
        OK(dioid_kl_divergence(ctx, &p.view, &q.view, 0, &out.view, 0));
        worst = fmax(worst,
                     expect_near("KL", i, get(&out, width - 1), cross + e / (1 + e) * d - log1pl(e),
                                 16 * epsilon() * fmaxl(cross, 1)));
        FREE(&p, &q, &out);
    }
    printf("small weights of logits: worst error over its bound %.2f\n", worst);
}

/* Equal scores have equal errors, which do not average out. */
TEST(rows_of_two_levels_keep_their_bound) {
    const int64_t rows = scaled(3000, 17);
    double worst = 0;
    const operation_id ids[] = {LOGSUMEXP, ENTROPY, CROSS_ENTROPY, KL_DIVERGENCE};
    for (const operation_id *id = ids; id < ids + COUNT(ids); id++) {
        for (int64_t n = *id == LOGSUMEXP ? 29 : 64; n <= scaled(270, 130); n += 66) {
            const operation *op = find_operation(*id);
            buffer x = new_buffer(dtype, DIMS(op->inputs, rows, n), DENSE),
                   out = new_buffer(dtype, DIMS(rows), DENSE);
            for (int64_t line = 0; line < op->inputs * rows; line++) {
                const double top = random_uniform(-1, 1) * (one_in(4) ? 6000 : 2);
                const double rest = top - random_uniform(0, one_in(2) ? 0.2 : 12);
                for (int64_t i = 0, tops = one_in(2) ? 1 : random_below(n); i < n; i++)
                    set(&x, line * n + i, i < tops ? top : rest);
            }
            const dioid_tensor logits = op->inputs == 1 ? component_of(&x.view, 0) : x.view;
            OK(run_forward(ctx, op, &logits, 1, &out.view, NULL, 0));
            for (int64_t line = 0; line < rows; line++) {
                wide values[2 * 270];
                bounded wanted;
                for (int64_t i = 0; i < op->inputs * n; i++)
                    values[i] = get(&x, (i / n * rows + line) * n + i % n);
                reference_forward(op, values, n, &wanted);
                worst = fmax(worst, expect_near(op->name, line, get(&out, line), wanted.value,
                                                wanted.tolerance));
            }
            FREE(&x, &out);
        }
    }
    printf("rows of two levels: worst error over its bound %.2f\n", worst);
}

static dims line_shape(int64_t components, int64_t i) {
    return i % 2 ? DIMS(components, 1 + i) : DIMS(components, 1 + i, 9);
}

/* A mean that is one ULP off would give a variance of 1e50 here, or of inf - inf. */
TEST(equal_values_have_no_variance) {
    const double values[] = {1e10, 0x1.234567p70, -1e32, lowest()};
    for (int64_t i = 0; i < scaled(300, 40); i++) {
        const dims shape = line_shape(3, i == 1 ? 20001 : i);
        buffer x = random_buffer(shape, DENSE),
               out = new_buffer(dtype, dims_without(shape, 1), DENSE);
        const double m = rounded(values[random_below(COUNT(values))]);
        const bool masked = one_in(2);
        const int64_t plane = x.count / 3, count = out.count / 3;
        for (int64_t j = masked ? 0 : plane; j < x.count; j++)
            set(&x, j, j < 2 * plane ? m : 0);
        describe("%s of %g", dims_text(shape), m);
        OK(dioid_sum(ctx, DIOID_VARIANCE, &x.view, 0, &out.view, NULL, 0));
        for (int64_t j = count; j < out.count; j++)
            expect_near("out", j, get(&out, j), j < 2 * count ? m : 0, 0);
        FREE(&x, &out);
    }
}

TEST(finite_means_do_not_overflow) {
    const double large = sqrt(-lowest()) / 2;
    for (int64_t n = 2; n < scaled(200, 30); n += 2) {
        buffer x = random_buffer(DIMS(3, n), DENSE), out = new_buffer(dtype, DIMS(3), DENSE);
        describe("length %d", (int)n);
        for (int64_t i = 0; i < n; i++) /* all of p lies where q is the lowest float */
            set(&x, n + i, i ? lowest() : 0);
        set(&x, 0, -INFINITY);
        OK(dioid_sum(ctx, DIOID_CROSS_ENTROPY, &x.view, 0, &out.view, NULL, 0));
        assert_true(isfinite(get(&out, 2)) && get(&out, 2) > -0.999 * lowest());

        for (int64_t i = 0; i < x.count; i++)
            set(&x, i, i / n == 1 && i % 2 ? 2 * large : 0);
        OK(dioid_sum(ctx, DIOID_VARIANCE, &x.view, 0, &out.view, NULL, 0));
        expect_near("variance", 0, get(&out, 2) / large / large, 1, 16 * epsilon());
        FREE(&x, &out);
    }
}

TEST(a_distribution_is_exactly_itself) {
    for (int64_t i = 0; i < scaled(200, 20); i++) {
        const dims shape = dims_without(line_shape(1, i == 1 ? 70001 : i), 0);
        buffer p = random_buffer(shape, DENSE), g = random_buffer(dims_without(shape, 0), DENSE);
        buffer out = buffer_like(&g), grad_p = buffer_like(&p), grad_q = buffer_like(&p);
        describe("%s", dims_text(shape));
        OK(dioid_kl_divergence(ctx, &p.view, &p.view, 0, &out.view, 0));
        OK(dioid_kl_divergence_backward(ctx, &p.view, &p.view, 0, &g.view, &grad_p.view,
                                        &grad_q.view, 0));
        for (int64_t j = 0; j < p.count; j++)
            assert_true(get(&out, j % out.count) == 0 && get(&grad_p, j) == 0 &&
                        get(&grad_q, j) == 0);
        FREE(&p, &g, &out, &grad_p, &grad_q);
    }
}

/* KL = E[g(t)], with t = log q - log p and g(t) = exp(t) - 1 - t. No term of that is negative. */
static long double exact_divergence(const buffer *p, const buffer *q, lines l, int64_t line) {
    long double p_mass = 0, q_mass = 0, sum = 0;
    for (int64_t i = 0; i < l.length; i++) {
        p_mass += expl(get(p, flat_index(l, line, i)));
        q_mass += expl(get(q, flat_index(l, line, i)));
    }
    const long double shift = exact_log(q_mass / p_mass);
    for (int64_t i = 0; i < l.length; i++) {
        const long double w = get(p, flat_index(l, line, i)),
                          t = get(q, flat_index(l, line, i)) - w - shift;
        sum += w == -INFINITY
                   ? 0
                   : expl(w) * (fabsl(t) < 1e-4 ? t * t / 2 * (1 + t / 3) : expl(t) - 1 - t);
    }
    return sum / p_mass;
}

/* q is p plus a constant and a little noise, so KL(p || q) is tiny. Some entries are masked, and
 * one line may have a large divergence, which must not affect its neighbours. */
TEST(near_rows_keep_the_digits_of_their_divergence) {
    const dims shapes[] = {DIMS(scaled(200, 20), 2), DIMS(20, 37), DIMS(scaled(20, 2), 300),
                           DIMS(scaled(40000, 90), 3)};
    for (int turn = 0; turn < scaled(160, 16); turn++) {
        if (!is_in_share(turn / 8))
            continue;
        const dims shape = shapes[turn / 2 % COUNT(shapes)];
        const int axis = turn % 2;
        const lines l = lines_along(shape, axis);
        const layout how = one_in(2) ? DENSE : STRIDED;
        buffer p = new_buffer(dtype, shape, how), q = buffer_like(&p);
        buffer out = new_buffer(dtype, dims_without(shape, axis), DENSE);
        const double scale = one_in(2) ? 1 : 4, offset = one_in(2) ? 0 : -11.3;
        const double noise = dtype == DIOID_F32 || one_in(2) ? 1e-4 : 1e-9;
        const int64_t mask_rarity = one_in(2) ? 2 : INT64_MAX, far_line = random_below(2 * l.count);
        for (int64_t line = 0; line < l.count; line++) {
            for (int64_t i = 0; i < l.length; i++) {
                const int64_t at = flat_index(l, line, i);
                set(&p, at, i > 1 && one_in(mask_rarity) ? -INFINITY : scale * random_normal());
                set(&q, at,
                    get(&p, at) + offset + (line == far_line ? 1 : noise) * random_normal());
            }
        }
        describe("%s along %d, scale %g, offset %g, noise %g", dims_text(shape), axis, scale,
                 offset, noise);
        OK(dioid_kl_divergence(ctx, &p.view, &q.view, axis, &out.view, 0));
        for (int64_t line = 0; line < l.count; line++) {
            const long double wanted = exact_divergence(&p, &q, l, line);
            assert_true(get(&out, line) >= 0);
            /* The second term is the reference's own rounding. */
            expect_near("KL", line, get(&out, line), wanted, wanted / 100 + 1e-30);
        }
        FREE(&p, &q, &out);
    }
}

/* Fills each line with one peak of `top`, and scores far enough below it that their weights are
 * lost beside 1. Every third line is flat instead, unless `all_sharp`. */
static void set_sharp_lines(const buffer *x, lines l, double top, bool all_sharp) {
    for (int64_t line = 0; line < l.count; line++) {
        const double gap = !all_sharp && line % 3 == 0 ? 0 : random_uniform(14, 45);
        for (int64_t i = 0; i < l.length; i++)
            set(x, flat_index(l, line, i), top - gap - random_uniform(1, 3));
        set(x, flat_index(l, line, random_below(l.length)), top);
    }
}

/* Rounding score - peak costs a weight up to 24 epsilons here. */
TEST(a_log_mass_near_zero_keeps_its_digits) {
    const dims shapes[] = {DIMS(40, 2, 1),  DIMS(19, 37, 1), DIMS(9, 64, 1),
                           DIMS(5, 300, 1), DIMS(1, 70, 19), DIMS(2, scaled(70000, 300), 1)};
    for (int round = 0; round < 2 * COUNT(shapes); round++) {
        const dims d = shapes[round / 2];
        const lines l = lines_along(d, 1);
        buffer x = new_buffer(dtype, d, DENSE), each = buffer_like(&x);
        buffer total = new_buffer(dtype, dims_without(d, 1), DENSE);
        for (int top = 0; top <= 9; top += 9) {
            describe("%s with the peak %d", dims_text(d), top);
            set_sharp_lines(&x, l, top, round % 2);
            OK(dioid_logsumexp(ctx, &x.view, 1, &total.view, 0));
            OK(dioid_log_softmax(ctx, &x.view, 1, &each.view, 0));
            for (int64_t line = 0; line < l.count; line++) {
                long double rest = 0;
                int64_t peak = 0;
                for (int64_t i = 0; i < l.length; i++) {
                    const int64_t at = flat_index(l, line, i);
                    rest += get(&x, at) == top ? 0 : expl((long double)get(&x, at) - top);
                    peak = get(&x, at) == top ? at : peak;
                }
                const long double wanted = exact_log1p(rest), bound = 32 * epsilon() * wanted;
                expect_near("log-softmax", line, get(&each, peak), -wanted, bound);
                if (top == 0)
                    expect_near("logsumexp", line, get(&total, line), wanted, bound);
            }
        }
        FREE(&x, &each, &total);
    }
}

/* Each line has a level of its own, and one to two peaks at any height above that. Kernels that
 * guess at the peak from a few scores have to notice where the guess fails, and lose nothing where
 * it only just holds. Masked lines show whether the peaks come out exactly. */
TEST(peaks_anywhere_lose_nothing) {
    const dims shapes[] = {DIMS(41, 32, 1), DIMS(19, 77, 1), DIMS(3, 300, 1),
                           DIMS(1, 50, 21), DIMS(70, 5, 1),  DIMS(1, scaled(70001, 300), 1)};
    for (int64_t round = 0; round < scaled(600, 24); round++) {
        const dims d = shapes[round % (round < 60 ? 6 : 5)];
        const lines l = lines_along(d, 1);
        buffer x = new_buffer(dtype, d, DENSE), p = buffer_like(&x);
        buffer total = new_buffer(dtype, dims_without(d, 1), DENSE);
        const double level = one_in(4) ? 70000 : 50, centre = random_uniform(-level, level);
        const double spread = random_uniform(0, 80), height = random_uniform(0, 84);
        describe("%s around %g, spread %g, height %g", dims_text(d), centre, spread, height);
        for (int64_t line = 0; line < l.count; line++) {
            const double top = centre + random_uniform(0, spread);
            const bool is_masked = line > 0 && one_in(4);
            for (int64_t i = 0; i < l.length; i++)
                set(&x, flat_index(l, line, i),
                    is_masked ? -INFINITY : top - height * random_uniform(0.9, 1));
            for (int64_t peaks = 1 + random_below(2); peaks > 0; peaks--)
                set(&x, flat_index(l, line, random_below(l.length)), top);
        }
        OK(dioid_logsumexp(ctx, &x.view, 1, &total.view, 0));
        OK(dioid_softmax(ctx, &x.view, 1, &p.view, 0));
        for (int64_t line = 0; line < l.count; line++) {
            long double top = -INFINITY, mass = 0;
            for (int64_t i = 0; i < l.length; i++)
                top = fmaxl(top, get(&x, flat_index(l, line, i)));
            int64_t finite = 0;
            for (int64_t i = 0; i < l.length; i++) {
                mass += expl(get(&x, flat_index(l, line, i)) - top);
                finite += get(&x, flat_index(l, line, i)) > -INFINITY;
            }
            const long double wanted = top + exact_log(mass);
            expect_near("logsumexp", line, get(&total, line), wanted,
                        finite == 1 ? 0 : 4 * epsilon() * fmaxl(fmaxl(1, fabsl(top)), wanted));
            for (int64_t i = 0; i < l.length; i++) {
                const int64_t at = flat_index(l, line, i);
                const long double share = expl(get(&x, at) - top) / mass;
                /* Rounding score - peak costs up to 32 epsilons. */
                expect_near("softmax", at, get(&p, at), share,
                            finite <= 2 ? 0 : 48 * epsilon() * share);
            }
        }
        FREE(&x, &p, &total);
    }
}

GROUP_OF(accuracy, IN_BOTH_PRECISIONS(peaks_anywhere_lose_nothing),
         IN_BOTH_PRECISIONS(a_log_mass_near_zero_keeps_its_digits),
         IN_BOTH_PRECISIONS(near_rows_keep_the_digits_of_their_divergence),
         IN_BOTH_PRECISIONS(small_weights_of_logits_keep_their_digits),
         IN_BOTH_PRECISIONS(rows_of_two_levels_keep_their_bound),
         IN_BOTH_PRECISIONS(equal_values_have_no_variance),
         IN_BOTH_PRECISIONS(finite_means_do_not_overflow),
         IN_BOTH_PRECISIONS(a_distribution_is_exactly_itself),
         IN_BOTH_PRECISIONS(bounds_hold_at_any_length),
         IN_BOTH_PRECISIONS(sums_do_not_stall_on_huge_lines),
         IN_BOTH_PRECISIONS(small_weights_keep_their_digits));
