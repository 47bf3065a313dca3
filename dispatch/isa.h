/* The choice of a kernel table. */
#pragma once

#include "kernels/kernels.h"

typedef struct isa {
    const char *name;
    unsigned needs; /* CPU features */
    const kernels *f32, *f64;
} isa;

/* The ISAs of this build that this CPU can run, slowest first. NULL past the last. */
const isa *dio_available_isa(int index);

/* The available ISA of that name, or NULL. A NULL name finds the fastest. */
const isa *dio_find_isa(const char *name);

/* On Zen, additions and maxima share two pipes while the two for FMAs stand idle, so adding by an
 * FMA is half as fast again. Intel's cores do all three in the same pipes, and there it costs 5%.
 */
bool dio_has_separate_fmas(void);
