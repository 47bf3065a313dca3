#include "trial.h"

#include "reference.h"

static dims with_components(dims d, int components) {
    return components > 1 ? dims_inserted(d, 0, components) : d;
}

dims trial_input_dims(trial t) { return with_components(t.shape, t.op->inputs); }

dims trial_output_dims(trial t) {
    return t.op->keeps_axis ? t.shape
                            : with_components(dims_without(t.shape, t.axis), t.op->outputs);
}

static layout output_layout(trial t) { return t.layout == DENSE ? DENSE : STRIDED; }

buffer random_buffer(dims d, layout l) {
    const buffer b = new_buffer(dtype, d, l);
    for (int64_t i = 0; i < b.count; i++)
        set(&b, i, random_normal());
    return b;
}

typedef struct style {
    pattern pattern;
    double level, mask;
    int64_t special; /* a position that is not like the others */
} style;

static double score(style s, int64_t i, int64_t n) {
    switch (s.pattern) {
    case SPREAD: return random_uniform(-200, 200);
    case OFFSET: return (s.level < 0.5 ? 1e4 : -1e8) + 3 * random_normal();
    case TIED:
        return copysign((double)random_below(3), s.level < 0.5 ? -1 : random_normal()) *
               (one_in(2) ? 1 : -0.0);
    case RISING: return 8 * s.level * (double)(i - n) / (double)n;
    case FLAT_TAIL: return i == s.special ? 0 : log(epsilon()) + 4 * s.level - 2;
    case ALL_MASKED: return -INFINITY;
    case INFINITE: return i == s.special || one_in(n) ? INFINITY : random_normal();
    case WITH_NAN: return i == s.special ? copysign(NAN, s.level - 0.5) : random_normal();
    default: return 3 * random_normal();
    }
}

static void fill_line(trial t, const buffer *x, lines l, int64_t line) {
    const double masks[] = {-INFINITY, -1e32, lowest()}, garbage[] = {NAN, INFINITY, -INFINITY, 1};
    const int64_t n = l.length, plane = l.count * n;
    const style s = {t.pattern == MIXED ? (pattern)random_below(PATTERN_COUNT) : t.pattern,
                     random_uniform(0, 1), masks[random_below(3)], random_below(n)};
    for (int64_t i = 0; i < n; i++) {
        const bool masked = i != s.special && !one_in(4);
        for (int c = 0; c < t.op->inputs; c++) {
            double value =
                c < t.op->scores || t.op->id == SUM_REAL ? score(s, i, n) : random_normal();
            if (c < t.op->scores && masked &&
                (s.pattern == MASKED || (s.pattern == MASKED_Q && c == 1)))
                value = t.op->id == SUM_MIN ? -s.mask : s.mask;
            if (c >= t.op->scores && t.op->scores > 0) {
                if (s.pattern == OFFSET)
                    value += 1e4;
                if (s.pattern == FLAT_TAIL)
                    value = i == s.special ? 1 : 1 + s.level;
                if ((s.pattern == MASKED && masked) || s.pattern == ALL_MASKED)
                    value = garbage[random_below(4)];
            }
            set(x, c * plane + flat_index(l, line, i), value);
        }
    }
}

buffer trial_input(trial t) {
    const buffer x = new_buffer(dtype, trial_input_dims(t), t.layout);
    const lines l = lines_along(t.shape, t.axis);
    for (int64_t line = 0; l.length > 0 && line < l.count; line++)
        fill_line(t, &x, l, line);
    return x;
}

/* Where entry j of a line is, with the components one after another. */
static int64_t index_in(lines l, int64_t line, int64_t j) {
    return j / l.length * l.count * l.length + flat_index(l, line, j % l.length);
}

static lines output_lines(trial t) {
    lines l = lines_along(t.shape, t.axis);
    l.length = t.op->keeps_axis ? l.length : 1;
    return l;
}

static double compare(const char *what, const buffer *got, lines l, int64_t line, int64_t count,
                      const bounded *wanted, const double *added) {
    double worst = 0;
    for (int64_t j = 0; j < count; j++) {
        const int64_t i = index_in(l, line, j);
        const wide value = wanted[j].value + (added ? added[i] : 0);
        const wide tolerance = wanted[j].tolerance + (added ? epsilon() * fabsl(value) : 0);
        worst = fmax(worst, expect_near(what, i, get(got, i), value, tolerance));
    }
    return worst;
}

static double check_forward(trial t, const buffer *x, const buffer *out, const buffer *where,
                            const double *old) {
    const lines l = lines_along(t.shape, t.axis), out_lines = output_lines(t);
    const bool joins_sum = old && t.op->id <= LOGSUMEXP;
    const int64_t n = l.length + joins_sum, results = t.op->outputs * out_lines.length;
    wide *values = allocate(t.op->inputs * n, sizeof *values);
    bounded *wanted = allocate(results, sizeof *wanted);
    double worst = 0;
    for (int64_t line = 0; line < l.count; line++) {
        for (int64_t j = 0; j < t.op->inputs * n; j++)
            values[j] = !joins_sum || j % n < l.length
                            ? get(x, index_in(l, line, j / n * l.length + j % n))
                            : old[index_in(out_lines, line, j / n)];
        const int64_t best = reference_forward(t.op, values, n, wanted);
        worst = fmax(worst,
                     compare("out", out, out_lines, line, results, wanted, joins_sum ? NULL : old));
        if (where)
            expect_near("where", line, get(where, line), (wide)best, 0);
    }
    free(values);
    free(wanted);
    return worst;
}

static double check_backward(trial t, const buffer *x, const buffer *grad_out, const buffer *grad_x,
                             const double *old) {
    const lines l = lines_along(t.shape, t.axis), out_lines = output_lines(t);
    const int64_t entries = t.op->inputs * l.length, results = t.op->outputs * out_lines.length;
    wide *values = allocate(entries + results, sizeof *values), *upstream = values + entries;
    bounded *wanted = allocate(entries, sizeof *wanted);
    double worst = 0;
    for (int64_t line = 0; line < l.count; line++) {
        for (int64_t j = 0; j < entries; j++)
            values[j] = get(x, index_in(l, line, j));
        for (int64_t j = 0; j < results; j++)
            upstream[j] = get(grad_out, index_in(out_lines, line, j));
        reference_backward(t.op, values, l.length, upstream, wanted);
        wide largest = 0;
        for (int64_t j = 0; t.strict && j < entries; j++)
            largest = fmaxl(largest, fabsl(wanted[j].value));
        for (int64_t j = 0; t.strict && j < entries; j++)
            wanted[j].tolerance = gradient_bound(t.op) * epsilon() * largest;
        worst = fmax(worst, compare("grad_x", grad_x, l, line, entries, wanted, old));
    }
    free(values);
    free(wanted);
    return worst;
}

static buffer output_for(trial t, dims d, double **old) {
    const buffer b =
        t.accumulate ? random_buffer(d, output_layout(t)) : new_buffer(dtype, d, output_layout(t));
    *old = t.accumulate ? get_all(&b) : NULL;
    return b;
}

errors run_trial(trial t) {
    describe("%s of %s along %d, pattern %d, layout %d, accumulate %d", t.op->name,
             dims_text(t.shape), t.axis, t.pattern, t.layout, t.accumulate);
    const uint32_t flags = t.accumulate ? DIOID_ACCUMULATE : 0;
    const int axis = one_in(2) ? t.axis : t.axis - t.shape.rank;
    const bool with_where = t.op->has_where && !t.accumulate && !one_in(3);
    double *old_out, *old_gradient;
    errors worst;

    buffer x = trial_input(t), out = output_for(t, trial_output_dims(t), &old_out);
    buffer where = new_buffer(one_in(2) ? DIOID_I32 : DIOID_I64,
                              with_where ? trial_output_dims(t) : DIMS(0), output_layout(t));
    make_read_only(&x);
    OK(run_forward(ctx, t.op, &x.view, axis, &out.view, with_where ? &where.view : NULL, flags));
    worst.forward = check_forward(t, &x, &out, with_where ? &where : NULL, old_out);

    if (t.accumulate)
        OK(run_forward(ctx, t.op, &x.view, axis, &out.view, NULL, 0));
    buffer grad_out = random_buffer(trial_output_dims(t), t.layout);
    buffer grad_x = output_for(t, trial_input_dims(t), &old_gradient);
    make_read_only(&out);
    make_read_only(&grad_out);
    OK(run_backward(ctx, t.op, &x.view, &out.view, axis,
                    with_where && one_in(2) ? &where.view : NULL, &grad_out.view, &grad_x.view,
                    flags));
    worst.backward =
        check_backward(t, t.op->keeps_axis ? &out : &x, &grad_out, &grad_x, old_gradient);

    FREE(&x, &out, &where, &grad_out, &grad_x);
    free(old_out);
    free(old_gradient);
    return worst;
}
