/* Checks of the vector layer, which are compiled like a kernel: for each ISA and precision. */
#pragma once

typedef struct simd_checks {
    void (*primitives)(void), (*partial_access)(void), (*exp)(void), (*log)(void);
} simd_checks;
