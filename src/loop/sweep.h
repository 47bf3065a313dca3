/* Carries a step over broadcast operands, one *patch* of lines and positions at a time.
 *
 * A step reads its operands' parts of the patch, which are packed if need be, and writes its
 * results. What it writes to the gradient of a broadcast operand is summed. All patches that add to
 * the same part of that go to the same tasks in a fixed order, so the thread count changes no bit.
 */
#pragma once

#include "loop/patch.h"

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
