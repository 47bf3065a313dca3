/* dioid_segment_sum and its backward pass. */
#include "kernels/movement.h"
#include "loop/indices.h"
#include "reduce/segments.h"
#include "runtime/sizes.h"
#include "tensor/overlap.h"

#include <inttypes.h>

/* Returns the index of the first range that does not fit `length`. If all fit, it returns their
 * count, and sets `total`, `longest` and `disjoint` of `s`. Short segments take little longer to
 * sum than to check, so this is inlined for each value of `wide`. */
static inline __attribute__((always_inline)) int64_t scan_ranges(bool wide, int64_t length,
                                                                 segmenting *s) {
    const plane ranges = s->ranges.at;
    const int64_t count = s->count;
    uint64_t total = 0;
    int64_t longest = 0, reached = 0;
    bool disjoint = true;
    for (int64_t i = 0, at = 0; i < count; i++, at += ranges.line_stride) {
        const int64_t begin = load_index(ranges.data, wide, at);
        const int64_t end = load_index(ranges.data, wide, at + ranges.step);
        if (__builtin_expect((uint64_t)begin >= (uint64_t)end || (uint64_t)end > (uint64_t)length,
                             0)) {
            if (begin != end)
                return i;
            continue;
        }
        total += (uint64_t)(end - begin);
        longest = max64(longest, end - begin);
        disjoint &= begin >= reached;
        reached = end;
    }
    s->total = saturating_mul(count, longest) == INT64_MAX ? INT64_MAX : (int64_t)total;
    s->longest = longest;
    s->disjoint = disjoint;
    return count;
}

/* The usual case, which vectors can check: the ranges are a view of rising offsets, so each
 * begins where the last one ends. If so, it sets what scan_ranges() sets, and `adjoin`. */
static bool are_offsets(const dioid_context *ctx, int64_t length, segmenting *s) {
    if (s->count == 0 || s->ranges.at.line_stride != 1 || s->ranges.at.step != 1)
        return false;
    const int64_t first = index_at(s->ranges, 0, 0), last = index_at(s->ranges, s->count - 1, 1);
    if (first < 0 || last < first || last > length)
        return false;
    const index_kernels *k = kernels_for_size(ctx, s->ranges.wide ? 8 : 4)->indexed;
    s->longest = k->longest_step(s->ranges.at.data, s->count);
    s->total = last - first;
    return s->disjoint = s->adjoin = s->longest >= 0;
}

static dioid_status measure_ranges(dioid_context *ctx, int64_t length, segmenting *s) {
    if (are_offsets(ctx, length, s))
        return DIOID_OK;
    const int64_t i = s->ranges.wide ? scan_ranges(true, length, s) : scan_ranges(false, length, s);
    if (i == s->count)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_INDEX,
                  "range %" PRId64 " is (%" PRId64 ", %" PRId64
                  "), which does not fit an axis of length %" PRId64,
                  i, index_at(s->ranges, i, 0), index_at(s->ranges, i, 1), length);
}

/* `full` is the input or its gradient, and `reduced` the output or its gradient. */
static dioid_status check_segments(dioid_context *ctx, argument *full, int32_t axis,
                                   argument *ranges, argument *reduced, segmenting *s) {
    TRY(dio_check_semiring(ctx, s->semiring));
    if (has_components(s->semiring))
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "semiring is %s, not real, log, max or min",
                      dio_traits(s->semiring)->name);
    TRY(dio_check_floats(ctx, full, NULL));
    TRY(dio_check_axis(ctx, full, 0, "axis", axis, &s->axis));
    TRY(dio_check_index_table(ctx, ranges, 2));
    TRY(dio_check_floats(ctx, reduced, full));
    s->ranges = index_table(ranges->tensor);
    s->count = ranges->tensor->shape[0];
    const extents shape = extents_with(shape_without(full->tensor, s->axis), s->axis, s->count);
    return dio_check_extents(ctx, reduced, &shape);
}

dioid_status dioid_segment_sum(dioid_context *ctx, dioid_semiring semiring, const dioid_tensor *x,
                               int32_t axis, const dioid_tensor *ranges, const dioid_tensor *out,
                               const dioid_tensor *where, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument inputs[] = {{"x", x}, {"ranges", ranges}};
    argument outputs[] = {{"out", out}, {"where", where}};
    segmenting s = {semiring,    &inputs[0],     &outputs[0],
                    &outputs[1], &(argument){0}, .accumulate = flags & DIOID_ACCUMULATE};
    TRY(check_segments(ctx, &inputs[0], axis, &inputs[1], &outputs[0], &s));
    if (where) {
        if (s.accumulate || !dio_traits(semiring)->selects)
            return REFUSE(ctx, DIOID_ERROR_ARGUMENT,
                          "where needs the max or min semiring, without DIOID_ACCUMULATE");
        TRY(dio_check_indices(ctx, &outputs[1], size_along(x, s.axis)));
        TRY(dio_check_shape(ctx, &outputs[1], &outputs[0], NO_AXIS, NO_AXIS));
    }
    TRY(dio_check_overlap(ctx, outputs, 2, inputs, 2, false));
    TRY(measure_ranges(ctx, size_along(x, s.axis), &s));
    return dio_sum_segments(ctx, &s);
}

dioid_status dioid_segment_sum_backward(dioid_context *ctx, dioid_semiring semiring,
                                        const dioid_tensor *x, int32_t axis,
                                        const dioid_tensor *ranges, const dioid_tensor *grad_out,
                                        const dioid_tensor *grad_x, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    argument inputs[] = {{"grad_out", grad_out}, {"ranges", ranges}, {"x", x}};
    argument output = {"grad_x", grad_x}, none = {0};
    segmenting s = {semiring, semiring == DIOID_REAL ? &none : &inputs[2], &inputs[0], &none,
                    &output,  .accumulate = flags & DIOID_ACCUMULATE};
    TRY(check_segments(ctx, &output, axis, &inputs[1], &inputs[0], &s));
    if (x || semiring != DIOID_REAL) {
        TRY(dio_check_floats(ctx, &inputs[2], &output));
        TRY(dio_check_shape(ctx, &inputs[2], &output, NO_AXIS, NO_AXIS));
    }
    TRY(dio_check_overlap(ctx, &output, 1, inputs, 3, false));
    TRY(measure_ranges(ctx, size_along(grad_x, s.axis), &s));
    return dio_sum_segments(ctx, &s);
}
