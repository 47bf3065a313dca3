/* The public queries of a model. Each checks its arguments into a model_query, and runs that. */
#include "structures/driver.h"
#include "structures/given_structures.h"
#include "structures/queries.h"
#include "structures/query_checks.h"

static dioid_status take_optional(model_call *call, role r, const char *name,
                                  const dioid_tensor *t) {
    return t ? dio_take_values(call, r, name, t) : DIOID_OK;
}

static dioid_status answer(model_call *call, question asked, const dioid_tensor *values) {
    TRY(dio_check_query_overlap(call));
    call->query.question = asked;
    call->query.values = values;
    const structure_type *type = call->query.type;
    const structure_type *variant =
        type->quicker_variant ? type->quicker_variant(&call->query) : NULL;
    call->query.type = variant ? variant : type;
    return dio_answer(call->ctx, &call->query, &dio_by_passes);
}

dioid_status dioid_model_log_partition(dioid_context *ctx, const dioid_model *model,
                                       const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_values(&call, WRITTEN, "out", out));
    return answer(&call, PARTITION, out);
}

dioid_status dioid_model_marginals(dioid_context *ctx, const dioid_model *model,
                                   const dioid_tensor *weights, const dioid_tensor *marginals,
                                   const dioid_tensor *log_partition, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(take_optional(&call, READ, "weights", weights));
    TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("marginals"), marginals,
                             call.query.outputs));
    TRY(take_optional(&call, WRITTEN, "log_partition", log_partition));
    call.query.weights = weights;
    return answer(&call, PARTITION, log_partition);
}

dioid_status dioid_model_moments(dioid_context *ctx, const dioid_model *model,
                                 const dioid_tensor *quantity, const dioid_tensor *mean,
                                 const dioid_tensor *variance, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_like_scores(&call, READ, MEMBERS_OF("quantity"), quantity, call.query.others));
    TRY(take_optional(&call, WRITTEN, "mean", mean));
    TRY(take_optional(&call, WRITTEN, "variance", variance));
    call.query.variances = variance;
    return answer(&call, MOMENTS, mean);
}

dioid_status dioid_model_covariance(dioid_context *ctx, const dioid_model *model,
                                    const dioid_tensor *quantity, const dioid_tensor *weights,
                                    const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_like_scores(&call, READ, MEMBERS_OF("quantity"), quantity, call.query.others));
    TRY(take_optional(&call, READ, "weights", weights));
    TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("out"), out, call.query.outputs));
    call.query.weights = weights;
    return answer(&call, MOMENTS, NULL);
}

/* Entropy, cross-entropy and KL are all means of a *surprisal*: -log p, -log q or log(p / q). */
static dioid_status surprisal(dioid_context *ctx, const char *function, expectation of,
                              const dioid_model *model, const dioid_tensor *q,
                              const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    if (of != ENTROPY)
        TRY(dio_take_like_scores(&call, READ, MEMBERS_OF("q"), q, call.query.others));
    TRY(dio_take_values(&call, WRITTEN, "out", out));
    call.query.of = of;
    return answer(&call, SURPRISAL, out);
}

dioid_status dioid_model_entropy(dioid_context *ctx, const dioid_model *model,
                                 const dioid_tensor *out, uint32_t flags) {
    return surprisal(ctx, __func__, ENTROPY, model, NULL, out, flags);
}

dioid_status dioid_model_cross_entropy(dioid_context *ctx, const dioid_model *model,
                                       const dioid_tensor *q, const dioid_tensor *out,
                                       uint32_t flags) {
    return surprisal(ctx, __func__, CROSS_ENTROPY, model, q, out, flags);
}

dioid_status dioid_model_kl_divergence(dioid_context *ctx, const dioid_model *model,
                                       const dioid_tensor *q, const dioid_tensor *out,
                                       uint32_t flags) {
    return surprisal(ctx, __func__, DIVERGENCE, model, q, out, flags);
}

static dioid_status surprisal_backward(dioid_context *ctx, const char *function, expectation of,
                                       const dioid_model *model, const dioid_tensor *q,
                                       const dioid_tensor *grad_out,
                                       const dioid_tensor *grad_scores, const dioid_tensor *grad_q,
                                       uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    score_tensor *outputs = call.query.outputs;
    if (of != ENTROPY)
        TRY(dio_take_like_scores(&call, READ, MEMBERS_OF("q"), q, call.query.others));
    TRY(dio_take_values(&call, READ, "grad_out", grad_out));
    if (grad_scores || of == ENTROPY)
        TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("grad_scores"), grad_scores, outputs));
    if (grad_q)
        TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("grad_q"), grad_q,
                                 outputs + MOST_SCORES));
    call.query.of = of;
    call.query.weights = grad_out;
    return answer(&call, SURPRISAL, NULL);
}

dioid_status dioid_model_entropy_backward(dioid_context *ctx, const dioid_model *model,
                                          const dioid_tensor *grad_out,
                                          const dioid_tensor *grad_scores, uint32_t flags) {
    return surprisal_backward(ctx, __func__, ENTROPY, model, NULL, grad_out, grad_scores, NULL,
                              flags);
}

dioid_status dioid_model_cross_entropy_backward(dioid_context *ctx, const dioid_model *model,
                                                const dioid_tensor *q, const dioid_tensor *grad_out,
                                                const dioid_tensor *grad_scores,
                                                const dioid_tensor *grad_q, uint32_t flags) {
    return surprisal_backward(ctx, __func__, CROSS_ENTROPY, model, q, grad_out, grad_scores, grad_q,
                              flags);
}

dioid_status dioid_model_kl_divergence_backward(dioid_context *ctx, const dioid_model *model,
                                                const dioid_tensor *q, const dioid_tensor *grad_out,
                                                const dioid_tensor *grad_scores,
                                                const dioid_tensor *grad_q, uint32_t flags) {
    return surprisal_backward(ctx, __func__, DIVERGENCE, model, q, grad_out, grad_scores, grad_q,
                              flags);
}

dioid_status dioid_model_best(dioid_context *ctx, const dioid_model *model,
                              const dioid_tensor *scores, const dioid_tensor *structures,
                              const dioid_tensor *counts, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    if (structures) {
        TRY(dio_take_structures(&call, WRITTEN, structures));
        TRY(take_optional(&call, WRITTEN, "scores", scores));
    } else {
        TRY(dio_take_ranked_scores(&call, scores));
    }
    if (counts)
        TRY(dio_take_counts(&call, counts));
    call.query.counts = counts;
    return answer(&call, BEST, scores);
}

dioid_status dioid_model_sample(dioid_context *ctx, const dioid_model *model, uint64_t seed,
                                const dioid_tensor *structures, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_structures(&call, WRITTEN, structures));
    call.query.seed = seed;
    return call.query.structures.tensor ? answer(&call, SAMPLES, NULL) : DIOID_OK;
}

dioid_status dioid_model_score(dioid_context *ctx, const dioid_model *model,
                               const dioid_tensor *structures, const dioid_tensor *scores,
                               uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_COMPLETE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_structures(&call, READ, structures));
    TRY(dio_take_values(&call, WRITTEN, "scores", scores));
    TRY(dio_check_query_overlap(&call));
    TRY(dio_check_parts(call.ctx, &call.query, flags & DIOID_COMPLETE));
    call.query.values = scores;
    return dio_score_parts(call.ctx, &call.query);
}

dioid_status dioid_model_score_backward(dioid_context *ctx, const dioid_model *model,
                                        const dioid_tensor *structures, const dioid_tensor *weights,
                                        const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_structures(&call, READ, structures));
    TRY(take_optional(&call, READ, "weights", weights));
    TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("out"), out, call.query.outputs));
    TRY(dio_check_query_overlap(&call));
    TRY(dio_check_parts(call.ctx, &call.query, false));
    call.query.weights = weights;
    return dio_count_parts(call.ctx, &call.query);
}

dioid_status dioid_model_log_probability(dioid_context *ctx, const dioid_model *model,
                                         const dioid_tensor *structures, const dioid_tensor *out,
                                         uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_COMPLETE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_structures(&call, READ, structures));
    TRY(dio_take_values(&call, WRITTEN, "out", out));
    TRY(dio_check_parts(call.ctx, &call.query, flags & DIOID_COMPLETE));
    return answer(&call, PROBABILITY, out);
}

dioid_status dioid_model_log_probability_backward(dioid_context *ctx, const dioid_model *model,
                                                  const dioid_tensor *structures,
                                                  const dioid_tensor *weights,
                                                  const dioid_tensor *grad_scores,
                                                  const dioid_tensor *log_probability,
                                                  uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE | DIOID_COMPLETE);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_structures(&call, READ, structures));
    TRY(take_optional(&call, READ, "weights", weights));
    TRY(dio_take_like_scores(&call, WRITTEN, MEMBERS_OF("grad_scores"), grad_scores,
                             call.query.outputs));
    TRY(take_optional(&call, WRITTEN, "log_probability", log_probability));
    TRY(dio_check_parts(call.ctx, &call.query, flags & DIOID_COMPLETE));
    call.query.weights = weights;
    return answer(&call, PROBABILITY, log_probability);
}

dioid_status dioid_model_log_ratio(dioid_context *ctx, const dioid_model *model,
                                   const dioid_tensor *q, const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, 0);
    model_call call;
    TRY(dio_begin_query(&call, ctx, model, flags));
    TRY(dio_take_like_scores(&call, READ, MEMBERS_OF("q"), q, call.query.others));
    TRY(dio_take_values(&call, WRITTEN, "out", out));
    return answer(&call, RATIO, out);
}
