#include "structures/centring.h"

#include "structures/score_access.h"

static score_region line_of(score_region r, int64_t line) {
    r.strip.first = advanced(r.strip.first, r.strip.by_term, line);
    r.lines = 1;
    return r;
}

static bool stays_in(const centring *c, double constant) {
    return constant == 0 || (c->only_forces && isfinite(constant));
}

void dio_add_offset(centring *c, double constant, int64_t times) {
    if (stays_in(c, constant) || times == 0)
        return;
    c->is_needed = true;
    c->took_bonus |= constant > HARMLESS_SCORE && isfinite(constant);
    if (c->is_survey)
        return;
    long_sum once = {0};
    add_to_limbs(once.limbs, constant);
    add_limbs(c->offset->limbs, (double)times, once.limbs, MOST_LIMBS);
}

void dio_replace_score(const centring *c, part p, exact_sum value) {
    void *score = score_address(c->scores, c->dtype, p);
    store_real(score, c->dtype, sum_value(value));
    const exact_sum stored = {load_real(score, c->dtype)};
    if (c->roundings && isfinite(stored.high)) {
        void *sum = score_address(c->roundings, c->dtype, p);
        store_real(sum, c->dtype,
                   load_real(sum, c->dtype) + c->sign * sum_difference(value, stored));
    }
}

void dio_subtract_constant(const centring *c, score_region r, double constant) {
    if (stays_in(c, constant) || c->is_survey)
        return;
    if (!c->roundings) {
        c->kernels->subtract(c->scores, &r, constant);
        return;
    }
    for (int64_t line = 0; line < r.lines; line++) {
        for (int64_t i = 0; i < r.count; i++) {
            const part p = advanced(line_of(r, line).strip.first, r.strip.by_lane, i);
            dio_replace_score(c, p,
                              sum_plus((exact_sum){load_score(c->scores, c->dtype, p)}, -constant));
        }
    }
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

/* The largest score that a frame has for those labels, or a moderate one if that needs no centring.
 */
static double top_of_frame(const centring *c, const sentence *s, int column, int64_t blank,
                           score_region frame) {
    const bool has_bonus = c->goal == ALL_CONSTANTS || top_score(c, frame) > LARGE_SCORE;
    double top = -INFINITY;
    for (int64_t i = blank < 0 ? 0 : -1; i < s->entries && (has_bonus || top < -LARGE_SCORE); i++) {
        const int64_t label = i < 0 ? blank : index_at(s->topology, i, column);
        const double score = load_score(c->scores, c->dtype,
                                        advanced(frame.strip.first, frame.strip.by_lane, label));
        top = score > top ? score : top;
    }
    return top;
}

void dio_centre_frames(centring *c, const sentence *s, int column, int64_t blank) {
    for (int64_t t = 0; t < s->length && !(c->is_survey && c->is_needed); t++) {
        const score_region frame = {{{EMISSIONS, {t}}, AXIS_1}, 1, s->choices};
        const double constant = constant_for(c, top_of_frame(c, s, column, blank, frame));
        dio_subtract_constant(c, frame, constant);
        dio_add_offset(c, constant, 1);
    }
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
