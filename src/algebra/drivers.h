/* The drivers of the algebra, each of which serves some operations in some semirings. */
#pragma once

#include "loop/broadcast.h"
#include "reduce/semiring.h"

/* The values of broadcast_op.operation. The fills write the semiring's zero or one. */
enum { PAIR_SUM, PAIR_PRODUCT, DOT, AXIS_PRODUCT, FILL_ZERO, FILL_ONE };

typedef dioid_status algebra_driver(dioid_context *ctx, const broadcast_op *op);

/* Every driver needs a RESULT that is not empty, and a backward one also a reduced axis that is
 * not empty. Forward sums, products and dots overwrite the RESULT, whatever `accumulate` says. */

/* Sums and products of pairs that go component by component. */
algebra_driver dio_combine, dio_combine_backward;
/* Dots, and those sums of pairs that need the semiring's fold. */
algebra_driver dio_fold_terms, dio_backward_to_terms;
/* The product along an axis, in every semiring but k-best. */
algebra_driver dio_axis_product, dio_axis_product_backward;
algebra_driver dio_kbest_add, dio_kbest_dot, dio_kbest_axis_product,
    dio_kbest_axis_product_backward;

/* Both copy A to the RESULT, or with `accumulate` add it. dio_fill() puts the zero or one where
 * the mask in WHERE is true, and dio_convert() puts it in the components that A lacks. */
algebra_driver dio_fill, dio_convert;
