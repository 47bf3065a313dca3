/* The first maximum of a line has the weight 1, and is left out of the sum `rest` of the weights.
 * Then log(mass) = log1p(rest) and 1 - p = rest / mass keep their digits when it is near certain.
 */
#include "tokens/log_prob.h"

#include <math.h>

/* Sums over all tokens but the top. They are compensated, for float64's sake. */
typedef struct rest_sums {
    weight_sums total, lost;
} rest_sums;

static weight_sums value_of(rest_sums s) {
    return (weight_sums){s.total.mass + s.lost.mass, s.total.moment + s.lost.moment};
}

/* Adds the block at `start`. `weights` is NULL, or receives its weights at their positions. */
static void add_block(token_line *l, int64_t start, line_top top, double temperature,
                      bool with_moment, char *weights, rest_sums *s) {
    const kernels *k = l->job->kernels;
    const int64_t last = min64(start + TOKEN_BLOCK, l->length);
    for (int64_t end; start < last; start = end + 1) {
        end = start <= top.position ? min64(last, top.position) : last;
        if (start == end)
            continue;
        token_block b = dio_line_block(l, start, end - start, top.peak, 1 / temperature);
        /* Only a gradient needs the whole next line at once, for its top. */
        if (l->in_place && !l->job->gradient && l->length > TOKEN_BLOCK)
            b.ahead = (uintptr_t)TOKEN_BLOCK * (uintptr_t)k->real_size;
        weight_sums part = {0};
        if (with_moment)
            part = k->token_log_prob->moments(&b);
        else
            part.mass =
                k->token_log_prob->mass(&b, weights ? weights + start * k->real_size : NULL);
        const weight_sums sum = {s->total.mass + part.mass, s->total.moment + part.moment};
        s->lost.mass += part.mass - (sum.mass - s->total.mass);
        s->lost.moment += part.moment - (sum.moment - s->total.moment);
        s->total = sum;
    }
}

/* Finds the top and the sums in one sweep, so that each block is read twice while it is in L1. When
 * a block has a higher score, the old top joins the rest, and that is weighed by the new peak. */
static line_top sweep_line(token_line *l, double temperature, bool with_moment, weight_sums *rest) {
    line_top top = {-HUGE_VAL, -1};
    rest_sums s = {0};
    for (int64_t start = 0; start < l->length; start += TOKEN_BLOCK) {
        const line_top old = top;
        top = dio_top_after_block(l, start, old);
        if (isnan(top.peak))
            break;
        if (top.peak > old.peak && old.position >= 0) {
            const weight_sums so_far = value_of(s);
            const double d = (old.peak - top.peak) / temperature, factor = exp(d);
            const double mass = (1 + so_far.mass) * factor;
            s = (rest_sums){{mass, factor > 0 ? so_far.moment * factor + d * mass : 0}};
        }
        if (top.position >= 0)
            add_block(l, start, top, temperature, with_moment, NULL, &s);
    }
    *rest = value_of(s);
    return top;
}

/* The log-probability, smoothed, but for the term -log(mass). Needs a top. */
static double shifted_score(token_line *l, line_top top, int64_t index) {
    const log_prob_job *j = (const log_prob_job *)l->job;
    double own = 0, mean = 0;
    if (j->smoothing < 1)
        own = below_peak(dio_line_float(l, j->lines.logits, index, 0), top.peak);
    for (int64_t start = 0; j->smoothing > 0 && start < l->length; start += TOKEN_BLOCK) {
        const token_block b = dio_line_block(l, start, TOKEN_BLOCK, top.peak, 1);
        mean += j->lines.kernels->token_log_prob->mean(&b) * ((double)b.length / (double)l->length);
    }
    return ((1 - j->smoothing) * own + j->smoothing * mean) / j->temperature;
}

void dio_log_prob_of_line(token_line *l) {
    const log_prob_job *j = (const log_prob_job *)l->job;
    const int64_t index = line_integer(l, j->indices, 0);
    double log_prob = 0, entropy = 0;
    if (index != j->ignored) {
        weight_sums rest;
        const line_top top = sweep_line(l, j->temperature, j->entropy, &rest);
        if (top.position < 0) {
            log_prob = top.peak;
            entropy = isnan(top.peak) ? top.peak : 0;
        } else {
            const double log_mass = log1p(rest.mass);
            log_prob = shifted_score(l, top, index) - log_mass;
            entropy = log_mass - rest.moment / (1 + rest.mass);
        }
    }
    dio_set_line_float(l, j->log_prob, 0, log_prob);
    dio_set_line_float(l, j->entropy, 0, entropy);
}

void dio_log_prob_gradient_of_line(token_line *l) {
    const log_prob_job *j = (const log_prob_job *)l->job;
    const int64_t index = line_integer(l, j->indices, 0);
    double of_log_prob = index == j->ignored ? 0 : dio_line_float(l, j->log_prob, 0, 0);
    const double of_entropy = index == j->ignored ? 0 : dio_line_float(l, j->entropy, 0, 0);
    line_top top = {-HUGE_VAL, -1};
    if (of_log_prob != 0 || of_entropy != 0)
        top = dio_line_top(l);
    const double score = top.position >= 0 && of_log_prob != 0 ? shifted_score(l, top, index) : 0;
    /* Under a low temperature, a mask of the lowest float gives -inf too. */
    if ((j->lines.kernels->real_size == sizeof(float) ? (float)score : score) == -HUGE_VAL)
        of_log_prob = 0;
    const token_upstream own = {index, (1 - j->smoothing) * of_log_prob};
    const double of_all = j->smoothing > 0 ? j->smoothing * of_log_prob : 0;
    const line_upstream upstream = {&own, of_log_prob != 0 && j->smoothing < 1, of_all, of_entropy};
    dio_write_line_gradient(l, top, j->temperature, &upstream);
}

/* With g the upstream gradient of each log-probability, G their sum, and h that of the entropy:
 *
 *     temperature * gradient = g - p (G + h (d - E[d]))
 *
 * Sets `g` to that for all tokens, but for the tokens' own upstream gradients. Returns the top's
 * whole gradient. */
static double prepare_gradient(token_line *l, line_top top, double temperature,
                               const line_upstream *upstream, token_gradient *g) {
    double of_top = 0, of_others = upstream->of_all;
    for (const token_upstream *t = upstream->tokens; t < upstream->tokens + upstream->count; t++)
        *(t->token == top.position ? &of_top : &of_others) += t->gradient;
    const double h = upstream->of_entropy;
    const bool stores = h == 0 && !g->accumulate && l->length <= LINE_WINDOW;
    char *weights = stores ? dio_open_gradient(l, 0) : NULL;
    rest_sums sums = {0};
    for (int64_t start = 0; start < l->length; start += TOKEN_BLOCK)
        add_block(l, start, top, temperature, h != 0, weights, &sums);
    const weight_sums rest = value_of(sums);
    const double mass = 1 + rest.mass, centre = h * rest.moment / mass;
    g->source = stores ? IN_OUTPUT : FROM_SCORES;
    g->linear = (centre - of_top - of_others) / (mass * temperature);
    g->slope = -h / (mass * temperature);
    g->constant = upstream->of_all / ((double)l->length * temperature);
    return (of_top * rest.mass + centre - of_others) / (mass * temperature) + g->constant;
}

void dio_write_line_gradient(token_line *l, line_top top, double temperature,
                             const line_upstream *upstream) {
    const line_job *j = l->job;
    const bool flows = upstream->count > 0 || upstream->of_all != 0 || upstream->of_entropy != 0;
    const bool weighs = flows && top.position >= 0;
    token_gradient g = {NO_WEIGHTS, .constant = flows && isnan(top.peak) ? top.peak : 0,
                        .accumulate = j->accumulate};
    const double of_top = weighs ? prepare_gradient(l, top, temperature, upstream, &g) : 0;

    for (int64_t start = 0; start < l->length; start += LINE_WINDOW) {
        const int64_t end = min64(start + LINE_WINDOW, l->length);
        const bool has_top = weighs && top.position >= start && top.position < end;
        char *out = dio_open_gradient(l, start);
        const double old = has_top && j->accumulate ? real_in(j, out, top.position - start) : 0;
        if (has_top && g.source == IN_OUTPUT)
            set_real_in(j, out, top.position - start, 1);
        for (int64_t i = start; i < end; i += TOKEN_BLOCK) {
            const token_block b = g.source == FROM_SCORES
                                      ? dio_line_block(l, i, TOKEN_BLOCK, top.peak, 1 / temperature)
                                      : (token_block){.length = min64(end - i, TOKEN_BLOCK)};
            j->kernels->token_log_prob->gradient(&b, &g, out + (i - start) * j->kernels->real_size);
        }
        for (int64_t i = 0; weighs && i < upstream->count; i++) {
            const token_upstream t = upstream->tokens[i];
            if (t.token >= start && t.token < end)
                set_real_in(j, out, t.token - start,
                            real_in(j, out, t.token - start) + t.gradient / temperature);
        }
        if (has_top)
            set_real_in(j, out, top.position - start, old + of_top);
        dio_close_gradient(l, start);
    }
}
