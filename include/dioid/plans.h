/* Plans that turn a ragged description of rows into lists with one pair for each row. gather.h
 * defines the descriptions, and runs them and the lists.
 *
 * - All tensors are DIOID_I32 or DIOID_I64. A pair is (-1, -1) for none, or two ids that are not
 *   negative: a source and a row of it. Time and memory do not depend on how large the ids are.
 * - Where the data decide how many lists or entries there are, `count` receives that number. Pass
 *   NULL as `out` to learn it. Axis 0 of `out` then has to be at least that long, and the rest of
 *   it is left as it is.
 * - An input has at most 2^28 entries. They take no flags.
 */
#ifndef DIOID_PLANS_H
#define DIOID_PLANS_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `out` is [lists, rows, 2]. Every pair stands once, in its own row. Each source with more pairs
 * than half the number of rows gets a list, which takes its first pair of each row; these lists are
 * in the order of the sources. The rest are split in the same way. Once no source has that many,
 * each row's j-th pair goes to the j-th of the last lists. */
DIOID_API dioid_status dioid_plan_split(dioid_context *ctx, const dioid_tensor *offsets,
                                        const dioid_tensor *pairs, const dioid_tensor *out,
                                        int64_t *count, uint32_t flags);

/* Splits those lists again, so that each can be scattered in parallel: one with a single source as
 * dioid_plan_make_contiguous() does, and any other as dioid_plan_split_repeats() does. */
DIOID_API dioid_status dioid_plan_split_for_backward(dioid_context *ctx,
                                                     const dioid_tensor *offsets,
                                                     const dioid_tensor *pairs,
                                                     const dioid_tensor *out, int64_t *count,
                                                     uint32_t flags);

/* `pairs` is [n, 2] and `out` is [lists, n, 2]. The j-th occurrence of each pair goes to list j, at
 * its old position. */
DIOID_API dioid_status dioid_plan_split_repeats(dioid_context *ctx, const dioid_tensor *pairs,
                                                const dioid_tensor *out, int64_t *count,
                                                uint32_t flags);

enum { DIOID_NO_SOURCE = -1, DIOID_SEVERAL_SOURCES = -2 };

/* `pairs` is [n, 2] and `out` is [n]. It sets `source` to the pairs' one source or to one of those
 * constants. Unless there are several, it writes their rows, with -1 for none. */
DIOID_API dioid_status dioid_plan_to_indices(dioid_context *ctx, const dioid_tensor *pairs,
                                             const dioid_tensor *out, int64_t *source,
                                             uint32_t flags);

/* `values` is [n] and `out` is [runs, 3]. If each value but -1 forms one unbroken run, it writes
 * (value, begin, end) for each, sorted by value. If not, `count` is -1. */
DIOID_API dioid_status dioid_plan_contiguous_runs(dioid_context *ctx, const dioid_tensor *values,
                                                  const dioid_tensor *out, int64_t *count,
                                                  uint32_t flags);

/* `values` is [n] and `out` is [lists, n]. The j-th run of each value but -1 goes to list j, at its
 * old positions. */
DIOID_API dioid_status dioid_plan_make_contiguous(dioid_context *ctx, const dioid_tensor *values,
                                                  const dioid_tensor *out, int64_t *count,
                                                  uint32_t flags);

/* The sorted distinct entries of `values`, which are any integers [n] or pairs of them [n, 2].
 * `skip` is NULL, or an entry to leave out: one integer, or two for a pair of different ones. */
DIOID_API dioid_status dioid_plan_distinct(dioid_context *ctx, const dioid_tensor *values,
                                           const dioid_tensor *skip, const dioid_tensor *out,
                                           int64_t *count, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
