/* Choosing the instruction set (ISA) whose kernel tables a context uses. */
#pragma once

#include "kernels/kernels.h"

typedef struct isa {
    const char *name;
    unsigned needs; /* the CPU_* features that it requires */
    const kernels *f32, *f64;
} isa;

/* Lists the ISAs of this build that this CPU can run, slowest first. NULL past the last `index`. */
const isa *dio_available_isa(int index);

/* The available ISA called `name`, or NULL. A NULL `name` finds the fastest. */
const isa *dio_find_isa(const char *name);

/* Whether the max product should add by FMA. On Zen, additions and maxima share two pipes while
 * the two FMA pipes stand idle, so adding by FMA is 1.5 times as fast. Intel's cores do all
 * three in the same pipes, and there it costs 5%. */
bool dio_has_separate_fmas(void);
