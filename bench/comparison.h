#pragma once

#include "workloads.h"

using Maker = std::function<Workload()>;

// Times the two in turns, so that a noisy machine slows both, and reports the median of the turns'
// ratios in elements per second. A target of 0 is none.
void register_comparison(const std::string &name, double target, const Maker &ours,
                         const Maker &baseline);
