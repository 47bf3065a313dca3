/* Reads a line whose step is 1 or 0, without a branch in the loop. A line of step 0 is read from a
 * vector that repeats its one value. */
#pragma once

#include "kernels/kernels.h"
#include "simd/simd.h"

typedef struct reader {
    const real *at;
    int64_t step;
} reader;

/* `repeated` is room for that vector, and has to outlive the reader. */
INLINE reader reader_of(plane p, int64_t line, vec *repeated) {
    const real *first = (const real *)p.data + line * p.line_stride;
    if (p.step)
        return (reader){first, 1};
    *repeated = vec_splat(*first);
    return (reader){(const real *)repeated, 0};
}

/* Reads the next `count` elements. The other lanes hold 1, for which no formula takes a slow path.
 */
INLINE vec read_on(reader *r, int64_t count) {
    const vec v = vec_load_upto(r->at, count, vec_splat(1));
    r->at += count * r->step;
    return v;
}
