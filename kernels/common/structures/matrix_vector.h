/* A vector times a staged matrix: out[i] = the sum over k of x[k] * matrix[k][i], or, if `maximal`,
 * the maximum over k of x[k] + matrix[k][i]. */
#pragma once

#include "simd/simd.h"

INLINE vec with_term(bool maximal, vec sum, real x, vec entry) {
    return maximal ? vec_max(sum, x + entry) : vec_fma(vec_splat(x), entry, sum);
}

/* Computes up to four `vectors` of the result. A chain's next step waits for this one, so latency
 * counts, and the terms are split among several independent accumulators. */
INLINE void product_vectors(bool maximal, int vectors, const real *x, int64_t x_step,
                            const real *matrix, int64_t pitch, int64_t terms, real *out) {
    const int chains = vectors <= 2 ? 4 : 2;
    vec sums[8];
    UNROLL
    for (int i = 0; i < chains * vectors; i++)
        sums[i] = vec_splat(maximal ? -REAL_INF : 0);
    for (; terms >= chains; terms -= chains) {
        UNROLL
        for (int j = 0; j < chains; j++, x += x_step, matrix += pitch) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[j * vectors + v] =
                    with_term(maximal, sums[j * vectors + v], *x, vec_load(matrix + v * LANES));
        }
    }
    for (; terms > 0; terms--, x += x_step, matrix += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = with_term(maximal, sums[v], *x, vec_load(matrix + v * LANES));
    }
    UNROLL
    for (int i = chains * vectors - 1; i >= vectors; i--) {
        const int into = i - (i >= 2 * vectors ? 2 * vectors : vectors);
        sums[into] = maximal ? vec_max(sums[into], sums[i]) : sums[into] + sums[i];
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store(out + v * LANES, sums[v]);
}

INLINE void product_with_matrix(bool maximal, const real *x, int64_t x_step, const real *matrix,
                                int64_t pitch, int64_t terms, int64_t count, real *out) {
    for (; count > 3 * LANES; count -= 4 * LANES, matrix += 4 * LANES, out += 4 * LANES)
        product_vectors(maximal, 4, x, x_step, matrix, pitch, terms, out);
    if (count > 2 * LANES)
        product_vectors(maximal, 3, x, x_step, matrix, pitch, terms, out);
    else if (count > LANES)
        product_vectors(maximal, 2, x, x_step, matrix, pitch, terms, out);
    else if (count > 0)
        product_vectors(maximal, 1, x, x_step, matrix, pitch, terms, out);
}
