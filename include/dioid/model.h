/* Distributions over chains, trees and paths, with one call for each whole dynamic program.
 *
 * A structure's score is the sum of the scores of its parts, and its probability is proportional to
 * the exponential of that sum. The parts are the tags and transitions of a chain, the spans of a
 * binary tree, or the arcs of a dependency tree or a path. A model holds the scores of a batch of B
 * items.
 *
 * DIOID_CHAIN
 *   scores[0]   emissions [B, T, C]
 *   scores[1]   transitions [C, C], [B, C, C] or [B, T - 1, C, C], as (previous, next)
 *   scores[2]   start scores [C] or [B, C]
 *   scores[3]   end scores [C] or [B, C]
 *   A length counts tokens, up to T. A structure is [T] tags.
 *
 * DIOID_BINARY_TREE
 *   scores[0]   spans [B, N, N] between fenceposts i < j, or [B, N, N, labels]
 *   A length counts words, up to N - 1. Spans of one word count, and so does the whole span.
 *   A structure is [2 N - 3, 2] spans (i, j), or [2 N - 3, 3] with labels; no rows if N is 1.
 *   A parent comes before its children, and the left child before the right one.
 *
 * DIOID_DEPENDENCY_TREE, in which the root has one child, and DIOID_DEPENDENCY_FOREST, any number
 *   scores[0]   arcs [B, N, N] as (dependent, head), where position 0 is the root
 *   A length counts words, up to N - 1. Trees are projective. A structure is [N] heads.
 *
 * DIOID_SPANNING_TREE and DIOID_SPANNING_FOREST: the same, but arcs may cross
 *
 * DIOID_SIBLING_TREE and DIOID_SIBLING_FOREST: projective, and of the second order
 *   scores[1]   siblings [B, N, N, N] as (dependent, head, sibling). The sibling is the next
 *               dependent of that head on the way to it, if there is one.
 *
 * DIOID_SEMI_MARKOV and DIOID_SEMI_MARKOV_BY_LENGTH: labelled segments that cover the tokens
 *   scores[0]   segments [B, T, T, C] as (first token, last token, label); or by length
 *               [B, T, K, C] as (first token, length - 1, label), for up to K tokens
 *   scores[1]   transitions [C, C] or [B, C, C], as (previous, next)
 *   A length counts tokens, up to T. A structure is [T, 3] segments (first, last, label), in order.
 *
 * DIOID_CTC
 *   scores[0]   frames [B, T, C]
 *   topology    targets: integers [B, L] or [L], each padded with -1 at its end, without `blank`
 *   A length counts frames, up to T. A structure is [T] classes, which give the target once
 *   repeats are merged and then blanks dropped. The other classes are padding.
 *
 * DIOID_LATTICE: the paths from a start state to a final state, in a graph without cycles
 *   scores[0]   arcs [B, A]
 *   scores[1]   start scores [S] or [B, S], with -inf where no path may start
 *   scores[2]   final scores, likewise
 *   topology    [A, 4] or [B, A, 4], from dioid_sort_arcs() without labels
 *   There are no lengths. A structure is [S, 2]: each state on the path, and the arc that leaves
 *   it, which is -1 for the last.
 *
 * DIOID_FRAME_GRAPH: the paths with an arc for each frame, which adds its score for the arc's label
 *   scores[0]   frames [B, T, C]
 *   scores[1]   arcs [A] or [B, A]
 *   scores[2]   start scores [S] or [B, S]
 *   scores[3]   final scores, likewise
 *   topology    [A, 4] or [B, A, 4], from dioid_sort_arcs() with labels
 *   A length counts frames, up to T. A structure is [T + 1, 3]: as in a lattice, and the arc's
 *   label. The labels that no arc has are padding.
 *
 * - An entry of the scores that no structure can use, such as one past an item's length, is
 *   padding. It may hold anything, and its marginal is 0. But an arc, a state or a frame's label is
 *   not padding just for lying on no path. Structures are padded with -1. A chain or tree of length
 *   0 has one structure, with the score 0.
 * - A score of -inf forbids a part. An item with no structure left has the log partition -inf, -1
 *   for its structures, and 0 for all other results.
 * - An item with a NaN or +inf among its scores has -1 for its structures, and NaN for all other
 *   results. But its log partition is +inf if no score is NaN or -inf. In a graph with a score of
 *   +inf, it may be either.
 * - In dioid_model_best() alone, a score of +inf forces its part. Only the structures with all the
 *   forced parts are ranked, by their other parts, and their scores are +inf. If no structure has
 *   them all, the item is treated as one with a NaN. Of several forced tags of a token, heads of a
 *   word or labels of a span or a frame, a structure needs only one. A transition that all steps
 *   share is forced at every step. On a sibling, on the arc of a graph, and in a semi-Markov chain,
 *   +inf counts as NaN.
 * - A constant of any size changes no probability if every structure has it equally often: on all
 *   tags of a token or labels of a frame, all of a linear chain's transitions, all arcs into a
 *   word or from a single root, a word's own span, all spans, or all segments that cover a token.
 * - Any other large score leaves the rest their say too: a bonus, or finite masks that contradict
 *   each other. Its item is computed again with exact sums, which is far slower. If the
 *   memory for that is refused, the outputs may be partly written, unlike after any other error.
 * - In all queries but dioid_model_best() and dioid_model_score(), a sum of scores may become
 *   infinite once it reaches two thirds of the largest finite number.
 *
 * An argument that is "like the scores" is an array of `score_count` descriptors, each with one of
 * the shapes that the table above allows at its position. A descriptor with the dtype 0 is absent:
 * an absent input is all zeros, and an absent output is not computed. The model's own scores may be
 * absent too, except for scores[0] and a graph's start scores. An output without the axis B or
 * T - 1 receives the sum along that axis.
 *
 * Flags: functions with outputs like the scores take DIOID_ACCUMULATE, which applies to those
 * outputs. Any other flag is named at its function.
 */
#ifndef DIOID_MODEL_H
#define DIOID_MODEL_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dioid_structure;
enum {
    DIOID_CHAIN = 0,
    DIOID_BINARY_TREE = 1,
    DIOID_DEPENDENCY_TREE = 2,
    DIOID_DEPENDENCY_FOREST = 3,
    DIOID_CTC = 4,
    DIOID_LATTICE = 5,
    DIOID_FRAME_GRAPH = 6,
    DIOID_SPANNING_TREE = 7,
    DIOID_SPANNING_FOREST = 8,
    DIOID_SIBLING_TREE = 9,
    DIOID_SIBLING_FOREST = 10,
    DIOID_SEMI_MARKOV = 11,
    DIOID_SEMI_MARKOV_BY_LENGTH = 12
};

typedef struct dioid_model {
    uint32_t size; /* sizeof(dioid_model) */
    dioid_structure kind;
    const dioid_tensor *scores;
    int64_t score_count;          /* up to 4; later scores are absent */
    const dioid_tensor *lengths;  /* integers [B], or NULL if all items have the full length */
    const dioid_tensor *topology; /* NULL for chains and trees */
    int64_t blank;                /* the class of CTC's blank */
} dioid_model;

/* Analyses a graph, or one for each item, into the topology that a model takes. That serves any
 * number of queries, under any scores.
 *
 * `sources`, `targets` and `labels` are integers [A] or [B, A]. The states are 0 to `states` - 1,
 * in any order. An arc from -1 to -1 is padding. If `labels` is NULL, a cycle is refused with a
 * state that lies on it. A graph has fewer than 2^26 arcs, and as few states.
 *
 * `topology` is int32 [A, 4] or [B, A, 4]. A row has an arc's source, target, label or 0, and index
 * along A. The rows are in the order of their targets: ascending with labels, and otherwise
 * topological. Rows of -1 follow for the padding. */
DIOID_API dioid_status dioid_sort_arcs(dioid_context *ctx, int64_t states,
                                       const dioid_tensor *sources, const dioid_tensor *targets,
                                       const dioid_tensor *labels, const dioid_tensor *topology,
                                       uint32_t flags);

/* `out` is [B]: the log of the sum of exp(score) over all structures. */
DIOID_API dioid_status dioid_model_log_partition(dioid_context *ctx, const dioid_model *model,
                                                 const dioid_tensor *out, uint32_t flags);

/* The probability of each part, times the item's weight: the log partition's backward pass.
 * `weights` is [B], or NULL for ones. `marginals` is like the scores. `log_partition` may be NULL.
 */
DIOID_API dioid_status dioid_model_marginals(dioid_context *ctx, const dioid_model *model,
                                             const dioid_tensor *weights,
                                             const dioid_tensor *marginals,
                                             const dioid_tensor *log_partition, uint32_t flags);

/* `out` is [B]: the log partition of `q`, which is like the scores, minus the model's log
 * partition. The two cancel without loss of digits. The result is -inf where q has no structure. If
 * q is the scores with some parts forbidden, this is the log-likelihood of a partial annotation.
 * Its gradient at q is the marginals of q, and its gradient at the scores is minus the model's
 * marginals. */
DIOID_API dioid_status dioid_model_log_ratio(dioid_context *ctx, const dioid_model *model,
                                             const dioid_tensor *q, const dioid_tensor *out,
                                             uint32_t flags);

/* The mean and variance [B] of a quantity that adds up over the parts. `quantity` is like the
 * scores, and does not count where a part has probability 0. Either output may be NULL. */
DIOID_API dioid_status dioid_model_moments(dioid_context *ctx, const dioid_model *model,
                                           const dioid_tensor *quantity, const dioid_tensor *mean,
                                           const dioid_tensor *variance, uint32_t flags);

/* The covariance of `quantity`, as in dioid_model_moments(), with each part's presence, times the
 * item's weight. `out` is like the scores. It is the product of the marginals' Jacobian with
 * `quantity`, so it is the backward pass of the marginals and of the mean. Where the weight or all
 * of the quantity is 0, so is the result, whatever the scores are. */
DIOID_API dioid_status dioid_model_covariance(dioid_context *ctx, const dioid_model *model,
                                              const dioid_tensor *quantity,
                                              const dioid_tensor *weights, const dioid_tensor *out,
                                              uint32_t flags);

/* These three write the entropy, the cross-entropy or the KL divergence to `out` [B], in nats. `q`
 * is like the scores, and gives the second distribution over the same structures. */
DIOID_API dioid_status dioid_model_entropy(dioid_context *ctx, const dioid_model *model,
                                           const dioid_tensor *out, uint32_t flags);

DIOID_API dioid_status dioid_model_cross_entropy(dioid_context *ctx, const dioid_model *model,
                                                 const dioid_tensor *q, const dioid_tensor *out,
                                                 uint32_t flags);

DIOID_API dioid_status dioid_model_kl_divergence(dioid_context *ctx, const dioid_model *model,
                                                 const dioid_tensor *q, const dioid_tensor *out,
                                                 uint32_t flags);

/* The gradients are like the scores, and in a function that writes two gradients, either may be
 * NULL. An infinite result has the gradient 0. */
DIOID_API dioid_status dioid_model_entropy_backward(dioid_context *ctx, const dioid_model *model,
                                                    const dioid_tensor *grad_out,
                                                    const dioid_tensor *grad_scores,
                                                    uint32_t flags);

DIOID_API dioid_status dioid_model_cross_entropy_backward(
    dioid_context *ctx, const dioid_model *model, const dioid_tensor *q,
    const dioid_tensor *grad_out, const dioid_tensor *grad_scores, const dioid_tensor *grad_q,
    uint32_t flags);

DIOID_API dioid_status dioid_model_kl_divergence_backward(
    dioid_context *ctx, const dioid_model *model, const dioid_tensor *q,
    const dioid_tensor *grad_out, const dioid_tensor *grad_scores, const dioid_tensor *grad_q,
    uint32_t flags);

/* In the functions below, `structures` is integers [B, k, ...] for k structures of each item, with
 * `scores` [B, k]. For one structure, both may lack the axis k. */

/* The k best distinct structures, best first. Ties fall the same way on every ISA. `counts` is
 * integers [B], and says how many of the k exist; the places left over have the score -inf. Any of
 * the three outputs may be NULL, but not both `scores` and `structures`. */
DIOID_API dioid_status dioid_model_best(dioid_context *ctx, const dioid_model *model,
                                        const dioid_tensor *scores, const dioid_tensor *structures,
                                        const dioid_tensor *counts, uint32_t flags);

/* Independent draws. Each draw depends on the seed and on its index along B and k. */
DIOID_API dioid_status dioid_model_sample(dioid_context *ctx, const dioid_model *model,
                                          uint64_t seed, const dioid_tensor *structures,
                                          uint32_t flags);

/* The sum of the scores of the given parts, which have to lie within the item but need not form a
 * tree. A -1 anywhere but in the padding means "no structure", whose score is -inf. So does a path
 * that does not follow its graph or its target, and so do segments with a gap between them.
 *
 * Flags: DIOID_COMPLETE. */
DIOID_API dioid_status dioid_model_score(dioid_context *ctx, const dioid_model *model,
                                         const dioid_tensor *structures, const dioid_tensor *scores,
                                         uint32_t flags);

/* Sums each structure's weight into the entries of `out` for that structure's parts. NULL `weights`
 * stands for ones. `out` is like the scores. This is the backward pass of dioid_model_best()
 * too. */
DIOID_API dioid_status dioid_model_score_backward(dioid_context *ctx, const dioid_model *model,
                                                  const dioid_tensor *structures,
                                                  const dioid_tensor *weights,
                                                  const dioid_tensor *out, uint32_t flags);

/* The score minus the log partition, to `out` [B] or [B, k]. The two cancel without loss of digits,
 * and the result is at most 0 if the parts form a structure. The result is -inf if the score is
 * -inf, or if the item has no structure.
 *
 * Flags: DIOID_COMPLETE. */
DIOID_API dioid_status dioid_model_log_probability(dioid_context *ctx, const dioid_model *model,
                                                   const dioid_tensor *structures,
                                                   const dioid_tensor *out, uint32_t flags);

/* `weights` is the upstream gradient, or NULL for ones, and `grad_scores` is like the scores. A
 * result of -inf has the gradient 0. `log_probability` is NULL, or receives the forward pass's
 * result, so that a training step needs this call alone.
 *
 * Flags: DIOID_COMPLETE. */
DIOID_API dioid_status dioid_model_log_probability_backward(
    dioid_context *ctx, const dioid_model *model, const dioid_tensor *structures,
    const dioid_tensor *weights, const dioid_tensor *grad_scores,
    const dioid_tensor *log_probability, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
