/* Batches of matrices: the last two axes of tensors whose other axes broadcast. */
#pragma once

#include "loop/loop_nest.h"
#include "runtime/sizes.h"

static inline int64_t rows_of(const dioid_tensor *t) { return t->shape[t->rank - 2]; }
static inline int64_t columns_of(const dioid_tensor *t) { return t->shape[t->rank - 1]; }

/* Saturates. */
int64_t dio_matrix_count(const dioid_tensor *t);

dioid_tensor dio_transposed(const dioid_tensor *t);

/* Dense matrices of another size, one for each of `like`'s. */
dioid_tensor dio_dense_matrices(const dioid_tensor *like, void *data, int32_t dtype, int64_t rows,
                                int64_t columns);

/* The first operand is the one that is written. Where it is broadcast, several matrices of the
 * others add up to one of its own, so an item is a pair of a `kept` and a `summed` number. */
typedef struct batch {
    int64_t kept, summed;
    loop_nest loops; /* an operand's step is between rows, and its second step between columns */
} batch;

/* The list ends with NULL, and no axis of the batch is empty. */
void dio_batch_begin(batch *b, const dioid_tensor *const *tensors);

/* Sets matrices[i] to the item's matrix of operand i, with a line for each row. */
static inline void batch_item(const batch *b, int64_t kept, int64_t summed, plane *matrices) {
    const loop_nest *p = &b->loops;
    tile_origin at;
    dio_loops_locate(p, summed * b->kept + kept, &at);
    for (int i = 0; i < p->count; i++) {
        const operand *o = &p->operands[i];
        matrices[i] = (plane){plane_at(p, o, &at).data, o->step, o->second_step};
    }
}

/* The part of a matrix from an element on. */
static inline plane corner(plane p, int64_t row, int64_t column, int size) {
    p.data = (char *)p.data + (row * p.line_stride + column * p.step) * size;
    return p;
}

/* Tasks, each of which is one tile of one of the kept matrices. */
typedef struct grid {
    int64_t rows, columns, tile_rows, tile_columns;
    int64_t across, tiles; /* of one matrix */
} grid;

/* Even tiles of at most that size, which is a multiple of 32 or the whole side. */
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
