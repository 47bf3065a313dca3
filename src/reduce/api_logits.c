/* Logsumexp, entropy, cross-entropy, KL and the softmaxes, with their backward passes. Each is a
 * semiring's reduction whose components come in separate tensors. */
#include "reduce/reduce.h"
#include "tensor/overlap.h"

typedef struct call {
    dioid_context *ctx;
    const kernels *kernels;
    int axis;
    uint32_t flags;
    /* All tensors but `reduced` have the shape of in[0]. */
    int inputs, outputs;
    argument in[3], out[2];
    /* The tensor without the axis: out[0] in a reduction, or the last input, grad_out, in its
     * backward pass. NULL for the softmaxes. */
    argument *reduced;
} call;

static void add_input(call *c, const char *name, const dioid_tensor *t) {
    c->in[c->inputs].name = name;
    c->in[c->inputs++].tensor = t;
}

static void add_output(call *c, const char *name, const dioid_tensor *t) {
    c->out[c->outputs].name = name;
    c->out[c->outputs++].tensor = t;
}

static void begin(call *c, dioid_context *ctx, uint32_t flags) {
    c->ctx = ctx;
    c->flags = flags;
    c->inputs = c->outputs = 0;
    c->reduced = NULL;
}

static dioid_status check_like_first(call *c, argument *a) {
    TRY(dio_check_floats(c->ctx, a, c->in));
    return dio_check_shape(c->ctx, a, c->in, a == c->reduced ? c->axis : NO_AXIS, NO_AXIS);
}

static dioid_status check(call *c, int32_t axis) {
    TRY(dio_check_floats(c->ctx, c->in, NULL));
    TRY(dio_check_axis(c->ctx, c->in, 0, "axis", axis, &c->axis));
    for (int i = 1; i < c->inputs; i++)
        TRY(check_like_first(c, &c->in[i]));
    for (int i = 0; i < c->outputs; i++) {
        if (c->out[i].tensor || c->outputs == 1) /* of two outputs, either may be left out */
            TRY(check_like_first(c, &c->out[i]));
    }
    c->kernels = kernels_for(c->ctx, c->in[0].tensor->dtype);
    return dio_check_overlap(c->ctx, c->out, c->outputs, c->in, c->inputs, c->reduced != c->out);
}

/* Folds each line, and then runs `gradient` over it unless that is NULL. `component` is the
 * component of the semiring's sum that the public function returns. */
static dioid_status run(call *c, const fold_kernels *fold, const backward_kernels *gradient,
                        int component) {
    const argument *written = c->out[0].tensor ? &c->out[0] : &c->out[1];
    if (!written->tensor || written->count == 0)
        return DIOID_OK;
    reduction r;
    reduction_begin(&r, c->kernels, fold, gradient, size_along(c->in[0].tensor, c->axis));
    for (int i = 0; i < c->inputs && &c->in[i] != c->reduced; i++)
        r.in[i] = dio_loops_add(&r.loops, &c->in[i], c->axis, NO_AXIS);
    for (int i = 0; gradient && i < c->outputs; i++)
        r.out[i] = dio_loops_add(&r.loops, &c->out[i], c->axis, NO_AXIS);
    r.full_operands = r.loops.count;
    if (c->reduced)
        r.reduced[component] = dio_loops_add(&r.loops, c->reduced, NO_AXIS, NO_AXIS);
    if (c->flags & DIOID_ACCUMULATE)
        r.accumulation =
            !gradient && fold == &c->kernels->logsumexp->log ? ADD_IN_SEMIRING : ADD_TO_RESULTS;
    return dio_reduce(c->ctx, &r);
}

/* The four signatures. Only a cross-entropy and a KL have the second logits, `q`. */

typedef enum reduced_to { LOGSUMEXP, ENTROPY, CROSS_ENTROPY, KL } reduced_to;

static const int COMPONENT_OF[] = {[LOGSUMEXP] = 0, [ENTROPY] = 1, [CROSS_ENTROPY] = 2, [KL] = 2};

static void add_logits(call *c, reduced_to what, const dioid_tensor *p, const dioid_tensor *q) {
    add_input(c, what < CROSS_ENTROPY ? "x" : "p_logits", p);
    if (what >= CROSS_ENTROPY)
        add_input(c, "q_logits", q);
}

static dioid_status forward(dioid_context *ctx, const char *function, reduced_to what,
                            const dioid_tensor *p, const dioid_tensor *q, int32_t axis,
                            const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_logits(&c, what, p, q);
    c.reduced = c.out;
    add_output(&c, "out", out);
    TRY(check(&c, axis));
    const log_domain_kernels *k = c.kernels->log_domain;
    const fold_kernels *folds[] = {&c.kernels->logsumexp->log, &k->logit_entropy,
                                   &k->logit_cross_entropy, &k->logit_kl};
    return run(&c, folds[what], NULL, COMPONENT_OF[what]);
}

static dioid_status backward(dioid_context *ctx, const char *function, reduced_to what,
                             const dioid_tensor *p, const dioid_tensor *q, int32_t axis,
                             const dioid_tensor *grad_out, const dioid_tensor *grad_p,
                             const dioid_tensor *grad_q, uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_logits(&c, what, p, q);
    c.reduced = &c.in[c.inputs];
    add_input(&c, "grad_out", grad_out);
    add_output(&c, what < CROSS_ENTROPY ? "grad_x" : "grad_p", grad_p);
    if (what >= CROSS_ENTROPY)
        add_output(&c, "grad_q", grad_q);
    TRY(check(&c, axis));
    const log_domain_kernels *k = c.kernels->log_domain;
    const log_domain_backward_kernels *b = c.kernels->log_domain_backward;
    const fold_kernels *folds[] = {&c.kernels->logsumexp->log, &k->entropy, &k->cross_entropy,
                                   &k->kl};
    const backward_kernels *gradients[] = {&c.kernels->softmax->logsumexp_gradient, &b->entropy,
                                           &b->cross_entropy, &b->kl};
    return run(&c, folds[what], gradients[what], COMPONENT_OF[what]);
}

static dioid_status softmax(dioid_context *ctx, const char *function, bool takes_log,
                            const dioid_tensor *x, int32_t axis, const dioid_tensor *out,
                            uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "x", x);
    add_output(&c, "out", out);
    TRY(check(&c, axis));
    const softmax_kernels *k = c.kernels->softmax;
    return takes_log ? run(&c, &c.kernels->logsumexp->for_log_softmax, &k->log_softmax, 0)
                     : run(&c, &c.kernels->logsumexp->log, &k->softmax, 0);
}

static dioid_status softmax_backward(dioid_context *ctx, const char *function, bool takes_log,
                                     const dioid_tensor *out, int32_t axis,
                                     const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                     uint32_t flags) {
    BEGIN_CALL(ctx, function, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "out", out);
    add_input(&c, "grad_out", grad_out);
    add_output(&c, "grad_x", grad_x);
    TRY(check(&c, axis));
    const softmax_kernels *k = c.kernels->softmax;
    return takes_log ? run(&c, &k->live_upstream, &k->log_softmax_gradient, 0)
                     : run(&c, &k->weighted_upstream, &k->softmax_gradient, 0);
}

/* Public */

dioid_status dioid_logsumexp(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                             const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, LOGSUMEXP, x, NULL, axis, out, flags);
}

dioid_status dioid_logsumexp_backward(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                      const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                      uint32_t flags) {
    return backward(ctx, __func__, LOGSUMEXP, x, NULL, axis, grad_out, grad_x, NULL, flags);
}

dioid_status dioid_entropy(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                           const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, ENTROPY, x, NULL, axis, out, flags);
}

dioid_status dioid_entropy_backward(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                    const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                    uint32_t flags) {
    return backward(ctx, __func__, ENTROPY, x, NULL, axis, grad_out, grad_x, NULL, flags);
}

dioid_status dioid_cross_entropy(dioid_context *ctx, const dioid_tensor *p_logits,
                                 const dioid_tensor *q_logits, int32_t axis,
                                 const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, CROSS_ENTROPY, p_logits, q_logits, axis, out, flags);
}

dioid_status dioid_cross_entropy_backward(dioid_context *ctx, const dioid_tensor *p_logits,
                                          const dioid_tensor *q_logits, int32_t axis,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_p,
                                          const dioid_tensor *grad_q, uint32_t flags) {
    return backward(ctx, __func__, CROSS_ENTROPY, p_logits, q_logits, axis, grad_out, grad_p,
                    grad_q, flags);
}

dioid_status dioid_kl_divergence(dioid_context *ctx, const dioid_tensor *p_logits,
                                 const dioid_tensor *q_logits, int32_t axis,
                                 const dioid_tensor *out, uint32_t flags) {
    return forward(ctx, __func__, KL, p_logits, q_logits, axis, out, flags);
}

dioid_status dioid_kl_divergence_backward(dioid_context *ctx, const dioid_tensor *p_logits,
                                          const dioid_tensor *q_logits, int32_t axis,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_p,
                                          const dioid_tensor *grad_q, uint32_t flags) {
    return backward(ctx, __func__, KL, p_logits, q_logits, axis, grad_out, grad_p, grad_q, flags);
}

dioid_status dioid_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                           const dioid_tensor *out, uint32_t flags) {
    return softmax(ctx, __func__, false, x, axis, out, flags);
}

dioid_status dioid_softmax_backward(dioid_context *ctx, const dioid_tensor *out, int32_t axis,
                                    const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                    uint32_t flags) {
    return softmax_backward(ctx, __func__, false, out, axis, grad_out, grad_x, flags);
}

dioid_status dioid_log_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                               const dioid_tensor *out, uint32_t flags) {
    return softmax(ctx, __func__, true, x, axis, out, flags);
}

dioid_status dioid_log_softmax_backward(dioid_context *ctx, const dioid_tensor *out, int32_t axis,
                                        const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                        uint32_t flags) {
    return softmax_backward(ctx, __func__, true, out, axis, grad_out, grad_x, flags);
}
