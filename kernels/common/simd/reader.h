/* Reading a line whose step is 1 or 0 without a test: in the second case it comes from a vector
 * that holds its one value. */
#pragma once

#include "kernels/kernels.h"
#include "simd/simd.h"

typedef struct reader {
    const real *at;
    int64_t step;
} reader;

INLINE reader reader_of(plane p, int64_t line, vec *repeated) {
    const real *first = (const real *)p.data + line * p.line_stride;
    if (p.step)
        return (reader){first, 1};
    *repeated = vec_splat(*first);
    return (reader){(const real *)repeated, 0};
}

/* The next `count` lanes. The others hold 1, for which no formula takes a slow path. */
INLINE vec read_on(reader *r, int64_t count) {
    const vec v = vec_load_upto(r->at, count, vec_splat(1));
    r->at += count * r->step;
    return v;
}
