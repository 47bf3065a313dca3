/* Items whose total is huge even after centring, as under a bonus of 1e9 on one inner span, or
 * under finite masks of which every structure breaks one. Sums that hold such a score have no
 * digits left for the ordinary ones. So the first run over such an item writes only its values, and
 * a *second run* answers it again, on float64 copies.
 *
 * Where float64 has too few digits as well, the copies are *shrunk*: huge scores are scaled by one
 * power of two, which keeps their order, the ties among their sums, and their lead over the
 * ordinary scores. That keeps every probability. */
#pragma once

#include "structures/centring.h"

/* Shrinking takes the total to about 2^SHRUNK_BITS, and no score to under LEAST_SHRUNK. */
enum { SHRUNK_BITS = 36, LEAST_SHRUNK = 1 << 20 };

typedef struct second_run {
    double total;  /* its magnitude, or 0 if the item needs no second run */
    double factor; /* for the huge scores; 1 if they stay as they are */
} second_run;

/* What an item needs, if its passes gave the `total`. float64 scores are shrunk only once they are
 * too large to hold ordinary scores in their last digits. */
static inline second_run second_run_for(double total, int32_t dtype, bool sums_in_float64,
                                        int64_t length) {
    const double moderate = HARMLESS_SCORE + 2 * LARGE_SCORE * (double)length;
    if (total > (dtype == DIOID_F64 ? 0x1p48 : 0x1p37))
        return (second_run){total, ldexp(1, SHRUNK_BITS - ilogb(total))};
    return (second_run){!sums_in_float64 && (total > moderate || total > 0x1p23) ? total : 0, 1};
}

static inline double shrunk(double score, double factor) {
    if (!(fabs(score) > LEAST_SHRUNK))
        return score;
    return fabs(score * factor) > LEAST_SHRUNK ? score * factor : copysign(LEAST_SHRUNK, score);
}

/* The factor by which shrinking has scaled a value of the second run: 1 for an ordinary one. */
static inline double factor_of(double value, const second_run *run) {
    return fabs(value) > 8 * LEAST_SHRUNK ? run->factor : 1;
}

/* The result for the true scores, from the `second` run's and the `first`. The first had those
 * scores, and is right if it stands out of its rounding error and shrinking explains the gap. */
static inline double unshrunk(double second, double first, double epsilon, const second_run *run) {
    const double error = (fabs(second) > 4096 ? 4 : 256) * epsilon * run->total;
    const bool is_right = fabs(first) > error &&
                          fabs(first) * run->factor <= fabs(second) * (1 + 64 * epsilon) + 1024;
    return is_right ? first : second / factor_of(second, run);
}
