/* Functions of unnormalised log-probabilities along an axis. Logarithms are natural. A line is the
 * entries along the axis, at one position of the other axes.
 *
 * Mask an entry with -inf or a score far below the best: its weight is 0, as is a gradient through
 * that weight. For a line that is empty or all -inf, logsumexp and log-softmax are -inf, and
 * softmax, the entropies and all gradients are 0. In cross-entropy and KL, that rule looks at the
 * line of p_logits. Entries of +inf share the whole weight. Otherwise one NaN makes its line NaN,
 * but an upstream gradient of 0 always gives 0.
 *
 * A reduction's `out` and `grad_out` have the input's shape without `axis`. To work in place, an
 * output with the input's shape may be the same view as one of the inputs.
 *
 * Flags, for all: DIOID_ACCUMULATE. It accumulates by logaddexp in dioid_logsumexp() and by plain
 * addition elsewhere.
 */
#ifndef DIOID_LOGITS_H
#define DIOID_LOGITS_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

DIOID_API dioid_status dioid_logsumexp(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                       const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_logsumexp_backward(dioid_context *ctx, const dioid_tensor *x,
                                                int32_t axis, const dioid_tensor *grad_out,
                                                const dioid_tensor *grad_x, uint32_t flags);

/* All tensors have one shape. The backward pass takes the forward pass's output, not its input. */
DIOID_API dioid_status dioid_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                     const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_softmax_backward(dioid_context *ctx, const dioid_tensor *out,
                                              int32_t axis, const dioid_tensor *grad_out,
                                              const dioid_tensor *grad_x, uint32_t flags);

/* The arguments are those of softmax. The backward pass ignores `grad_out` where `out` is -inf. */
DIOID_API dioid_status dioid_log_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                         const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_log_softmax_backward(dioid_context *ctx, const dioid_tensor *out,
                                                  int32_t axis, const dioid_tensor *grad_out,
                                                  const dioid_tensor *grad_x, uint32_t flags);

/* The sum of -p log p, for p = softmax(x). */
DIOID_API dioid_status dioid_entropy(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                     const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_entropy_backward(dioid_context *ctx, const dioid_tensor *x,
                                              int32_t axis, const dioid_tensor *grad_out,
                                              const dioid_tensor *grad_x, uint32_t flags);

/* The sum of -p log q, for p = softmax(p_logits) and q = softmax(q_logits), which have one shape.
 * Where q_logits is -inf and p is not 0 the result is +inf; `grad_p` is then infinite, not NaN.
 * Either of `grad_p` and `grad_q` may be NULL. */
DIOID_API dioid_status dioid_cross_entropy(dioid_context *ctx, const dioid_tensor *p_logits,
                                           const dioid_tensor *q_logits, int32_t axis,
                                           const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_cross_entropy_backward(dioid_context *ctx,
                                                    const dioid_tensor *p_logits,
                                                    const dioid_tensor *q_logits, int32_t axis,
                                                    const dioid_tensor *grad_out,
                                                    const dioid_tensor *grad_p,
                                                    const dioid_tensor *grad_q, uint32_t flags);

/* The sum of p (log p - log q). The arguments and the rule for -inf are those of cross-entropy. */
DIOID_API dioid_status dioid_kl_divergence(dioid_context *ctx, const dioid_tensor *p_logits,
                                           const dioid_tensor *q_logits, int32_t axis,
                                           const dioid_tensor *out, uint32_t flags);
DIOID_API dioid_status dioid_kl_divergence_backward(dioid_context *ctx,
                                                    const dioid_tensor *p_logits,
                                                    const dioid_tensor *q_logits, int32_t axis,
                                                    const dioid_tensor *grad_out,
                                                    const dioid_tensor *grad_p,
                                                    const dioid_tensor *grad_q, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
