// Sums, products, dots and fills of semiring elements.
#pragma once

#include "bench/harness/workload.h"
#include "tests/support/algebra_calls.h"

// The shapes leave out the axis of components, and the workload counts each term as an element.
// A k-best list has 8 scores, which lie side by side in memory.
Workload algebra(const Setting &setting, algebra_kind kind, dioid_semiring semiring, Pass pass,
                 const Shape &a_shape, const Shape &b_shape, int axis);

// A dot of two stripes of a parser's chart. The shape is {spans, splits, batch}.
Workload chart_dot(const Setting &setting, dioid_semiring semiring, const Shape &shape);

enum class Filling { whole, masked, convert };
Workload filling(const Setting &setting, dioid_semiring semiring, Filling how, Pass pass,
                 const Shape &shape);

void register_algebra(const Setting &s);
