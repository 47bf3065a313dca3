/* Sums over ranges of an axis, in the real, log, max and min semirings.
 *
 * `ranges` has the shape [m, 2], and holds half-open ranges (begin, end), which may overlap and
 * come in any order. A range with begin = end is empty even if it lies outside the axis, so
 * (-1, -1) is empty. To use an array of m + 1 offsets as ranges, view it with the strides (1, 1).
 * Each sum follows the rules of semiring.h.
 *
 * Flags: DIOID_ACCUMULATE, as for dioid_sum() and its backward pass.
 */
#ifndef DIOID_SEGMENT_H
#define DIOID_SEGMENT_H

#include <dioid/semiring.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `out` has the shape of `x`, with m along the axis. For max and min, `where` is NULL or receives
 * each winner's position along the whole axis. dioid_gather_backward() can take those positions as
 * its indices, to compute the gradient. */
DIOID_API dioid_status dioid_segment_sum(dioid_context *ctx, dioid_semiring semiring,
                                         const dioid_tensor *x, int32_t axis,
                                         const dioid_tensor *ranges, const dioid_tensor *out,
                                         const dioid_tensor *where, uint32_t flags);

/* `x` may be NULL in the real semiring. */
DIOID_API dioid_status dioid_segment_sum_backward(dioid_context *ctx, dioid_semiring semiring,
                                                  const dioid_tensor *x, int32_t axis,
                                                  const dioid_tensor *ranges,
                                                  const dioid_tensor *grad_out,
                                                  const dioid_tensor *grad_x, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
