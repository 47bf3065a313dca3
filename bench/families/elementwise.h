// Elementwise operators.
#pragma once

#include "bench/harness/workload.h"

struct Mapping {
    Shape a, b;       // a unary operator ignores b
    bool transposed;  // b is column-major
    bool accumulates; // the call adds to its output
};
Workload elementwise(const Setting &setting, dioid_operator op, Pass pass, const Mapping &m);

void register_elementwise(const Setting &s);
