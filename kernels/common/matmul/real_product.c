/* Real matrix products that are too small or too thin for BLIS, and the packing of BLIS's operands.
 */
#include "exported.h"
#include "preconditions.h"
#include "simd/state.h"

#include <string.h>

/* The rows of a register tile. WIDE_ROWS of two vectors each fill the registers. */
enum {
    WIDE_ROWS = VECTOR_REGISTERS > 16 ? 8 : 6,
    NARROW_ROWS = 8,
    FEW_ROWS = 4,
    PANEL = 2 * LANES
};

enum { SHALLOW_COLUMNS = 256 };

typedef struct scales {
    real alpha, beta;
} scales;

/* An empty sum is 0, even if alpha is infinite. */
INLINE scales scales_of(const product_tile *t) {
    return (scales){t->depth ? (real)t->alpha : 1, (real)t->beta};
}

INLINE void store_scaled(bool overwrites, scales s, real *c, int64_t width, vec sum) {
    sum *= s.alpha;
    if (!overwrites)
        sum = vec_fma(vec_splat(s.beta), vec_load_upto(c, width, vec_zero()), sum);
    vec_store_upto(c, width, sum);
}

/* Computes up to four `vectors` of columns of c, from `column` on, in register tiles of `rows`
 * rows. `width` may be under LANES only if `vectors` is 1. A tile's rows past the end of c repeat
 * the last row, and are not stored. */
INLINE void multiply_strip(int rows, int vectors, int64_t width, const product_tile *t,
                           const real *b, int64_t b_stride, int64_t column) {
    const scales s = scales_of(t);
    const bool overwrites = s.beta == 0;
    for (int64_t row = 0; row < t->rows; row += rows) {
        const real *a = (const real *)t->a.data + row * t->a.line_stride, *from = b;
        int64_t offsets[NARROW_ROWS];
        vec sums[NARROW_ROWS][4];
        UNROLL
        for (int i = 0; i < rows; i++) {
            offsets[i] = least(i, t->rows - row - 1) * t->a.line_stride;
            sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = vec_zero();
        }
        UNROLL_BY(2)
        for (int64_t k = 0; k < t->depth; k++, a += t->a.step, from += b_stride) {
            vec line[4];
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                line[j] = vec_load_upto(from + j * LANES, width, vec_zero());
            UNROLL
            for (int i = 0; i < rows; i++) {
                const vec factor = vec_splat(a[offsets[i]]);
                UNROLL
                for (int j = 0; j < vectors; j++)
                    sums[i][j] = vec_fma(factor, line[j], sums[i][j]);
            }
        }
        real *c = (real *)t->c.data + row * t->c.line_stride + column;
        UNROLL
        for (int i = 0; i < rows; i++) {
            if (row + i == t->rows)
                break;
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                store_scaled(overwrites, s, c + i * t->c.line_stride + j * LANES, width,
                             sums[i][j]);
        }
    }
}

INLINE void multiply_panel(int wide_rows, int narrow_rows, int64_t width, const product_tile *t,
                           plane b, int64_t column) {
    if (width == PANEL)
        multiply_strip(wide_rows, 2, LANES, t, b.data, b.line_stride, column);
    else if (width == LANES && narrow_rows == NARROW_ROWS)
        multiply_strip(narrow_rows, 1, LANES, t, b.data, b.line_stride, column);
    else
        multiply_strip(narrow_rows, 1, width, t, b.data, b.line_stride, column);
}

/* For an `a` of one row: its dot products with `count` columns of b, each of which is contiguous.
 */
INLINE void take_dots(int count, const product_tile *t, int64_t column) {
    const real *a = t->a.data, *b = (const real *)t->b.data + column * t->b.step;
    const scales s = scales_of(t);
    const bool overwrites = s.beta == 0;
    vec sums[4][2] = {0};
    int64_t k = 0;
    for (; k + PANEL <= t->depth; k += PANEL) {
        UNROLL
        for (int j = 0; j < count; j++) {
            const real *from = b + j * t->b.step + k;
            sums[j][0] = vec_fma(vec_load(a + k), vec_load(from), sums[j][0]);
            sums[j][1] = vec_fma(vec_load(a + k + LANES), vec_load(from + LANES), sums[j][1]);
        }
    }
    for (; k < t->depth; k += LANES) {
        const vec factor = vec_load_upto(a + k, t->depth - k, vec_zero());
        UNROLL
        for (int j = 0; j < count; j++)
            sums[j][0] = vec_fma(
                factor, vec_load_upto(b + j * t->b.step + k, t->depth - k, vec_zero()), sums[j][0]);
    }
    UNROLL
    for (int j = 0; j < count; j++)
        store_scaled(overwrites, s, (real *)t->c.data + column + j, 1,
                     vec_splat(vec_sum_lanes(sums[j][0] + sums[j][1])));
}

static void take_all_dots(const product_tile *t) {
    int64_t column = 0;
    for (; column + 4 <= t->columns; column += 4)
        take_dots(4, t, column);
    for (; column < t->columns; column++)
        take_dots(1, t, column);
}

INLINE bool has_aligned_lines(plane p) {
    return (uintptr_t)p.data % sizeof(vec) == 0 && p.line_stride % LANES == 0;
}

static void multiply(const product_tile *restrict t, void *scratch) {
    assert(is_contiguous(t->c.step, t->columns));
    assert(t->depth >= 0 && t->depth <= 4 * PRODUCT_DEPTH);
    if (t->rows == 1 && t->a.step == 1 && t->b.line_stride == 1) {
        take_all_dots(t);
        return;
    }
    /* One partial vector of sums would wait for each multiply-add in turn. */
    if (t->rows == 1 && t->a.step == 1 && t->columns <= 4 && t->depth >= 8 * (int64_t)LANES) {
        product_tile packed = *t;
        packed.b = (plane){scratch, 1, t->depth};
        EXPORTED(copy).copy(&packed.b, &t->b, t->depth, t->columns);
        take_all_dots(&packed);
        return;
    }
    int64_t column = 0;
    /* Packing a panel of b pays if many rows of a use it, and its own rows are so far apart that
     * they evict each other from the cache. */
    const bool packs = t->b.step != 1 || (t->rows > 4 * WIDE_ROWS && t->b.line_stride >= 256);
    /* A b of few rows is packed all at once, since one panel would not pay for the call. */
    plane all = t->b;
    const bool packs_all = t->b.step != 1 && t->depth < LANES && t->columns <= SHALLOW_COLUMNS;
    if (packs_all) {
        all = (plane){scratch, SHALLOW_COLUMNS + LANES, 1};
        EXPORTED(copy).copy(&all, &t->b, t->depth, t->columns);
    }
    /* Where 16 sums fit, two panels at a time halve the broadcasts for each multiply-add. Many rows
     * gain from that only if no load straddles two cache lines. */
    const bool is_flat = VECTOR_REGISTERS > 16 && t->b.step == 1 && t->rows > 2 &&
                         (t->rows <= FEW_ROWS || has_aligned_lines(t->b));
    for (; is_flat && column + 2L * PANEL <= t->columns; column += 2L * PANEL)
        multiply_strip(FEW_ROWS, 4, LANES, t, (const real *)t->b.data + column, t->b.line_stride,
                       column);
    for (int64_t width; column < t->columns; column += width) {
        width = t->columns - column >= PANEL ? PANEL : least(t->columns - column, LANES);
        plane b = {(real *)all.data + column * all.step, all.line_stride, all.step};
        if (packs && !packs_all) {
            const plane packed = {scratch, PANEL, 1};
            EXPORTED(copy).copy(&packed, &b, t->depth, width);
            b = packed;
        }
        if (t->rows == 1)
            multiply_panel(1, 1, width, t, b, column);
        else if (t->rows <= FEW_ROWS)
            multiply_panel(FEW_ROWS, FEW_ROWS, width, t, b, column);
        else
            multiply_panel(WIDE_ROWS, NARROW_ROWS, width, t, b, column);
    }
}

static void add(const plane *to, const plane *from, int64_t rows, int64_t columns, double beta) {
    assert(rows >= 0 && columns >= 0);
    if ((real)beta == 0) {
        EXPORTED(copy).copy(to, from, rows, columns);
        return;
    }
    for (int64_t row = 0; row < rows; row++) {
        const series target = line_of(*to, row);
        for (int64_t j = 0; j < columns; j += LANES)
            series_store(target, j, columns,
                         vec_fma(vec_splat((real)beta), series_load(target, j, columns),
                                 series_load(line_of(*from, row), j, columns)));
    }
}

/* The two fast paths of pack(). If `width` is not whole vectors, a store spills into the place of
 * the next k, which is written later. Both return how much of the depth they have packed. */

/* For from->line_stride == 1. A band of k goes across all panels, so that memory is read in a few
 * sequential streams. */
static int64_t pack_by_copying(real *to, const plane *from, int64_t panels, int64_t depth,
                               int width) {
    enum { BAND = 8 };
    const int64_t step = from->step, done = depth - (width % LANES != 0);
    for (int64_t band = 0; band < done; band += BAND) {
        for (int64_t panel = 0; panel < panels; panel++) {
            const real *source = (const real *)from->data + band * step + panel * width;
            real *target = to + (panel * depth + band) * width;
            for (int64_t k = least(BAND, done - band); k > 0;
                 k--, source += step, target += width) {
                prefetch((uintptr_t)source + (uintptr_t)(BAND * step) * sizeof(real));
                for (int i = 0; i < width; i += LANES)
                    vec_store(target + i, vec_load(source + i));
            }
        }
    }
    return done;
}

/* For from->step == 1. */
static int64_t pack_by_transposing(real *to, const plane *from, int64_t panels, int64_t depth,
                                   int width) {
    const int64_t stride = from->line_stride, done = depth & -(int64_t)LANES;
    for (int64_t panel = 0; panel < panels; panel++) {
        const real *source = line_of(*from, panel * width).data;
        real *target = to + panel * depth * width;
        for (int64_t k = 0; k < done; k += LANES, target += LANES * width) {
            /* Backwards, so that the vector that spills is stored first. */
            for (int i = (width - 1) & -LANES; i >= 0; i -= LANES) {
                vec transposed[LANES];
                vec_load_transposed(source + i * stride + k, stride, transposed);
                UNROLL
                for (int j = 0; j < LANES; j++)
                    vec_store(target + j * width + i, transposed[j]);
            }
        }
    }
    return done;
}

static void pack(void *packed, const plane *from, int64_t lines, int64_t depth, int width) {
    assert(width >= 1 && lines >= 0 && depth >= 0);
    /* Whole vectors read `overhang` lines past their panel. Only the first `quick` panels have that
     * many lines after them, and can take a fast path. */
    const int64_t overhang = -width & (LANES - 1),
                  quick = lines > overhang ? (lines - overhang) / width : 0;
    const int64_t done = from->line_stride == 1 ? pack_by_copying(packed, from, quick, depth, width)
                         : from->step == 1 ? pack_by_transposing(packed, from, quick, depth, width)
                                           : 0;
    for (int64_t first = 0; first < lines; first += width) {
        const int64_t k = first < quick * width ? done : 0;
        real *to = (real *)packed + first * depth;
        if (first + width > lines)
            memset(to, 0, (size_t)(depth * width) * sizeof(real));
        const plane rest = {(real *)line_of(*from, first).data + k * from->step, from->line_stride,
                            from->step};
        if (k < depth)
            EXPORTED(copy).copy(&(plane){to + k * width, 1, width}, &rest,
                                least(lines - first, width), depth - k);
    }
}

const real_product_kernels EXPORTED(real_product) = {multiply, add, pack};
