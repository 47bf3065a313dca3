// Hands workloads to Google Benchmark.
#pragma once

#include "workload.h"

// A workload is made only when its benchmark runs, so that the others take no memory.
using Maker = std::function<Workload()>;

// What a benchmark's name says about its input.
struct Case {
    Shape shape;
    int axis;
    int64_t k;
    Shape other; // the second operand's shape, if it differs from the first's
};

// Times a workload alone, under the name kernel/isa/precision/shape/axis:n[/k:n]/threads:n.
void register_case(const std::string &kernel, const Setting &setting, const Case &c,
                   const Maker &make);

// Times two workloads in turns, so that a noisy machine slows both, and reports the median of the
// turns' ratios of elements per second. A `target` of 0 means that the ratio has no target.
void register_comparison(const std::string &name, double target, const Maker &ours,
                         const Maker &baseline);
