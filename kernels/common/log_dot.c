/* The log dot of short lines, which is where parsers spend their time. A *strip*, one vector of
 * lines, is summed while the next one's terms and peaks are being found, so the loads hide behind
 * the exps. As in walk.h, an exp begins early, and a run's sum joins its total late. */
#include "exported.h"
#include "shifted.h"

enum { RUN = 4, STRIPS = LOG_DOT_LINES / LANES };

typedef struct factors {
    const real *a, *b;
    int64_t a_step, b_step;
} factors;

typedef struct strip {
    int64_t row, line;
} strip;

/* A row's last strip may overlap the one before. The last of all is followed by itself. */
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
}

typedef struct pipeline {
    vec shift, next_peak;
    factors next;
    exp_parts begun[2];
    vec late, *late_total;
} pipeline;

INLINE exp_parts begin_exp(const pipeline *p, vec term) {
    return exp_reduce(exp_clamp(term - p->shift));
}

/* Adds the weights of two terms to `sum`, and replaces the terms with the next strip's. */
INLINE vec exchange_two(pipeline *p, vec *terms, vec sum, vec *total) {
    const exp_parts now[] = {p->begun[0], p->begun[1]};
    p->begun[0] = begin_exp(p, terms[2]);
    p->begun[1] = begin_exp(p, terms[3]);
    if (total) {
        sum_add(p->late_total, p->late);
        p->late_total = total;
    }
    vec fractions[] = {now[0].r, now[1].r};
    exp_polynomials(2, fractions);
    take_term(&p->next, &terms[0], &p->next_peak);
    take_term(&p->next, &terms[1], &p->next_peak);
    return vec_fma(fractions[0], now[0].scale, vec_fma(fractions[1], now[1].scale, sum));
}

INLINE void exchange_terms(pipeline *p, vec *terms, int64_t length, vec *mass) {
    const vec *end = terms + length;
    mass[0] = mass[1] = vec_zero();
    p->begun[0] = begin_exp(p, terms[0]);
    p->begun[1] = begin_exp(p, terms[1]);
    for (; terms + RUN <= end; terms += RUN)
        p->late = exchange_two(p, terms + 2, exchange_two(p, terms, vec_zero(), mass), NULL);
    if (terms == end)
        return;
    vec rest = vec_zero();
    for (; terms < end; terms++) {
        rest += exp_finish(begin_exp(p, *terms));
        take_term(&p->next, terms, &p->next_peak);
    }
    sum_add(mass, rest);
}

bool EXPORTED(log_dot)(const log_dot_tile *t) {
    vec terms[LOG_DOT_LENGTH + 2], peaks[STRIPS], masses[STRIPS][2], nowhere[2] = {0};
    const int64_t length = t->length, strips = (t->lines + LANES - 1) / LANES * t->a.count;
    strip at = {0, 0};
    pipeline p = {.next_peak = vec_splat(-REAL_INF), factors_at(t, at), .late_total = nowhere};
    terms[length] = terms[length + 1] = vec_zero();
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

    at = (strip){0, 0};
    for (int64_t i = 0; i < strips; i++, at = following(t, at))
        series_store(line_of(t->out, at.row), at.line, t->lines,
                     peaks[i] + log_of_normal(vec_max(vec_splat(1), masses[i][0] + masses[i][1])));
    return true;
}
