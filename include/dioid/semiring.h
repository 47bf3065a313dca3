/* Sums along an axis in nine semirings.
 *
 * With p = softmax(w) and q = softmax(u) along the axis, and E[t] the sum of p * t:
 *
 *   semiring             element      sum                                           zero
 *   DIOID_REAL           x            sum of x                                      0
 *   DIOID_LOG            w            logsumexp w                                   -inf
 *   DIOID_MAX            w            max w                                         -inf
 *   DIOID_MIN            w            min w                                         +inf
 *   DIOID_KBEST          k scores     the best k of all, best first                 all -inf
 *   DIOID_ENTROPY        (w, h)       logsumexp w, E[h - log p]                     (-inf, 0)
 *   DIOID_CROSS_ENTROPY  (w, u, h)    logsumexp w and u, E[h - log q]               (-inf, -inf, 0)
 *   DIOID_KL             (w, u, h)    logsumexp w and u, E[h + log p - log q]       (-inf, -inf, 0)
 *   DIOID_VARIANCE       (w, m, v)    logsumexp w, M = E[m], E[v + (m - M)^2]       (-inf, 0, 0)
 *
 * The last five semirings keep their components on axis 0 of every argument, with any stride, and
 * `axis` counts only the other axes.
 *
 * - An empty sum is the semiring's zero, from the last column.
 * - A term with p = 0 adds nothing to E, even if its h, m or v is NaN or infinite.
 * - A weight below the smallest normal number may count as 0, depending on the layout.
 * - Where several w are +inf, they share the weight equally.
 * - A NaN among the w or u gives NaN. In max, min and k-best a NaN wins.
 * - Ties go to the first position.
 */
#ifndef DIOID_SEMIRING_H
#define DIOID_SEMIRING_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dioid_semiring;
enum {
    DIOID_REAL = 0,
    DIOID_LOG = 1,
    DIOID_MAX = 2,
    DIOID_MIN = 3,
    DIOID_KBEST = 4,
    DIOID_ENTROPY = 5,
    DIOID_CROSS_ENTROPY = 6,
    DIOID_KL = 7,
    DIOID_VARIANCE = 8
};

/* "real", "log", "max", "min", "kbest", "entropy", "cross_entropy", "kl" or "variance". NULL for an
 * unknown semiring. */
DIOID_API const char *dioid_semiring_name(dioid_semiring semiring);

/* Describes a dense output for dioid_sum(), with NULL data for the caller to fill in. With
 * DIOID_LOG the description fits the reductions of logits.h too. */
DIOID_API dioid_status dioid_sum_shape(dioid_context *ctx, dioid_semiring semiring,
                                       const dioid_tensor *x, int32_t axis, dioid_tensor *out);

/* `out` has the shape of `x` without `axis`. In k-best the k of `out` may differ from the k of `x`,
 * and the lists of `x` need not be sorted.
 *
 * `where` is NULL or, for max, min and k-best, has the shape of `out`. It receives the winning
 * position along the axis; in k-best, position * (the k of `x`) + rank in that list. It is -1 where
 * the result is the semiring's zero.
 *
 * Flags: DIOID_ACCUMULATE, if `where` is NULL. */
DIOID_API dioid_status dioid_sum(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                                 int32_t axis, const dioid_tensor *out, const dioid_tensor *where,
                                 uint32_t flags);

/* `grad_out` has the shape of `out`, and `grad_x` that of `x`. `where` is what dioid_sum() wrote,
 * or NULL to find the winners again. `x` may be NULL if `where` is given, and in the real semiring.
 *
 * Whatever `x` holds, the gradient is 0 at terms with p = 0 and where `grad_out` is 0. Outside the
 * real semiring, it is also 0 where the result is the semiring's zero. In max, min and k-best, the
 * winner takes the whole gradient.
 *
 * Flags: DIOID_ACCUMULATE, as a plain addition. */
DIOID_API dioid_status dioid_sum_backward(dioid_context *ctx, dioid_semiring semiring,
                                          const dioid_tensor *x, int32_t axis,
                                          const dioid_tensor *where, const dioid_tensor *grad_out,
                                          const dioid_tensor *grad_x, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
