/* The step of a sweep that runs an elementwise operator, forward or backward. */
#include "core/sweep.h"
#include "kernels/operators.h"

/* An output this large would be out of the caches before anyone read it. Streaming it spares the
 * reading of its old contents. */
enum { STREAMED_BYTES = 32768 * KIB };

static const operator_kernels *kernels_of(const algebra *p) {
    return &p->kernels->operators[p->op];
}

/* Kernels run along their steps, where a flat sweep has its lines. */
static plane input(patch *p, slot which) {
    const plane given = dio_view(p, which).first;
    const bool is_scalar = given.line_stride == 0 && given.step == 0;
    return flipped(is_scalar ? given : dio_read(p, which, true).first);
}

static bool is_one_line(const elementwise_tile *t) {
    const plane all[] = {t->a, t->b, t->upstream, t->out[0], t->out[1]};
    bool joined = true;
    for (int i = 0; i < 5; i++)
        joined &= all[i].line_stride == all[i].step * t->length;
    return joined;
}

static void run(elementwise_kernel *kernel, elementwise_tile *t) {
    if (t->lines > 1 && is_one_line(t)) {
        t->length *= t->lines;
        t->lines = 1;
    }
    kernel(t);
}

static writing writing_of(const sweep *s, slot which) {
    const char *target = s->operands[which]->data;
    bool is_read = false;
    for (slot other = A; other <= RESULT; other++)
        is_read |= other != which && s->operands[other] && s->operands[other]->data == target;
    return s->problem->accumulate                            ? ADD_TO
           : !is_read && s->work >= STREAMED_BYTES / s->size ? STREAM
                                                             : OVERWRITE;
}

/* Runs the kernel with the wanted ones among `count` outputs from `first` on. */
static void compute(patch *p, elementwise_kernel *kernel, elementwise_tile *t, slot first,
                    int count) {
    planes drafts[2] = {{{0}}};
    for (int i = 0; i < count; i++) {
        const slot which = (slot)((int)first + i);
        if (!dio_is_wanted(p, which))
            continue;
        if (dio_is_reachable(p, which)) {
            t->out[i] = flipped(dio_view(p, which).first);
            t->how[i] = writing_of(p->sweep, which);
        } else {
            drafts[i] = dio_draft(p, 1);
            t->out[i] = flipped(drafts[i].first);
        }
    }
    run(kernel, t);
    for (int i = 0; i < count; i++) {
        if (drafts[i].count)
            dio_write(p, (slot)((int)first + i), drafts[i]);
    }
}

static void forward(patch *p) {
    elementwise_tile t = {input(p, A), input(p, B), .lines = p->length, .length = p->lines};
    compute(p, kernels_of(p->sweep->problem)->forward, &t, RESULT, 1);
}

static void backward(patch *p) {
    elementwise_tile t = {input(p, A), input(p, B), input(p, RESULT), .lines = p->length,
                          .length = p->lines};
    compute(p, kernels_of(p->sweep->problem)->backward, &t, GRAD_A, 2);
}

static void compare_to_bytes(patch *p) {
    const plane out = flipped(dio_view(p, RESULT).first);
    const bool reachable = dio_is_reachable(p, RESULT);
    const plane to = reachable ? out : flipped(dio_draft(p, 1).first);
    elementwise_tile t = {input(p, A), input(p, B), .out = {to}, .lines = p->length,
                          .length = p->lines};
    run(kernels_of(p->sweep->problem)->to_bytes, &t);
    for (int64_t line = 0; !reachable && line < p->length; line++) {
        const uint8_t *truths = (const uint8_t *)to.data + line * to.line_stride;
        for (int64_t i = 0, length = p->lines; i < length; i++)
            ((uint8_t *)out.data)[line * out.line_stride + i * out.step] = truths[i];
    }
}

dioid_status dio_elementwise(dioid_context *ctx, const algebra *p) {
    sweep s;
    dio_plan_sweep(&s, p, RUNS, 0);
    patch_step *step = s.operands[GRAD_A] || s.operands[GRAD_B] ? backward
                       : is_float(p->of[RESULT].view.dtype)     ? forward
                                                                : compare_to_bytes;
    return dio_run_sweep(ctx, &s, &(program){step, s.direct ? 0 : s.plan.count, .costly = true});
}
