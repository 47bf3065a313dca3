// Matrix products in the real, log, max and min semirings.
#pragma once

#include "bench/harness/workload.h"

// The shape is {batch, M, K, N}, and the workload counts each term as an element.
Workload matmul(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                Values values = Values::normal);

void register_matmul(const Setting &s);
