/* What sweep.c and patch.c share: one run of a program over all patches. */
#pragma once

#include "loop/sweep.h"

struct pass {
    const sweep *sweep;
    const program *program;
    unsigned wanted; /* a bit for each output */
    slot owner;      /* the gradient that is summed, or SLOTS */
    planes totals;   /* its layout, without data; the low parts follow the high ones */
    int64_t total_count;

    /* A patch has a pair of numbers. Those with the same `kept` add to the same totals, and a task
     * takes one of the `parts` of them. */
    int64_t counts[DIOID_MAX_RANK], pieces[DIOID_MAX_RANK]; /* of patches along each axis */
    int64_t kept, summed, parts;
    int64_t part_bytes, worker_bytes;
    char *workers, *shared;
};

/* Stores or adds the totals of a patch to its owner. */
void dio_deliver_totals(patch *p);
