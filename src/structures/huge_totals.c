#include "structures/huge_totals.h"

/* As exponents of 2: no score is shrunk to under LEAST_SHRUNK. The middle tier ends MIDDLE_GAP
 * under the total, and is shrunk to under MIDDLE_TOP. The total goes to LEAD above that tier, or
 * else to USUAL_TOTAL. */
enum { LEAST_SHRUNK = 20, MIDDLE_GAP = 16, MIDDLE_TOP = 32, LEAD = 12, USUAL_TOTAL = 36 };

void dio_shrink(second_run *run, bool holds_doubles, int64_t length, double *scores,
                int64_t count) {
    *run = (second_run){run->total, 1, 1, INFINITY, INFINITY};
    if (!needs_shrinking(run->total, holds_doubles))
        return;
    const double least = 1 << LEAST_SHRUNK, below_top = ldexp(run->total, -MIDDLE_GAP);
    double middle = least, ordinary = LARGE_SCORE; /* the largest score of each kind */
    for (int64_t i = 0; i < count; i++) {
        const double size = fabs(scores[i]);
        middle = size > middle && size < below_top ? size : middle;
        ordinary = size > ordinary && size <= least ? size : ordinary;
    }
    const int middle_bits = ilogb(middle) < MIDDLE_TOP ? ilogb(middle) + 1 : MIDDLE_TOP;
    const int total_bits = middle_bits + LEAD > USUAL_TOTAL ? middle_bits + LEAD : USUAL_TOTAL;
    run->middle_factor = ldexp(1, middle_bits - (ilogb(middle) + 1));
    run->top_factor = ldexp(1, total_bits - ilogb(run->total));
    run->middle_from = fmin(HARMLESS_SCORE + 4 * ordinary * (double)(length + 1), 64 * least);
    run->top_from = middle > least ? ldexp(1, middle_bits + LEAD / 2) : run->middle_from;
    const double ceiling = middle * run->middle_factor;
    for (double *score = scores; score < scores + count; score++) {
        const double size = fabs(*score);
        if (size > least)
            *score = copysign(size > middle ? fmax(size * run->top_factor, ceiling)
                                            : fmax(size * run->middle_factor, least),
                              *score);
    }
}

double dio_unshrunk(double second, double first, double epsilon, const second_run *run) {
    const double error = (fabs(second) > 4096 ? 4 : 256) * epsilon * run->total;
    const double scaled = second / factor_of(second, run);
    if (fabs(first - scaled) <= error && fabs(scaled) < ldexp(run->total, -MIDDLE_GAP))
        return scaled;
    const bool is_right = fabs(first) > error &&
                          fabs(first) * run->top_factor <= fabs(second) * (1 + 64 * epsilon) + 1024;
    return is_right ? first : scaled;
}
