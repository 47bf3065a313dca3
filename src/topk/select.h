/* Runs a top-k, or a sum in the k-best semiring, which is the top-k of all its elements' scores. */
#pragma once

#include "loop/loop_nest.h"

#include <string.h>

/* A line has `positions` elements of `ranks` scores each; a plain top-k has one rank. An entry's
 * index is position * ranks + rank. Absent operands are NULL. */
typedef struct selection {
    const kernels *kernels;
    const operand *x;
    const operand *values; /* the output; with `grad_x`, the upstream gradient */
    const operand *indices, *grad_x;
    const argument *cleared; /* NULL, or a tensor to set to 0 before gradients are added to it */
    int64_t positions, ranks, k;
    bool smallest;
    bool semiring;   /* a k-best sum, where -inf is the zero and gets the index -1 */
    bool accumulate; /* the old `values` compete too; only in a k-best sum without `indices` */
    loop_nest loops;
} selection;

static inline void selection_begin(selection *s, const kernels *k, int64_t positions, int64_t ranks,
                                   int64_t places) {
    memset(s, 0, offsetof(selection, loops));
    s->kernels = k;
    s->positions = ranks > 0 ? positions : 0;
    s->ranks = ranks;
    s->k = places;
    loops_begin(&s->loops);
}

dioid_status dio_select(dioid_context *ctx, selection *s);
