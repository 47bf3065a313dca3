/* Selecting, scattering and filling by a mask.
 *
 * - A mask is DIOID_U8 or of any float type. Every value but 0 is true, NaN too. The mask
 *   broadcasts to `x`.
 * - The data have any one dtype, and keep their bits.
 * - Entries are taken in the row-major order of their indices, whatever the strides. A *list* is a
 *   tensor of any shape that is read or written in that order. A list needs an element for each
 *   true entry of the mask, and may have more.
 * - A *packed* mask is a list of DIOID_I64 words, with entry i as bit i % 64 of word i / 64. It has
 *   no shape of its own and does not broadcast: it needs a bit for each element of `x`, and further
 *   bits are ignored.
 *
 * Flags: the backward passes take DIOID_ACCUMULATE, on floats. The selects, scatters and fills, and
 * their backward passes, take DIOID_PACKED_MASK.
 */
#ifndef DIOID_MASK_H
#define DIOID_MASK_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The number of true entries. To size a selection, broadcast the mask to `x` first. */
DIOID_API dioid_status dioid_mask_count(dioid_context *ctx, const dioid_tensor *mask,
                                        int64_t *count, uint32_t flags);

/* Packs `mask` into the start of the list `out`, with 0 in the last word's spare bits, and writes
 * the number of true entries to `count` unless that is NULL. Broadcast the mask to `x` first. A
 * selection that is sized by this count and made by the packed mask reads `mask` only once. */
DIOID_API dioid_status dioid_mask_pack(dioid_context *ctx, const dioid_tensor *mask,
                                       const dioid_tensor *out, int64_t *count, uint32_t flags);

/* Writes the row-major positions of the true entries to the start of the list `out`, and their
 * number to `count` unless that is NULL. */
DIOID_API dioid_status dioid_mask_positions(dioid_context *ctx, const dioid_tensor *mask,
                                            const dioid_tensor *out, int64_t *count,
                                            uint32_t flags);

/* Writes the elements of `x` where the mask is true to the start of the list `out`, and their
 * number to `count` unless that is NULL. */
DIOID_API dioid_status dioid_masked_select(dioid_context *ctx, const dioid_tensor *x,
                                           const dioid_tensor *mask, const dioid_tensor *out,
                                           int64_t *count, uint32_t flags);

DIOID_API dioid_status dioid_masked_select_backward(dioid_context *ctx, const dioid_tensor *mask,
                                                    const dioid_tensor *grad_out,
                                                    const dioid_tensor *grad_x, uint32_t flags);

/* Writes the next element of the list `source` where the mask is true, and `x` elsewhere. `out` has
 * the shape of `x`, and may be the same view as `x`. */
DIOID_API dioid_status dioid_masked_scatter(dioid_context *ctx, const dioid_tensor *x,
                                            const dioid_tensor *mask, const dioid_tensor *source,
                                            const dioid_tensor *out, uint32_t flags);

/* Either gradient may be NULL. `grad_x` may be the same view as `grad_out`. */
DIOID_API dioid_status dioid_masked_scatter_backward(dioid_context *ctx, const dioid_tensor *mask,
                                                     const dioid_tensor *grad_out,
                                                     const dioid_tensor *grad_x,
                                                     const dioid_tensor *grad_source,
                                                     uint32_t flags);

/* Writes `value` where the mask is true, and `x` elsewhere. `value` is a tensor of one element, or
 * NULL for 0. `out` has the shape of `x`, and may be the same view as `x`. */
DIOID_API dioid_status dioid_masked_fill(dioid_context *ctx, const dioid_tensor *x,
                                         const dioid_tensor *mask, const dioid_tensor *value,
                                         const dioid_tensor *out, uint32_t flags);

/* `grad_x` may be the same view as `grad_out`. */
DIOID_API dioid_status dioid_masked_fill_backward(dioid_context *ctx, const dioid_tensor *mask,
                                                  const dioid_tensor *grad_out,
                                                  const dioid_tensor *grad_x, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
