/* The operations of <dioid/algebra.h>, on checked arguments. */
#pragma once

#include "algebra/drivers.h"

/* Any sum, product or dot, in any semiring. They choose among the drivers. */
algebra_driver dio_algebra, dio_algebra_backward;
