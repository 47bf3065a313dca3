/* How a sweep (see sweep.h) is cut into patches. It depends on shapes and strides alone. */
#pragma once

#include "loop/broadcast.h"
#include "loop/loop_nest.h"
#include "runtime/sizes.h"

/* Bytes of a result, under which packing beats a loop for each run. */
enum { SHORT_RUN = 256 };

typedef enum geometry {
    /* There is no axis. A patch is a few runs, as its positions, and is packed without gaps. */
    FLAT,
    FLAT_SCALARS, /* the same, with the components as one more axis */
    RUNS,         /* the same, but all runs except short ones are used where they lie */
    /* A patch has whole lines, and the step takes their blocks of positions in turn. */
    ANY_FORM,
    IN_COLUMNS,
} geometry;

typedef struct sweep {
    const broadcast_op *problem;
    const operand *operands[SLOTS]; /* NULL if absent; the second step is between components */
    int64_t components[SLOTS];
    int size; /* of the type that is computed in; an operand has that of its stored type */
    bool flat, gapless;
    bool direct; /* no operand needs a draft, if the step accumulates by itself */
    form form;
    int row_axis;                  /* a second axis of the plan that a patch spans, or NO_AXIS */
    int64_t rows;                  /* along that */
    int64_t length, block, blocks; /* in positions */
    int64_t plane_bytes;           /* of a draft */
    int64_t work;                  /* numbers */
    loop_nest loops;
} sweep;

void dio_plan_sweep(sweep *s, const broadcast_op *problem, geometry g, int64_t most_lines);

/* Gives each patch several rows of lines, up to about `lines` in all. The step has to walk those
 * itself. */
void dio_stack_rows(sweep *s, int64_t lines);
