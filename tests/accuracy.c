/* The error bounds on long and awkward lines. It prints the worst errors for docs/accuracy.md. */
#include "support/trial.h"

TEST(bounds_hold_at_any_length) {
    const pattern patterns[] = {NORMAL, SPREAD, OFFSET, RISING, FLAT_TAIL};
    const trial cases[] = {{.shape = DIMS(scaled(500, 8), 7), .axis = 1},
                           {.shape = DIMS(scaled(100, 2), 200), .axis = 1},
                           {.shape = DIMS(scaled(5000, 100), 16), .axis = 0},
                           {.shape = DIMS(scaled(300000, 500)), .axis = 0}};
    EACH_OPERATION(op) {
        errors worst = {0, 0};
        for (int c = 0; c < COUNT(cases); c++) {
            for (int p = 0; p < COUNT(patterns); p++) {
                trial t = cases[c];
                t.op = op;
                t.pattern = patterns[p];
                /* On other input a gradient's terms can cancel to nothing, as q - p does. */
                t.strict = t.pattern == NORMAL && t.shape.size[t.axis] >= 100;
                const errors e = run_trial(t);
                worst = (errors){fmax(worst.forward, e.forward), fmax(worst.backward, e.backward)};
            }
        }
        print_message("%-18s worst error over its bound: forward %.2f, backward %.2f\n", op->name,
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

GROUP_OF(accuracy, IN_BOTH_PRECISIONS(bounds_hold_at_any_length),
         IN_BOTH_PRECISIONS(sums_do_not_stall_on_huge_lines),
         IN_BOTH_PRECISIONS(small_weights_keep_their_digits));
