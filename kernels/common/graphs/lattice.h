/* The memory of lattice.c, which has the equations. It is for float64 only. */
#pragma once

#include "structures/lanes.h"
#include "structures/weights.h"

/* About so many arcs are exponentiated at a time. A *block* ends with the last arc of a state. */
enum { ARC_BLOCK = 128 };

/* Between these, a term that underflows is under 2^-400 of its sum. */
#define LEAST_MASS 0x1p-300
#define LARGEST_MASS 0x1p300

typedef struct lattice_state {
    real mantissa;
    union {
        real exponent;
        real share; /* in the backward pass */
    };
} lattice_state;

static const lattice_state UNREACHED = {1, {-REAL_INF}};

/* A state whose start or final score is above -inf. Few are. */
typedef struct lattice_end {
    int64_t state;
    wide_scalar weight; /* a final state's mantissa becomes its factor, over Z */
} lattice_end;

typedef struct end_list {
    lattice_end *ends;
    int64_t count;
} end_list;

typedef struct lattice_sums {
    lattice_state *states;
    real *factors;               /* for each arc */
    real *start_factors;         /* for each state that has a start score */
    real *mantissas, *exponents; /* of a block's arcs */
    /* For a block's arcs: 1 if the arc before has the same target, and else 0; and the target's
     * mass so far. Like a row of the topology, an arc takes two lanes. The second is ignored. */
    real *goes_on, *masses;
    end_list starts, finals;
} lattice_sums;
