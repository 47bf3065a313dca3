/* Copying and adding whole tensors, one at a time or as a list that threads share. */
#pragma once

#include "kernels/movement.h"
#include "tensor/check.h"

/* Refuses to add anything but floats, and to scale a copy. */
dioid_status dio_check_transfer(dioid_context *ctx, const argument *data, bool adds, double alpha,
                                transfer *how);

static inline transfer copy_of(int32_t dtype) { return (transfer){element_size(dtype), false, 1}; }

/* One element, seen at every position of `like`. */
dioid_tensor dio_repeated(const void *element, const dioid_tensor *like);

/* A view with that shape, to which `t` is known to broadcast. */
dioid_tensor dio_stretched(const dioid_tensor *t, const extents *shape);

/* Its inverse: the view with length 1 wherever the stride is 0. */
dioid_tensor dio_without_repeats(const dioid_tensor *t);

/* These take tensors of one shape, which may be empty, and need no scratch. dio_move() does nothing
 * for a copy in place. */
void dio_move(const dioid_context *ctx, transfer how, const dioid_tensor *to,
              const dioid_tensor *from);
void dio_clear(const dioid_context *ctx, const dioid_tensor *target);

typedef struct block_list {
    const dioid_context *ctx;
    struct block *blocks;
    int64_t count, tasks, bytes;
} block_list;

/* The list lies in the context's scratch. */
dioid_status dio_begin_blocks(dioid_context *ctx, int64_t most, block_list *list);
void dio_add_block(block_list *list, transfer how, const dioid_tensor *to,
                   const dioid_tensor *from);

/* If the blocks are `interleaved` in memory on one side, they may be moved a band of each in turn.
 */
void dio_move_blocks(const block_list *list, bool interleaved);
