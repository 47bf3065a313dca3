/* Gathers and scatters along an axis. Each is the other's backward pass. */
#include "loop/indices.h"
#include "movement/gather.h"
#include "tensor/describe.h"
#include "tensor/overlap.h"

enum { INDEXING_FLAGS = DIOID_ACCUMULATE | DIOID_FROM_END };

/* Sets `shape` to that of the gathered tensor, and `view` to the indices broadcast to it. */
static dioid_status broadcast_indices(dioid_context *ctx, const argument *table, int axis,
                                      const argument *indices, dioid_tensor *view, extents *shape) {
    const dioid_tensor t = with_an_axis(table->tensor), own = with_an_axis(indices->tensor);
    bool fits = own.rank == 1 || own.rank == t.rank;
    *view = own;
    view->rank = shape->rank = t.rank;
    for (int i = 0; fits && i < t.rank; i++) {
        if (own.rank == 1) {
            view->shape[i] = i == axis ? own.shape[0] : 1;
            view->strides[i] = own.strides[0];
        }
        shape->sizes[i] = i == axis ? view->shape[i] : t.shape[i];
        fits = view->shape[i] == shape->sizes[i] || view->shape[i] == 1;
    }
    if (!fits)
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "indices has shape %s, which does not suit axis %d of %s with shape %s",
                      dio_list_text(own.shape, own.rank).text, axis, table->name,
                      dio_list_text(t.shape, t.rank).text);
    *view = dio_stretched(view, shape);
    return DIOID_OK;
}

static dioid_status check_indexing(dioid_context *ctx, argument *table, int32_t axis,
                                   argument *indices, argument *dense, uint32_t flags,
                                   indexing *args) {
    extents shape;
    TRY(dio_check_elements(ctx, table, NULL));
    TRY(dio_check_axis(ctx, table, 0, "axis", axis, &args->axis));
    TRY(dio_check_indices(ctx, indices, 0));
    TRY(broadcast_indices(ctx, table, args->axis, indices, &args->indices, &shape));
    args->table = with_an_axis(table->tensor);
    args->fill = 0;
    TRY(dio_check_elements(ctx, dense, table));
    args->dense = with_an_axis(dense->tensor);
    TRY(dio_check_extents(ctx, &(argument){dense->name, &args->dense}, &shape));
    const int64_t length = args->table.shape[args->axis];
    args->wrap = flags & DIOID_FROM_END ? length : 0;
    return dio_check_index_range(ctx, indices, flags & DIOID_FROM_END ? -length : -1, length);
}

dioid_status dioid_gather_shape(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                const dioid_tensor *indices, dioid_tensor *out) {
    ctx = dio_enter(ctx, __func__);
    argument table = {"x", x}, positions = {"indices", indices};
    int along;
    dioid_tensor view;
    extents shape;
    TRY(dio_check_descriptor(ctx, &table));
    TRY(dio_check_descriptor(ctx, &positions));
    TRY(dio_check_axis(ctx, &table, 0, "axis", axis, &along));
    TRY(broadcast_indices(ctx, &table, along, &positions, &view, &shape));
    return dio_dense_view(ctx, NULL, x->dtype, &shape, out);
}

dioid_status dioid_gather(dioid_context *ctx, double alpha, const dioid_tensor *x, int32_t axis,
                          const dioid_tensor *indices, const dioid_tensor *fill,
                          const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, INDEXING_FLAGS);
    argument inputs[] = {{"x", x}, {"indices", indices}}, output = {"out", out};
    indexing args;
    TRY(check_indexing(ctx, &inputs[0], axis, &inputs[1], &output, flags, &args));
    TRY(dio_check_transfer(ctx, &inputs[0], flags & DIOID_ACCUMULATE, alpha, &args.how));
    TRY(dio_check_value(ctx, (argument){"fill", fill}, &inputs[0], &args.fill));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    dio_gather_along(ctx, &args);
    return DIOID_OK;
}

/* With `sums`, `out` is cleared and then added to, as in a backward pass that does not
 * accumulate. */
static dioid_status scatter(dioid_context *ctx, double alpha, argument x, int32_t axis,
                            const dioid_tensor *indices, argument out, uint32_t flags, bool sums) {
    argument inputs[] = {x, {"indices", indices}};
    indexing args;
    TRY(check_indexing(ctx, &out, axis, &inputs[1], &inputs[0], flags, &args));
    TRY(dio_check_transfer(ctx, &out, sums || flags & DIOID_ACCUMULATE, alpha, &args.how));
    TRY(dio_check_overlap(ctx, &out, 1, inputs, 2, false));
    if (sums)
        dio_clear(ctx, out.tensor);
    dio_scatter_along(ctx, &args);
    return DIOID_OK;
}

dioid_status dioid_gather_backward(dioid_context *ctx, double alpha, int32_t axis,
                                   const dioid_tensor *indices, const dioid_tensor *grad_out,
                                   const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, INDEXING_FLAGS);
    return scatter(ctx, alpha, (argument){"grad_out", grad_out}, axis, indices,
                   (argument){"grad_x", grad_x}, flags, !(flags & DIOID_ACCUMULATE));
}

dioid_status dioid_scatter(dioid_context *ctx, double alpha, const dioid_tensor *x, int32_t axis,
                           const dioid_tensor *indices, const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, INDEXING_FLAGS);
    return scatter(ctx, alpha, (argument){"x", x}, axis, indices, (argument){"out", out}, flags,
                   false);
}

dioid_status dioid_scatter_backward(dioid_context *ctx, double alpha, int32_t axis,
                                    const dioid_tensor *indices, const dioid_tensor *grad_out,
                                    const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, INDEXING_FLAGS | DIOID_OVERWROTE);
    const bool accumulate = flags & DIOID_ACCUMULATE;
    argument inputs[] = {{"grad_out", grad_out}, {"indices", indices}}, output = {"grad_x", grad_x};
    indexing args;
    TRY(check_indexing(ctx, &inputs[0], axis, &inputs[1], &output, flags, &args));
    TRY(dio_check_transfer(ctx, &output, accumulate || alpha != 1, alpha, &args.how));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    if (flags & DIOID_OVERWROTE)
        TRY(dio_keep_last(ctx, &args));
    if (args.how.adds && !accumulate)
        dio_clear(ctx, grad_x);
    dio_gather_along(ctx, &args);
    return DIOID_OK;
}
