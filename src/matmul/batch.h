/* Batches of matrices: the last two axes of tensors whose other axes broadcast. */
#pragma once

#include "loop/loop_nest.h"
#include "runtime/sizes.h"

static inline int64_t rows_of(const dioid_tensor *t) { return t->shape[t->rank - 2]; }
static inline int64_t columns_of(const dioid_tensor *t) { return t->shape[t->rank - 1]; }

/* The number of matrices in `t`, or INT64_MAX if that overflows. */
int64_t dio_matrix_count(const dioid_tensor *t);

dioid_tensor dio_transposed(const dioid_tensor *t);

/* A view of dense `rows` x `columns` matrices at `data`, with the batch axes of `like`. */
dioid_tensor dio_dense_matrices(const dioid_tensor *like, void *data, int32_t dtype, int64_t rows,
                                int64_t columns);

/* The first operand is the one that is written. Where it is broadcast, several products add up
 * to one of its matrices. So an item of the batch has two numbers: `kept` says which matrix is
 * written, and `summed` which of that matrix's products is meant. The fields count them. */
typedef struct batch {
    int64_t kept, summed;
    loop_nest loops; /* an operand's step is between rows, and its second step between columns */
} batch;

/* `tensors` ends with NULL. No axis of the batch may be empty. */
void dio_batch_begin(batch *b, const dioid_tensor *const *tensors);

/* Sets matrices[i] to the item's matrix of operand i, with a line for each row. */
static inline void batch_item(const batch *b, int64_t kept, int64_t summed, plane *matrices) {
    const loop_nest *nest = &b->loops;
    tile_origin at;
    dio_loops_locate(nest, summed * b->kept + kept, &at);
    for (int i = 0; i < nest->count; i++) {
        const operand *o = &nest->operands[i];
        matrices[i] = (plane){plane_at(nest, o, &at).data, o->step, o->second_step};
    }
}

/* The part of the matrix `p` that starts at (row, column), for elements of `size` bytes. */
static inline plane corner(plane p, int64_t row, int64_t column, int size) {
    p.data = (char *)p.data + (row * p.line_stride + column * p.step) * size;
    return p;
}

/* How the written matrices are cut into tiles. A task is one tile of one matrix. */
typedef struct grid {
    int64_t rows, columns, tile_rows, tile_columns;
    int64_t across, tiles; /* tiles across one matrix, and in all of it */
} grid;

/* Cuts the matrices of `t` evenly into tiles of at most `most_rows` x `most_columns`. Each limit
 * has to be a multiple of 32, or cover the whole side. */
grid dio_grid(const dioid_tensor *t, int64_t most_rows, int64_t most_columns);

typedef struct grid_tile {
    int64_t kept, row, column, rows, columns;
} grid_tile;

static inline grid_tile tile_of_task(const grid *g, int64_t task) {
    if (g->tiles == 1) /* tiny matrices would notice the divisions */
        return (grid_tile){task, 0, 0, g->rows, g->columns};
    const int64_t tile_index = task % g->tiles, row = tile_index / g->across * g->tile_rows,
                  column = tile_index % g->across * g->tile_columns;
    return (grid_tile){task / g->tiles, row, column, min64(g->tile_rows, g->rows - row),
                       min64(g->tile_columns, g->columns - column)};
}
