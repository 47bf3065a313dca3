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

/* Folds each line, and then runs `backward` over it unless that is NULL. `component` is the
 * component of the semiring's sum that the public function returns. */
static dioid_status run(call *c, const fold_kernels *fold, const backward_kernels *backward,
                        int component) {
    const argument *written = c->out[0].tensor ? &c->out[0] : &c->out[1];
    if (!written->tensor || written->count == 0)
        return DIOID_OK;
    reduction r;
    reduction_begin(&r, c->kernels, fold, backward, size_along(c->in[0].tensor, c->axis));
    for (int i = 0; i < c->inputs && &c->in[i] != c->reduced; i++)
        r.in[i] = dio_loops_add(&r.loops, &c->in[i], c->axis, NO_AXIS);
    for (int i = 0; backward && i < c->outputs; i++)
        r.out[i] = dio_loops_add(&r.loops, &c->out[i], c->axis, NO_AXIS);
    r.full_operands = r.loops.count;
    if (c->reduced)
        r.reduced[component] = dio_loops_add(&r.loops, c->reduced, NO_AXIS, NO_AXIS);
    if (c->flags & DIOID_ACCUMULATE)
        r.accumulation =
            !backward && fold == &c->kernels->log_domain->log ? ADD_IN_SEMIRING : ADD_TO_RESULTS;
    return dio_reduce(c->ctx, &r);
}

/* The checks for each kind of signature */

static void add_pair(call *c, const dioid_tensor *p_logits, const dioid_tensor *q_logits) {
    add_input(c, "p_logits", p_logits);
    add_input(c, "q_logits", q_logits);
}

static dioid_status check_reduction(call *c, int32_t axis, const dioid_tensor *out) {
    c->reduced = c->out;
    add_output(c, "out", out);
    return check(c, axis);
}

static dioid_status check_backward(call *c, int32_t axis, const dioid_tensor *grad_out,
                                   const dioid_tensor *grad_p, const dioid_tensor *grad_q) {
    const bool pair = c->inputs == 2;
    c->reduced = &c->in[c->inputs];
    add_input(c, "grad_out", grad_out);
    add_output(c, pair ? "grad_p" : "grad_x", grad_p);
    if (pair)
        add_output(c, "grad_q", grad_q);
    return check(c, axis);
}

static dioid_status check_softmax(call *c, const dioid_tensor *x, int32_t axis,
                                  const dioid_tensor *out) {
    add_input(c, "x", x);
    add_output(c, "out", out);
    return check(c, axis);
}

static dioid_status check_softmax_backward(call *c, const dioid_tensor *out, int32_t axis,
                                           const dioid_tensor *grad_out,
                                           const dioid_tensor *grad_x) {
    add_input(c, "out", out);
    add_input(c, "grad_out", grad_out);
    add_output(c, "grad_x", grad_x);
    return check(c, axis);
}

/* Public */

dioid_status dioid_logsumexp(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                             const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "x", x);
    TRY(check_reduction(&c, axis, out));
    return run(&c, &c.kernels->log_domain->log, NULL, 0);
}

dioid_status dioid_logsumexp_backward(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                      const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                      uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "x", x);
    TRY(check_backward(&c, axis, grad_out, grad_x, NULL));
    return run(&c, &c.kernels->log_domain->log, &c.kernels->log_domain_backward->log, 0);
}

dioid_status dioid_entropy(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                           const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "x", x);
    TRY(check_reduction(&c, axis, out));
    return run(&c, &c.kernels->log_domain->logit_entropy, NULL, 1);
}

dioid_status dioid_entropy_backward(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                    const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                    uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_input(&c, "x", x);
    TRY(check_backward(&c, axis, grad_out, grad_x, NULL));
    return run(&c, &c.kernels->log_domain->entropy, &c.kernels->log_domain_backward->entropy, 1);
}

dioid_status dioid_cross_entropy(dioid_context *ctx, const dioid_tensor *p_logits,
                                 const dioid_tensor *q_logits, int32_t axis,
                                 const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_pair(&c, p_logits, q_logits);
    TRY(check_reduction(&c, axis, out));
    return run(&c, &c.kernels->log_domain->logit_cross_entropy, NULL, 2);
}

dioid_status dioid_cross_entropy_backward(dioid_context *ctx, const dioid_tensor *p_logits,
                                          const dioid_tensor *q_logits, int32_t axis,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_p,
                                          const dioid_tensor *grad_q, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_pair(&c, p_logits, q_logits);
    TRY(check_backward(&c, axis, grad_out, grad_p, grad_q));
    return run(&c, &c.kernels->log_domain->cross_entropy,
               &c.kernels->log_domain_backward->cross_entropy, 2);
}

dioid_status dioid_kl_divergence(dioid_context *ctx, const dioid_tensor *p_logits,
                                 const dioid_tensor *q_logits, int32_t axis,
                                 const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_pair(&c, p_logits, q_logits);
    TRY(check_reduction(&c, axis, out));
    return run(&c, &c.kernels->log_domain->logit_kl, NULL, 2);
}

dioid_status dioid_kl_divergence_backward(dioid_context *ctx, const dioid_tensor *p_logits,
                                          const dioid_tensor *q_logits, int32_t axis,
                                          const dioid_tensor *grad_out, const dioid_tensor *grad_p,
                                          const dioid_tensor *grad_q, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    add_pair(&c, p_logits, q_logits);
    TRY(check_backward(&c, axis, grad_out, grad_p, grad_q));
    return run(&c, &c.kernels->log_domain->kl, &c.kernels->log_domain_backward->kl, 2);
}

dioid_status dioid_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                           const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    TRY(check_softmax(&c, x, axis, out));
    return run(&c, &c.kernels->log_domain->log, &c.kernels->softmax->softmax, 0);
}

dioid_status dioid_softmax_backward(dioid_context *ctx, const dioid_tensor *out, int32_t axis,
                                    const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                    uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    TRY(check_softmax_backward(&c, out, axis, grad_out, grad_x));
    return run(&c, &c.kernels->softmax->weighted_upstream, &c.kernels->softmax->softmax_gradient,
               0);
}

dioid_status dioid_log_softmax(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                               const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    TRY(check_softmax(&c, x, axis, out));
    return run(&c, &c.kernels->log_domain->log, &c.kernels->softmax->log_softmax, 0);
}

dioid_status dioid_log_softmax_backward(dioid_context *ctx, const dioid_tensor *out, int32_t axis,
                                        const dioid_tensor *grad_out, const dioid_tensor *grad_x,
                                        uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    call c;
    begin(&c, ctx, flags);
    TRY(check_softmax_backward(&c, out, axis, grad_out, grad_x));
    return run(&c, &c.kernels->softmax->live_upstream, &c.kernels->softmax->log_softmax_gradient,
               0);
}
