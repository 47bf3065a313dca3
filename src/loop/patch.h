/* What a step of a sweep sees: one patch of the operands, to read and to write. */
#pragma once

#include "kernels/algebra.h"
#include "loop/sweep_plan.h"

/* What one pass over all patches writes. */
typedef struct pass_outputs {
    unsigned wanted; /* a bit for each slot */
    slot owner;      /* the broadcast gradient that the pass sums, or SLOTS */
    planes
        totals; /* the layout of those sums, without data; their low parts follow the high ones */
    int64_t total_count;
} pass_outputs;

/* One worker at one patch. */
typedef struct patch {
    const sweep *sweep;
    const pass_outputs *pass;
    tile_origin at;
    int64_t rows, lines, start, length;
    char *free;   /* the scratch that is not taken yet */
    char *totals; /* of the gradient that is being summed */
    int64_t part; /* of a program that has parts */
    char *shared; /* what all parts of this patch have, one after another */
} patch;

static inline void *take_scratch(patch *p, int64_t bytes) {
    void *taken = p->free;
    p->free += round_up(bytes, CACHE_LINE);
    return taken;
}

static inline void enter_block(patch *p, int64_t block) {
    p->start = block * p->sweep->block;
    p->length = min64(p->sweep->block, p->sweep->length - p->start);
}

/* The operand where it lies, or absent planes. */
planes dio_view(const patch *p, slot which);

/* Of RESULT or WHERE, with the components as its positions. */
static inline plane lists_of(const patch *p, slot which) {
    const planes all = dio_view(p, which);
    return (plane){all.first.data, all.first.line_stride, all.stride};
}

/* Scratch in the sweep's form. */
planes dio_scratch_planes(patch *p, int64_t components);

/* The operand in the sweep's form. With `repeats`, its stride along vectors may also be 0. */
planes dio_read(patch *p, slot which, bool repeats);

/* Where to compute an output: in its place if possible. */
planes dio_target(patch *p, slot which);

/* Whether a step that can accumulate by itself may use the output where it lies. */
bool dio_is_reachable(const patch *p, slot which);

/* Stores, adds or sums a draft or a target. It does nothing if the output is not wanted. */
void dio_write(const patch *p, slot which, planes from);

/* Two gradients that are both summed take a pass each. */
bool dio_is_wanted(const patch *p, slot which);

/* Packs as many of the operand's components as `to` has room for. An absent operand has none. */
void dio_pack(const patch *p, planes to, slot which);

/* Runs a kernel on one component of planes in the sweep's form. */
void dio_combine_planes(const patch *p, combine_kernel *combine, plane to, plane a, plane b);

/* Stores or adds the patch's totals to the gradient that owns them. */
void dio_deliver_totals(patch *p);
