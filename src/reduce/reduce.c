/* Threads share out whole tiles if there are enough. Otherwise they split the lines into *runs*
 * of 2^n blocks. Aligned runs are subtrees of the tree that fold.h merges along, so any number
 * of runs gives the same bits. */
#include "reduce/reduce.h"

#include "dispatch/float_mode.h"
#include "loop/fold.h"
#include "loop/packing.h"
#include "reduce/blocking.h"
#include "runtime/sizes.h"
#include "runtime/threads.h"

#include <string.h>

/* With fewer tiles than this for each worker, the lines themselves are split. */
enum { TASKS_PER_WORKER = 8 };

/* When lines are split: the most bytes of states, and the most runs, for each worker. */
enum { SHARED_BYTES = 320 * KIB, RUNS_PER_WORKER = 32 };

typedef struct job {
    const reduction *r;
    blocking b;
    char *scratch;
    int64_t worker_bytes;
    /* When lines are split, each tile has here a state for each run, and then its backward
     * factors and its blocks' peaks. */
    char *shared;
    int64_t run_blocks, runs;
} job;

/* One worker at one tile. */
typedef struct tile_worker {
    line_fold f;
    const job *job;
    tile_origin at;
    char *weights, *series, *packed; /* scratch */
    char *peaks;                     /* for tile.block_peak */
    char *spare;                     /* the part of `packed` that the current block has not taken */
    bool is_writing;                 /* the fold is over */
} tile_worker;

static void enter_tile(tile_worker *here, const job *j, int worker, int64_t tile_index) {
    const blocking *b = &j->b;
    line_fold *f = &here->f;
    here->job = j;
    here->is_writing = false;
    f->fold = j->r->fold;
    f->backward = j->r->backward;
    f->state_bytes = b->state_bytes;
    f->states = j->scratch + worker * j->worker_bytes;
    f->factors = f->states + b->levels * b->state_bytes;
    here->weights = f->factors + b->factor_bytes;
    here->series = here->weights + b->weights * b->plane_bytes;
    here->peaks = here->series + MAX_COMPONENTS * b->series_bytes;
    here->packed = here->peaks + b->peak_bytes;
    dio_loops_locate(&j->r->loops, tile_index, &here->at);
    f->tile.form = b->form;
    f->tile.lines = here->at.lines;
    f->tile.for_backward = f->backward != NULL;
    f->tile.accumulate = j->r->accumulation == ADD_TO_RESULTS;
    for (int i = 0; i < 2; i++)
        f->tile.weights[i] = packed_plane(
            i < b->weights ? here->weights + i * b->plane_bytes : NULL, b->form, b->pitch);
}

static plane block_of(const tile_worker *here, const operand *o) {
    return plane_from(plane_at(&here->job->r->loops, o, &here->at), here->f.tile.start, o->size);
}

/* Returns the current block of `o` if the kernels can use it in place. Otherwise it returns a
 * plane of scratch, into which it packs the block if that is going to be `read`. */
static inline plane place_block(tile_worker *here, const operand *o, bool read) {
    if (!o)
        return (plane){0};
    const kernels *k = here->job->r->kernels;
    const tile *t = &here->f.tile;
    const plane block = block_of(here, o);
    if (is_usable(k, o, block, t->form, t->lines, t->length))
        return block;
    const plane packed = packed_plane(here->spare, t->form, here->job->b.pitch);
    here->spare += here->job->b.plane_bytes;
    if (read)
        pack_block(k, o, packed, block, t->lines, t->length);
    return packed;
}

/* The distance from `widened`, the current block of an input in scratch, to the stored block of the
 * 16-bit operand `o`, or to the one after it. A kernel prefetches that as it reads the input. */
static uintptr_t to_stored(const tile_worker *here, plane widened, const operand *o, bool next) {
    const tile *t = &here->f.tile;
    const plane stored = block_of(here, o);
    const int64_t span = !next ? 0 : t->lines > 1 ? t->lines * stored.line_stride : t->length;
    return (uintptr_t)stored.data + (uintptr_t)span * (uintptr_t)o->size - (uintptr_t)widened.data;
}

/* Whether the kernels read the current block of `o` as it is stored, in 16 bits. */
static bool is_read_as_stored(const tile_worker *here, const operand *o) {
    const line_fold *f = &here->f;
    const operand *out = here->job->r->out[0];
    if (!is_half(o->dtype) || o->step != 1 || f->tile.form != ROWS || f->tile.lines != 1 ||
        f->tile.length < (int64_t)GROUP * here->job->r->kernels->lanes)
        return false;
    if (!f->backward)
        return f->fold->reads_halves;
    return f->backward->converts_halves && !f->tile.weights[0].data && !f->tile.accumulate &&
           out->dtype == o->dtype && out->step == 1;
}

static void load_block(line_fold *f, int64_t block) {
    tile_worker *here = (tile_worker *)f;
    const reduction *r = here->job->r;
    const blocking *b = &here->job->b;
    tile *t = &f->tile;
    here->spare = here->packed;
    t->start = block * b->block;
    t->length = min64(b->block, r->length - t->start);
    for (int i = 0; i < MAX_COMPONENTS; i++) {
        const operand *o = r->in[i];
        const bool stays_stored = o && i < 2 && is_read_as_stored(here, o);
        t->in[i] = place_block(here, o, !stays_stored);
        if (i < 2)
            t->stored[i] = stays_stored ? (half_row){block_of(here, o).data, format_of(o->dtype)}
                                        : (half_row){0};
        t->ahead[i] = o && is_half(o->dtype) ? to_stored(here, t->in[i], o, true) : b->ahead;
    }
    if (b->weights_in_output)
        t->weights[0] = block_of(here, r->out[0]);
    if (b->copies_scores && !here->is_writing) {
        ASSUME(r->in[0]);
        const plane copy = packed_plane(here->spare, t->form, b->pitch);
        pack_block(r->kernels, r->in[0], copy, t->in[0], t->lines, t->length);
        t->in[0] = copy;
    }
    t->block_peak = b->peak_bytes ? here->peaks + 2 * block * r->kernels->real_size : NULL;
}

static void write_block(line_fold *f) {
    tile_worker *here = (tile_worker *)f;
    const reduction *r = here->job->r;
    tile *t = &f->tile;
    here->is_writing = true;
    if (t->stored[0].data) {
        t->stored_out = block_of(here, r->out[0]).data;
        for (int i = 0; i < MAX_COMPONENTS; i++)
            t->out[i] = (plane){0};
        f->backward->apply(t, f->factors);
        return;
    }
    const char *first_output = here->spare;
    for (int i = 0; i < MAX_COMPONENTS; i++)
        t->out[i] = place_block(here, r->out[i], t->accumulate);
    if (r->out[0] && is_half(r->out[0]->dtype)) /* the fold has left the input in cache */
        t->ahead[0] = to_stored(here, t->in[0], r->out[0], false);
    f->backward->apply(t, f->factors);
    for (int i = 0; i < MAX_COMPONENTS && here->spare != first_output; i++) {
        if (r->out[i] && t->out[i].data != block_of(here, r->out[i]).data)
            unpack_block(r->kernels, r->out[i], block_of(here, r->out[i]), t->out[i], t->lines,
                         t->length);
    }
}

static series series_at(const tile_worker *here, const operand *o) {
    const plane p = plane_at(&here->job->r->loops, o, &here->at);
    return (series){p.data, p.line_stride};
}

/* Where the result number `i` of the tile's lines stands in float32, if it is stored in 16 bits. */
static plane widened_series(const tile_worker *here, int i) {
    const operand *o = here->job->r->reduced[i];
    const int64_t bytes = here->job->b.series_bytes;
    return (plane){bytes && o && is_half(o->dtype) ? here->series + i * bytes : NULL, 1, 1};
}

/* The tile's results, or in a backward pass their upstream gradients. */
static results results_at(const tile_worker *here) {
    const reduction *r = here->job->r;
    results reduced = {.where = series_at(here, r->where),
                       .wide_where = is_wide(r->where),
                       .accumulate = r->accumulation == ADD_TO_RESULTS};
    for (int i = 0; i < MAX_COMPONENTS; i++) {
        const operand *o = r->reduced[i];
        const plane widened = widened_series(here, i);
        reduced.values[i] = widened.data ? (series){widened.data, 1} : series_at(here, o);
        if (widened.data && (r->backward || r->accumulation != STORE_RESULTS))
            pack_block(r->kernels, o, widened, plane_at(&r->loops, o, &here->at), here->at.lines,
                       1);
    }
    return reduced;
}

/* To accumulate in the semiring: folds the `old` results, as lines of one element, into `state`. */
static void absorb_old_results(const tile_worker *here, const results *old, void *state) {
    const fold_kernels *fold = here->f.fold;
    tile t = {.form = ROWS, .lines = here->f.tile.lines, .length = 1};
    for (int i = 0; i < MAX_COMPONENTS; i++)
        t.in[i] = (plane){old->values[i].data, old->values[i].stride, 1};
    if (fold->weights)
        t.weights[0] = (plane){here->weights, 1, 1};
    void *extra = here->f.states + here->f.state_bytes;
    fold->absorb(&t, extra);
    fold->merge(state, extra, t.lines);
}

/* Turns the state of whole lines into their results. */
static void finish(const tile_worker *here, void *state, const results *to) {
    const reduction *r = here->job->r;
    if (r->accumulation == ADD_IN_SEMIRING)
        absorb_old_results(here, to, state);
    here->f.fold->finish(state, here->f.tile.lines, to);
    for (int i = 0; i < MAX_COMPONENTS; i++) {
        const plane widened = widened_series(here, i);
        if (widened.data)
            unpack_block(r->kernels, r->reduced[i], plane_at(&r->loops, r->reduced[i], &here->at),
                         widened, here->at.lines, 1);
    }
}

static void run_tiles(const void *context, int worker, int64_t begin, int64_t end) {
    const job *j = context;
    for (int64_t index = begin; index < end; index++) {
        tile_worker here;
        enter_tile(&here, j, worker, index);
        const results reduced = results_at(&here);
        if (here.f.backward) {
            fold_backward(&here.f, load_block, write_block, j->b.blocks, &reduced);
        } else {
            fold_blocks(&here.f, load_block, 0, j->b.blocks);
            finish(&here, here.f.states, &reduced);
        }
    }
}

/* Split lines. A task is one run of one tile. Neighbouring tasks have the same run of different
 * tiles, so that in the form COLUMNS a worker's share is one stretch of memory. */

static int64_t shared_tile_bytes(const job *j) {
    return j->runs * j->b.state_bytes + j->b.factor_bytes + j->b.peak_bytes;
}

static char *shared_slot(const job *j, int64_t tile_index, int64_t run) {
    return j->shared + tile_index * shared_tile_bytes(j) + run * j->b.state_bytes;
}

static void run_split(const job *j, bool is_backward, int worker, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; task++) {
        const int64_t index = task % j->r->loops.tiles, run = task / j->r->loops.tiles;
        const int64_t first = run * j->run_blocks, last = min64(first + j->run_blocks, j->b.blocks);
        tile_worker here;
        enter_tile(&here, j, worker, index);
        here.peaks = shared_slot(j, index, j->runs) + j->b.factor_bytes;
        if (is_backward) {
            here.f.factors = shared_slot(j, index, j->runs);
            backward_blocks(&here.f, load_block, write_block, first, last);
        } else {
            fold_blocks(&here.f, load_block, first, last);
            memcpy(shared_slot(j, index, run), here.f.states, (size_t)j->b.state_bytes);
        }
    }
}

static void fold_runs(const void *j, int worker, int64_t begin, int64_t end) {
    run_split(j, false, worker, begin, end);
}

static void backward_runs(const void *j, int worker, int64_t begin, int64_t end) {
    run_split(j, true, worker, begin, end);
}

static void join_runs(const void *context, int worker, int64_t begin, int64_t end) {
    const job *j = context;
    for (int64_t index = begin; index < end; index++) {
        tile_worker here;
        enter_tile(&here, j, worker, index);
        if (j->r->fold)
            merge_states(j->r->fold, shared_slot(j, index, 0), j->b.state_bytes, here.f.tile.lines,
                         j->runs);
        const results reduced = results_at(&here);
        if (here.f.backward)
            here.f.backward->prepare(shared_slot(j, index, 0), here.f.tile.lines, &reduced,
                                     shared_slot(j, index, j->runs));
        else
            finish(&here, shared_slot(j, index, 0), &reduced);
    }
}

static dioid_status reduce_split(dioid_context *ctx, job *j, team t) {
    const int64_t tiles = j->r->loops.tiles;
    const int64_t capacity = SHARED_BYTES * (int64_t)t.workers / tiles - j->b.factor_bytes;
    const int64_t most_runs =
        min64(RUNS_PER_WORKER * (int64_t)t.workers / tiles, capacity / max64(j->b.state_bytes, 1));
    for (j->run_blocks = 1; ceil_div(j->b.blocks, j->run_blocks) > most_runs;)
        j->run_blocks *= 2;
    j->runs = ceil_div(j->b.blocks, j->run_blocks);
    TRY(dio_reserve(ctx, 1, (size_t)(t.workers * j->worker_bytes + tiles * shared_tile_bytes(j))));
    j->scratch = ctx->scratch;
    j->shared = ctx->scratch + t.workers * j->worker_bytes;

    if (j->r->fold)
        dio_run(t, fold_runs, j, tiles * j->runs);
    dio_run((team){.workers = 1, .flush = t.flush}, join_runs, j, tiles);
    if (j->r->backward)
        dio_run(t, backward_runs, j, tiles * j->runs);
    return DIOID_OK;
}

static __attribute__((noinline)) dioid_status reduce_in_tiles(dioid_context *ctx, reduction *r) {
    job j;
    j.r = r;
    dio_choose_blocking(r, &j.b);
    j.worker_bytes = j.b.levels * j.b.state_bytes + j.b.factor_bytes +
                     MAX_COMPONENTS * j.b.series_bytes + j.b.peak_bytes +
                     (j.b.weights + j.b.packed_planes) * j.b.plane_bytes;

    const bool exponential = r->fold && r->fold->exponential;
    team t = dio_team(&ctx->threads, r->loops.lines * max64(r->length, 1),
                      exponential ? GRAIN_EXPONENTIAL : GRAIN_READ_ONLY);
    t.flush = exponential;
    if (t.workers > 1 && j.b.blocks > 1 && r->loops.tiles < (int64_t)TASKS_PER_WORKER * t.workers)
        return reduce_split(ctx, &j, t);
    TRY(dio_reserve(ctx, (size_t)t.workers, (size_t)j.worker_bytes));
    j.scratch = ctx->scratch;
    dio_run(t, run_tiles, &j, r->loops.tiles);
    return DIOID_OK;
}

/* A few short rows need no blocking, scratch or team, and setting those up would take longer than
 * the arithmetic. */

enum { SHORT_LENGTH = 2048 }; /* one block in either precision, so both paths give the same bits */

static bool is_a_few_short_rows(const reduction *r) {
    const loop_nest *nest = &r->loops;
    bool simple = nest->rank == 1 && 2 * nest->lines <= r->kernels->lanes &&
                  r->length <= SHORT_LENGTH && !r->backward && !r->fold->weights &&
                  r->accumulation != ADD_IN_SEMIRING && !has_half_results(r);
    for (int i = 0; i < r->full_operands; i++)
        simple &= nest->operands[i].step == 1 && is_computed_type(r->kernels, &nest->operands[i]);
    return simple;
}

static series whole_series(const operand *o) {
    return o ? (series){o->data, o->strides[0]} : (series){0};
}

static void reduce_at_once(const reduction *r) {
    _Alignas(CACHE_LINE) char state[MAX_FIELDS * CACHE_LINE];
    tile t;
    results to;
    t.form = ROWS;
    t.lines = r->loops.lines;
    t.length = r->length;
    t.start = 0;
    t.block_peak = NULL;
    t.stored[0].data = t.stored[1].data = NULL;
    t.for_backward = false;
    t.weights[0] = t.weights[1] = (plane){0};
    for (int i = 0; i < MAX_COMPONENTS; i++) {
        const series rows = whole_series(r->in[i]);
        t.in[i] = (plane){rows.data, rows.stride, 1};
        t.ahead[i] = 0;
        to.values[i] = whole_series(r->reduced[i]);
    }
    to.where = whole_series(r->where);
    to.wide_where = is_wide(r->where);
    to.accumulate = r->accumulation == ADD_TO_RESULTS;

    const float_mode mode = enter_float_mode(r->fold->exponential);
    r->fold->absorb(&t, state);
    r->fold->finish(state, t.lines, &to);
    leave_float_mode(mode);
}

dioid_status dio_reduce(dioid_context *ctx, reduction *r) {
    dio_loops_simplify(&r->loops);
    if (!is_a_few_short_rows(r))
        return reduce_in_tiles(ctx, r);
    reduce_at_once(r);
    return DIOID_OK;
}
