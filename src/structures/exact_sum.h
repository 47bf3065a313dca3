/* Sums in twice a double's precision, for totals that will be subtracted from each other. */
#pragma once

#include <math.h>

/* The value is high + low. */
typedef struct exact_sum {
    double high, low;
} exact_sum;

/* Knuth's two-sum finds what the addition to `high` rounds away. */
static inline exact_sum sum_plus(exact_sum sum, double term) {
    const double high = sum.high + term, taken = high - sum.high;
    return (exact_sum){high, sum.low + ((sum.high - (high - taken)) + (term - taken))};
}

static inline exact_sum sum_minus(exact_sum a, exact_sum b) {
    return sum_plus((exact_sum){a.high, a.low - b.low}, -b.high);
}

/* After an infinite term, `low` is NaN and has to be ignored. */
static inline double sum_value(exact_sum sum) {
    return isfinite(sum.high) ? sum.high + sum.low : sum.high;
}

static inline double sum_difference(exact_sum a, exact_sum b) {
    return sum_value((exact_sum){a.high - b.high, a.low - b.low});
}
