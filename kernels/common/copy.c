/* Packing and unpacking of strided tiles. */
#include "exported.h"
#include "simd.h"

#include <string.h>

INLINE void copy_run(real *restrict to, int64_t to_step, const real *restrict from,
                     int64_t from_step, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        memcpy(to + i * to_step, from + i * from_step, sizeof(real));
}

/* The constant steps are those of broadcast, reversed and interleaved data. Given one, compilers
 * turn the loop into shuffles. */
static void copy_lines(plane to, plane from, int64_t lines, int64_t length) {
    for (int64_t line = 0; line < lines; line++) {
        real *target = (real *)to.data + line * to.line_stride;
        const real *source = (const real *)from.data + line * from.line_stride;
        if (to.step != 1) {
            copy_run(target, to.step, source, from.step, length);
            continue;
        }
        switch (from.step) {
        case -1: copy_run(target, 1, source, -1, length); break;
        case 0: copy_run(target, 1, source, 0, length); break;
        case 1:
            for (int64_t i = 0; i < length; i += LANES)
                vec_store_upto(target + i, length - i,
                               vec_load_upto(source + i, length - i, vec_zero()));
            break;
        case 2: copy_run(target, 1, source, 2, length); break;
        case 3: copy_run(target, 1, source, 3, length); break;
        default: copy_run(target, 1, source, from.step, length);
        }
    }
}

static void transpose_edge(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                           int64_t rows, int64_t columns) {
    vec staged[LANES], turned[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        staged[i] =
            vec_load_first(from + least(i, rows - 1) * from_stride, (int)columns, vec_zero());
    vec_load_transposed((const real *)staged, LANES, turned);
    for (int j = 0; j < columns; j++)
        vec_store_upto(to + j * to_stride, rows, turned[j]);
}

/* to[column][row] = from[row][column]. The last squares overlap their neighbours, so that only a
 * side shorter than a vector needs partial loads or stores. */
static void transpose(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    const int64_t height = least(rows, LANES), width = least(columns, LANES);
    for (int64_t next_row = 0; next_row < rows; next_row += LANES) {
        const int64_t row = least(next_row, rows - height);
        for (int64_t next_column = 0; next_column < columns; next_column += LANES) {
            const int64_t column = least(next_column, columns - width);
            const real *source = from + row * from_stride + column;
            real *target = to + column * to_stride + row;
            if (height < LANES || width < LANES) {
                transpose_edge(target, to_stride, source, from_stride, height, width);
                continue;
            }
            vec turned[LANES];
            vec_load_transposed(source, from_stride, turned);
            UNROLL
            for (int j = 0; j < LANES; j++) {
                prefetch((uintptr_t)source +
                         (uintptr_t)((2 * LANES + j) * from_stride) * sizeof(real));
                vec_store(target + j * to_stride, turned[j]);
            }
        }
    }
}

static void copy(const plane *to, const plane *from, int64_t lines, int64_t length) {
    const bool worth_transposing = 2 * least(lines, length) > LANES / 2 + 1;
    if (worth_transposing && from->step == 1 && to->line_stride == 1) {
        transpose(to->data, to->step, from->data, from->line_stride, lines, length);
    } else if (worth_transposing && from->line_stride == 1 && to->step == 1) {
        transpose(to->data, to->line_stride, from->data, from->step, length, lines);
    } else {
        /* Run along the target's unit stride, unless that side is too short to pay for a loop. */
        const bool along_lines = to->step == 1          ? length >= least(lines, LANES)
                                 : to->line_stride == 1 ? lines < least(length, LANES)
                                                        : length >= lines;
        if (along_lines)
            copy_lines(*to, *from, lines, length);
        else
            copy_lines(flipped(*to), flipped(*from), length, lines);
    }
}

INLINE void negate_run(real *restrict to, const void *restrict truth, int size, int64_t stride,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const bool is_false = size == 1   ? ((const uint8_t *)truth)[i * stride] == 0
                              : size == 4 ? ((const float *)truth)[i * stride] == 0
                                          : ((const double *)truth)[i * stride] == 0;
        to[i] = is_false ? 1 : 0;
    }
}

static void negate_mask(const plane *to, const plane *truth, int size, int64_t lines,
                        int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        real *target = (real *)to->data + i * to->step;
        const char *source = (const char *)truth->data + i * truth->step * size;
        if (size == 1 && truth->line_stride == 1)
            negate_run(target, source, 1, 1, lines);
        else
            negate_run(target, source, size, truth->line_stride, lines);
    }
}

const copy_kernels EXPORTED(copy) = {copy, negate_mask};
