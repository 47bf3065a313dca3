/* A step in the form COLUMNS: out[j] = the sum over i of a[i] * matrix[i][j], or, if `maximal`, the
 * maximum over i of a[i] + matrix[i][j]. The matrix is in panels. */
#pragma once

#include "chains/trellis.h"
#include "structures/matrix_vector.h"

/* Receives out[j]. */
typedef void product_use(void *context, int64_t j, vec out);

INLINE void lane_product_tile(bool maximal, int width, const vec *a, const real *panels,
                              int64_t tags, int64_t first, product_use *use, void *context) {
    const real *matrix = panels + panel_offset(tags, 0, first);
    vec sums[8];
    UNROLL
    for (int j = 0; j < width; j++)
        sums[j] = maximal ? matrix[j] + *a : matrix[j] * *a;
    UNROLL_BY(FEW_TAGS)
    for (int64_t i = 1; i < tags; i++) {
        UNROLL
        for (int j = 0; j < width; j++)
            sums[j] = with_term(maximal, sums[j], matrix[i * PANEL + j], a[i]);
    }
    UNROLL
    for (int j = 0; j < width; j++)
        use(context, first + j, sums[j]);
}

INLINE void lane_product(bool maximal, const vec *a, const real *panels, int64_t tags,
                         product_use *use, void *context) {
    int64_t j = 0;
    for (; j + 8 <= tags; j += 8)
        lane_product_tile(maximal, 8, a, panels, tags, j, use, context);
    UNROLL
    for (int width = 4; width > 0; width /= 2) {
        if (tags & width)
            lane_product_tile(maximal, width, a, panels, tags, j, use, context);
        j += tags & width;
    }
}
