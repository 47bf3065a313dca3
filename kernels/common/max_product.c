/* The max product. Min is the max product of the negated matrices, negated.
 *
 * The register tile only adds and takes maxima. NaNs are looked for beforehand, and only if packing
 * has met a value that could make one.
 */
#include "exported.h"
#include "state.h"

/* On Zen, additions and maxima share two pipes while the two for FMAs stand idle. Adding by an FMA
 * with 1 gives the same bits, and is half as fast again. NEON's pipes are all alike. */
enum { ADDS_BY_FMA = sizeof(vec) > 16 };

enum {
    TILE_ROWS = VECTOR_REGISTERS > 16 ? 8
                : ADDS_BY_FMA         ? 4
                                      : 6,
    PANEL = 2 * LANES,
    DEPTH = BY_PRECISION(256, 128),
    PITCH = DEPTH + PANEL, /* of the rows of a: a power of two would put them in few cache sets */
    ROWS_AHEAD = 3,        /* a block's rows are too short for the CPU's own prefetcher */
    MOST_ROWS = MAX_PRODUCT_SIDE + TILE_ROWS,
    /* Tracking each winner would triple the tile's work. It notes the run of this many terms that
     * last raised a maximum, which is searched afterwards. */
    RUN = PANEL < 16 ? 16 : PANEL,
};

/* Both b and best are cut into panels of PANEL columns, one after the other. */
typedef struct packed {
    real *a, *b, *best;
    real *turned;         /* one panel of b, with a row of PITCH for each column */
    int64_t rows;         /* rounded up to whole tiles */
    int64_t start, depth; /* of the block of terms */
    ivec sign;
} packed;

_Static_assert(MOST_ROWS *(PITCH + MAX_PRODUCT_SIDE) + DEPTH * MAX_PRODUCT_SIDE + PANEL * PITCH <=
                   PRODUCT_SCRATCH,
               "it all fits");

INLINE vec signed_by(ivec sign, vec v) { return (vec)((ivec)v ^ sign); }

/* Negates if need be, and notes NaN and +inf in `special`. */
INLINE void pack_vector(ivec sign, real *to, const real *from, int64_t count, mask *special) {
    const vec v = signed_by(sign, vec_load_upto(from, count, vec_zero()));
    *special = mask_or(*special, vec_not_le(v, vec_splat(REAL_MAX)));
    vec_store(to, v);
}

INLINE void pack_rows(ivec sign, plane to, plane from, int64_t rows, int64_t length,
                      mask *special) {
    if (from.step != 1) {
        EXPORTED(copy).copy(&to, &from, rows, length);
        from = to;
    }
    for (int64_t row = 0; row < rows; row++) {
        real *target = line_of(to, row).data;
        const real *source = line_of(from, row).data;
        int64_t i = 0;
        UNROLL_BY(4)
        for (; i + LANES <= length; i += LANES) {
            prefetch((uintptr_t)(source + i) +
                     (uintptr_t)(ROWS_AHEAD * from.line_stride) * sizeof(real));
            pack_vector(sign, target + i, source + i, LANES, special);
        }
        if (i < length)
            pack_vector(sign, target + i, source + i, length - i, special);
    }
}

/* The columns that can be taken in the order of memory, a whole panel's worth at a time. */
INLINE int64_t whole_panels(plane p, int64_t columns) {
    return p.step == 1 ? columns & -(int64_t)PANEL : 0;
}

/* Returns whether a sum of the block could be NaN. */
static __attribute__((noinline)) bool pack(const product_tile *shared, const packed *block) {
    const product_tile t = *shared;
    const packed p = *block;
    mask special = mask_first(0);
    const plane a = {(real *)t.a.data + p.start * t.a.step, t.a.line_stride, t.a.step};
    pack_rows(p.sign, (plane){p.a, PITCH, 1}, a, t.rows, p.depth, &special);

    real *b = line_of(t.b, p.start).data;
    const int64_t streamed = whole_panels(t.b, t.columns);
    for (int64_t k = 0; k < p.depth; k++) {
        for (int64_t j = 0; j < streamed; j += PANEL) {
            real *to = p.b + j * p.depth + k * PANEL;
            prefetch((uintptr_t)b +
                     (uintptr_t)((k + ROWS_AHEAD) * t.b.line_stride + j) * sizeof(real));
            pack_vector(p.sign, to, b + k * t.b.line_stride + j, LANES, &special);
            pack_vector(p.sign, to + LANES, b + k * t.b.line_stride + j + LANES, LANES, &special);
        }
    }
    for (int64_t j = streamed; j < t.columns; j += PANEL)
        pack_rows(p.sign, (plane){p.b + j * p.depth, PANEL, 1},
                  (plane){b + j * t.b.step, t.b.line_stride, t.b.step}, p.depth,
                  least(PANEL, t.columns - j), &special);
    return mask_any(special);
}

/* Makes the entries of a panel NaN that have such a term in this block. They then stay so. */
static void mark_nans(const product_tile *t, const packed *p, int64_t column, real *best) {
    for (int64_t row = 0; row < t->rows; row++, best += PANEL) {
        for (int64_t j = 0; j < least(PANEL, t->columns - column); j++) {
            for (int64_t k = 0; k < p->depth && !isnan(best[j]); k += LANES) {
                const vec term =
                    vec_load(p->a + row * PITCH + k) + vec_load(p->turned + j * PITCH + k);
                const unsigned nans =
                    mask_bits(mask_and(vec_is_nan(term), mask_first(p->depth - k)));
                if (nans && t->where.at.data)
                    set_index(t->where, row, column + j, p->start + k + __builtin_ctz(nans));
                if (nans)
                    best[j] = NAN;
            }
        }
    }
}

INLINE void absorb_terms(int vectors, const real *a, const real *b, int64_t begin, int64_t end,
                         vec tile_best[TILE_ROWS][2]) {
    real one = 1;
    __asm__("" : "+r"(one)); /* or the FMA is turned back into an addition */
    UNROLL_BY(4)
    for (int64_t k = begin; k < end; k++) {
        UNROLL
        for (int i = 0; i < TILE_ROWS * vectors; i++) {
            const vec x = vec_splat(a[i / vectors * PITCH + k]),
                      y = vec_load(b + k * PANEL + i % vectors * LANES);
            vec *best = &tile_best[i / vectors][i % vectors];
            *best = vec_max(ADDS_BY_FMA ? vec_fma(x, vec_splat(one), y) : x + y, *best);
        }
    }
}

/* One register tile. If it is `locating`, runs[] gets the first term of each entry's best run, or
 * -1 if this block has nothing better. */
INLINE void search_tile(bool locating, int vectors, const real *a, const real *b, int64_t depth,
                        real *best, lane_int *runs) {
    vec tile_best[TILE_ROWS][2];
    UNROLL
    for (int i = 0; i < TILE_ROWS * vectors; i++) {
        const int64_t at = i / vectors * PANEL + i % vectors * LANES;
        tile_best[i / vectors][i % vectors] = vec_load(best + at);
        if (locating)
            ivec_store(runs + at, ivec_splat(-1));
    }
    for (int64_t k = 0, length = locating ? RUN : DEPTH; k < depth; k += length) {
        absorb_terms(vectors, a, b, k, least(k + length, depth), tile_best);
        UNROLL
        for (int i = 0; i < TILE_ROWS * vectors; i++) {
            const int64_t at = i / vectors * PANEL + i % vectors * LANES;
            const vec now = tile_best[i / vectors][i % vectors];
            if (locating)
                ivec_store(runs + at, ivec_select(vec_lt(vec_load(best + at), now),
                                                  ivec_splat((lane_int)k), ivec_load(runs + at)));
            vec_store(best + at, now);
        }
    }
}

/* It may look past the block's last term, but finds the winner before that. */
INLINE int64_t first_equal(const real *a, const real *b, real best) {
    uint32_t equal = 0;
    UNROLL
    for (int k = 0; k < RUN; k += LANES)
        equal |= mask_bits(vec_eq(vec_load(a + k) + vec_load(b + k), vec_splat(best))) << k;
    return __builtin_ctz(equal);
}

INLINE void locate_winners(bool wide, const product_tile *t, const packed *block, int64_t first_row,
                           int64_t column, const real *best, const lane_int *runs) {
    const packed p = *block;
    const plane where = t->where.at;
    const int64_t end = least(first_row + TILE_ROWS, t->rows);
    const uint64_t all = ((uint64_t)1 << least(PANEL, t->columns - column)) - 1;
    for (int64_t row = first_row; row < end; row++, best += PANEL, runs += PANEL) {
        const real *a = p.a + row * PITCH;
        char *winners =
            (char *)where.data + (row * where.line_stride + column * where.step) * (wide ? 8 : 4);
        const uint64_t raised =
            mask_bits(ivec_gt(ivec_load(runs), ivec_splat(-1))) |
            (uint64_t)mask_bits(ivec_gt(ivec_load(runs + LANES), ivec_splat(-1))) << LANES;
        for (uint64_t rest = all & raised; rest; rest &= rest - 1) {
            const int64_t j = __builtin_ctzll(rest), k = runs[j];
            store_index(winners, wide, j * where.step,
                        p.start + k + first_equal(a + k, p.turned + j * PITCH + k, best[j]));
        }
        for (uint64_t rest = p.start == 0 ? all & ~raised : 0; rest; rest &= rest - 1) {
            if (!isnan(best[__builtin_ctzll(rest)]))
                store_index(winners, wide, __builtin_ctzll(rest) * where.step, -1);
        }
    }
}

/* Each is a function of its own, which gives the tile all the registers. */
#define TILE_FUNCTION static __attribute__((noinline)) void

TILE_FUNCTION wide_tile(const real *a, const real *b, int64_t depth, real *best, lane_int *runs) {
    search_tile(false, 2, a, b, depth, best, runs);
}

TILE_FUNCTION narrow_tile(const real *a, const real *b, int64_t depth, real *best, lane_int *runs) {
    search_tile(false, 1, a, b, depth, best, runs);
}

TILE_FUNCTION locating_tile(const real *a, const real *b, int64_t depth, real *best,
                            lane_int *runs) {
    search_tile(true, 2, a, b, depth, best, runs);
}

static __attribute__((noinline)) void search_panel(const product_tile *t, const packed *p,
                                                   int64_t column, bool special) {
    real *b = p->b + column * p->depth, *best = p->best + column * p->rows;
    const int64_t width = least(PANEL, t->columns - column);
    if (special || t->where.at.data)
        EXPORTED(copy).copy(&(plane){p->turned, 1, PITCH}, &(plane){b, PANEL, 1}, p->depth, width);
    if (special)
        mark_nans(t, p, column, best);
    for (int64_t row = 0; row < t->rows; row += TILE_ROWS, best += TILE_ROWS * PANEL) {
        lane_int runs[TILE_ROWS * PANEL];
        (t->where.at.data ? locating_tile
         : width > LANES  ? wide_tile
                          : narrow_tile)(p->a + row * PITCH, b, p->depth, best, runs);
        if (t->where.at.data && t->where.wide)
            locate_winners(true, t, p, row, column, best, runs);
        else if (t->where.at.data)
            locate_winners(false, t, p, row, column, best, runs);
    }
}

INLINE real *best_at(const packed *p, int64_t row, int64_t column) {
    return p->best + (column & -(int64_t)PANEL) * p->rows + row * PANEL + (column & LANES);
}

static void multiply(const product_tile *shared, void *scratch) {
    const product_tile t = *shared;
    const int64_t columns = (t.columns + PANEL - 1) & -(int64_t)PANEL;
    packed p = {.turned = scratch,
                .rows = (t.rows + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS,
                .sign = ivec_splat(t.smallest ? ~LANE_INT_MAX : 0)};
    p.a = p.turned + PANEL * PITCH;
    p.best = p.a + p.rows * PITCH;
    p.b = p.best + p.rows * columns;

    UNROLL_BY(4)
    for (real *best = t.accumulate ? p.b : p.best; best < p.b; best += LANES)
        vec_store(best, vec_splat(-REAL_INF));
    for (int64_t row = 0; row < t.rows; row++) {
        for (int64_t j = 0; t.accumulate && j < t.columns; j += LANES)
            vec_store(best_at(&p, row, j),
                      signed_by(p.sign, series_load(line_of(t.c, row), j, t.columns)));
        for (int64_t j = 0; t.where.at.data && t.depth == 0 && j < t.columns; j++)
            set_index(t.where, row, j, -1);
    }

    for (p.start = 0; p.start < t.depth; p.start += DEPTH) {
        p.depth = least(DEPTH, t.depth - p.start);
        const bool special = pack(shared, &p);
        for (int64_t column = 0; column < t.columns; column += PANEL)
            search_panel(shared, &p, column, special);
    }

    const int64_t streamed = whole_panels(t.c, t.columns);
    for (int64_t row = 0; t.c.data && row < t.rows; row++) {
        const series c = line_of(t.c, row);
        const real *best = best_at(&p, row, 0);
        for (real *to = c.data; to < (real *)c.data + streamed;
             to += PANEL, best += p.rows * PANEL) {
            vec_store(to, signed_by(p.sign, vec_load(best)));
            vec_store(to + LANES, signed_by(p.sign, vec_load(best + LANES)));
        }
        for (int64_t j = streamed; j < t.columns; j += LANES)
            series_store(c, j, t.columns, signed_by(p.sign, vec_load(best_at(&p, row, j))));
    }
}

const max_product_kernels EXPORTED(max_product) = {multiply};
