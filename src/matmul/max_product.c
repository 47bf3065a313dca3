/* The max and min products. They are exact in any order, so tiles may follow the thread count. */
#include "loop/move.h"
#include "matmul/product.h"
#include "topk/gradient.h"

#include <math.h>

enum { OUT, A, B, WHERE };

/* A tile with 16-bit floats is computed in float32, from pieces of the depth. */
enum { WIDE_SIDE = 256, WIDE_DEPTH = 512 };

typedef struct wide_tile {
    float a[WIDE_SIDE * WIDE_DEPTH], b[WIDE_DEPTH * WIDE_SIDE];
    float best[WIDE_SIDE * WIDE_SIDE];
    float piece[WIDE_SIDE * WIDE_SIDE]; /* the best terms of a later piece, and which they are */
    int32_t piece_where[WIDE_SIDE * WIDE_SIDE];
} wide_tile;

typedef struct job {
    const workspace *w;
    const product *p;
    bool keeps_values;
    grid grid;
    batch batch;
} job;

/* Lets the winners of the piece that begins at `start` replace those of `t` that they beat. */
static void keep_better(const product_tile *t, wide_tile *w, int64_t start) {
    for (int64_t row = 0, i = 0; row < t->rows; row++) {
        for (int64_t column = 0; column < t->columns; column++, i++) {
            const float old = w->best[i], found = w->piece[i];
            if (isnan(old) || (t->smallest ? found >= old : found <= old))
                continue;
            w->best[i] = found;
            set_index(t->where, row, column, start + w->piece_where[i]);
        }
    }
}

static void search_widened(const job *j, const product_tile *whole, char *scratch) {
    const kernels *k = j->p->kernels;
    const operand *o = j->batch.loops.operands;
    wide_tile *w = (wide_tile *)extra_scratch(j->p, scratch);
    const plane best = {w->best, whole->columns, 1};
    product_tile t = *whole;
    t.c = best;
    if (t.accumulate)
        pack_block(k, &o[OUT], best, whole->c, t.rows, t.columns);
    for (int64_t start = 0; start < max64(whole->depth, 1); start += WIDE_DEPTH) {
        t.depth = min64(WIDE_DEPTH, whole->depth - start);
        t.a = dio_widened(k, &o[A], w->a, corner(whole->a, 0, start, o[A].size), t.rows, t.depth,
                          true);
        t.b = dio_widened(k, &o[B], w->b, corner(whole->b, start, 0, o[B].size), t.depth, t.columns,
                          true);
        k->max_product->multiply(&t, scratch);
        if (!t.where.at.data) {
            t.accumulate = true;
        } else if (start > 0) {
            ASSUME(whole->where.at.data);
            keep_better(whole, w, start);
        } else {
            t.c.data = w->piece;
            t.where = (index_plane){{w->piece_where, t.columns, 1}, false};
        }
    }
    if (j->keeps_values)
        unpack_block(k, &o[OUT], whole->c, best, t.rows, t.columns);
}

static void search_tiles(const void *context, int worker, int64_t begin, int64_t end) {
    const job *j = context;
    const product *p = j->p;
    const operand *o = j->batch.loops.operands;
    const bool widens = has_halves(p);
    product_tile t = {.depth = columns_of(p->a),
                      .smallest = p->smallest,
                      .accumulate = p->accumulate,
                      .adds_by_fma = dio_has_separate_fmas()};
    for (int64_t task = begin; task < end; task++) {
        const grid_tile c = tile_of_task(&j->grid, task);
        plane m[4];
        batch_item(&j->batch, c.kept, 0, m);
        t.rows = c.rows;
        t.columns = c.columns;
        t.a = corner(m[A], c.row, 0, o[A].size);
        t.b = corner(m[B], 0, c.column, o[B].size);
        if (j->keeps_values)
            t.c = corner(m[OUT], c.row, c.column, o[OUT].size);
        if (p->where)
            t.where =
                (index_plane){corner(m[WHERE], c.row, c.column, o[WHERE].size), is_wide(&o[WHERE])};
        if (widens)
            search_widened(j, &t, worker_scratch(j->w, worker));
        else
            p->kernels->max_product->multiply(&t, worker_scratch(j->w, worker));
    }
}

static void search(const workspace *w, const product *given, bool keeps_values) {
    dioid_tensor transposes[4];
    const product p = dio_oriented(given, transposes);
    job j = {w, &p, keeps_values};
    dio_batch_begin(&j.batch, (const dioid_tensor *[]){p.out, p.a, p.b, p.where, NULL});
    int64_t rows = has_halves(&p) ? WIDE_SIDE : MAX_PRODUCT_SIDE, columns = rows;
    for (j.grid = dio_grid(p.out, rows, columns);
         j.batch.kept * j.grid.tiles < w->team.workers && columns > 32;
         j.grid = dio_grid(p.out, rows, columns))
        *(rows >= columns ? &rows : &columns) /= 2;
    dio_run(w->team, search_tiles, &j, j.batch.kept * j.grid.tiles);
}

dioid_status dio_max_product(dioid_context *ctx, const product *p) {
    workspace w;
    TRY(dio_reserve_workspace(ctx, p, has_halves(p) ? sizeof(wide_tile) : 0, 0, &w));
    search(&w, p, true);
    return DIOID_OK;
}

/* The backward pass: grad_a[i][where[i][j]] += upstream[i][j]. The same loop over the transposes
 * gives grad_b. */

enum { TARGET, WINNERS, UPSTREAM };

typedef struct routing {
    const workspace *w;
    const kernels *kernels;
    int64_t entries; /* in a row of the upstream gradient */
    grid grid;
    batch batch;
} routing;

/* Rows of 16-bit floats are summed in `scratch`, so that they are rounded once. */
static void route_tile(const routing *r, grid_tile c, char *scratch) {
    static const operand widened = {.dtype = DIOID_F32, .size = sizeof(float)};
    const operand *o = r->batch.loops.operands;
    plane m[3] = {0};
    batch_item(&r->batch, c.kept, 0, m);
    const plane stored = corner(m[TARGET], c.row, 0, o[TARGET].size);
    const plane sums =
        dio_widened(r->kernels, &o[TARGET], scratch, stored, c.rows, c.columns, true);
    for (int64_t summed = 0; summed < r->batch.summed; summed++) {
        batch_item(&r->batch, c.kept, summed, m);
        const index_plane winners = {corner(m[WINNERS], c.row, 0, o[WINNERS].size),
                                     is_wide(&o[WINNERS])};
        dio_scatter_tile(is_half(o[TARGET].dtype) ? &widened : &o[TARGET], sums, 1, winners,
                         &o[UPSTREAM], corner(m[UPSTREAM], c.row, 0, o[UPSTREAM].size), c.rows,
                         r->entries);
    }
    if (sums.data != stored.data)
        unpack_block(r->kernels, &o[TARGET], stored, sums, c.rows, c.columns);
}

static void route_rows(const void *context, int worker, int64_t begin, int64_t end) {
    const routing *r = context;
    const bool widens = is_half(r->batch.loops.operands[TARGET].dtype);
    for (int64_t task = begin; task < end; task++) {
        grid_tile c = tile_of_task(&r->grid, task);
        const int64_t last = c.row + c.rows,
                      most = widens ? max64(PRODUCT_SCRATCH / c.columns, 1) : c.rows;
        for (; c.row < last; c.row += most) {
            c.rows = min64(most, last - c.row);
            route_tile(r, c, worker_scratch(r->w, worker));
        }
    }
}

static void route(const dioid_context *ctx, const workspace *w, bool accumulate,
                  const dioid_tensor *target, const dioid_tensor *winners,
                  const dioid_tensor *upstream) {
    if (!accumulate)
        dio_clear(ctx, target);
    routing r = {w, kernels_for(ctx, target->dtype), columns_of(upstream),
                 dio_grid(target, 32, columns_of(target))};
    dio_batch_begin(&r.batch, (const dioid_tensor *[]){target, winners, upstream, NULL});
    dio_run(w->team, route_rows, &r, r.batch.kept * r.grid.tiles);
}

dioid_status dio_max_product_backward(dioid_context *ctx, const product *p) {
    const int64_t rows = rows_of(p->out), columns = columns_of(p->out);
    const int64_t entries = p->where ? 0 : dio_matrix_count(p->out) * rows * columns;
    workspace w;
    const int64_t widened_row = saturating_mul(columns_of(p->a), sizeof(float));
    TRY(dio_reserve_workspace(ctx, p, has_halves(p) ? max64(sizeof(wide_tile), widened_row) : 0,
                              saturating_mul(entries, sizeof(int64_t)), &w));
    const dioid_tensor winners =
        p->where ? *p->where : dio_dense_matrices(p->out, w.shared, DIOID_I64, rows, columns);
    if (!p->where)
        search(&w, &(product){p->kernels, p->a, p->b, &winners, &winners, .smallest = p->smallest},
               false);

    if (p->grad_a)
        route(ctx, &w, p->accumulate, p->grad_a, &winners, p->out);
    if (p->grad_b) {
        const dioid_tensor turned[] = {dio_transposed(p->grad_b), dio_transposed(&winners),
                                       dio_transposed(p->out)};
        route(ctx, &w, p->accumulate, &turned[0], &turned[1], &turned[2]);
    }
    return DIOID_OK;
}
