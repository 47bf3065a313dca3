/* dioid: CPU kernels for semiring reductions and products, top-k, dynamic programs, data movement
 * and elementwise maths. This header includes the whole API.
 *
 * Rules for every operation:
 * - The caller allocates all outputs. Floating-point arguments are all DIOID_F64, or else each
 *   DIOID_F32, DIOID_BF16 or DIOID_F16; see tensor.h. Indices are DIOID_I32 or DIOID_I64.
 * - Arguments come in this order: the context; a semiring, operator or factor; the operands; the
 *   axis and any indices along it; the outputs; the flags. A backward pass takes those of the
 *   forward pass's arguments that it needs, in the same order, and then takes the upstream gradient
 *   and the gradients to write.
 * - A negative axis counts from the end. A tensor of rank 0 acts as one axis of length 1.
 * - Arguments are checked before the first write. After a refusal the outputs are as they were, and
 *   dioid_last_error() names the cause. model.h has the one exception, for a lack of memory.
 * - Nothing outside an output view is written. An input is read only between its lowest and its
 *   highest address.
 * - An output must not share elements with itself or another argument, except where a function says
 *   that it works in place. Overlap is decided exactly, and refused. Views are also refused if
 *   their strides are so intricate that deciding would take longer than the operation.
 * - Results have the same bits at any thread count and in any floating-point mode of the caller.
 * - The library never prints, exits or aborts, but the OpenMP runtime ends the process when it
 *   cannot start a thread.
 */
#ifndef DIOID_DIOID_H
#define DIOID_DIOID_H

#include <dioid/algebra.h>
#include <dioid/base.h>
#include <dioid/context.h>
#include <dioid/elementwise.h>
#include <dioid/gather.h>
#include <dioid/join.h>
#include <dioid/logits.h>
#include <dioid/mask.h>
#include <dioid/matmul.h>
#include <dioid/model.h>
#include <dioid/plans.h>
#include <dioid/scan.h>
#include <dioid/segment.h>
#include <dioid/semiring.h>
#include <dioid/sparsemax.h>
#include <dioid/tensor.h>
#include <dioid/tokens.h>
#include <dioid/topk.h>

#endif
