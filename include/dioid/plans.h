/* Plans that turn a ragged description of rows into lists with one pair for each row. gather.h
 * defines a ragged description, and dioid_gather_rows() runs either a description or a list.
 *
 * - All tensors are DIOID_I32 or DIOID_I64. A pair is (-1, -1) for none, or two ids that are not
 *   negative: a source matrix and a row of that matrix. Time and memory do not depend on how large
 *   the ids are.
 * - Where the data decide how many lists or entries there are, `count` receives that number. Pass
 *   NULL as `out` to learn the count. In the call that fills `out`, axis 0 has to be at least that
 *   long, and the rest of `out` is left unchanged.
 * - An input has at most 2^28 entries. The plans take no flags.
 */
#ifndef DIOID_PLANS_H
#define DIOID_PLANS_H

#include <dioid/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `out` is [lists, rows, 2]. Every pair appears in exactly one list, in the row that it belongs to.
 * Each source with more pairs than half the number of rows gets a list, which takes that source's
 * first pair in each row; these lists are in the order of the sources. The remaining pairs are
 * split in the same way. Once no source has that many pairs left, each row's j-th remaining pair
 * goes to the j-th of the lists that follow. */
DIOID_API dioid_status dioid_plan_split(dioid_context *ctx, const dioid_tensor *offsets,
                                        const dioid_tensor *pairs, const dioid_tensor *out,
                                        int64_t *count, uint32_t flags);

/* Makes the lists of dioid_plan_split() and splits them again, so that each can be scattered in
 * parallel. A list with a single source is split as by dioid_plan_make_contiguous(), and any other
 * list as by dioid_plan_split_repeats(). */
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

/* `pairs` is [n, 2] and `out` is [n]. Sets `source` to the source that all pairs share, to
 * DIOID_NO_SOURCE if every pair is (-1, -1), or to DIOID_SEVERAL_SOURCES. Unless there are several
 * sources, `out` receives each pair's row, with -1 for none. */
DIOID_API dioid_status dioid_plan_to_indices(dioid_context *ctx, const dioid_tensor *pairs,
                                             const dioid_tensor *out, int64_t *source,
                                             uint32_t flags);

/* `values` is [n] and `out` is [runs, 3]. If each value but -1 forms one unbroken run, `out`
 * receives (value, begin, end) for each run, sorted by value. If not, `count` is -1. */
DIOID_API dioid_status dioid_plan_contiguous_runs(dioid_context *ctx, const dioid_tensor *values,
                                                  const dioid_tensor *out, int64_t *count,
                                                  uint32_t flags);

/* `values` is [n] and `out` is [lists, n]. The j-th run of each value but -1 goes to list j, at its
 * old positions. */
DIOID_API dioid_status dioid_plan_make_contiguous(dioid_context *ctx, const dioid_tensor *values,
                                                  const dioid_tensor *out, int64_t *count,
                                                  uint32_t flags);

/* The sorted distinct entries of `values`, which are any integers [n] or pairs of them [n, 2].
 * `skip` is NULL, or an entry to leave out: one integer, which for pairs stands for both members,
 * or two integers for a pair whose members differ. */
DIOID_API dioid_status dioid_plan_distinct(dioid_context *ctx, const dioid_tensor *values,
                                           const dioid_tensor *skip, const dioid_tensor *out,
                                           int64_t *count, uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif
