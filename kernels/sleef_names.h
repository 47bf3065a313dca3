/* FROM_SLEEF(name) is the version of a SLEEF function that gives the same bits on every ISA with
 * FMA. SLEEF 3 gives those the prefix finz. SLEEF 4 makes them the plain functions, and goes on
 * declaring the finz names without defining them, so only its version tells. */
#pragma once

#include <sleef.h>

#if SLEEF_VERSION_MAJOR >= 4
#define FROM_SLEEF(name) Sleef_##name
#else
#define FROM_SLEEF(name) Sleef_finz_##name
#endif
