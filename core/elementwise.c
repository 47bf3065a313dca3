/* The step of a sweep that runs an elementwise operator, forward or backward. */
#include "core/sweep.h"
#include "core/threads.h"
#include "kernels/operators.h"

/* An output this large would be out of the caches before anyone read it. Streaming it spares the
 * reading of its old contents. */
enum { STREAMED_BYTES = 32768 * KIB };

enum { PLANES = 5, REPEATED_BYTES = 8 * KIB };

static bool is_backward(const algebra *p) {
    return is_present(&p->of[GRAD_A]) || is_present(&p->of[GRAD_B]);
}
static bool is_costly(const algebra *p) { return p->kernels->operators[p->op].cost == COSTLY; }
static bool writes_bytes(const algebra *p) { return !is_float(p->of[RESULT].view.dtype); }

static elementwise_kernel *kernel_for(const algebra *p) {
    const operator_kernels *k = &p->kernels->operators[p->op];
    return is_backward(p) ? k->backward : writes_bytes(p) ? k->to_bytes : k->forward;
}

/* Kernels run along their steps, where a flat sweep has its lines. */
static plane input(patch *p, slot which) {
    const plane given = dio_view(p, which).first;
    const bool is_scalar = given.line_stride == 0 && given.step == 0;
    return flipped(is_scalar ? given : dio_read(p, which, true).first);
}

static bool is_joined(plane p, int64_t length) { return p.line_stride == p.step * length; }

static void join_lines(elementwise_tile *t, plane *all[PLANES], int64_t count) {
    for (int i = 0; i < PLANES; i++)
        all[i]->line_stride *= count;
    t->lines /= count;
    t->length *= count;
}

/* Joins lines that follow one another in memory. An operand that repeats a row, such as a bias,
 * would prevent that, so several copies of the row stand in for it. */
static void run(const patch *p, elementwise_tile t) {
    const algebra *problem = p->sweep->problem;
    const int size = p->sweep->size;
    plane *all[PLANES] = {&t.a, &t.b, &t.upstream, &t.out[0], &t.out[1]}, *row = NULL;
    int apart = 0;
    for (int i = 0; i < PLANES && t.lines > 1; i++) {
        apart += !is_joined(*all[i], t.length);
        row = i < 2 && all[i]->step && !all[i]->line_stride ? all[i] : row;
    }
    const int64_t copies = min64(REPEATED_BYTES / size / t.length, t.lines / 8);
    if (apart == 0) {
        join_lines(&t, all, t.lines);
    } else if (apart == 1 && row && copies > 1) {
        _Alignas(CACHE_LINE) char repeated[REPEATED_BYTES];
        problem->kernels->copy->copy(&(plane){repeated, t.length, 1}, row, copies, t.length);
        row->data = repeated;
        const int64_t rest = t.lines % copies * t.length;
        join_lines(&t, all, copies);
        kernel_for(problem)(&t);
        for (int i = 0; i < PLANES; i++) {
            const int own = i == 3 && writes_bytes(problem) ? 1 : size;
            all[i]->data =
                all[i]->data ? (char *)all[i]->data + t.lines * all[i]->line_stride * own : NULL;
        }
        t.lines = rest > 0;
        t.length = rest;
    }
    kernel_for(problem)(&t);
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
static void compute(patch *p, elementwise_tile *t, slot first, int count) {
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
    run(p, *t);
    for (int i = 0; i < count; i++) {
        if (drafts[i].count)
            dio_write(p, (slot)((int)first + i), drafts[i]);
    }
}

static void forward(patch *p) {
    elementwise_tile t = {input(p, A), input(p, B), .lines = p->length, .length = p->lines};
    compute(p, &t, RESULT, 1);
}

static void backward(patch *p) {
    elementwise_tile t = {input(p, A), input(p, B), input(p, RESULT), .lines = p->length,
                          .length = p->lines};
    compute(p, &t, GRAD_A, 2);
}

static void compare_to_bytes(patch *p) {
    const plane out = flipped(dio_view(p, RESULT).first);
    const bool reachable = dio_is_reachable(p, RESULT);
    const plane to = reachable ? out : flipped(dio_draft(p, 1).first);
    elementwise_tile t = {input(p, A), input(p, B), .out = {to}, .lines = p->length,
                          .length = p->lines};
    run(p, t);
    for (int64_t line = 0; !reachable && line < p->length; line++) {
        const uint8_t *truths = (const uint8_t *)to.data + line * to.line_stride;
        for (int64_t i = 0, length = p->lines; i < length; i++)
            ((uint8_t *)out.data)[line * out.line_stride + i * out.step] = truths[i];
    }
}

typedef struct whole_call {
    elementwise_kernel *kernel;
    elementwise_tile tile;
} whole_call;

static void run_whole(const void *job, int worker, int64_t begin, int64_t end) {
    (void)worker, (void)begin, (void)end;
    const whole_call *call = job;
    call->kernel(&call->tile);
}

/* The step along a run of all its elements in the order of the shape: 1 if it is dense, 0 if it is
 * one element, and otherwise -1. */
static int64_t step_of(const elements *e, int64_t count) {
    bool dense = true, repeats = true;
    int64_t span = 1;
    for (int i = e->view.rank - 1; i >= 0; span *= e->view.shape[i--]) {
        dense &= e->view.shape[i] == 1 || e->view.strides[i] == span;
        repeats &= e->view.strides[i] == 0;
    }
    return dense && span == count ? 1 : repeats ? 0 : -1;
}

/* The usual call needs no plan, which takes as long as a kernel on 2000 elements. */
static bool ran_as_one_line(const dioid_context *ctx, const algebra *p) {
    const int64_t count = dio_trusted(&p->of[RESULT].view).count;
    plane all[SLOTS];
    for (slot which = A; which < SLOTS; which++) {
        const elements *e = &p->of[which];
        all[which] = (plane){e->view.data, 0, is_present(e) ? step_of(e, count) : 1};
        if (all[which].step < (which >= GRAD_A))
            return false;
    }
    const team t = dio_team(ctx->threads, count, is_costly(p) ? COSTLY_GRAIN : STREAMING_GRAIN);
    if (t.workers > 1 || count >= STREAMED_BYTES / (int64_t)sizeof(double))
        return false;
    const writing how = p->accumulate ? ADD_TO : OVERWRITE;
    const bool goes_back = is_backward(p);
    const whole_call call = {kernel_for(p),
                             {all[A],
                              all[B],
                              all[RESULT],
                              {all[goes_back ? GRAD_A : RESULT], all[GRAD_B]},
                              {how, how},
                              1,
                              count}};
    dio_run(t, run_whole, &call, 1);
    return true;
}

dioid_status dio_elementwise(dioid_context *ctx, const algebra *p) {
    if (ran_as_one_line(ctx, p))
        return DIOID_OK;
    sweep s;
    dio_plan_sweep(&s, p, RUNS, 0);
    patch_step *step = is_backward(p) ? backward : writes_bytes(p) ? compare_to_bytes : forward;
    return dio_run_sweep(ctx, &s,
                         &(program){step, s.direct ? 0 : s.plan.count, .costly = is_costly(p)});
}
