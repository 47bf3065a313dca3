/* The operations of <dioid/algebra.h>, on checked arguments. */
#pragma once

#include "algebra/drivers.h"

/* Any sum, product or dot, in any semiring: these two choose among the functions of drivers.h. */
algebra_driver dio_algebra, dio_algebra_backward;
