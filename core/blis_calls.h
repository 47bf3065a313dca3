/* The one way to BLIS. */
#pragma once

#include "kernels/kernels.h"

/* On the calling thread. Each matrix has one stride of 1, and another that is no shorter than the
 * run that it steps over. `size` is that of an element. */
void dio_blis_multiply(const product_tile *t, int size);

const char *dio_blis_configuration(void);
