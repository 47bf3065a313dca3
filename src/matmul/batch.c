#include "matmul/batch.h"

int64_t dio_matrix_count(const dioid_tensor *t) {
    int64_t count = 1;
    for (int i = 0; i < t->rank - 2; i++)
        count = saturating_mul(count, t->shape[i]);
    return count;
}

dioid_tensor dio_transposed(const dioid_tensor *t) {
    dioid_tensor turned = *t;
    for (int i = t->rank - 2, other = i + 1; i < t->rank; i++, other--) {
        turned.shape[i] = t->shape[other];
        turned.strides[i] = t->strides[other];
    }
    return turned;
}

dioid_tensor dio_dense_matrices(const dioid_tensor *like, void *data, int32_t dtype, int64_t rows,
                                int64_t columns) {
    dioid_tensor t = *like;
    t.data = data;
    t.dtype = dtype;
    t.shape[t.rank - 2] = rows;
    t.shape[t.rank - 1] = columns;
    int64_t stride = 1;
    for (int i = t.rank - 1; i >= 0; i--) {
        t.strides[i] = stride;
        stride = saturating_mul(stride, t.shape[i]);
    }
    return t;
}

void dio_batch_begin(batch *b, const dioid_tensor *const *tensors) {
    int rank = tensors[0]->rank;
    for (const dioid_tensor *const *t = tensors; *t; t++)
        rank = (int)max64(rank, (*t)->rank);
    dioid_tensor full = {.rank = rank};
    for (const dioid_tensor *const *t = tensors; *t; t++) {
        for (int i = 0, missing = rank - (*t)->rank; i < rank - 2; i++)
            full.shape[i] = max64(full.shape[i], i < missing ? 1 : (*t)->shape[i - missing]);
    }

    loop_nest *nest = &b->loops;
    loops_begin(nest);
    for (const dioid_tensor *const *each = tensors; *each; each++) {
        const dioid_tensor *t = *each;
        for (int i = 0, own = t->rank - rank; i < rank; i++, own++)
            full.strides[i] = own < 0 || t->shape[own] == 1 ? 0 : t->strides[own];
        full.data = t->data;
        full.dtype = t->dtype;
        full.shape[rank - 2] = rows_of(t);
        full.shape[rank - 1] = columns_of(t);
        const argument any = {.tensor = &full, .count = rows_of(t) && columns_of(t)};
        operand *o = dio_loops_add(nest, &any, rank - 2, rank - 1);
        if (columns_of(t) <= 1)
            o->second_step = 1;
    }
    dio_loops_simplify(nest); /* puts the summed axes outermost, as batch_item() needs */
    dio_loops_cut(nest, 1);
    b->kept = dio_matrix_count(tensors[0]);
    b->summed = nest->lines / b->kept;
}

grid dio_grid(const dioid_tensor *t, int64_t most_rows, int64_t most_columns) {
    grid g = {rows_of(t), columns_of(t), even_piece(rows_of(t), most_rows, 32),
              even_piece(columns_of(t), most_columns, 32)};
    g.across = ceil_div(g.columns, g.tile_columns);
    g.tiles = g.across * ceil_div(g.rows, g.tile_rows);
    return g;
}
