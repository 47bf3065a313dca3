/* Single weights as mantissa * 2^exponent, in float64. kernels/common/structures/weights.h says
 * why, and has the same for vectors. */
#pragma once

#include "kernels/structures.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The exponent is a whole number, or -inf for the weight 0. */
typedef struct wide_scalar {
    double mantissa, exponent;
} wide_scalar;

#define WIDE_LN2 0x1.62e42fefa39efp-1
#define WIDE_LN2_REST 0x1.abc9e3b39803fp-56

/* 2^n for a whole n up to 1023, or -inf. Under the normal range it is 0. */
static inline double power_of_two(double n) {
    const double rounded = (n > -1023 ? n : -1023) + (0x1.8p52 + 1023);
    uint64_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits <<= 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* mass * 2^top with a mantissa from 1 up to 2. The mass is 0 or normal. */
static inline wide_scalar wide_of(double mass, double top) {
    uint64_t bits;
    memcpy(&bits, &mass, sizeof bits);
    const int exponent = (int)(bits >> 52) - 1023;
    bits = (bits & (((uint64_t)1 << 52) - 1)) | (uint64_t)1023 << 52;
    wide_scalar w = {.exponent = mass == 0 ? -INFINITY : top + exponent};
    memcpy(&w.mantissa, &bits, sizeof bits);
    return w;
}

/* Sets the log partition to exponent * ln 2 + fraction, and its rounding error. */
static inline void set_log_of_weight(totals *t, double exponent, double fraction) {
    const double whole = exponent * WIDE_LN2, total = whole + fraction;
    const double product_error = fma(exponent, WIDE_LN2, -whole) + exponent * WIDE_LN2_REST;
    t->log_partition = total, t->rounding = ((whole - total) + fraction) + product_error;
    t->mean = t->peak = 0;
}

/* log(mantissa 2^exponent), with its rounding error. */
static inline totals log_of_weight(double exponent, double mantissa) {
    totals t;
    set_log_of_weight(&t, exponent, log(mantissa));
    return t;
}
