/* The drivers of the algebra, each of which serves some operations in some semirings. */
#pragma once

#include "loop/broadcast.h"
#include "reduce/semiring.h"

/* A broadcast_op's operation. The fills write the semiring's zero or one. */
enum { PAIR_SUM, PAIR_PRODUCT, DOT, AXIS_PRODUCT, FILL_ZERO, FILL_ONE };

typedef dioid_status algebra_driver(dioid_context *ctx, const broadcast_op *p);

/* In all of these, the RESULT has to have elements, and in a backward pass so does the reduced
 * axis. The forward ones overwrite the RESULT, whatever `accumulate` says. */

/* Sums and products of pairs that go component by component. */
algebra_driver dio_combine, dio_combine_backward;
/* Dots, and those sums of pairs that need the semiring's fold. */
algebra_driver dio_fold_terms, dio_backward_to_terms;
/* The product along an axis, in every semiring but k-best. */
algebra_driver dio_axis_product, dio_axis_product_backward;
algebra_driver dio_kbest_add, dio_kbest_dot, dio_kbest_axis_product,
    dio_kbest_axis_product_backward;

/* These two copy A to the RESULT, or with `accumulate` add it. The first puts the identity where
 * the mask in WHERE is true, and the second in the components that A lacks. */
algebra_driver dio_fill, dio_convert;
