/* Items whose total is huge even after centring, as under a bonus of 1e9 on one inner span, or
 * under finite masks of which every structure breaks one. Sums that hold such a score have no
 * digits left for the ordinary ones. So the first run over such an item writes only its values, and
 * a *second run* answers it again, on float64 copies.
 *
 * Where float64 has too few digits as well, the copies are *shrunk*. Their huge scores fall into
 * *tiers*: the top one, about as large as the total or larger, and perhaps a middle one far below.
 * Each tier is scaled by a power of two, which keeps the order of its scores, the ties among their
 * sums, and their lead over the tier below. That keeps every probability. */
#pragma once

#include "structures/centring.h"

/* For one model of one item. */
typedef struct second_run {
    double total; /* its magnitude, or 0 if the model needs no second run */
    /* Set by dio_shrink(): the tiers' factors, and the magnitudes of a shrunk result from which it
     * is taken to come from the middle and the top tier. */
    double top_factor, middle_factor, middle_from, top_from;
} second_run;

/* Whether float32 sums that come to `total` have lost digits. */
static inline bool is_huge_total(double total, int64_t length) {
    return total > HARMLESS_SCORE + 2 * LARGE_SCORE * (double)length || total > 0x1p23;
}

/* float64 scores are shrunk only once they are too large to hold ordinary ones in their last
 * digits. */
static inline bool needs_shrinking(double total, bool holds_doubles) {
    return total > (holds_doubles ? 0x1p48 : 0x1p37);
}

/* Completes `run`, and shrinks an item's `count` scores if they need it. */
void dio_shrink(second_run *run, bool holds_doubles, int64_t length, double *scores, int64_t count);

/* The factor by which shrinking has scaled a result of the second run. */
static inline double factor_of(double result, const second_run *run) {
    return fabs(result) > run->top_from      ? run->top_factor
           : fabs(result) > run->middle_from ? run->middle_factor
                                             : 1;
}

/* The result for the true scores, from the `second` run's. The `first` run's has more digits, if it
 * stands out of its rounding error and shrinking explains the gap between the two. */
double dio_unshrunk(double second, double first, double epsilon, const second_run *run);
