// Masks, gathers, scatters and joins.
#pragma once

#include "bench/harness/workload.h"

enum class Masking { count, pack, positions, select, scatter, fill };
Workload masking(const Setting &setting, Masking how, Pass pass, int64_t length, int percent_true);

// The input and the output have the same shape. The indices are a permutation, except that those of
// scatter_add, and those given for `each_element`, are drawn with repeats.
enum class Indexing { gather, scatter, scatter_add };
Workload indexing(const Setting &setting, Indexing how, Pass pass, const Shape &shape, int axis,
                  bool each_element = false);

// Gathers or scatters rows among four matrices of the given shape, with `terms` pairs for each row.
Workload routing(const Setting &setting, bool scatters, Pass pass, const Shape &shape, int terms);

Workload concatenation(const Setting &setting, Pass pass, int64_t count, const Shape &part,
                       int axis);
// The shape is {sequences, most steps, width}. The shortest sequence has a fifth of the most steps.
Workload padded_stack(const Setting &setting, Pass pass, const Shape &shape);

void register_movement(const Setting &s);
