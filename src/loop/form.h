/* Rows or columns: whether a kernel's vectors run along each line, or across neighbouring lines.
 *
 * Rows need the step 1, and pay for folding the lanes at the end of each line. Columns need the
 * line stride 1, and enough lines to fill the lanes. What does not fit is packed. The choice
 * depends on shapes and strides alone. Each function takes a simplified loop nest.
 */
#pragma once

#include "loop/loop_nest.h"

/* Short lines are transposed into columns, which costs less than folding each line's lanes. */
static inline bool is_short_line(int64_t length, int lanes) { return length < 8 * (int64_t)lanes; }

/* For operands that are laid out like the first, with lines of `length`. It may change the
 * nest's tile_axis. */
form dio_form_for_reduction(loop_nest *nest, int64_t length, int lanes);

/* For segment sums. There, ROWS means that short segments of one line are packed side by side. */
form dio_form_for_segments(const loop_nest *nest);

/* For operands with unrelated strides, by an estimate of the time. It also sets the tile_axis
 * that suits columns best. Bit i of `counted` says that operand i matters, and components[i] is
 * then its number of components. */
form dio_form_for_broadcast(loop_nest *nest, int64_t length, int lanes, unsigned counted,
                            const int64_t *components);
