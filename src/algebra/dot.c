/* The fused dot: each block of products goes through a sum's fold while it is in cache. The sum of
 * a pair is the same fold, over the two elements. */
#include "loop/fold.h"
#include "loop/sweep.h"

#include <string.h>

/* Few long lines are cut into parts of at least PART_BLOCKS, to make up to ENOUGH_TASKS. */
enum { PART_BLOCKS = 4, ENOUGH_TASKS = 32 };

typedef struct folding {
    patch *patch;
    const algebra *problem;
    recipe recipe;
    int64_t state_bytes;
    char *states;
    planes factors[2]; /* of the last block */
    tile tile;
} folding;

static recipe recipe_of(const sweep *s, bool backward) {
    return dio_recipe(s->problem->kernels, s->problem->semiring, backward || s->operands[WHERE]);
}

static int64_t state_bytes(const sweep *s) {
    return round_up(s->loops.tile_lines, CACHE_LINE / 4) * MAX_FIELDS * s->size;
}

static bool is_pair(const algebra *p) { return p->operation == PAIR_SUM; }

/* A pair's two positions take a plane each. */
static planes scratch_for_terms(patch *p, int64_t components) {
    if (!is_pair(p->sweep->problem))
        return dio_scratch_planes(p, components);
    planes pair = dio_scratch_planes(p, 2 * components);
    pair.first.step = pair.stride;
    return (planes){pair.first, 2 * pair.stride, components};
}

static planes side_of(planes pair, int side, int size) {
    pair.first = plane_from(pair.first, side, size);
    return pair;
}

static void begin_folding(folding *f, patch *p, bool backward) {
    const sweep *s = p->sweep;
    f->patch = p;
    f->problem = s->problem;
    f->recipe = recipe_of(s, backward);
    f->state_bytes = state_bytes(s);
    f->states = take_scratch(p, stack_depth(s->blocks) * f->state_bytes);
    f->tile = (tile){.form = s->form, .lines = p->lines, .for_backward = backward};
    const int weights =
        backward && s->blocks == 1 ? f->recipe.gradient->weights : f->recipe.fold->weights;
    for (int i = 0; i < weights; i++)
        f->tile.weights[i] = scratch_for_terms(p, 1).first;
}

static void read_factors(folding *f, int64_t block) {
    enter_block(f->patch, block);
    f->tile.start = f->patch->start;
    f->tile.length = is_pair(f->problem) ? 2 : f->patch->length;
    for (slot side = A; side <= B; side++)
        f->factors[side] =
            is_pair(f->problem) ? dio_view(f->patch, side) : dio_read(f->patch, side, true);
}

static void load_terms(folding *f, int64_t block) {
    patch *p = f->patch;
    const int size = p->sweep->size;
    const pointwise_kernels *k = f->problem->kernels->pointwise;
    read_factors(f, block);
    const planes terms = scratch_for_terms(p, f->factors[A].count);
    for (int side = A; is_pair(f->problem) && side <= B; side++)
        dio_copy_planes(p, side_of(terms, side, size), f->factors[side]);
    for (int i = 0; i < terms.count; i++) {
        f->tile.in[i] = component(terms, i, size);
        if (!is_pair(f->problem))
            dio_combine_planes(p, f->problem->semiring == DIOID_REAL ? k->times : k->plus,
                               f->tile.in[i], component(f->factors[A], i, size),
                               component(f->factors[B], i, size));
    }
}

/* Leaves the state of the blocks first in f->states. */
static void fold_blocks(folding *f, int64_t begin, int64_t end) {
    char *top = f->states, *free = f->patch->free;
    for (int64_t block = begin; block < end; block++) {
        f->patch->free = free;
        load_terms(f, block);
        f->recipe.fold->absorb(&f->tile, top);
        top = push_state(f->recipe.fold, f->states, top, f->state_bytes, f->tile.lines,
                         block + 1 < end ? block + 1 - begin : 0);
    }
}

static results results_of(const patch *p) {
    const planes values = dio_view(p, RESULT);
    const plane where = dio_view(p, WHERE).first;
    results all = {.where = {where.data, where.line_stride},
                   .wide_where = is_wide(p->sweep->operands[WHERE])};
    for (int i = 0; i < values.count; i++)
        all.values[i] =
            (series){component(values, i, p->sweep->size).data, values.first.line_stride};
    return all;
}

static void finish(const patch *p, const void *state) {
    const results to = results_of(p);
    recipe_of(p->sweep, false).fold->finish(state, p->lines, &to);
}

static int64_t parts_of(const sweep *s) {
    const bool splits = s->blocks >= 2 * PART_BLOCKS && 2 * s->loops.tiles <= ENOUGH_TASKS;
    return splits ? min64(s->blocks / PART_BLOCKS, ENOUGH_TASKS / s->loops.tiles) : 1;
}

static void sum_terms(patch *p) {
    const int64_t parts = parts_of(p->sweep), blocks = p->sweep->blocks;
    folding f;
    begin_folding(&f, p, false);
    if (parts == 1) {
        fold_blocks(&f, 0, blocks);
        finish(p, f.states);
        return;
    }
    fold_blocks(&f, blocks * p->part / parts, blocks * (p->part + 1) / parts);
    memcpy(p->shared + p->part * f.state_bytes, f.states, (size_t)f.state_bytes);
}

static void join_parts(patch *p) {
    merge_states(recipe_of(p->sweep, false).fold, p->shared, state_bytes(p->sweep), p->lines,
                 parts_of(p->sweep));
    finish(p, p->shared);
}

static int64_t row_stride(const sweep *s, slot which) {
    return s->row_axis == NO_AXIS ? 0 : s->operands[which]->strides[s->row_axis];
}

static bool sum_log_rows(patch *p) {
    const sweep *s = p->sweep;
    const plane a = dio_read(p, A, false).first, b = dio_read(p, B, false).first;
    const plane out = dio_view(p, RESULT).first;
    return s->problem->kernels->log_dot->dot(
        &(log_dot_tile){{a, row_stride(s, A), p->rows},
                        {b, row_stride(s, B), p->rows},
                        p->lines,
                        p->length,
                        {out.data, row_stride(s, RESULT), out.line_stride}});
}

static void sum_short_log_terms(patch *p) {
    char *free = p->free;
    if (p->lines >= p->sweep->problem->kernels->lanes && sum_log_rows(p))
        return;
    for (int64_t row = 0; row < p->rows; row++) {
        if (row > 0)
            p->at.index[p->sweep->row_axis]++;
        p->free = free;
        sum_terms(p);
    }
}

static bool is_read_in_place(const sweep *s, slot which) {
    return s->operands[which]->strides[s->loops.tile_axis] == 1;
}

/* Two of weights, and for each component two of factors, two of terms and two of gradients. */
static int64_t planes_for(const sweep *s) { return 4 + 6 * s->components[A]; }

dioid_status dio_fold_terms(dioid_context *ctx, const algebra *p) {
    sweep s;
    dio_plan_sweep(&s, p, is_pair(p) ? IN_COLUMNS : ANY_FORM, INT64_MAX);
    const bool short_log = p->semiring == DIOID_LOG && s.form == COLUMNS && s.blocks == 1 &&
                           s.length <= LOG_DOT_LENGTH;
    if (short_log && is_read_in_place(&s, A) && is_read_in_place(&s, B))
        dio_stack_rows(&s, LOG_DOT_LINES);
    const program g = {short_log ? sum_short_log_terms : sum_terms,
                       planes_for(&s),
                       stack_depth(s.blocks) * state_bytes(&s),
                       recipe_of(&s, false).fold->exponential,
                       parts_of(&s),
                       state_bytes(&s),
                       join_parts};
    return dio_run_sweep(ctx, &s, &g);
}

static void write_gradients(const folding *f, planes of_terms) {
    patch *p = f->patch;
    for (int side = A; side <= B; side++) {
        const slot gradient = side == A ? GRAD_A : GRAD_B;
        if (!dio_is_wanted(p, gradient))
            continue;
        planes from = is_pair(f->problem) ? side_of(of_terms, side, p->sweep->size) : of_terms;
        if (f->problem->semiring == DIOID_REAL) {
            from = dio_target(p, gradient);
            dio_combine_planes(p, f->problem->kernels->pointwise->scale, from.first, of_terms.first,
                               f->factors[!side].first);
        }
        dio_write(p, gradient, from);
    }
}

static void backward_to_terms(patch *p) {
    const sweep *s = p->sweep;
    const bool is_real = s->problem->semiring == DIOID_REAL, has_terms = !is_real && s->blocks == 1;
    folding f;
    begin_folding(&f, p, true);
    void *line_factors = take_scratch(p, f.state_bytes);
    char *free = p->free;
    if (!is_real)
        fold_blocks(&f, 0, s->blocks);
    const results upstream = results_of(p);
    f.recipe.gradient->prepare(f.states, p->lines, &upstream, line_factors);

    for (int64_t block = 0; block < s->blocks; block++) {
        if (!has_terms) {
            p->free = free;
            f.tile.weights[0].data = NULL; /* they are one block's at most */
            (is_real ? read_factors : load_terms)(&f, block);
        }
        const planes of_terms = scratch_for_terms(p, s->components[A]);
        for (int i = 0; i < of_terms.count; i++)
            f.tile.out[i] = component(of_terms, i, s->size);
        f.recipe.gradient->apply(&f.tile, line_factors);
        write_gradients(&f, of_terms);
    }
}

dioid_status dio_backward_to_terms(dioid_context *ctx, const algebra *p) {
    _Static_assert((int)BACKWARD_FACTORS <= MAX_FIELDS, "the factors fit a state's room");
    sweep s;
    dio_plan_sweep(&s, p, is_pair(p) ? IN_COLUMNS : ANY_FORM, INT64_MAX);
    return dio_run_sweep(ctx, &s,
                         &(program){backward_to_terms, planes_for(&s),
                                    (stack_depth(s.blocks) + 1) * state_bytes(&s),
                                    recipe_of(&s, true).fold->exponential});
}
