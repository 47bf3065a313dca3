#include "loop/indices.h"

#include "loop/loop_nest.h"
#include "loop/move.h"

#include <inttypes.h>

dioid_status dio_check_index_range(dioid_context *ctx, const argument *indices, int64_t low,
                                   int64_t limit) {
    if (!indices->tensor || indices->count == 0)
        return DIOID_OK;
    const dioid_tensor distinct = dio_without_repeats(indices->tensor);
    loop_nest nest;
    loops_begin(&nest);
    dio_loops_add(&nest, &(argument){.tensor = &distinct, .count = 1}, NO_AXIS, NO_AXIS);
    dio_loops_simplify(&nest);
    dio_loops_choose_axis(&nest, 8);
    dio_loops_cut(&nest, nest.shape[nest.tile_axis]);
    const index_kernels *k = kernels_for_size(ctx, nest.operands[0].size)->indexed;
    for (int64_t number = 0; number < nest.tiles; number++) {
        tile_origin at;
        dio_loops_locate(&nest, number, &at);
        const index_plane run = index_plane_at(&nest, nest.operands, &at);
        if (k->are_within((series){run.at.data, run.at.line_stride}, at.lines, low, limit - 1))
            continue;
        int64_t line = 0;
        while (index_at(run, line, 0) >= low && index_at(run, line, 0) < limit)
            line++;
        return REFUSE(ctx, DIOID_ERROR_INDEX,
                      "%s holds %" PRId64 ", which is not from %" PRId64 " to %" PRId64,
                      indices->name, index_at(run, line, 0), low, limit - 1);
    }
    return DIOID_OK;
}

dioid_status dio_check_index_table(dioid_context *ctx, argument *a, int64_t width) {
    TRY(dio_check_indices(ctx, a, 0));
    const dioid_tensor *t = a->tensor;
    if (width ? t->rank == 2 && t->shape[1] == width : t->rank == 1)
        return DIOID_OK;
    const list_text shape = dio_list_text(t->shape, t->rank);
    if (width == 0)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, not [n]", a->name, shape.text);
    return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, not [n, %" PRId64 "]", a->name,
                  shape.text, width);
}

dioid_status dio_check_offsets(dioid_context *ctx, argument *offsets, int64_t pairs) {
    TRY(dio_check_index_table(ctx, offsets, 0));
    if (offsets->count == 0)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "offsets is empty, but needs one more than the rows");
    const index_plane table = index_table(offsets->tensor);
    const int64_t first = index_at(table, 0, 0), last = index_at(table, offsets->count - 1, 0);
    if (first != 0 || last != pairs)
        return REFUSE(ctx, DIOID_ERROR_INDEX,
                      "offsets go from %" PRId64 " to %" PRId64 ", not from 0 to %" PRId64, first,
                      last, pairs);
    for (int64_t i = 1, count = table.at.line_stride ? offsets->count : 0; i < count; i++) {
        if (index_at(table, i, 0) < index_at(table, i - 1, 0))
            return REFUSE(ctx, DIOID_ERROR_ORDER,
                          "offsets fall from %" PRId64 " to %" PRId64 " at position %" PRId64,
                          index_at(table, i - 1, 0), index_at(table, i, 0), i);
    }
    return DIOID_OK;
}
