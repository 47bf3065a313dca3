/* Joining an array of `count` tensors into a whole, and splitting a whole into its parts. Joining
 * and splitting are each other's backward pass.
 *
 * - The parts have any one dtype, and keep their bits. They may be empty.
 * - `axis` is an axis of the whole. Either the parts have the rank of the whole, and any lengths
 *   along `axis`, or they lack that axis, and each part fills one position of it.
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

/* On all axes but `axis`, each part has the lengths of the whole. */
DIOID_API dioid_status dioid_concatenate(dioid_context *ctx, const dioid_tensor *parts,
                                         int64_t count, int32_t axis, const dioid_tensor *out,
                                         uint32_t flags);

DIOID_API dioid_status dioid_split(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                   const dioid_tensor *parts, int64_t count, uint32_t flags);

/* On all axes but `axis`, a part may be shorter than `out`, and its ends are padded with `value`: a
 * tensor of one element, or NULL for 0.
 *
 * `out_mask` is NULL, or receives 1 where an element is valid and 0 elsewhere, as bytes or floats.
 * It has the shape of `out`, but may have length 1 on any axis, other than `axis`, on which no part
 * is padded.
 *
 * `masks` is NULL, or has a descriptor for each part, with the dtype 0 if the part has no mask.
 * Each mask broadcasts to its part's share of `out_mask`. Where a mask is false, the element is
 * marked invalid, but is still copied. With DIOID_ACCUMULATE, `masks` and `out_mask` have to be
 * NULL. */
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
