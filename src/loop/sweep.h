/* Carries a step over broadcast operands, one *patch* of lines and positions at a time.
 *
 * A step reads its operands' parts of the patch, which are packed if need be, and writes its
 * results. What it writes to the gradient of a broadcast operand is summed. All patches that add to
 * the same part of that go to the same tasks in a fixed order, so the thread count changes no bit.
 */
#pragma once

#include "algebra/algebra.h"
#include "kernels/matmul.h"
#include "loop/loop_nest.h"
#include "runtime/sizes.h"

/* Numbers that pay for waking a thread. */
enum { COSTLY_GRAIN = 1 << 15, STREAMING_GRAIN = 1 << 16 };

/* Bytes of a result, under which packing beats a loop for each run. */
enum { SHORT_RUN = 256 };

typedef enum geometry {
    /* There is no axis. A patch is a few runs, as its positions, and is packed without gaps. */
    FLAT,
    FLAT_SCALARS, /* the same, with the components as one more axis */
    RUNS,         /* the same, but all runs except short ones are used where they lie */
    /* A patch has whole lines, and the step takes their blocks of positions in turn. */
    ANY_FORM,
    IN_COLUMNS,
} geometry;

typedef struct sweep {
    const algebra *problem;
    const operand *operands[SLOTS]; /* NULL if absent; the second step is between components */
    int64_t components[SLOTS];
    int size; /* of a real */
    bool flat, gapless;
    bool direct; /* no operand needs a draft, if the step accumulates by itself */
    form form;
    int row_axis;                  /* a second axis of the plan that a patch spans, or NO_AXIS */
    int64_t rows;                  /* along that */
    int64_t length, block, blocks; /* in positions */
    int64_t plane_bytes;           /* of a draft */
    int64_t work;                  /* numbers */
    loop_nest loops;
} sweep;

void dio_plan_sweep(sweep *s, const algebra *problem, geometry g, int64_t most_lines);

/* Gives each patch several rows of lines, up to about `lines` in all. The step has to walk those
 * itself. */
void dio_stack_rows(sweep *s, int64_t lines);

typedef struct pass pass;

/* One worker at one patch. */
typedef struct patch {
    const sweep *sweep;
    const pass *pass;
    tile_origin at;
    int64_t rows, lines, start, length;
    char *free;   /* the scratch that is not taken yet */
    char *totals; /* of the gradient that is being summed */
    int64_t part; /* of a program that has parts */
    char *shared; /* what all parts of this patch have, one after another */
} patch;

typedef void patch_step(patch *p);

typedef struct program {
    patch_step *step;
    int64_t planes, bytes; /* of drafts, and of other scratch, that a step takes at most */
    bool exponential;      /* it needs subnormals flushed, and is costly */
    /* Optional, without gradients: the step runs once for each part, and `join` after those. */
    int64_t parts, part_bytes;
    patch_step *join;
    bool costly; /* for each number, so that fewer of them pay for a thread */
} program;

dioid_status dio_run_sweep(dioid_context *ctx, const sweep *s, const program *g);

/* For steps */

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

void dio_copy_planes(const patch *p, planes to, planes from);

/* Runs a kernel on one component of planes in the sweep's form. */
void dio_combine_planes(const patch *p, combine_kernel *combine, plane to, plane a, plane b);
