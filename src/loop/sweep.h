/* A *sweep* runs a function, its *step*, over operands that broadcast. The step gets one *patch*
 * at a time: a few lines, or a few runs of elements, that fit in cache. It reads its inputs and
 * writes its outputs through patch.h, which packs them if need be.
 *
 * What a step writes to the gradient of a broadcast operand is summed. Which task sums which
 * patches, and in what order, follows from the shapes alone, so the thread count changes no bit.
 */
#pragma once

#include "loop/patch.h"

typedef void patch_step(patch *p);

/* A step and what it needs. */
typedef struct program {
    patch_step *step;
    int64_t planes, bytes; /* the most scratch that a step takes: planes, and further bytes */
    bool exponential;      /* the step needs subnormals flushed, and is costly */
    /* Optional, and only in a forward pass: the step runs `parts` times for each patch, leaving
     * `part_bytes` in patch.shared each time, and then `join` runs once. */
    int64_t parts, part_bytes;
    patch_step *join;
    bool costly; /* an element takes long, so that fewer of them pay for a thread */
} program;

dioid_status dio_run_sweep(dioid_context *ctx, const sweep *s, const program *prog);
