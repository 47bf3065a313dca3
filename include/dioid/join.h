/* Joining an array of `count` tensors into a whole, and taking that apart again. Each of the two is
 * the other's backward pass.
 *
 * - The parts have any one dtype, and keep their bits. They may be empty.
 * - They have the rank of the whole, and then any lengths along `axis`. Or they lack that axis, and
 *   each fills one position of it. `axis` is one of the whole.
 * - To concatenate a single part is to copy it, from any strides to any others.
 *
 * Flags: DIOID_ACCUMULATE, on floats.
 */
#ifndef DIOID_JOIN_H
#define DIOID_JOIN_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Describes the smallest dense whole of rank `rank`, with NULL data for the caller to fill in. It
 * needs at least one part. */
DIOID_API dioid_status dioid_join_shape(dioid_context *ctx, const dioid_tensor *parts,
                                        int64_t count, int32_t rank, int32_t axis,
                                        dioid_tensor *out);

/* On the other axes, each part has the lengths of the whole. */
DIOID_API dioid_status dioid_concatenate(dioid_context *ctx, const dioid_tensor *parts,
                                         int64_t count, int32_t axis, const dioid_tensor *out,
                                         uint32_t flags);

DIOID_API dioid_status dioid_split(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                   const dioid_tensor *parts, int64_t count, uint32_t flags);

/* On the other axes a part may be shorter than `out`, and its ends are padded with `value`: a
 * tensor of one element, or NULL for 0.
 *
 * `out_mask` is NULL, or receives 1 where an element is valid and 0 elsewhere, as bytes or floats.
 * It has the shape of `out`, but may have length 1 on the other axes that no part is padded on.
 *
 * `masks` is NULL, or has a descriptor for each part, with the dtype 0 if the part has no mask.
 * Each broadcasts to its part's share of `out_mask`, and its false entries are invalid too. They
 * are copied all the same. Neither kind of mask goes with DIOID_ACCUMULATE. */
DIOID_API dioid_status dioid_stack_padded(dioid_context *ctx, const dioid_tensor *parts,
                                          const dioid_tensor *masks, int64_t count, int32_t axis,
                                          const dioid_tensor *value, const dioid_tensor *out,
                                          const dioid_tensor *out_mask, uint32_t flags);

/* Crops each part's share of `x` to the part's shape. */
DIOID_API dioid_status dioid_unstack_padded(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                            const dioid_tensor *parts, int64_t count,
                                            uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
