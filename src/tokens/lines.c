#include "tokens/lines.h"

#include "loop/packing.h"

#include <math.h>

enum {
    TILE_SCORES = 4096, /* short lines share the cost of locating and packing a tile */
    STRIDED_LINES = 16  /* lines that share cache lines are packed together */
};

void dio_lines_begin(line_job *j, const dioid_context *ctx, void (*run)(token_line *line),
                     const argument *logits, int axis) {
    j->run = run;
    j->kernels = kernels_for(ctx, logits->tensor->dtype);
    j->halves = kernels_for(ctx, DIOID_F32)->halves;
    j->gradient = j->numbers = NULL;
    j->length = size_along(logits->tensor, axis);
    j->spare_bytes = 0;
    j->flush = j->accumulate = false;
    loops_begin(&j->loops);
    j->logits = dio_loops_add(&j->loops, logits, axis, NO_AXIS);
}

/* The loop nest reorders and merges axes. The offsets of a dense tensor follow that. */
void dio_number_lines(line_job *j, const extents *shape) {
    static char never_read;
    dioid_tensor dense = {&never_read, DIOID_U8, shape->rank};
    int64_t count = 1;
    for (int i = shape->rank - 1; i >= 0; count *= shape->sizes[i--]) {
        dense.shape[i] = shape->sizes[i];
        dense.strides[i] = count;
    }
    j->numbers = add_per_line(j, &(argument){.tensor = &dense, .count = count});
}

static bool is_in_place(const line_job *j, const operand *o) {
    return is_usable(j->kernels, o, (plane){NULL, 0, o->step}, ROWS, 1, j->length);
}

static char *line_address(const token_line *l, const operand *o, int64_t position) {
    return o->data + line_offset(l, o, position) * o->size;
}

static void run_tiles(const void *context, int worker, int64_t begin, int64_t end) {
    const line_job *j = context;
    const operand *x = j->logits;
    const bool prefetches = x->step == 1 && j->length <= LINE_WINDOW;
    const uintptr_t to_next = (uintptr_t)x->strides[j->loops.tile_axis] * (uintptr_t)x->size;
    token_line l = {j, j->length, .packed = j->scratch + worker * j->worker_bytes};
    l.staged = l.packed + j->packed_bytes;
    l.spare = l.staged + j->staged_bytes;
    for (int64_t number = begin; number < end; number++) {
        dio_loops_locate(&j->loops, number, &l.at);
        l.window = -1;
        for (l.member = 0; l.member < l.at.lines; l.member++) {
            const char *scores = line_address(&l, x, 0);
            l.in_place = is_in_place(j, x) ? scores : NULL;
            l.next = prefetches && to_next ? (uintptr_t)scores + to_next : 0;
            j->run(&l);
        }
    }
}

dioid_status dio_run_lines(dioid_context *ctx, line_job *j) {
    loop_nest *nest = &j->loops;
    dio_loops_simplify(nest);
    const int64_t window = max64(min64(j->length, LINE_WINDOW), 1);
    int64_t lines = max64(TILE_SCORES / max64(window, 64), 1);
    if (abs64(j->logits->step) > 1 || (j->gradient && abs64(j->gradient->step) > 1))
        lines = max64(lines, min64(STRIDED_LINES, LINE_WINDOW / window));
    lines = min64(lines, nest->shape[nest->tile_axis]);
    dio_loops_cut(nest, lines);

    /* An odd number of cache lines keeps a tile's lines out of each other's cache sets. */
    const int size = j->kernels->real_size;
    const int64_t line_bytes = round_up(window * size, CACHE_LINE) | CACHE_LINE;
    j->pitch = line_bytes / size;
    j->packed_bytes = is_in_place(j, j->logits) ? 0 : lines * line_bytes;
    j->staged_bytes = !j->gradient || is_in_place(j, j->gradient) ? 0 : lines * line_bytes;
    j->worker_bytes = j->packed_bytes + j->staged_bytes + round_up(j->spare_bytes + 1, CACHE_LINE);

    /* A line's own work costs about as much as 128 exps. */
    const int64_t work = saturating_mul(nest->lines, saturating_add(j->length, 128));
    team t = dio_team(&ctx->threads, work, GRAIN_EXPONENTIAL);
    t.workers = (int)min64(t.workers, nest->tiles);
    t.flush = j->flush;
    TRY(dio_reserve(ctx, (size_t)t.workers, (size_t)j->worker_bytes));
    j->scratch = ctx->scratch;
    dio_run(t, run_tiles, j, nest->tiles);
    return DIOID_OK;
}

double dio_line_float(const token_line *l, const operand *o, int64_t position, double absent) {
    return o ? dio_stored_float(l->job->halves, o->dtype, line_address(l, o, position)) : absent;
}

double dio_stored_float(const half_kernels *halves, int32_t dtype, const void *address) {
    if (!is_half(dtype))
        return dtype == DIOID_F32 ? *(const float *)address : *(const double *)address;
    float wide;
    halves->widen(format_of(dtype), &(plane){&wide, 1, 1}, &(plane){(void *)address, 1, 1}, 1, 1);
    return wide;
}

void dio_set_line_float(const token_line *l, const operand *o, int64_t position, double value) {
    if (!o)
        return;
    void *address = line_address(l, o, position);
    if (!is_half(o->dtype))
        set_real_in(l->job, address, 0, value);
    else
        unpack_block(l->job->kernels, o, (plane){address, 1, 1},
                     (plane){&(float){(float)value}, 1, 1}, 1, 1);
}

/* Copies the window at `start` of all the tile's lines between `o` and scratch. */
static void move_window(const token_line *l, const operand *o, void *scratch, int64_t start,
                        bool to_scratch) {
    const line_job *j = l->job;
    const plane stored = plane_from(plane_at(&j->loops, o, &l->at), start, o->size);
    const plane packed = packed_plane(scratch, ROWS, j->pitch);
    const int64_t count = min64(j->length - start, LINE_WINDOW);
    if (to_scratch)
        pack_block(j->kernels, o, packed, stored, l->at.lines, count);
    else
        unpack_block(j->kernels, o, stored, packed, l->at.lines, count);
}

const void *dio_line_scores(token_line *l, int64_t position) {
    const line_job *j = l->job;
    if (l->in_place)
        return l->in_place + position * j->kernels->real_size;
    const int64_t start = round_down(position, LINE_WINDOW);
    if (l->window != start)
        move_window(l, j->logits, l->packed, start, true);
    l->window = start;
    return l->packed + (l->member * j->pitch + position - start) * j->kernels->real_size;
}

/* The exps of one line hide the time that the next takes to arrive. A block of 16-bit floats is
 * half as long as the stretch that a kernel prefetches, so those stretches overlap. */
token_block dio_line_block(token_line *l, int64_t position, int64_t most, double peak,
                           double scale) {
    const void *scores = dio_line_scores(l, position);
    const uintptr_t next = l->next + (uintptr_t)(position * l->job->logits->size);
    return (token_block){scores, min64(most, l->length - position), peak, scale,
                         l->next ? next - (uintptr_t)scores : KIB};
}

void *dio_open_gradient(const token_line *l, int64_t start) {
    const line_job *j = l->job;
    if (!j->staged_bytes)
        return line_address(l, j->gradient, start);
    if (j->accumulate && l->member == 0)
        move_window(l, j->gradient, l->staged, start, true);
    return l->staged + l->member * j->pitch * j->kernels->real_size;
}

void dio_close_gradient(const token_line *l, int64_t start) {
    if (l->job->staged_bytes && l->member == l->at.lines - 1)
        move_window(l, l->job->gradient, l->staged, start, false);
}

line_top dio_top_after_block(token_line *l, int64_t start, line_top before) {
    const token_log_prob_kernels *k = l->job->kernels->token_log_prob;
    const void *scores = dio_line_scores(l, start);
    const int64_t count = min64(l->length - start, TOKEN_BLOCK);
    const double peak = k->peak(scores, count);
    if (isnan(peak))
        return (line_top){peak, -1};
    return peak > before.peak ? (line_top){peak, start + k->find(scores, count, peak)} : before;
}

line_top dio_line_top(token_line *l) {
    line_top top = {-HUGE_VAL, -1};
    for (int64_t start = 0; start < l->length && !isnan(top.peak); start += TOKEN_BLOCK)
        top = dio_top_after_block(l, start, top);
    return top;
}
