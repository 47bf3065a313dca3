#include "loop/sweep.h"

#include "loop/packing.h"
#include "runtime/threads.h"

#include <string.h>

/* The patches that add to the same totals are split into parts, until there are ENOUGH_TASKS in
 * all or the parts' totals take MOST_SHARED bytes. */
enum { ENOUGH_TASKS = 32, MOST_SHARED = 512 * KIB };

/* One run of a program over all patches. */
typedef struct pass {
    const sweep *sweep;
    const program *program;
    pass_outputs outputs;

    /* A patch has two numbers: `kept` counts along the axes that the summed gradient has, and
     * `summed` along those that it is broadcast along. Patches with the same kept number add to
     * the same totals, and each task takes one of `parts` shares of them. */
    /* For each axis: how many patches, and how long each is. */
    int64_t counts[DIOID_MAX_RANK], pieces[DIOID_MAX_RANK];
    int64_t kept, summed, parts;
    int64_t part_bytes, worker_bytes;
    char *workers, *shared;
} pass;

static bool is_summed_along(const pass *w, int axis) {
    return w->outputs.owner != SLOTS && w->sweep->operands[w->outputs.owner]->strides[axis] == 0;
}

/* Whether the gradient's operand is broadcast, so that several results add to one element. */
static bool is_summed(const sweep *s, slot which) {
    const operand *o = s->operands[which];
    bool summed = o->step == 0 && s->length > 1;
    for (int i = 0; i < s->loops.rank; i++)
        summed |= o->strides[i] == 0 && s->loops.shape[i] > 1;
    return summed;
}

static void visit(patch *p, const pass *w, int worker, int64_t kept, int64_t summed) {
    const sweep *s = w->sweep;
    const loop_nest *cut = &s->loops;
    p->sweep = s;
    p->pass = &w->outputs;
    p->free = w->workers + worker * w->worker_bytes;
    p->shared = w->parts > 1 ? w->shared + kept * w->parts * w->part_bytes : NULL;
    for (int i = 0; i < cut->rank; i++) {
        int64_t *number = is_summed_along(w, i) ? &summed : &kept;
        const int64_t outer = *number < w->counts[i] ? 0
                              : w->counts[i] == 1    ? *number
                                                     : *number / w->counts[i];
        p->at.index[i] = (*number - outer * w->counts[i]) * w->pieces[i];
        *number = outer;
    }
    p->lines = p->at.lines =
        min64(cut->tile_lines, cut->shape[cut->tile_axis] - p->at.index[cut->tile_axis]);
    enter_block(p, 0);
    p->rows = s->row_axis == NO_AXIS
                  ? 1
                  : min64(s->rows, cut->shape[s->row_axis] - p->at.index[s->row_axis]);
    p->length = s->flat ? p->rows : p->length;
}

static void sum_patches(const pass *w, int worker, int64_t kept, int64_t part) {
    const int64_t share = ceil_div(w->summed, w->parts);
    char *totals = w->parts > 1 ? w->shared + (kept * w->parts + part) * w->part_bytes
                                : w->workers + (worker + 1) * w->worker_bytes - w->part_bytes;
    memset(totals, 0, (size_t)w->part_bytes);
    patch p = {.totals = totals};
    for (int64_t summed = part * share; summed < min64((part + 1) * share, w->summed); summed++) {
        visit(&p, w, worker, kept, summed);
        w->program->step(&p);
    }
    if (w->parts == 1) {
        visit(&p, w, worker, kept, 0);
        dio_deliver_totals(&p);
    }
}

static void run_tasks(const void *context, int worker, int64_t begin, int64_t end) {
    const pass *w = context;
    for (int64_t task = begin; task < end; task++) {
        const int64_t part = w->parts > 1 ? task / w->kept : 0, kept = task - part * w->kept;
        if (w->outputs.owner != SLOTS) {
            sum_patches(w, worker, kept, part);
            continue;
        }
        patch p;
        p.part = part;
        visit(&p, w, worker, kept, 0);
        w->program->step(&p);
    }
}

static void join_parts(const void *context, int worker, int64_t begin, int64_t end) {
    const pass *w = context;
    for (int64_t kept = begin; kept < end; kept++) {
        patch p;
        visit(&p, w, worker, kept, 0);
        if (w->outputs.owner == SLOTS) {
            w->program->join(&p);
            continue;
        }
        p.totals = p.shared;
        const plane parts = {p.shared + w->part_bytes, w->part_bytes / w->sweep->size, 1};
        w->sweep->problem->kernels->pointwise->collect(&(plane){p.totals, 0, 1},
                                                       w->outputs.total_count, &parts, w->parts - 1,
                                                       w->outputs.total_count);
        dio_deliver_totals(&p);
    }
}

/* Lays out the totals like one patch of their gradient: in the sweep's form, and with the stride
 * 0 wherever the gradient is broadcast. */
static void lay_out_totals(pass *w) {
    const sweep *s = w->sweep;
    const operand *o = s->operands[w->outputs.owner];
    const bool keeps_lines = o->strides[s->loops.tile_axis] != 0, keeps_positions = o->step != 0;
    const int64_t lines = keeps_lines ? s->loops.tile_lines : 1,
                  positions = keeps_positions ? s->length : 1;
    const plane dense = packed_plane(NULL, s->form, s->form == ROWS ? positions : lines);
    w->outputs.totals =
        (planes){{NULL, keeps_lines * dense.line_stride, keeps_positions * dense.step},
                 lines * positions,
                 s->components[w->outputs.owner]};
    w->outputs.total_count = w->outputs.totals.stride * w->outputs.totals.count;
    w->part_bytes =
        round_up(saturating_mul(w->outputs.total_count, 2 * s->size) / 2, CACHE_LINE) * 2;
}

static void begin_pass(pass *w, const sweep *s, const program *g, slot owner) {
    w->sweep = s;
    w->program = g;
    w->outputs.wanted = 0;
    w->outputs.owner = owner;
    w->kept = w->summed = 1;
    for (int i = 0; i < s->loops.rank; i++) {
        w->pieces[i] = i == s->loops.tile_axis ? s->loops.tile_lines
                       : i == s->row_axis      ? s->rows
                                               : 1;
        w->counts[i] =
            w->pieces[i] == 1 ? s->loops.shape[i] : ceil_div(s->loops.shape[i], w->pieces[i]);
        *(is_summed_along(w, i) ? &w->summed : &w->kept) *= w->counts[i];
    }
    w->parts = max64(g->parts, 1);
    w->part_bytes = round_up(g->part_bytes, CACHE_LINE);
    w->worker_bytes = saturating_add(saturating_mul(g->planes, s->plane_bytes), g->bytes);
    if (owner != SLOTS) {
        lay_out_totals(w);
        const int64_t tasks =
            min64(min64(ENOUGH_TASKS, MOST_SHARED / w->part_bytes), s->work / GRAIN_EXPONENTIAL);
        w->parts = max64(min64(tasks / w->kept, w->summed), 1);
        w->worker_bytes = saturating_add(w->worker_bytes, w->parts > 1 ? 0 : w->part_bytes);
    }
    w->worker_bytes = round_down(saturating_add(w->worker_bytes, CACHE_LINE - 1), CACHE_LINE);
}

dioid_status dio_run_sweep(dioid_context *ctx, const sweep *s, const program *g) {
    pass passes[2];
    int count = 0;
    unsigned plain = 1U << RESULT;
    for (slot side = GRAD_A; side <= GRAD_B; side++) {
        if (s->components[side] == 0)
            continue;
        if (is_summed(s, side)) {
            begin_pass(&passes[count], s, g, side);
            passes[count++].outputs.wanted = 1U << side;
        } else {
            plain |= 1U << side;
        }
    }
    if (count == 0)
        begin_pass(&passes[count++], s, g, SLOTS);
    passes[0].outputs.wanted |= plain;

    const bool costly = g->exponential || g->costly;
    team t = dio_team(ctx->threads, s->work, costly ? GRAIN_EXPONENTIAL : GRAIN_READ_WRITE);
    t.flush = g->exponential;
    int64_t shared_bytes = 0, worker_bytes = 0, tasks = 1;
    for (const pass *w = passes; w < passes + count; w++) {
        shared_bytes = max64(shared_bytes, w->parts > 1 ? w->kept * w->parts * w->part_bytes : 0);
        worker_bytes = max64(worker_bytes, w->worker_bytes);
        tasks = max64(tasks, w->kept * w->parts);
    }
    t.workers = (int)min64(t.workers, tasks);
    const int64_t bytes = saturating_add(saturating_mul(t.workers, worker_bytes), shared_bytes);
    TRY(dio_reserve(ctx, 1, (size_t)max64(bytes, 1)));

    for (pass *w = passes; w < passes + count; w++) {
        w->shared = ctx->scratch;
        w->workers = ctx->scratch + shared_bytes;
        dio_run(t, run_tasks, w, w->kept * w->parts);
        if (w->parts > 1)
            dio_run((team){.workers = 1, .flush = t.flush}, join_parts, w, w->kept);
    }
    return DIOID_OK;
}
