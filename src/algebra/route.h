/* Sending gradients to the winners that back-pointers name. */
#pragma once

#include "algebra/drivers.h"
#include "loop/sweep.h"

/* The backward pass of any operation whose WHERE is given. */
algebra_driver dio_route;

/* A pointer, less `first`, is position * per_position + row * per_row + column. The operand's rank
 * is the row or the column. */
typedef struct numbering {
    int64_t first, per_position, per_row;
    bool takes_row;
} numbering;

/* Sets a draft to the gradient of the patch's block, from `places` pointers for each line. */
void dio_route_patch(const patch *p, planes to, numbering n, index_plane where, plane upstream,
                     int64_t places);
