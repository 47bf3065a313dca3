/* The k best values along an axis, and the k best of several sorted lists.
 *
 * Results are sorted, best first, and have the same bits on every ISA. -0 ties with +0, and every
 * NaN is larger than +inf. k is the length of the output along the axis. It may be 0 or exceed the
 * number of entries: the places left over hold -inf (+inf with DIOID_SMALLEST) and the index -1.
 */
#ifndef DIOID_TOPK_H
#define DIOID_TOPK_H

#include <dioid/tensor.h>

/* The most places that top-k or a k-best sum can fill along the axis. The input may be longer than
 * that. */
#define DIOID_MAX_K (1 << 29)

#ifdef __cplusplus
extern "C" {
#endif

/* `values` has the shape of `x` with k along `axis`. `indices` has the same shape, or is NULL. Ties
 * go to the lower index.
 *
 * Flags: DIOID_SMALLEST. */
DIOID_API dioid_status dioid_topk(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                  const dioid_tensor *values, const dioid_tensor *indices,
                                  uint32_t flags);

/* Sends each entry of `grad_values` to its index in `grad_x`, and 0 to the rest. An index of -1 is
 * skipped.
 *
 * Flags: DIOID_ACCUMULATE. */
DIOID_API dioid_status dioid_topk_backward(dioid_context *ctx, int32_t axis,
                                           const dioid_tensor *indices,
                                           const dioid_tensor *grad_values,
                                           const dioid_tensor *grad_x, uint32_t flags);

/* Merges the lists that are stacked along `list_axis` of `values`. Each list runs along `axis`,
 * best first; a list whose first k values are out of order is refused. Ties go to the earlier list,
 * so merging the top-k of consecutive shards gives the top-k of the whole.
 *
 * `ids` has the shape of `values`. A list ends at its first id of -1, whatever values follow, so
 * pad shorter lists with the id -1. `out_values` has the shape of `values` without `list_axis` and
 * with k along `axis`. `out_ids` and `where` have the shape of `out_values`. `out_ids` has the
 * dtype of `ids`. `where` receives each value's origin, as list * (length of the lists) + rank in
 * that list. `ids`, `out_ids` and `where` may be NULL, but `out_ids` needs `ids`.
 *
 * Flags: DIOID_SMALLEST, for ascending lists. */
DIOID_API dioid_status dioid_topk_merge(dioid_context *ctx, const dioid_tensor *values,
                                        const dioid_tensor *ids, int32_t list_axis, int32_t axis,
                                        const dioid_tensor *out_values, const dioid_tensor *out_ids,
                                        const dioid_tensor *where, uint32_t flags);

/* Sends each entry of `grad_out` to the place in `grad_values` that `where` names, and 0 to the
 * rest. -1 is skipped. `grad_values` has the shape of the merge's `values`, and `list_axis` and
 * `axis` are its axes.
 *
 * Flags: DIOID_ACCUMULATE. */
DIOID_API dioid_status dioid_topk_merge_backward(dioid_context *ctx, int32_t list_axis,
                                                 int32_t axis, const dioid_tensor *where,
                                                 const dioid_tensor *grad_out,
                                                 const dioid_tensor *grad_values, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
