#include "reference.h"

#include "tests/support/harness.h"

/* On x86, long double has only 11 bits more than double, so long sums are compensated. */
typedef struct total {
    wide sum, lost, magnitude;
} total;

static void add(total *t, wide term) {
    if (isnan(t->magnitude))
        return;
    const wide sum = t->sum + term;
    if (isfinite(sum))
        t->lost += fabsl(t->sum) >= fabsl(term) ? (t->sum - sum) + term : (term - sum) + t->sum;
    t->sum = sum;
    t->magnitude += fabsl(term);
}

static wide value_of(total t) { return t.sum + t.lost; }
static wide times(wide a, wide b) { return a == 0 || b == 0 ? 0 : a * b; }
static wide at_least_one(wide x) { return fabsl(x) > 1 ? fabsl(x) : 1; }

static int64_t winner(const wide *x, int64_t n, int sign) {
    int64_t best = -1;
    for (int64_t i = 0; i < n; i++) {
        if (isnan(x[i]))
            return i;
        if (sign * x[i] > (best < 0 ? -INFINITY : sign * x[best]))
            best = i;
    }
    return best;
}

typedef struct distribution {
    bounded logsumexp;
    wide *p, *log_p;
} distribution;

static distribution softmax(const wide *x, int64_t n) {
    const int64_t top = winner(x, n, 1);
    const wide peak = top < 0 ? -INFINITY : x[top];
    distribution d = {.p = allocate(2 * n, sizeof(wide))};
    d.log_p = d.p + n;
    total rest = {0}; /* sum of exp(x - max) without the maximum's own 1, for log1p */
    /* Intel's long double arithmetic is very slow on NaN and infinities, so it is spared some. */
    if (isnan(peak)) {
        for (int64_t i = 0; i < n; i++)
            d.p[i] = d.log_p[i] = NAN;
        d.logsumexp.value = NAN;
        return d;
    }
    for (int64_t i = 0; i < n; i++) {
        d.log_p[i] = x[i] == -INFINITY ? -INFINITY : x[i] == peak ? 0 : x[i] - peak;
        d.p[i] = d.log_p[i] < -750 ? 0 : expl(d.log_p[i]);
        if (d.p[i] < smallest_normal())
            d.p[i] = 0;
        if (i != top)
            add(&rest, d.p[i]);
    }
    const wide log_mass = log1pl(value_of(rest));
    for (int64_t i = 0; i < n; i++) {
        d.p[i] /= 1 + value_of(rest);
        if (d.log_p[i] != -INFINITY)
            d.log_p[i] -= log_mass;
    }
    d.logsumexp.value = peak + log_mass;
    d.logsumexp.tolerance = 4 * epsilon() * fmaxl(at_least_one(peak), fabsl(d.logsumexp.value));
    return d;
}

static total mean_under(const wide *p, const wide *terms, int64_t n) {
    total t = {0};
    for (int64_t i = 0; i < n; i++)
        add(&t, p[i] == 0 ? 0 : p[i] * terms[i]);
    return t;
}

static bounded bounded_mean(total t) {
    return (bounded){value_of(t), 16 * epsilon() * at_least_one(t.magnitude)};
}

/* The weighted reductions are the mean of `terms` under p. */
typedef struct expectation {
    distribution p, q;
    wide *terms, *centred;
    total mean, first_moment;
} expectation;

static expectation expect(const operation *op, const wide *x, int64_t n) {
    expectation e = {softmax(x, n), softmax(x + n, op->scores == 2 ? n : 0),
                     allocate(2 * n, sizeof(wide))};
    e.centred = e.terms + n;
    if (op->id == SUM_VARIANCE) {
        /* Centring twice keeps the digits of a small spread around a large mean. */
        e.first_moment = mean_under(e.p.p, x + n, n);
        for (int64_t i = 0; i < n; i++)
            e.centred[i] = x[n + i] - value_of(e.first_moment);
        const wide residue = value_of(mean_under(e.p.p, e.centred, n));
        for (int64_t i = 0; i < n; i++)
            e.centred[i] -= residue;
    }
    for (int64_t i = 0; i < n; i++) {
        e.terms[i] = op->inputs > op->scores ? x[(op->inputs - 1) * n + i] : 0;
        if (op->id == SUM_VARIANCE)
            e.terms[i] += e.centred[i] * e.centred[i];
        else if (op->id == SUM_KL || op->id == KL_DIVERGENCE)
            e.terms[i] += e.p.log_p[i] - e.q.log_p[i];
        else
            e.terms[i] -= op->scores == 2 ? e.q.log_p[i] : e.p.log_p[i];
    }
    e.mean = mean_under(e.p.p, e.terms, n);
    return e;
}

static void release(expectation *e) {
    free(e->p.p);
    free(e->q.p);
    free(e->terms);
}

int64_t reference_forward(const operation *op, const wide *x, int64_t n, bounded *out) {
    if (op->id == SUM_REAL) {
        total t = {0};
        for (int64_t i = 0; i < n; i++)
            add(&t, x[i]);
        *out = (bounded){value_of(t), 16 * epsilon() * t.magnitude};
        return -1;
    }
    if (op->has_where) {
        const int sign = op->id == SUM_MAX ? 1 : -1;
        const int64_t best = winner(x, n, sign);
        *out = (bounded){best < 0 ? -sign * HUGE_VALL : x[best], 0};
        return best;
    }
    expectation e = expect(op, x, n);
    for (int64_t i = 0; op->keeps_axis && i < n; i++)
        out[i] = op->id == SOFTMAX
                     ? (bounded){e.p.p[i], 8 * epsilon()}
                     : (bounded){e.p.log_p[i], 4 * epsilon() * at_least_one(e.p.log_p[i])};
    if (!op->keeps_axis) {
        out[0] = e.p.logsumexp;
        if (op->outputs == 3)
            out[1] = op->id == SUM_VARIANCE ? bounded_mean(e.first_moment) : e.q.logsumexp;
        if (op->id != SUM_LOG && op->id != LOGSUMEXP)
            out[op->outputs - 1] = bounded_mean(e.mean);
    }
    release(&e);
    return -1;
}

double gradient_bound(const operation *op) {
    if (op->id == SUM_LOG || op->id == LOGSUMEXP || op->id == LOG_SOFTMAX)
        return 16;
    return op->id == SOFTMAX ? 32 : 64;
}

/* While a gradient is being built, its tolerances hold the magnitudes of its terms. */
static void contribute(bounded *to, wide factor, wide term, wide magnitude) {
    if (isnan(to->value) && isnan(to->tolerance))
        return;
    to->value += times(factor, term);
    to->tolerance += fabsl(times(factor, magnitude));
}

static void softmax_backward(bool logarithm, const wide *y, int64_t n, const wide *g,
                             bounded *out) {
    total t = {0};
    for (int64_t i = 0; i < n; i++)
        add(&t, logarithm ? (y[i] == -INFINITY ? 0 : g[i]) : times(y[i], g[i]));
    for (int64_t i = 0; i < n; i++) {
        if (logarithm) {
            contribute(&out[i], y[i] != -INFINITY, g[i], g[i]);
            contribute(&out[i], expl(y[i]) < smallest_normal() ? 0 : expl(y[i]), -value_of(t),
                       t.magnitude);
        } else {
            contribute(&out[i], y[i], g[i] - value_of(t), fabsl(g[i]) + t.magnitude);
        }
    }
}

static void expectation_backward(const operation *op, const wide *x, int64_t n, const wide *g,
                                 bounded *out) {
    const bool plain = op->id == SUM_LOG || op->id == LOGSUMEXP;
    const wide g_w = plain || op->outputs > 1 ? g[0] : 0, g_middle = op->outputs == 3 ? g[1] : 0;
    expectation e = expect(op, x, n);
    const wide g_last = plain || e.p.logsumexp.value == -INFINITY ? 0 : g[op->outputs - 1];
    for (int64_t i = 0; i < n; i++) {
        const wide p = e.p.p[i], term = e.terms[i];
        contribute(&out[i], p, g_w, g_w);
        contribute(&out[i], times(p, g_last), isinf(term) ? term : term - value_of(e.mean),
                   fabsl(term) + e.mean.magnitude + (op->scores == 2));
        if (op->scores == 2) {
            contribute(&out[n + i], e.q.p[i], g_middle, g_middle);
            contribute(&out[n + i], g_last, e.q.p[i] - p, e.q.p[i] + p);
        }
        if (op->id == SUM_VARIANCE) {
            contribute(&out[i], times(p, g_middle), e.centred[i], e.centred[i]);
            contribute(&out[n + i], p, g_middle, g_middle);
            contribute(&out[n + i], times(p, g_last), 2 * e.centred[i], 2 * e.centred[i]);
        }
        if (op->inputs > op->scores)
            contribute(&out[(op->inputs - 1) * n + i], p, g_last, g_last);
    }
    release(&e);
}

void reference_backward(const operation *op, const wide *x, int64_t n, const wide *upstream,
                        bounded *gradient) {
    memset(gradient, 0, (size_t)(op->inputs * n) * sizeof *gradient);
    if (op->id == SUM_REAL || op->has_where) {
        const int64_t best = op->has_where ? winner(x, n, op->id == SUM_MAX ? 1 : -1) : 0;
        for (int64_t i = 0; i < n; i++)
            gradient[i].value = !op->has_where || i == best ? upstream[0] : 0;
        return;
    }
    if (op->keeps_axis)
        softmax_backward(op->id == LOG_SOFTMAX, x, n, upstream, gradient);
    else
        expectation_backward(op, x, n, upstream, gradient);

    for (bounded *part = gradient; part < gradient + op->inputs * n; part += n) {
        wide largest = 0;
        for (int64_t i = 0; i < n; i++)
            largest = isfinite(part[i].tolerance) ? fmaxl(largest, part[i].tolerance) : largest;
        /* The second part allows for products of weights that are flushed to zero. */
        for (int64_t i = 0; i < n; i++)
            part[i].tolerance =
                gradient_bound(op) * epsilon() * largest + 0x1p24L * smallest_normal();
    }
}
