#include "structures/centring.h"

#include "structures/score_access.h"

static score_region line_of(score_region r, int64_t line) {
    r.strip.first = advanced(r.strip.first, r.strip.by_term, line);
    r.lines = 1;
    return r;
}

void dio_add_offset(centring *c, double constant, int64_t times) {
    if (constant == 0)
        return;
    c->is_needed = true;
    c->offset = sum_plus(c->offset, constant / OFFSET_UNIT * (double)times);
}

void dio_subtract_constant(const centring *c, score_region r, double constant) {
    if (constant != 0 && !c->is_survey)
        c->kernels->subtract(c->scores, &r, constant);
}

void dio_centre_choice(centring *c, score_region r) {
    const double constant = constant_for(c, top_score(c, r));
    dio_subtract_constant(c, r, constant);
    dio_add_offset(c, constant, 1);
}

void dio_centre_choices(centring *c, score_region r) {
    const maxima_range tops = c->kernels->line_maxima(c->scores, &r);
    if (c->goal != ALL_CONSTANTS && tops.lowest >= -LARGE_SCORE && tops.highest <= LARGE_SCORE)
        return;
    for (int64_t line = 0; line < r.lines && !(c->is_survey && c->is_needed); line++)
        dio_centre_choice(c, line_of(r, line));
}

double dio_shared_constant(const centring *c, score_region r, double so_far) {
    if (c->goal == ALL_CONSTANTS) {
        const double top = top_score(c, r);
        return isfinite(top) && (so_far == INFINITY || top > so_far) ? top : so_far;
    }
    for (int64_t line = 0; line < r.lines && so_far != 0; line++) {
        const part first = line_of(r, line).strip.first;
        for (int64_t i = 0; i < r.count; i++) {
            const double score =
                load_score(c->scores, c->dtype, advanced(first, r.strip.by_lane, i));
            if (fabs(score) <= LARGE_SCORE)
                return 0;
            so_far = fabs(score) < fabs(so_far) ? score : so_far;
        }
    }
    return so_far;
}
