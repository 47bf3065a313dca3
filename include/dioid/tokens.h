/* From a language model's logits to tokens: their log-probabilities, sampling, and a step of beam
 * search. A line is the logits along `axis`, and a token is a position in it. No call writes
 * softmax or log-softmax out.
 *
 * As in dioid/logits.h, -inf masks a token, and entries of +inf share the whole weight. A finite
 * score far below the best has the weight 0 too, but a line of nothing else is an ordinary line.
 * A log-probability of -inf ignores its upstream gradient, and an upstream gradient of 0 gives 0.
 */
#ifndef DIOID_TOKENS_H
#define DIOID_TOKENS_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* With log p = log softmax(logits / temperature) and s = label_smoothing, each line gives
 *
 *     out = (1 - s) log p[index] + s mean(log p),    entropy = -sum(p log p).
 *
 * `indices`, `out` and `entropy` have the shape of `logits` without `axis`. `entropy` may be NULL.
 * `temperature` is from 1e-30 to 1e30, and s from 0 to 1.
 *
 * A line whose index is `ignore_index` gives 0 for both results and the gradient, whatever it
 * holds. Any other index outside the line is refused. A masked token gives -inf, and with s > 0 so
 * does any -inf in its line. One NaN makes its line NaN. A log-probability near 0 keeps its
 * relative accuracy. */
DIOID_API dioid_status dioid_token_log_prob(dioid_context *ctx, double temperature,
                                            double label_smoothing, const dioid_tensor *logits,
                                            int32_t axis, const dioid_tensor *indices,
                                            int64_t ignore_index, const dioid_tensor *out,
                                            const dioid_tensor *entropy, uint32_t flags);

/* Either of `grad_out` and `grad_entropy` may be NULL, which stands for zeros. To work in place,
 * `grad_logits` may be the same view as `logits`.
 *
 * Flags: DIOID_ACCUMULATE. */
DIOID_API dioid_status dioid_token_log_prob_backward(
    dioid_context *ctx, double temperature, double label_smoothing, const dioid_tensor *logits,
    int32_t axis, const dioid_tensor *indices, int64_t ignore_index, const dioid_tensor *grad_out,
    const dioid_tensor *grad_entropy, const dioid_tensor *grad_logits, uint32_t flags);

/* Draws a token from each line. `indices` and `log_prob` have the shape of `logits` without `axis`.
 * Each setting is NULL, which leaves its step out, or broadcasts to that shape. `top_k` holds
 * integers, and the other three floats of any type. Each step works on what the one before left:
 *
 *     temperature   0 to 1e30   divides the logits; 0 keeps the best token alone
 *     top_k         0 or more   keeps the best top_k tokens; 0 keeps all
 *     top_p         0 to 1      keeps the fewest best tokens that have this share of the mass, and
 *                               at least one
 *     min_p         0 to 1      keeps the tokens with at least min_p times the best one's
 * probability
 *
 * Ties rank as in dioid_topk(). `log_prob` may be NULL. It receives the token's log-probability
 * under the distribution that it was drawn from: after all four steps, and normalised again.
 *
 * A masked token is never drawn. A line that is empty or all -inf gives the index -1 and the
 * log-probability -inf, and one with a NaN gives -1 and NaN.
 *
 * A draw depends on the line's values and settings, on `seed`, and on the line's row-major position
 * in `indices`. Both results have the same bits on every ISA and with any strides, and 16-bit
 * logits draw as their float32 values do. float64 may draw differently from float32. */
DIOID_API dioid_status dioid_sample(dioid_context *ctx, const dioid_tensor *logits,
                                    const dioid_tensor *temperature, const dioid_tensor *top_k,
                                    const dioid_tensor *top_p, const dioid_tensor *min_p,
                                    int32_t axis, uint64_t seed, const dioid_tensor *indices,
                                    const dioid_tensor *log_prob, uint32_t flags);

/* The top-k of scores[beam] + log softmax(logits[beam])[token] over all beams and tokens. `logits`
 * is [..., beams, vocabulary], `scores` is [..., beams], and the three outputs are [..., k].
 *
 * The rules are those of dioid_topk(): the best comes first, NaN is largest, and places past the
 * last candidate hold -inf and the indices -1. Equal sums go to the lower beam, then to the larger
 * logit, and then to the lower token. A beam whose score is -inf is dead: whatever its logits hold,
 * its candidates are -inf, in the order of their tokens. Results have the same bits on every ISA.
 */
DIOID_API dioid_status dioid_beam_step(dioid_context *ctx, const dioid_tensor *logits,
                                       const dioid_tensor *scores, const dioid_tensor *out_scores,
                                       const dioid_tensor *beams, const dioid_tensor *tokens,
                                       uint32_t flags);

/* `beams` and `tokens` are the forward pass's; a place with -1 in either is skipped. Either of
 * `grad_logits` and `grad_scores` may be NULL.
 *
 * Flags: DIOID_ACCUMULATE. */
DIOID_API dioid_status dioid_beam_step_backward(
    dioid_context *ctx, const dioid_tensor *logits, const dioid_tensor *scores,
    const dioid_tensor *beams, const dioid_tensor *tokens, const dioid_tensor *grad_out,
    const dioid_tensor *grad_logits, const dioid_tensor *grad_scores, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
