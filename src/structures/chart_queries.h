/* The algorithm of every structure that has a grammar: each query is a pass or two over a chart. */
#pragma once

#include "structures/query.h"

extern const model_algorithm dio_chart_algorithm;
