/* The queries of every structure that has a grammar. Each is a pass or two over a chart: inside
 * for totals and means, outside for marginals and gradients, and a trace for structures. */
#pragma once

#include "structures/query.h"

extern const model_algorithm dio_chart_algorithm;
