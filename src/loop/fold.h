/* The states of a line's blocks are merged along a fixed binary tree, which keeps rounding errors
 * from growing with the length. */
#pragma once

#include "kernels/reduce.h"

/* The states that merging so many blocks holds at once. */
static inline int stack_depth(int64_t blocks) {
    return 65 - __builtin_clzll((unsigned long long)blocks);
}

/* Takes in the state at `top` of a stack, and returns the place for the next. `count` is the number
 * of blocks so far, or 0 after the last, which merges all. As in counting in binary, each carry
 * joins two subtrees of one size. */
static inline char *push_state(const fold_kernels *fold, const char *bottom, char *top,
                               int64_t bytes, int64_t lines, int64_t count) {
    for (; count % 2 == 0 && top > bottom; count /= 2, top -= bytes)
        fold->merge(top - bytes, top, lines);
    return top + bytes;
}

/* Merges states that lie side by side into the first. */
static inline void merge_states(const fold_kernels *fold, char *states, int64_t bytes,
                                int64_t lines, int64_t count) {
    for (int64_t gap = 1; gap < count; gap *= 2) {
        for (int64_t i = 0; i + gap < count; i += 2 * gap)
            fold->merge(states + i * bytes, states + (i + gap) * bytes, lines);
    }
}
