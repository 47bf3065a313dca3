/* The queries of every structure. Each is a pass or two: inside for totals and means, outside for
 * marginals and gradients, and a trace for structures. */
#pragma once

#include "structures/query.h"

extern const model_algorithm dio_by_passes;
