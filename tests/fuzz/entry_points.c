/* Every function that takes tensors, with the tensors that it expects.
 *
 * A word stands for an argument. Before the colon, > makes it an output, ? lets it be NULL, * makes
 * it an array of `count`, and a letter says what it holds:
 *
 *   f floats    s sorted floats    e elements of any type    u a mask    i indices below n
 *   o offsets up to m    p pairs    r ranges    l lengths    z structures    S a model's scores
 *   t fractions from 0 to 1    a arcs' ends below 4    y a topology, which comes with S
 *   g floats of one type, to which a 16-bit call adds with a rounding for each term
 *   w the words of a packed mask, which also stand for u under DIOID_PACKED_MASK
 *
 * After the colon comes its shape:
 *
 *   n m k b 1 ... 4   lengths; j is n + 1, v is drawn for each tensor, and w is n times the count
 *   P Q             the axes before and after `axis`
 *   c               the semiring's components, if any
 *   A B             two shapes that broadcast to PnQ; C and D do so to P
 *   I               the indices of a gather, m or PmQ
 *   Z               k structures of each item
 */
#include "any_call.h"

static const dioid_tensor *argument(const any_call *a, int i) {
    return a->arguments[i] < 0 ? NULL : &a->views[a->arguments[i]];
}

#define T(i) argument(a, i)
#define MODEL                                                                                      \
    (&(dioid_model){sizeof(dioid_model), a->kind, T(0), a->count,                                  \
                    a->kind == DIOID_LATTICE ? NULL : T(1), T(TOPOLOGY_ARGUMENT)})
#define COUNTED (a->choice ? &a->number : NULL)
#define RING a->semiring
#define AXIS a->axis
#define FLAGS a->flags

enum {
    NONE,
    ADDS = DIOID_ACCUMULATE,
    INDEXED = ADDS | DIOID_FROM_END,
    COPIED = DIOID_OVERWROTE,
    SCANNED = ADDS | DIOID_EXCLUSIVE | DIOID_REVERSE,
    PACKED = DIOID_PACKED_MASK,
    WHOLE = DIOID_COMPLETE
};

// clang-format off
#define ENTRY_POINTS(X) \
    X(tensor_dense, NONE, "e:PnQ", T(0) ? T(0)->data : NULL, (int32_t)a->small[0], (int32_t)a->small[1] % 4, a->small, &a->described) \
    X(tensor_slice, NONE, "e:PnQ", T(0), AXIS, a->small[0], a->small[1], a->small[2], &a->described) \
    X(tensor_transpose, NONE, "e:PnQ", T(0), AXIS, a->choice, &a->described) \
    X(tensor_broadcast, NONE, "e:1", T(0), a->choice + 2, a->small, &a->described) \
    \
    X(sum_shape, NONE, "f:cPnQ", RING, T(0), AXIS, &a->described) \
    X(sum, ADDS, "f:cPnQ >f:cPQ ?>i:cPQ", RING, T(0), AXIS, T(1), T(2), FLAGS) \
    X(sum_backward, ADDS, "?f:cPnQ ?i:cPQ f:cPQ >f:cPnQ", RING, T(0), AXIS, T(1), T(2), T(3), FLAGS) \
    X(prod, ADDS, "f:cPnQ >f:cPQ", RING, T(0), AXIS, T(1), FLAGS) \
    X(prod_backward, ADDS, "f:cPnQ f:cPQ >f:cPnQ", RING, T(0), AXIS, T(1), T(2), FLAGS) \
    X(mul_shape, NONE, "f:cA f:cB", RING, T(0), T(1), &a->described) \
    X(add, ADDS, "f:cA f:cB >f:cPnQ ?>i:cPnQ", RING, T(0), T(1), T(2), T(3), FLAGS) \
    X(mul, ADDS, "f:cA f:cB >f:cPnQ ?>i:cPnQ", RING, T(0), T(1), T(2), T(3), FLAGS) \
    X(add_backward, ADDS, "?f:cA ?f:cB ?i:cPnQ f:cPnQ ?>f:cA ?>f:cB", RING, T(0), T(1), T(2), T(3), T(4), T(5), FLAGS) \
    X(mul_backward, ADDS, "?f:cA ?f:cB ?i:cPnQ f:cPnQ ?>f:cA ?>f:cB", RING, T(0), T(1), T(2), T(3), T(4), T(5), FLAGS) \
    X(dot_shape, NONE, "f:cA f:cB", RING, T(0), T(1), AXIS, &a->described) \
    X(dot, ADDS, "f:cA f:cB >f:cPQ ?>i:cPQ", RING, T(0), T(1), AXIS, T(2), T(3), FLAGS) \
    X(dot_backward, ADDS, "?f:cA ?f:cB ?i:cPQ f:cPQ ?>f:cA ?>f:cB", RING, T(0), T(1), AXIS, T(2), T(3), T(4), T(5), FLAGS) \
    X(fill, NONE, "?f:cPnQ ?u:A >f:cPnQ", RING, a->choice, T(0), T(1), T(2), FLAGS) \
    X(fill_backward, ADDS, "?u:A f:cPnQ >f:cPnQ", RING, T(0), T(1), T(2), FLAGS) \
    X(convert, NONE, "f:PnQ >f:cPnQ", RING, T(0), T(1), FLAGS) \
    X(convert_backward, ADDS, "f:cPnQ >f:PnQ", RING, T(0), T(1), FLAGS) \
    \
    X(matmul_shape, NONE, "f:cCmn f:cDnb", RING, T(0), T(1), &a->described) \
    X(matmul, ADDS, "f:cCmn f:cDnb >f:cPmb ?>i:cPmb", RING, T(0), T(1), T(2), T(3), FLAGS) \
    X(matmul_backward, ADDS, "?f:cCmn ?f:cDnb ?i:cPmb f:cPmb ?>f:cCmn ?>f:cDnb", RING, T(0), T(1), T(2), T(3), T(4), T(5), FLAGS) \
    X(gemm, NONE, "f:Cmn f:Dnb >f:Pmb", a->alpha, T(0), T(1), a->beta, T(2), FLAGS) \
    \
    X(logsumexp, ADDS, "f:PnQ >f:PQ", T(0), AXIS, T(1), FLAGS) \
    X(logsumexp_backward, ADDS, "f:PnQ f:PQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(softmax, ADDS, "f:PnQ >f:PnQ", T(0), AXIS, T(1), FLAGS) \
    X(softmax_backward, ADDS, "f:PnQ f:PnQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(log_softmax, ADDS, "f:PnQ >f:PnQ", T(0), AXIS, T(1), FLAGS) \
    X(log_softmax_backward, ADDS, "f:PnQ f:PnQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(entropy, ADDS, "f:PnQ >f:PQ", T(0), AXIS, T(1), FLAGS) \
    X(entropy_backward, ADDS, "f:PnQ f:PQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(cross_entropy, ADDS, "f:PnQ f:PnQ >f:PQ", T(0), T(1), AXIS, T(2), FLAGS) \
    X(kl_divergence, ADDS, "f:PnQ f:PnQ >f:PQ", T(0), T(1), AXIS, T(2), FLAGS) \
    X(cross_entropy_backward, ADDS, "f:PnQ f:PnQ f:PQ ?>f:PnQ ?>f:PnQ", T(0), T(1), AXIS, T(2), T(3), T(4), FLAGS) \
    X(kl_divergence_backward, ADDS, "f:PnQ f:PnQ f:PQ ?>f:PnQ ?>f:PnQ", T(0), T(1), AXIS, T(2), T(3), T(4), FLAGS) \
    \
    X(scan, SCANNED, "f:PnQ >f:PnQ", RING, T(0), AXIS, T(1), FLAGS) \
    X(scan_backward, SCANNED, "?f:PnQ f:PnQ >f:PnQ", RING, T(0), AXIS, T(1), T(2), FLAGS) \
    X(sparsemax, ADDS, "f:PnQ >f:PnQ", T(0), AXIS, T(1), FLAGS) \
    X(sparsemax_backward, ADDS, "f:PnQ f:PnQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(entmax15, ADDS, "f:PnQ >f:PnQ", T(0), AXIS, T(1), FLAGS) \
    X(entmax15_backward, ADDS, "f:PnQ f:PnQ >f:PnQ", T(0), AXIS, T(1), T(2), FLAGS) \
    \
    X(topk, DIOID_SMALLEST, "f:PnQ >f:PmQ ?>i:PmQ", T(0), AXIS, T(1), T(2), FLAGS) \
    X(topk_backward, ADDS, "i:PmQ f:PmQ >g:PnQ", AXIS, T(0), T(1), T(2), FLAGS) \
    X(topk_merge, DIOID_SMALLEST, "s:PnQb ?i:PnQb >f:PmQ ?>i:PmQ ?>i:PmQ", T(0), T(1), -1, AXIS - (AXIS < 0), T(2), T(3), T(4), FLAGS) \
    X(topk_merge_backward, ADDS, "i:PmQ f:PmQ >g:PnQb", -1, AXIS - (AXIS < 0), T(0), T(1), T(2), FLAGS) \
    \
    X(token_log_prob, NONE, "f:PnQ i:PQ >f:PQ ?>f:PQ", a->alpha, a->choice ? 0 : a->beta, T(0), AXIS, T(1), -1, T(2), T(3), FLAGS) \
    X(token_log_prob_backward, ADDS, "f:PnQ i:PQ ?f:PQ ?f:PQ >f:PnQ", 1 + a->alpha, a->choice ? 0 : a->beta, T(0), AXIS, T(1), -1, T(2), T(3), T(4), FLAGS) \
    X(sample, NONE, "f:PnQ ?t:PQ ?l:PQ ?t:Q ?t: >i:PQ ?>f:PQ", T(0), T(1), T(2), T(3), T(4), AXIS, (uint64_t)a->small[0], T(5), T(6), FLAGS) \
    X(beam_step, NONE, "f:PQbn f:PQb >f:PQk >i:PQk >i:PQk", T(0), T(1), T(2), T(3), T(4), FLAGS) \
    X(beam_step_backward, ADDS, "f:PQbn f:PQb z:PQk i:PQk f:PQk ?>f:PQbn ?>f:PQb", T(0), T(1), T(2), T(3), T(4), T(5), T(6), FLAGS) \
    \
    X(operator_shape, NONE, "f:A ?f:B", a->choice ? a->binary : a->unary, T(0), T(1), &a->described) \
    X(unary, ADDS, "f:PnQ >f:PnQ", a->unary, T(0), T(1), FLAGS) \
    X(unary_backward, ADDS, "f:PnQ f:PnQ >f:PnQ", a->unary, T(0), T(1), T(2), FLAGS) \
    X(binary, ADDS, "f:A f:B >f:PnQ", a->binary, T(0), T(1), T(2), FLAGS) \
    X(binary_backward, ADDS, "f:A f:B f:PnQ ?>f:A ?>f:B", a->binary, T(0), T(1), T(2), T(3), T(4), FLAGS) \
    X(compare, ADDS, "f:A f:B >u:PnQ", a->comparison, T(0), T(1), T(2), FLAGS) \
    \
    X(mask_count, NONE, "u:PnQ", T(0), COUNTED, FLAGS) \
    X(mask_pack, NONE, "u:PnQ >w:QmP", T(0), T(1), COUNTED, FLAGS) \
    X(mask_positions, NONE, "u:PnQ >i:QnP", T(0), T(1), COUNTED, FLAGS) \
    X(masked_select, PACKED, "e:PnQ u:A >e:QnP", T(0), T(1), T(2), COUNTED, FLAGS) \
    X(masked_select_backward, ADDS | PACKED, "u:A e:QnP >e:PnQ", T(0), T(1), T(2), FLAGS) \
    X(masked_scatter, PACKED, "e:PnQ u:A e:QmP >e:PnQ", T(0), T(1), T(2), T(3), FLAGS) \
    X(masked_scatter_backward, ADDS | PACKED, "u:A e:PnQ ?>e:PnQ ?>e:QjP", T(0), T(1), T(2), T(3), FLAGS) \
    X(masked_fill, PACKED, "e:PnQ u:A ?e: >e:PnQ", T(0), T(1), T(2), T(3), FLAGS) \
    X(masked_fill_backward, ADDS | PACKED, "u:A e:PnQ >e:PnQ", T(0), T(1), T(2), FLAGS) \
    \
    X(gather_shape, NONE, "e:PnQ i:I", T(0), AXIS, T(1), &a->described) \
    X(gather, INDEXED, "e:PnQ i:I ?e: >e:PmQ", a->alpha, T(0), AXIS, T(1), T(2), T(3), FLAGS) \
    X(gather_backward, INDEXED, "i:I g:PmQ >g:PnQ", a->alpha, AXIS, T(0), T(1), T(2), FLAGS) \
    X(scatter, INDEXED, "e:PmQ i:I >e:PnQ", a->alpha, T(0), AXIS, T(1), T(2), FLAGS) \
    X(scatter_backward, INDEXED | COPIED, "i:I e:PnQ >e:PmQ", a->alpha, AXIS, T(0), T(1), T(2), FLAGS) \
    X(gather_rows, ADDS, "*e:nb ?o:m p:m2 ?e: >e:mb", a->alpha, T(0), a->count, T(1), T(2), T(3), T(4), FLAGS) \
    X(gather_rows_backward, ADDS, "?o:m p:m2 g:mb *>g:nb", a->alpha, T(0), T(1), T(2), T(3), a->count, FLAGS) \
    X(scatter_rows, ADDS, "e:mb ?o:m p:m2 *>e:nb", a->alpha, T(0), T(1), T(2), T(3), a->count, FLAGS) \
    X(scatter_rows_backward, ADDS | COPIED, "?o:m p:m2 *e:nb >e:mb", a->alpha, T(0), T(1), T(2), a->count, T(3), FLAGS) \
    X(segment_sum, ADDS, "f:PnQ r:m2 >f:PmQ ?>i:PmQ", RING, T(0), AXIS, T(1), T(2), T(3), FLAGS) \
    X(segment_sum_backward, ADDS, "?f:PnQ r:m2 f:PmQ >f:PnQ", RING, T(0), AXIS, T(1), T(2), T(3), FLAGS) \
    \
    X(join_shape, NONE, "*e:PvQ", T(0), a->count, T(0) ? T(0)->rank % 9 + a->choice : 1, AXIS, &a->described) \
    X(concatenate, ADDS, "*e:PnQ >e:PwQ", T(0), a->count, AXIS, T(1), FLAGS) \
    X(split, ADDS, "e:PwQ *>e:PnQ", T(0), AXIS, T(1), a->count, FLAGS) \
    X(stack_padded, ADDS, "*e:PnQv ?*u:1 ?e: >e:PwQ3 ?>u:PwQ3", T(0), T(1), a->count, AXIS - (AXIS < 0), T(2), T(3), T(4), FLAGS) \
    X(unstack_padded, ADDS, "e:PwQ3 *>e:PnQv", T(0), AXIS - (AXIS < 0), T(1), a->count, FLAGS) \
    \
    X(plan_split, NONE, "o:m p:m2 ?>i:nm2", T(0), T(1), T(2), COUNTED, FLAGS) \
    X(plan_split_for_backward, NONE, "o:m p:m2 ?>i:nm2", T(0), T(1), T(2), COUNTED, FLAGS) \
    X(plan_split_repeats, NONE, "p:m2 ?>i:nm2", T(0), T(1), COUNTED, FLAGS) \
    X(plan_to_indices, NONE, "p:m2 ?>i:m", T(0), T(1), COUNTED, FLAGS) \
    X(plan_contiguous_runs, NONE, "i:m ?>i:n3", T(0), T(1), COUNTED, FLAGS) \
    X(plan_make_contiguous, NONE, "i:m ?>i:bm", T(0), T(1), COUNTED, FLAGS) \
    X(plan_distinct, NONE, "i:mQ ?i:Q ?>i:jQ", T(0), T(1), T(2), COUNTED, FLAGS) \
    \
    X(sort_arcs, NONE, "a:bk a:bk ?a:bk >y:bk4", 4 + a->small[0] % 9, T(0), T(1), T(2), T(3), FLAGS) \
    X(model_log_partition, NONE, "S: ?l:b >f:b", MODEL, T(2), FLAGS) \
    X(model_marginals, ADDS, "S: ?l:b ?f:b >S: ?>f:b", MODEL, T(2), T(3), T(4), FLAGS) \
    X(model_moments, NONE, "S: ?l:b S: ?>f:b ?>f:b", MODEL, T(2), T(3), T(4), FLAGS) \
    X(model_covariance, ADDS, "S: ?l:b S: ?f:b >S:", MODEL, T(2), T(3), T(4), FLAGS) \
    X(model_entropy, NONE, "S: ?l:b >f:b", MODEL, T(2), FLAGS) \
    X(model_cross_entropy, NONE, "S: ?l:b S: >f:b", MODEL, T(2), T(3), FLAGS) \
    X(model_kl_divergence, NONE, "S: ?l:b S: >f:b", MODEL, T(2), T(3), FLAGS) \
    X(model_entropy_backward, ADDS, "S: ?l:b f:b >S:", MODEL, T(2), T(3), FLAGS) \
    X(model_cross_entropy_backward, ADDS, "S: ?l:b S: f:b ?>S: ?>S:", MODEL, T(2), T(3), T(4), T(5), FLAGS) \
    X(model_kl_divergence_backward, ADDS, "S: ?l:b S: f:b ?>S: ?>S:", MODEL, T(2), T(3), T(4), T(5), FLAGS) \
    X(model_best, NONE, "S: ?l:b ?>f:bk ?>z:Z ?>i:b", MODEL, T(2), T(3), T(4), FLAGS) \
    X(model_sample, NONE, "S: ?l:b >z:Z", MODEL, (uint64_t)a->small[0], T(2), FLAGS) \
    X(model_log_ratio, NONE, "S: ?l:b S: >f:b", MODEL, T(2), T(3), FLAGS) \
    X(model_log_probability, WHOLE, "S: ?l:b z:Z >f:bk", MODEL, T(2), T(3), FLAGS) \
    X(model_log_probability_backward, ADDS | WHOLE, "S: ?l:b z:Z ?f:bk >S: ?>f:bk", MODEL, T(2), T(3), T(4), T(5), FLAGS) \
    X(model_score, WHOLE, "S: ?l:b z:Z >f:bk", MODEL, T(2), T(3), FLAGS) \
    X(model_score_backward, ADDS, "S: ?l:b z:Z ?f:bk >S:", MODEL, T(2), T(3), T(4), FLAGS)

#define CALLER(name, flags, tensors, ...) \
    static dioid_status call_##name(dioid_context *with, any_call *a) { return dioid_##name(with, __VA_ARGS__); }
#define ROW(name, flags, tensors, ...) {"dioid_" #name, flags, tensors, call_##name},

ENTRY_POINTS(CALLER)
const entry_point entry_points[] = {ENTRY_POINTS(ROW)};
// clang-format on
const int entry_point_count = COUNT(entry_points);
