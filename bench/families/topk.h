// Top-k, k-best sums and the merge of sorted lists.
#pragma once

#include "bench/harness/workload.h"

Workload topk(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k,
              Values values = Values::normal);
Workload kbest(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k);
// The shape is {batch, lists, length}.
Workload merge(const Setting &setting, Pass pass, const Shape &shape, int64_t k);

void register_topk(const Setting &s);
