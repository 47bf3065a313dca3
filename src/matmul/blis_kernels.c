#include "matmul/blis_kernels.h"

#include "dispatch/cpu.h"
#include "runtime/sizes.h"

#include <blis.h>

/* The arguments of a micro-kernel: c = alpha a b + beta c. `a` is packed column by column, and
 * `b` row by row, `depth` of each. */
typedef struct micro_tile {
    dim_t rows, columns, depth;
    void *alpha, *a, *b, *beta, *c;
    inc_t row_stride, column_stride;
    auxinfo_t hints;
} micro_tile;

struct blis_kernel {
    const char *name;
    unsigned features;
    int size;
    void (*multiply)(micro_tile *t);
    int rows, columns;   /* of a micro-tile: BLIS's MR and NR */
    int block_rows;      /* rows of a that are packed to stay in L2: BLIS's MC */
    bool stores_columns; /* its vectors run down the columns of c */
};

enum { LARGEST_MICRO_TILE = 32 * 12 };

/* From BLIS 0.9 on, kernels take the tile's rows and columns. That release also brought the
 * macro GEMM_UKR_SETUP_CT, so it tells the two apart. */
#ifdef GEMM_UKR_SETUP_CT
#define SIZES(t) (t)->rows, (t)->columns, (t)->depth
#else
#define SIZES(t) (t)->depth
#endif
#define ARGUMENTS(t)                                                                               \
    SIZES(t), (t)->alpha, (t)->a, (t)->b, (t)->beta, (t)->c, (t)->row_stride, (t)->column_stride,  \
        &(t)->hints, NULL

#ifdef BLIS_KERNELS_HASWELL
static void haswell_f32(micro_tile *t) { bli_sgemm_haswell_asm_6x16(ARGUMENTS(t)); }
static void haswell_f64(micro_tile *t) { bli_dgemm_haswell_asm_6x8(ARGUMENTS(t)); }
#endif
#ifdef BLIS_KERNELS_SKX
static void skx_f32(micro_tile *t) { bli_sgemm_skx_asm_32x12_l2(ARGUMENTS(t)); }
static void skx_f64(micro_tile *t) { bli_dgemm_skx_asm_16x14(ARGUMENTS(t)); }
#endif
#ifdef BLIS_KERNELS_ARMV8A
static void armv8a_f32(micro_tile *t) { bli_sgemm_armv8a_asm_8x12(ARGUMENTS(t)); }
static void armv8a_f64(micro_tile *t) { bli_dgemm_armv8a_asm_6x8(ARGUMENTS(t)); }
#endif

static const blis_kernel linked[] = {
#ifdef BLIS_KERNELS_HASWELL
    {"haswell", CPU_AVX2, 4, haswell_f32, 6, 16, 168},
    {"haswell", CPU_AVX2, 8, haswell_f64, 6, 8, 72},
#endif
#ifdef BLIS_KERNELS_SKX
    {"skx", CPU_AVX512, 4, skx_f32, 32, 12, 480, .stores_columns = true},
    {"skx", CPU_AVX512, 8, skx_f64, 16, 14, 240, .stores_columns = true},
#endif
#ifdef BLIS_KERNELS_ARMV8A
    {"armv8a", CPU_NEON, 4, armv8a_f32, 8, 12, 120, .stores_columns = true},
    {"armv8a", CPU_NEON, 8, armv8a_f64, 6, 8, 120, .stores_columns = true},
#endif
    {NULL}};

const blis_kernel *dio_blis_kernel(unsigned features, int size) {
    for (const blis_kernel *k = linked; k->name; k++) {
        if (k->features == features && k->size == size)
            return k;
    }
    return NULL;
}

const char *dio_blis_name(const blis_kernel *kernel) { return kernel ? kernel->name : "generic"; }

typedef union scalar {
    float f32;
    double f64;
} scalar;

static scalar scalar_of(double value, int size) {
    return size == sizeof(float) ? (scalar){.f32 = (float)value} : (scalar){.f64 = value};
}

/* The kernel writes whole micro-tiles, so one at an edge of c goes through a temporary. */
static void multiply_edge(const blis_kernel *k, const real_product_kernels *helpers, micro_tile m,
                          int64_t rows, int64_t columns, double beta) {
    _Alignas(64) double whole[LARGEST_MICRO_TILE];
    const plane c = {m.c, m.row_stride, m.column_stride};
    const plane from =
        k->stores_columns ? (plane){whole, 1, k->rows} : (plane){whole, k->columns, 1};
    scalar zero = scalar_of(0, k->size);
    m.beta = &zero;
    m.c = whole;
    m.row_stride = from.line_stride;
    m.column_stride = from.step;
    k->multiply(&m);
    if (k->stores_columns)
        helpers->add(&(plane){c.data, c.step, 1}, &(plane){whole, k->rows, 1}, columns, rows, beta);
    else
        helpers->add(&c, &from, rows, columns, beta);
}

/* Goto and van de Geijn's loops: a panel of b stays in L1 while a block of a streams from L2. */
void dio_blis_multiply(const blis_kernel *k, const real_product_kernels *helpers,
                       const product_tile *given, char *scratch) {
    product_tile t = *given;
    if (k->stores_columns)
        t = (product_tile){flipped(t.b), flipped(t.a), flipped(t.c), t.columns,
                           t.rows,       t.depth,      t.alpha,      t.beta};
    const int64_t size = k->size, line_bytes = t.depth * size;
    char *packed_a = scratch, *packed_b = scratch + (k->block_rows + 16) * PRODUCT_DEPTH * size;
    const plane b_columns = flipped(t.b);
    helpers->pack(packed_b, &b_columns, t.columns, t.depth, k->columns);

    scalar alpha = scalar_of(t.alpha, k->size), beta = scalar_of(t.beta, k->size);
    micro_tile m = {k->rows,
                    k->columns,
                    t.depth,
                    &alpha,
                    .beta = &beta,
                    .row_stride = t.c.line_stride,
                    .column_stride = t.c.step};
    const int64_t panels = ceil_div(t.rows, k->rows);
    const int64_t block = k->rows * ceil_div(panels, ceil_div(t.rows, k->block_rows));
    for (int64_t first = 0; first < t.rows; first += block) {
        const int64_t rows = min64(block, t.rows - first);
        const plane a = {(char *)t.a.data + first * t.a.line_stride * size, t.a.line_stride,
                         t.a.step};
        helpers->pack(packed_a, &a, rows, t.depth, k->rows);
        for (int64_t j = 0; j < t.columns; j += k->columns) {
            m.b = packed_b + j * line_bytes;
            for (int64_t i = 0; i < rows; i += k->rows) {
                const bool is_last = i + k->rows >= rows;
                m.a = packed_a + i * line_bytes;
                m.c = (char *)t.c.data + ((first + i) * t.c.line_stride + j * t.c.step) * size;
                bli_auxinfo_set_next_a(is_last ? packed_a : (char *)m.a + k->rows * line_bytes,
                                       &m.hints);
                bli_auxinfo_set_next_b((char *)m.b + is_last * k->columns * line_bytes, &m.hints);
                if (i + k->rows <= rows && j + k->columns <= t.columns)
                    k->multiply(&m);
                else
                    multiply_edge(k, helpers, m, min64(k->rows, rows - i),
                                  min64(k->columns, t.columns - j), t.beta);
            }
        }
    }
}
