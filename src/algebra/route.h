/* Sending gradients to the winners that back-pointers name. */
#pragma once

#include "algebra/drivers.h"
#include "loop/patch.h"

/* The backward pass of any operation whose WHERE is given. */
algebra_driver dio_route;

/* How a back-pointer names a term:
 *
 *     pointer = first + position * per_position + row * per_row + column
 *
 * In a product, the row is a rank in a's list and the column a rank in b's. `takes_row` says
 * which of the two belongs to the operand whose gradient is wanted.
 */
typedef struct numbering {
    int64_t first, per_position, per_row;
    bool takes_row;
} numbering;

/* Sets the scratch `to` to an operand's gradient in the patch's current block. Each line has
 * `places` pointers in `where`, and as many gradients in `upstream`. */
void dio_route_patch(const patch *p, planes to, numbering n, index_plane where, plane upstream,
                     int64_t places);
