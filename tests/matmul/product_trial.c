#include "product_trial.h"

#include "tests/reduce/trial.h"

#include <stdio.h>

static double product_value(product_trial t, bool in_masked_line) {
    const double zero = t.semiring == DIOID_MIN ? INFINITY : -INFINITY;
    const double specials[] = {NAN, INFINITY, -INFINITY, -INFINITY};
    const double masks[] = {zero, zero, copysign(1e32, zero), copysign(lowest(), zero)};
    switch (t.values) {
    case INTEGERS: return (double)random_below(5) - 2;
    case WITH_MASKS:
        if (t.semiring == DIOID_REAL)
            return one_in(2) ? 0 : random_normal();
        return in_masked_line ? zero : one_in(3) ? random_normal() : masks[random_below(4)];
    case FAR_APART: return random_uniform(-200, 200);
    case BORDERING: return one_in(12) ? 58 + random_normal() : random_normal();
    case SPECIAL: return one_in(60) ? specials[random_below(4)] : random_normal();
    default: return random_normal();
    }
}

buffer product_operand(product_trial t, dims d) {
    const buffer x = new_buffer(dtype, d, t.layout);
    const int64_t columns = d.size[d.rank - 1];
    for (int64_t i = 0; i < x.count; i++)
        set(&x, i, product_value(t, i / columns % 5 == 3 || i % columns % 7 == 4));
    return x;
}

/* The number of the operand's matrix that belongs to a matrix of the result. */
static int64_t matrix_of(dims operand, dims result, int64_t number) {
    int64_t found = 0, stride = 1;
    for (int from_end = 3; from_end <= operand.rank; from_end++) {
        const int64_t size = operand.size[operand.rank - from_end];
        found += number % result.size[result.rank - from_end] % size * stride;
        number /= result.size[result.rank - from_end];
        stride *= size;
    }
    return found;
}

typedef struct entry_truth {
    long double value, tolerance;
    long double magnitude; /* of a log entry's heavy terms, whose rounding moves its weights */
    int64_t winner;
} entry_truth;

/* The functions below compute one entry from its depth + 1 terms, of which the last is the old
 * output. Where a gradient needs weights, they replace the terms. They stop at a NaN and skip -inf,
 * on which Intel's long double arithmetic is very slow. */

static entry_truth real_entry(const long double *terms, int64_t depth) {
    entry_truth e = {0};
    for (int64_t k = 0; k <= depth && !isnan(e.value); k++) {
        e.value += terms[k];
        e.tolerance += (16 + sqrt((double)depth)) * epsilon() * fabsl(terms[k]);
    }
    return e;
}

static entry_truth best_entry(bool smallest, long double *terms, int64_t depth) {
    entry_truth e = {smallest ? INFINITY : -INFINITY, .winner = -1};
    for (int64_t k = 0; k <= depth && !isnan(e.value); k++) {
        if (isnan(terms[k]) || (smallest ? terms[k] < e.value : terms[k] > e.value))
            e = (entry_truth){terms[k], .winner = k};
    }
    for (int64_t k = 0; k <= depth; k++)
        terms[k] = k == e.winner;
    return e;
}

static entry_truth log_entry(long double *terms, int64_t depth) {
    long double peak = -INFINITY, mass = 0;
    for (int64_t k = 0; k <= depth; k++)
        peak = isnan(terms[k]) || terms[k] > peak ? terms[k] : peak;
    if (isnan(peak)) {
        for (int64_t k = 0; k <= depth; k++)
            terms[k] = NAN;
        return (entry_truth){NAN, .magnitude = 1};
    }
    for (int64_t k = 0; k <= depth; k++) {
        terms[k] = terms[k] == -INFINITY ? 0
                   : terms[k] == peak    ? 1
                                         : exp((double)(terms[k] - peak));
        mass += terms[k];
    }
    for (int64_t k = 0; mass != 0 && k <= depth; k++)
        terms[k] /= mass;
    const long double magnitude = isfinite(peak) ? fmaxl(1, fabsl(peak)) : 1;
    return (entry_truth){peak + log((double)mass),
                         (128 + sqrt((double)depth)) * epsilon() * magnitude, magnitude};
}

/* A gradient, and the sum of its terms' error bounds. */
typedef struct gradient_truth {
    long double value, tolerance;
} gradient_truth;

typedef struct truth {
    entry_truth *entries;
    gradient_truth *gradients[2];
} truth;

static void add_gradients(product_trial t, entry_truth e, double upstream, long double weight,
                          const double factors[2], gradient_truth *sums[2], double relative) {
    for (int side = 0; side < 2; side++) {
        if (isnan(sums[side]->value))
            continue;
        const long double term = t.semiring == DIOID_REAL ? upstream * (long double)factors[!side]
                                 : upstream == 0          ? 0
                                                          : upstream * weight;
        sums[side]->value += term;
        sums[side]->tolerance += relative * fabsl(term);
        /* Rounding a term by d changes its weight by the factor exp(d). For huge terms d is so
         * large that the weight can be anything from 0 to 1. */
        if (t.semiring == DIOID_LOG && upstream != 0)
            sums[side]->tolerance +=
                fabs(upstream) *
                (e.magnitude * epsilon() > 1e-3 ? 1 : 4 * epsilon() * (1 + e.magnitude * weight));
    }
}

static truth find_truth(product_trial t, dims result, const buffer *const operands[2],
                        const double *old, const buffer *upstream) {
    const int64_t rows = result.size[result.rank - 2], columns = result.size[result.rank - 1];
    const int64_t depth = t.a.size[t.a.rank - 1], count = upstream->count;
    const bool real = t.semiring == DIOID_REAL;
    const double summed = (double)count / fmax(1, fmin((double)rows, (double)columns));
    const double relative =
        4 * epsilon() * (t.semiring == DIOID_LOG ? 128 + sqrt((double)depth) : 16 + sqrt(summed));
    double *a = get_all(operands[0]), *b = get_all(operands[1]);
    long double *terms = allocate(depth + 1, sizeof *terms);
    const truth all = {allocate(count, sizeof(entry_truth)),
                       {allocate(operands[0]->count, sizeof(gradient_truth)),
                        allocate(operands[1]->count, sizeof(gradient_truth))}};
    for (int64_t i = 0; i < count; i++) {
        const int64_t number = i / (rows * columns);
        const int64_t in_a = (matrix_of(t.a, result, number) * rows + i / columns % rows) * depth;
        const int64_t in_b = matrix_of(t.b, result, number) * depth * columns + i % columns;
        entry_truth alone = {0};
        for (int with_old = old != NULL; with_old >= 0; with_old--) {
            for (int64_t k = 0; k < depth; k++) {
                const double x = a[in_a + k], y = b[in_b + k * columns];
                const bool exact = t.semiring == DIOID_LOG && isfinite(rounded(x + y));
                terms[k] = real ? (long double)x * y : exact ? (long double)x + y : rounded(x + y);
            }
            terms[depth] = with_old                  ? old[i]
                           : real                    ? 0
                           : t.semiring == DIOID_MIN ? INFINITY
                                                     : -INFINITY;
            alone = real                      ? real_entry(terms, depth)
                    : t.semiring == DIOID_LOG ? log_entry(terms, depth)
                                              : best_entry(t.semiring == DIOID_MIN, terms, depth);
            if (with_old == (old != NULL))
                all.entries[i] = alone;
        }
        for (int64_t k = 0; k < depth; k++)
            add_gradients(t, alone, get(upstream, i), terms[k],
                          (double[]){a[in_a + k], b[in_b + k * columns]},
                          (gradient_truth *[]){all.gradients[0] + in_a + k,
                                               all.gradients[1] + in_b + k * columns},
                          relative);
    }
    free(a);
    free(b);
    free(terms);
    return all;
}

static buffer output(product_trial t, dims d, double **old) {
    const layout l = t.layout == DENSE ? DENSE : STRIDED;
    const buffer x = t.accumulate ? random_buffer(d, l) : new_buffer(dtype, d, l);
    *old = t.accumulate ? get_all(&x) : NULL;
    return x;
}

void check_product(product_trial t, const buffer *a, const buffer *b, double worst[2]) {
    dioid_tensor shape;
    OK(dioid_matmul_shape(ctx, t.semiring, &a->view, &b->view, &shape));
    const dims result = dims_of(&shape);
    const uint32_t flags = t.accumulate ? DIOID_ACCUMULATE : 0;
    const bool locates =
        (t.semiring == DIOID_MAX || t.semiring == DIOID_MIN) && !t.accumulate && !one_in(3);
    double *old, *old_gradients[2];
    buffer out = output(t, result, &old), upstream = random_buffer(result, t.layout);
    buffer where =
        new_buffer(one_in(2) ? DIOID_I32 : DIOID_I64, result, t.layout == DENSE ? DENSE : STRIDED);
    buffer gradients[] = {output(t, t.a, &old_gradients[0]), output(t, t.b, &old_gradients[1])};
    for (int64_t i = 0; i < upstream.count; i += 5)
        set(&upstream, i, 0);
    make_read_only(a);
    make_read_only(b);
    make_read_only(&upstream);
    const truth all = find_truth(t, result, (const buffer *[]){a, b}, old, &upstream);

    OK(dioid_matmul(ctx, t.semiring, &a->view, &b->view, &out.view, locates ? &where.view : NULL,
                    flags));
    for (int64_t i = 0; i < out.count; i++) {
        const entry_truth e = all.entries[i];
        worst[0] = fmax(worst[0], expect_near("out", i, get(&out, i), e.value, e.tolerance));
        if (locates)
            expect_near("where", i, get(&where, i), e.winner, 0);
    }

    const int64_t left_out = random_below(6);
    OK(dioid_matmul_backward(ctx, t.semiring, &a->view, &b->view,
                             locates && one_in(2) ? &where.view : NULL, &upstream.view,
                             left_out == 0 ? NULL : &gradients[0].view,
                             left_out == 1 ? NULL : &gradients[1].view, flags));
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; side != left_out && i < gradients[side].count; i++) {
            const gradient_truth g = all.gradients[side][i];
            const double before = t.accumulate ? old_gradients[side][i] : 0;
            worst[1] = fmax(worst[1], expect_near(side ? "grad_b" : "grad_a", i,
                                                  get(&gradients[side], i), g.value + before,
                                                  g.tolerance + 16 * epsilon() * fabs(before)));
        }
        free(all.gradients[side]);
        free(old_gradients[side]);
    }
    free(all.entries);
    free(old);
    FREE(&out, &upstream, &where, &gradients[0], &gradients[1]);
}

void run_product_trial(product_trial t, double worst[2]) {
    char first[200];
    (void)snprintf(first, sizeof first, "%s", dims_text(t.a));
    describe("%s product of %s and %s, values %d, layout %d, accumulate %d",
             dioid_semiring_name(t.semiring), first, dims_text(t.b), t.values, t.layout,
             t.accumulate);
    buffer a = product_operand(t, t.a), b = product_operand(t, t.b);
    check_product(t, &a, &b, worst);
    FREE(&a, &b);
}
