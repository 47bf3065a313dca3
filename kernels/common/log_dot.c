/* The log dot of short lines, which is where parsers spend their time. A vector of lines is summed
 * while the next one's terms and peaks are being found, so the loads hide behind the exps. */
#include "exported.h"
#include "shifted.h"

enum { RUN = 4 }; /* terms that are summed plainly */

typedef struct factors {
    const real *a, *b;
    int64_t a_step, b_step;
} factors;

INLINE factors factors_at(plane a, plane b, int64_t line) {
    return (factors){(const real *)a.data + line, (const real *)b.data + line, a.step, b.step};
}

INLINE void take_term(factors *f, vec *term, vec *peak) {
    *term = vec_load(f->a) + vec_load(f->b);
    *peak = vec_max(*peak, *term);
    f->a += f->a_step;
    f->b += f->b_step;
}

/* Replaces the terms with those of `next`, and returns their mass. */
INLINE vec exchange_terms(vec *terms, int64_t length, vec shift, factors next, vec *next_peak) {
    vec mass[2] = {vec_zero(), vec_zero()}, late = vec_zero();
    int64_t k = 0;
    for (; k + RUN <= length; k += RUN) {
        exp_parts e[RUN];
        UNROLL
        for (int i = 0; i < RUN; i++)
            e[i] = exp_reduce(exp_clamp(terms[k + i] - shift));
        sum_add(mass, late);
        UNROLL
        for (int i = 0; i < RUN; i++)
            take_term(&next, &terms[k + i], next_peak);
        late = vec_fma(exp_polynomial(e[0].r), e[0].scale, exp_finish(e[1])) +
               vec_fma(exp_polynomial(e[2].r), e[2].scale, exp_finish(e[3]));
    }
    sum_add(mass, late);
    for (; k < length; k++) {
        sum_add(mass, vec_exp(terms[k] - shift));
        take_term(&next, &terms[k], next_peak);
    }
    return mass[0] + mass[1];
}

bool EXPORTED(log_dot)(const plane *a, const plane *b, int64_t lines, int64_t length, series out) {
    vec terms[LOG_DOT_LENGTH], peaks[LOG_DOT_LINES / LANES], masses[LOG_DOT_LINES / LANES];
    const int64_t last = lines - LANES; /* the last vector may overlap the one before */
    vec peak = vec_splat(-REAL_INF);
    factors first = factors_at(*a, *b, 0);
    UNROLL_BY(4)
    for (int64_t k = 0; k < length; k++)
        take_term(&first, &terms[k], &peak);

    mask infinite = mask_first(0);
    for (int64_t i = 0; i * LANES < lines; i++) {
        infinite = mask_or(infinite, vec_not_le(peak, vec_splat(REAL_MAX)));
        peaks[i] = peak;
        peak = vec_splat(-REAL_INF);
        masses[i] = exchange_terms(terms, length, shift_of(peaks[i]),
                                   factors_at(*a, *b, least((i + 1) * LANES, last)), &peak);
    }
    if (mask_any(infinite))
        return false;
    for (int64_t i = 0; i * LANES < lines; i++)
        series_store(out, least(i * LANES, last), lines,
                     peaks[i] + vec_log(vec_max(vec_splat(1), masses[i])));
    return true;
}
