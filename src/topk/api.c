/* Top-k, the merge of sorted lists, and their backward passes. */
#include "runtime/sizes.h"
#include "tensor/overlap.h"
#include "topk/gradient.h"
#include "topk/merge.h"
#include "topk/select.h"

/* Checks that `chosen` has the shape of `source` without the axis `dropped`, except for any
 * length along `k_axis`. */
static dioid_status check_chosen(dioid_context *ctx, argument *chosen, const argument *source,
                                 int dropped, int k_axis) {
    TRY(dio_check_floats(ctx, chosen, source));
    return dio_check_shape(ctx, chosen, source, dropped, k_axis);
}

static dioid_status check_indices_like(dioid_context *ctx, argument *indices, const argument *like,
                                       int64_t limit) {
    TRY(dio_check_indices(ctx, indices, limit));
    return dio_check_shape(ctx, indices, like, NO_AXIS, NO_AXIS);
}

dioid_status dioid_topk(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                        const dioid_tensor *values, const dioid_tensor *indices, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_SMALLEST);
    argument input = {"x", x}, outputs[] = {{"values", values}, {"indices", indices}};
    int along;
    TRY(dio_check_floats(ctx, &input, NULL));
    TRY(dio_check_axis(ctx, &input, 0, "axis", axis, &along));
    TRY(check_chosen(ctx, &outputs[0], &input, NO_AXIS, along));
    if (indices)
        TRY(check_indices_like(ctx, &outputs[1], &outputs[0], size_along(x, along)));
    TRY(dio_check_overlap(ctx, outputs, 2, &input, 1, false));
    if (outputs[0].count == 0)
        return DIOID_OK;

    selection job;
    selection_begin(&job, kernels_for(ctx, x->dtype), size_along(x, along), 1,
                    size_along(values, along));
    job.smallest = flags & DIOID_SMALLEST;
    job.x = dio_loops_add(&job.loops, &input, along, NO_AXIS);
    job.values = dio_loops_add(&job.loops, &outputs[0], along, NO_AXIS);
    job.indices = dio_loops_add(&job.loops, &outputs[1], along, NO_AXIS);
    return dio_select(ctx, &job);
}

dioid_status dioid_topk_backward(dioid_context *ctx, int32_t axis, const dioid_tensor *indices,
                                 const dioid_tensor *grad_values, const dioid_tensor *grad_x,
                                 uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument inputs[] = {{"grad_values", grad_values}, {"indices", indices}};
    argument output = {"grad_x", grad_x};
    int along;
    TRY(dio_check_floats(ctx, &output, NULL));
    TRY(dio_check_axis(ctx, &output, 0, "axis", axis, &along));
    TRY(check_chosen(ctx, &inputs[0], &output, NO_AXIS, along));
    TRY(check_indices_like(ctx, &inputs[1], &inputs[0], 0));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    const scatter job = {&output, along, NO_AXIS, &inputs[1], &inputs[0], along};
    return dio_scatter(ctx, &job, flags & DIOID_ACCUMULATE);
}

typedef struct merge_axes {
    int list, along;
    int k; /* the axis `along`, as numbered in a tensor without the axis `list` */
} merge_axes;

/* Checks the `stacked` lists and the `merged` list, or their gradients, and sets `axes`. */
static dioid_status check_merge(dioid_context *ctx, argument *stacked, argument *merged,
                                int32_t list_axis, int32_t axis, merge_axes *axes) {
    TRY(dio_check_floats(ctx, stacked, NULL));
    TRY(dio_check_axis(ctx, stacked, 0, "list_axis", list_axis, &axes->list));
    TRY(dio_check_axis(ctx, stacked, 0, "axis", axis, &axes->along));
    if (axes->list == axes->along)
        return REFUSE(ctx, DIOID_ERROR_AXIS, "list_axis %d and axis %d are the same axis of %s",
                      list_axis, axis, stacked->name);
    axes->k = axes->along - (axes->list < axes->along);
    return check_chosen(ctx, merged, stacked, axes->list, axes->k);
}

dioid_status dioid_topk_merge(dioid_context *ctx, const dioid_tensor *values,
                              const dioid_tensor *ids, int32_t list_axis, int32_t axis,
                              const dioid_tensor *out_values, const dioid_tensor *out_ids,
                              const dioid_tensor *where, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_SMALLEST);
    argument inputs[] = {{"values", values}, {"ids", ids}};
    argument outputs[] = {{"out_values", out_values}, {"out_ids", out_ids}, {"where", where}};
    merge_axes axes;
    TRY(check_merge(ctx, &inputs[0], &outputs[0], list_axis, axis, &axes));
    const int64_t lists = values->shape[axes.list], length = values->shape[axes.along];
    if (ids)
        TRY(check_indices_like(ctx, &inputs[1], &inputs[0], 0));
    if (out_ids && !ids)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "out_ids is given, but ids is NULL");
    if (out_ids) {
        TRY(check_indices_like(ctx, &outputs[1], &outputs[0], 0));
        TRY(dio_check_same_dtype(ctx, &outputs[1], &inputs[1]));
    }
    if (where)
        TRY(check_indices_like(ctx, &outputs[2], &outputs[0], saturating_mul(lists, length)));
    TRY(dio_check_overlap(ctx, outputs, 3, inputs, 2, false));
    if (outputs[0].count == 0)
        return DIOID_OK;

    merge job;
    job.kernels = kernels_for(ctx, values->dtype);
    job.lists = lists;
    job.length = length;
    job.k = out_values->shape[axes.k];
    job.smallest = flags & DIOID_SMALLEST;
    loops_begin(&job.loops);
    job.values = dio_loops_add(&job.loops, &inputs[0], axes.along, axes.list);
    job.ids = dio_loops_add(&job.loops, &inputs[1], axes.along, axes.list);
    job.out_values = dio_loops_add(&job.loops, &outputs[0], axes.k, NO_AXIS);
    job.out_ids = dio_loops_add(&job.loops, &outputs[1], axes.k, NO_AXIS);
    job.where = dio_loops_add(&job.loops, &outputs[2], axes.k, NO_AXIS);
    return dio_merge(ctx, &job);
}

dioid_status dioid_topk_merge_backward(dioid_context *ctx, int32_t list_axis, int32_t axis,
                                       const dioid_tensor *where, const dioid_tensor *grad_out,
                                       const dioid_tensor *grad_values, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument inputs[] = {{"grad_out", grad_out}, {"where", where}};
    argument output = {"grad_values", grad_values};
    merge_axes axes;
    TRY(check_merge(ctx, &output, &inputs[0], list_axis, axis, &axes));
    TRY(check_indices_like(ctx, &inputs[1], &inputs[0], 0));
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 2, false));
    const scatter job = {&output, axes.list, axes.along, &inputs[1], &inputs[0], axes.k};
    return dio_scatter(ctx, &job, flags & DIOID_ACCUMULATE);
}
