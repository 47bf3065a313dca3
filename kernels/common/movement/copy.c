/* Copies between strided planes, which is how the drivers pack and unpack tiles. */
#include "exported.h"
#include "kernels/half_scalars.h"
#include "preconditions.h"
#include "simd/simd.h"

#include <string.h>

INLINE void copy_run(real *restrict to, int64_t to_step, const real *restrict from,
                     int64_t from_step, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        memcpy(to + i * to_step, from + i * from_step, sizeof(real));
}

/* Copies line by line. The constant steps are those of reversed, broadcast and interleaved data:
 * given a constant, compilers turn the loop into shuffles. */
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

/* Fills each of `lines` adjacent lines of `to` with one element of `from`. A store of `width`
 * elements may run into the next lines, which then overwrite it; the last lines are filled exactly.
 */
INLINE void repeat_by(int width, real *to, const real *from, int64_t lines, int64_t length) {
    const int64_t whole = lines - (width + length - 2) / length;
    int64_t line = 0;
    for (; line < whole; line++, to += length) {
        lane_int bits;
        memcpy(&bits, from + line, sizeof bits);
        const ivec repeated = ivec_splat(bits);
        for (int64_t i = 0; i < (width < LANES ? 1 : length); i += LANES) {
            if (width < LANES)
                memcpy(to, &repeated, (size_t)width * sizeof(real));
            else
                ivec_store((lane_int *)to + i, repeated);
        }
    }
    for (; line < lines; line++, to += length)
        copy_run(to, 1, from + line, 0, length);
}

static void repeat_each(real *to, const real *from, int64_t lines, int64_t length) {
    if (length <= 2)
        repeat_by(2, to, from, lines, length);
    else if (length <= 4 && LANES > 4)
        repeat_by(4, to, from, lines, length);
    else
        repeat_by(LANES, to, from, lines, length);
}

/* Interleaves `few` arrays, a to d, of `count` elements into `groups`, or with `apart` does the
 * reverse. With a constant `few`, compilers make this shuffles, or NEON's structure loads and
 * stores. */
INLINE void interleave_by(int few, bool apart, real *restrict groups, real *restrict a,
                          real *restrict b, real *restrict c, real *restrict d, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        UNROLL
        for (int j = 0; j < few; j++) {
            real *member = groups + i * few + j;
            real *entry = (j == 0 ? a : j == 1 ? b : j == 2 ? c : d) + i;
            memcpy(apart ? entry : member, apart ? member : entry, sizeof(real));
        }
    }
}

INLINE void interleave(bool apart, real *groups, real *runs, int64_t pitch, int64_t few,
                       int64_t count) {
    if (few == 2)
        interleave_by(2, apart, groups, runs, runs + pitch, NULL, NULL, count);
    else if (few == 3)
        interleave_by(3, apart, groups, runs, runs + pitch, runs + 2 * pitch, NULL, count);
    else
        interleave_by(4, apart, groups, runs, runs + pitch, runs + 2 * pitch, runs + 3 * pitch,
                      count);
}

/* Eight arrays, as in 8-best lists, would fill only half of a square of 16 lanes. The last block
 * overlaps the one before. */
static void interleave_eight(real *restrict groups, const real *restrict runs, int64_t pitch,
                             int64_t count) {
    enum { FEW = 8 };
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t first = least(next, count - LANES);
        _Alignas(vec) real block[FEW][LANES];
        UNROLL
        for (int j = 0; j < FEW; j++)
            vec_store(block[j], vec_load(runs + j * pitch + first));
        real *to = groups + first * FEW;
        UNROLL_BY(1)
        for (int i = 0; i < LANES; i++) {
            UNROLL
            for (int j = 0; j < FEW; j++)
                memcpy(to + i * FEW + j, &block[j][i], sizeof(real));
        }
    }
}

static bool is_interleaved(int64_t few, int64_t stride) {
    return few >= 2 && few <= 4 && stride == few;
}

/* Transposes a square of LANES, and stores only its first `columns`. `most` is a constant bound on
 * `columns`, which spares the shuffles for the rest. */
INLINE void transpose_first(int most, real *to, int64_t to_stride, const real *from,
                            int64_t from_stride, int64_t columns) {
    vec transposed[LANES];
    vec_load_transposed(from, from_stride, transposed);
    UNROLL
    for (int j = 0; j < most; j++) {
        if (j == columns)
            break;
        vec_store(to + j * to_stride, transposed[j]);
    }
}

static void transpose_edge(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                           int64_t rows, int64_t columns) {
    vec staged[LANES], transposed[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        staged[i] =
            vec_load_first(from + least(i, rows - 1) * from_stride, (int)columns, vec_zero());
    vec_load_transposed((const real *)staged, LANES, transposed);
    for (int j = 0; j < columns; j++)
        vec_store_upto(to + j * to_stride, rows, transposed[j]);
}

/* to[column][row] = from[row][column]. The last squares overlap their neighbours, so that only a
 * side shorter than a vector needs partial loads or stores. */
static void transpose(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    const int64_t height = least(rows, LANES), width = least(columns, LANES);
    for (int64_t next_row = 0; next_row < rows; next_row += LANES) {
        const int64_t row = least(next_row, rows - height);
        /* With enough rows below, a load past the end of a row stays within the matrix. */
        const bool may_overrun = from_stride > 0 && (rows - row - LANES) * from_stride >= LANES;
        for (int64_t next_column = 0; next_column < columns; next_column += LANES) {
            const int64_t left = columns - next_column;
            const int64_t column = may_overrun ? next_column : least(next_column, columns - width);
            const real *source = from + row * from_stride + column;
            real *target = to + column * to_stride + row;
            if (may_overrun && left <= LANES / 4) {
                transpose_first(LANES / 4, target, to_stride, source, from_stride, left);
            } else if (may_overrun && left <= LANES / 2) {
                transpose_first(LANES / 2, target, to_stride, source, from_stride, left);
            } else if (may_overrun && left < LANES) {
                transpose_first(LANES, target, to_stride, source, from_stride, left);
            } else if (height < LANES || width < LANES) {
                transpose_edge(target, to_stride, source, from_stride, height, width);
            } else {
                UNROLL
                for (int j = 0; j < LANES; j++)
                    prefetch((uintptr_t)source +
                             (uintptr_t)((2 * LANES + j) * from_stride) * sizeof(real));
                transpose_first(LANES, target, to_stride, source, from_stride, LANES);
            }
        }
    }
}

/* Copies by transposing, if `from` is contiguous along its lines and `to` across them. Returns
 * false, with nothing copied, for other strides or too thin a plane. */
static bool copy_transposed(plane to, plane from, int64_t lines, int64_t length) {
    if (from.step != 1 || to.line_stride != 1)
        return false;
    if (from.line_stride == 0 && to.step == lines && lines > 1)
        repeat_each(to.data, from.data, length, lines);
    else if (lines >= LANES && is_interleaved(length, from.line_stride))
        interleave(true, from.data, to.data, to.step, length, lines);
    else if (length >= LANES && is_interleaved(lines, to.step))
        interleave(false, to.data, from.data, from.line_stride, lines, length);
    else if (LANES > 8 && length >= LANES && lines == 8 && to.step == 8)
        interleave_eight(to.data, from.data, from.line_stride, length);
    else if (2 * least(lines, length) > LANES / 2 + 1)
        transpose(to.data, to.step, from.data, from.line_stride, lines, length);
    else
        return false;
    return true;
}

static void copy(const plane *to, const plane *from, int64_t lines, int64_t length) {
    assert(lines >= 0 && length >= 0);
    if (copy_transposed(*to, *from, lines, length) ||
        copy_transposed(flipped(*to), flipped(*from), length, lines))
        return;
    /* Run along the target's unit stride, unless that side is too short to pay for a loop. */
    const bool along_lines = to->step == 1          ? length >= least(lines, LANES)
                             : to->line_stride == 1 ? lines < least(length, LANES)
                                                    : length >= lines;
    if (along_lines)
        copy_lines(*to, *from, lines, length);
    else
        copy_lines(flipped(*to), flipped(*from), length, lines);
}

INLINE void negate_run(real *restrict to, const void *restrict truth, int size, int64_t stride,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const bool is_false = size == 1 ? ((const uint8_t *)truth)[i * stride] == 0
                              : size == 2
                                  ? !(((const uint16_t *)truth)[i * stride] & (HALF_SIGN - 1))
                              : size == 4 ? ((const float *)truth)[i * stride] == 0
                                          : ((const double *)truth)[i * stride] == 0;
        to[i] = is_false ? 1 : 0;
    }
}

static void negate_mask(const plane *to, const plane *truth, int size, int64_t lines,
                        int64_t length) {
    assert(is_contiguous(to->line_stride, lines));
    assert(size == 1 || size == 2 || size == 4 || size == 8);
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
