/* Widening tile.stored, for the folds that read 16-bit floats. The stores set the pace of that, so
 * the row's peak comes for nothing. */
#pragma once

#include "reduce/log_domain.h"

#ifdef HAS_LOOKUP
#include "simd/half.h"

INLINE vec widen_with_peaks(half_format format, real *to, const uint16_t *from, int64_t length) {
    enum { CHAINS = 4, SPAN = CHAINS * LANES };
    vec peaks[CHAINS];
    UNROLL
    for (int j = 0; j < CHAINS; j++)
        peaks[j] = vec_splat(-REAL_INF);
    for (int64_t i = 0; i < length; i += SPAN) {
        const int64_t at = i + SPAN <= length ? i : length - SPAN; /* the last may overlap */
        UNROLL
        for (int64_t j = 0; j < CHAINS; j++) {
            const vec v = load_half_floats(format, from + at + j * LANES);
            vec_store(to + at + j * LANES, v);
            peaks[j] = vec_max(peaks[j], v);
        }
    }
    return vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3]));
}

/* Fills t->in[input] and returns its peak. Returns NaN if the plane was filled before. */
static real widen_stored(const tile *t, int input) {
    const half_row row = t->stored[input];
    if (!row.data)
        return NAN;
    real *to = t->in[input].data;
    return vec_max_lanes(row.format == BFLOAT16
                             ? widen_with_peaks(BFLOAT16, to, row.data, t->length)
                             : widen_with_peaks(FLOAT16, to, row.data, t->length));
}
#else
INLINE real widen_stored(const tile *t, int input) { return NAN; }
#endif
