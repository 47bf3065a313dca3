// Sums along an axis and over segments, and the functions of logits.
#pragma once

#include "bench/harness/workload.h"
#include "tests/support/operations.h"

Workload reduction(const Setting &setting, operation_id id, Pass pass, const Shape &shape, int axis,
                   Values values = Values::normal);

// Each segment has 1 to `longest` positions.
Workload segments(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                  int axis, int64_t longest);

void register_reduce(const Setting &s);
