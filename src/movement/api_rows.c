/* Gathers and scatters among the rows of several matrices. Each is the other's backward pass. */
#include "loop/indices.h"
#include "movement/rows.h"
#include "tensor/overlap.h"

#include <inttypes.h>

static dioid_status check_matrices(dioid_context *ctx, tensor_array matrices,
                                   const argument *dense) {
    const int64_t width = dense->tensor->shape[1];
    for (const dioid_tensor *m = matrices.tensors; m < matrices.tensors + matrices.count; m++) {
        if (m->rank != 2 || m->shape[1] != width)
            return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s[%td] has shape %s, not [n, %" PRId64 "]",
                          matrices.name, m - matrices.tensors,
                          dio_list_text(m->shape, m->rank).text, width);
    }
    return DIOID_OK;
}

static dioid_status check_pairs(dioid_context *ctx, const routing *r, const char *name) {
    const index_plane pairs = r->pairs;
    for (int64_t i = 0; i < (pairs.at.line_stride ? r->pair_count : r->pair_count > 0); i++) {
        const int64_t matrix = index_at(pairs, i, 0), row = index_at(pairs, i, 1);
        const bool exists = (uint64_t)matrix < (uint64_t)r->count;
        if (exists ? (uint64_t)row < (uint64_t)r->matrices[matrix].shape[0] : (matrix & row) == -1)
            continue;
        return REFUSE(ctx, DIOID_ERROR_INDEX,
                      "pair %" PRId64 " is (%" PRId64 ", %" PRId64 "), but %s%s has %" PRId64 " %s",
                      i, matrix, row, exists ? "that one of " : "", name,
                      exists ? r->matrices[matrix].shape[0] : r->count,
                      exists ? "rows" : "matrices");
    }
    return DIOID_OK;
}

static dioid_status check_routing(dioid_context *ctx, argument dense, const dioid_tensor *offsets,
                                  const dioid_tensor *pairs, tensor_array matrices, bool scatters,
                                  routing *r) {
    argument all[] = {dense, {"pairs", pairs}, {"offsets", offsets}};
    TRY(dio_check_elements(ctx, &all[0], NULL));
    TRY(dio_check_index_table(ctx, &all[1], 2));
    if (offsets)
        TRY(dio_check_offsets(ctx, &all[2], pairs->shape[0]));
    const dioid_tensor *t = dense.tensor;
    const int64_t rows = offsets ? all[2].count - 1 : pairs->shape[0];
    if (t->rank != 2 || t->shape[0] != rows)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "%s has shape %s, but %s describe %" PRId64 " rows",
                      dense.name, dio_list_text(t->shape, t->rank).text,
                      offsets ? "the offsets" : "the pairs", rows);
    TRY(dio_check_array(ctx, matrices, scatters, &all[0], all, scatters ? 3 : 1));
    if (matrices.count > 0)
        TRY(check_matrices(ctx, matrices, &all[0]));
    if (!scatters)
        TRY(dio_check_overlap(ctx, all, 1, all + 1, 2, false));
    *r = (routing){t,
                   matrices.tensors,
                   matrices.count,
                   offsets ? index_table(offsets) : (index_plane){.wide = false},
                   index_table(pairs),
                   pairs->shape[0]};
    return check_pairs(ctx, r, matrices.name);
}

dioid_status dioid_gather_rows(dioid_context *ctx, double alpha, const dioid_tensor *sources,
                               int64_t count, const dioid_tensor *offsets,
                               const dioid_tensor *pairs, const dioid_tensor *fill,
                               const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    const bool accumulate = flags & DIOID_ACCUMULATE;
    const argument output = {"out", out};
    routing r;
    TRY(check_routing(ctx, output, offsets, pairs, (tensor_array){"sources", sources, count}, false,
                      &r));
    TRY(dio_check_transfer(ctx, &output, accumulate || offsets, alpha, &r.how));
    if (offsets && fill)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "fill cannot be combined with offsets");
    TRY(dio_check_value(ctx, (argument){"fill", fill}, &output, &r.fill));
    r.clears = r.how.adds && !accumulate;
    dio_gather_rows(ctx, &r);
    return DIOID_OK;
}

/* With `sums`, the targets are cleared and then added to, as in a backward pass that does not
 * accumulate. */
static dioid_status scatter(dioid_context *ctx, double alpha, argument x,
                            const dioid_tensor *offsets, const dioid_tensor *pairs,
                            tensor_array targets, uint32_t flags, bool sums) {
    routing r;
    TRY(check_routing(ctx, x, offsets, pairs, targets, true, &r));
    TRY(dio_check_transfer(ctx, &x, sums || flags & DIOID_ACCUMULATE, alpha, &r.how));
    for (int64_t i = 0; sums && i < targets.count; i++)
        dio_clear(ctx, &targets.tensors[i]);
    dio_scatter_rows(ctx, &r);
    return DIOID_OK;
}

dioid_status dioid_gather_rows_backward(dioid_context *ctx, double alpha,
                                        const dioid_tensor *offsets, const dioid_tensor *pairs,
                                        const dioid_tensor *grad_out,
                                        const dioid_tensor *grad_sources, int64_t count,
                                        uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    return scatter(ctx, alpha, (argument){"grad_out", grad_out}, offsets, pairs,
                   (tensor_array){"grad_sources", grad_sources, count}, flags,
                   !(flags & DIOID_ACCUMULATE));
}

dioid_status dioid_scatter_rows(dioid_context *ctx, double alpha, const dioid_tensor *x,
                                const dioid_tensor *offsets, const dioid_tensor *pairs,
                                const dioid_tensor *targets, int64_t count, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    return scatter(ctx, alpha, (argument){"x", x}, offsets, pairs,
                   (tensor_array){"targets", targets, count}, flags, false);
}

dioid_status dioid_scatter_rows_backward(dioid_context *ctx, double alpha,
                                         const dioid_tensor *offsets, const dioid_tensor *pairs,
                                         const dioid_tensor *grad_targets, int64_t count,
                                         const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE | DIOID_OVERWROTE);
    const bool accumulate = flags & DIOID_ACCUMULATE;
    const argument output = {"grad_x", grad_x};
    routing r;
    TRY(check_routing(ctx, output, offsets, pairs,
                      (tensor_array){"grad_targets", grad_targets, count}, false, &r));
    TRY(dio_check_transfer(ctx, &output, accumulate || offsets || alpha != 1, alpha, &r.how));
    if (flags & DIOID_OVERWROTE)
        TRY(dio_keep_last_pairs(ctx, &r));
    r.clears = r.how.adds && !accumulate;
    dio_gather_rows(ctx, &r);
    return DIOID_OK;
}
