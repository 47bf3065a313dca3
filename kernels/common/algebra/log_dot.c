/* The log-domain dot product of short lines, which is where parsers spend their time.
 *
 *     term = a + b,    peak = max term,    out = peak + log(sum of exp(term - peak))
 *
 * A *strip* is one vector of lines. Its exps are summed while the next strip's terms and peaks are
 * being found, so the loads hide behind the exps. As in reduce/walk.h, the sum of a run of terms
 * joins its total one run late.
 */
#include "exported.h"
#include "preconditions.h"
#include "reduce/log_domain.h"

enum { RUN = 4, STRIPS = LOG_DOT_LINES / LANES };

typedef struct factors {
    const real *a, *b;
    int64_t a_step, b_step;
} factors;

typedef struct strip {
    int64_t row, line;
} strip;

/* The strip after `s`. A row's last strip may overlap the one before it. The last strip of the tile
 * is followed by itself, so that the pipeline needs no special end. */
INLINE strip following(const log_dot_tile *t, strip s) {
    if (s.line + LANES < t->lines)
        return (strip){s.row, least(s.line + LANES, t->lines - LANES)};
    return s.row + 1 < t->a.count ? (strip){s.row + 1, 0} : s;
}

INLINE factors factors_at(const log_dot_tile *t, strip s) {
    return (factors){(const real *)t->a.first.data + s.row * t->a.stride + s.line,
                     (const real *)t->b.first.data + s.row * t->b.stride + s.line, t->a.first.step,
                     t->b.first.step};
}

INLINE void take_term(factors *f, vec *term, vec *peak) {
    *term = vec_load(f->a) + vec_load(f->b);
    *peak = vec_max(*peak, *term);
    f->a += f->a_step;
    f->b += f->b_step;
    __asm__(""
            /* Or gcc computes multiples of the steps anew for each strip. */
            : "+r"(f->a), "+r"(f->b));
}

typedef struct pipeline {
    vec shift, next_peak;
    factors next;
    vec late, *late_total;
} pipeline;

INLINE exp_parts begin_exp(const pipeline *p, vec term) {
    return exp_reduce(exp_clamp(term - p->shift));
}

/* Adds the exps of runs * RUN `terms` to `mass`, and overwrites those terms with the next strip's.
 */
INLINE void exchange_runs(int runs, pipeline *p, vec *terms, vec *mass) {
    exp_parts begun[2 * RUN];
    UNROLL
    for (int i = 0; i < runs * RUN; i++)
        begun[i] = begin_exp(p, terms[i]);
    sum_add(p->late_total, p->late);
    p->late_total = mass;
    UNROLL
    for (int i = 0; i < runs * RUN; i++)
        take_term(&p->next, &terms[i], &p->next_peak);
    vec sums[2];
    UNROLL
    for (int i = 0; i < runs * RUN; i++)
        sums[i % runs] = i < runs
                             ? exp_finish(begun[i])
                             : vec_fma(exp_polynomial(begun[i].r), begun[i].scale, sums[i % runs]);
    p->late = runs == 2 ? sums[0] + sums[1] : sums[0];
}

INLINE void exchange_terms(pipeline *p, vec *terms, int64_t length, vec *mass) {
    const vec *end = terms + length;
    mass[0] = mass[1] = vec_zero();
    for (; sizeof(vec) > 32 && end - terms >= 2L * RUN; terms += 2L * RUN)
        exchange_runs(2, p, terms, mass);
    for (; end - terms >= RUN; terms += RUN)
        exchange_runs(1, p, terms, mass);
    if (terms == end)
        return;
    vec rest = vec_zero();
    for (; terms < end; terms++) {
        rest += exp_finish(begin_exp(p, *terms));
        take_term(&p->next, terms, &p->next_peak);
    }
    sum_add(mass, rest);
}

static bool log_dot(const log_dot_tile *t) {
    assert(t->a.first.line_stride == 1 && t->b.first.line_stride == 1);
    assert(t->lines >= LANES && t->length <= LOG_DOT_LENGTH);
    assert(t->a.count >= 1 && (t->lines + LANES - 1) / LANES * t->a.count <= STRIPS);
    vec terms[LOG_DOT_LENGTH], peaks[STRIPS], masses[STRIPS][2], nowhere[2] = {0};
    const int64_t length = t->length, strips = (t->lines + LANES - 1) / LANES * t->a.count;
    strip at = {0, 0};
    pipeline p = {.next_peak = vec_splat(-REAL_INF), factors_at(t, at), .late_total = nowhere};
    UNROLL_BY(4)
    for (int64_t k = 0; k < length; k++)
        take_term(&p.next, &terms[k], &p.next_peak);

    for (int64_t i = 0; i < strips; i++) {
        if (UNLIKELY(mask_any(vec_not_le(p.next_peak, vec_splat(REAL_MAX)))))
            return false;
        peaks[i] = p.next_peak;
        p.shift = shift_of(p.next_peak);
        p.next_peak = vec_splat(-REAL_INF);
        at = following(t, at);
        p.next = factors_at(t, at);
        exchange_terms(&p, terms, length, masses[i]);
    }
    sum_add(p.late_total, p.late);

    for (int64_t i = 0; i < strips; i++)
        peaks[i] += log_of_normal(vec_max(vec_splat(1), masses[i][0] + masses[i][1]));
    const plane out = t->out;
    const vec *result = peaks;
    for (int64_t row = 0, rows = t->a.count, lines = t->lines; row < rows; row++) {
        for (int64_t line = 0; line < lines; line += LANES)
            series_store(line_of(out, row), least(line, lines - LANES), lines, *result++);
    }
    return true;
}

const log_dot_kernels EXPORTED(log_dot) = {log_dot};
