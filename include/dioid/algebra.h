/* Operations on semiring elements: sums and products of pairs, products along an axis, the fused
 * dot, fills and conversion. semiring.h defines the elements, their sums and their zeros.
 *
 *   semiring       product                          one
 *   DIOID_REAL     a * b                            1
 *   DIOID_KBEST    the k best of all a[i] + b[j]    (0, -inf, ...)
 *   the others     a + b, component by component    all 0
 *
 * - `a` and `b` broadcast by NumPy's rules, apart from their components, which stay on axis 0.
 * - In k-best, `a`, `b` and `out` may each have a different k. Lists need not be sorted, but a
 *   product of unsorted lists, or of lists with a NaN or +inf, has to try all pairs. Ties go to the
 *   lowest `where`.
 * - The product of -inf and +inf is NaN.
 * - `where` is NULL or has the shape of `out`, and is -1 where the result is the semiring's zero.
 *
 * In a backward pass, `grad_a` and `grad_b` have the shapes of `a` and `b`, and are summed over the
 * axes along which `a` and `b` were broadcast. Either gradient may be NULL. `where` is what the
 * forward pass wrote, or NULL to find the winners again. Given `where`, `a` may be NULL if `grad_a`
 * is given, and `b` may be NULL if `grad_b` is given. The gradient is 0 where `grad_out` is 0.
 * Outside the real semiring, it is also 0 where the result is the semiring's zero. In cross-entropy
 * and KL, that rule holds for the components w and u separately.
 *
 * Flags: all but dioid_fill() and dioid_convert() take DIOID_ACCUMULATE. In a forward pass, the
 * flag needs `where` to be NULL. In a backward pass, it is a plain addition.
 */
#ifndef DIOID_ALGEBRA_H
#define DIOID_ALGEBRA_H

#include <dioid/semiring.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Describes a dense `out` for dioid_add() or dioid_mul(), with NULL data for the caller to fill in.
 * In k-best, `out` gets the larger of the operands' k. */
DIOID_API dioid_status dioid_mul_shape(dioid_context *ctx, dioid_semiring semiring,
                                       const dioid_tensor *a, const dioid_tensor *b,
                                       dioid_tensor *out);

/* The sum of each pair. `out` may be the same view as `a` or `b`. For max, min and k-best, `where`
 * receives the winner's position in the scores of `a` followed by those of `b`. */
DIOID_API dioid_status dioid_add(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                 const dioid_tensor *b, const dioid_tensor *out,
                                 const dioid_tensor *where, uint32_t flags);

DIOID_API dioid_status dioid_add_backward(dioid_context *ctx, dioid_semiring semiring,
                                          const dioid_tensor *a, const dioid_tensor *b,
                                          const dioid_tensor *where, const dioid_tensor *grad_out,
                                          const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                          uint32_t flags);

/* The product of each pair. `out` may be the same view as `a` or `b`. For k-best, `where` receives
 * the back-pointers, as (rank in `a`) * (the k of `b`) + rank in `b`. */
DIOID_API dioid_status dioid_mul(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                 const dioid_tensor *b, const dioid_tensor *out,
                                 const dioid_tensor *where, uint32_t flags);

DIOID_API dioid_status dioid_mul_backward(dioid_context *ctx, dioid_semiring semiring,
                                          const dioid_tensor *a, const dioid_tensor *b,
                                          const dioid_tensor *where, const dioid_tensor *grad_out,
                                          const dioid_tensor *grad_a, const dioid_tensor *grad_b,
                                          uint32_t flags);

/* Describes a dense `out` for dioid_dot(), as dioid_mul_shape() does for dioid_mul(). */
DIOID_API dioid_status dioid_dot_shape(dioid_context *ctx, dioid_semiring semiring,
                                       const dioid_tensor *a, const dioid_tensor *b, int32_t axis,
                                       dioid_tensor *out);

/* The sum of the products along `axis` of the broadcast shape. The products are never stored. For
 * max and min, `where` receives the winning position; for k-best,
 * (position * (the k of `a`) + rank in `a`) * (the k of `b`) + rank in `b`. */
DIOID_API dioid_status dioid_dot(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *a,
                                 const dioid_tensor *b, int32_t axis, const dioid_tensor *out,
                                 const dioid_tensor *where, uint32_t flags);

DIOID_API dioid_status dioid_dot_backward(dioid_context *ctx, dioid_semiring semiring,
                                          const dioid_tensor *a, const dioid_tensor *b,
                                          int32_t axis, const dioid_tensor *where,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_a,
                                          const dioid_tensor *grad_b, uint32_t flags);

/* The product along an axis, which is the semiring's one if the axis is empty. dioid_sum_shape()
 * describes `out`. K-best multiplies from the first position on. A real product overflows or
 * underflows only if its result does. */
DIOID_API dioid_status dioid_prod(dioid_context *ctx, dioid_semiring semiring,
                                  const dioid_tensor *x, int32_t axis, const dioid_tensor *out,
                                  uint32_t flags);

DIOID_API dioid_status dioid_prod_backward(dioid_context *ctx, dioid_semiring semiring,
                                           const dioid_tensor *x, int32_t axis,
                                           const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                           uint32_t flags);

typedef int32_t dioid_identity;
enum { DIOID_ZERO = 0, DIOID_ONE = 1 };

/* Writes the semiring's zero or one, in all components, where `mask` is true, and `x` elsewhere.
 * `out` has the shape of `x`, and may be the same view as `x`. `mask` holds bytes or floats, and
 * every value but 0 is true. The mask has no components, and broadcasts to the other axes. If
 * `mask` is NULL, all of `out` is filled, and `x` may be NULL too. */
DIOID_API dioid_status dioid_fill(dioid_context *ctx, dioid_semiring semiring, dioid_identity value,
                                  const dioid_tensor *x, const dioid_tensor *mask,
                                  const dioid_tensor *out, uint32_t flags);

/* `grad_x` may be the same view as `grad_out`. */
DIOID_API dioid_status dioid_fill_backward(dioid_context *ctx, dioid_semiring semiring,
                                           const dioid_tensor *mask, const dioid_tensor *grad_out,
                                           const dioid_tensor *grad_x, uint32_t flags);

/* Turns scores into elements. The components that `scores` lacks are taken from the semiring's one.
 * `scores` has the shape of `out`, with fewer components or without the axis of components. */
DIOID_API dioid_status dioid_convert(dioid_context *ctx, dioid_semiring semiring,
                                     const dioid_tensor *scores, const dioid_tensor *out,
                                     uint32_t flags);

DIOID_API dioid_status dioid_convert_backward(dioid_context *ctx, dioid_semiring semiring,
                                              const dioid_tensor *grad_out,
                                              const dioid_tensor *grad_scores, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
