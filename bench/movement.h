// Workloads that move data, and the row plans.
#pragma once

#include "workloads.h"

enum class Masking { count, positions, select, scatter, fill };
Workload masking(const Setting &setting, Masking how, Pass pass, int64_t length, int percent_true);

// The table and the result have one shape. The indices are a permutation unless they are added to.
enum class Indexing { gather, scatter, scatter_add };
Workload indexing(const Setting &setting, Indexing how, Pass pass, const Shape &shape, int axis,
                  bool each_element = false);

// Among four matrices of that shape, with `terms` pairs for each row.
Workload routing(const Setting &setting, bool scatters, Pass pass, const Shape &shape, int terms);

// Of 1 to `longest` positions each.
Workload segments(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                  int axis, int64_t longest);

Workload concatenation(const Setting &setting, Pass pass, int64_t count, const Shape &part,
                       int axis);
// The shape is {sequences, most steps, width}. The shortest has a fifth of those steps.
Workload padded_stack(const Setting &setting, Pass pass, const Shape &shape);

// Four pairs for each row. Either each term has its own source, whose rows it takes in their order,
// or sources and rows are random.
struct Description {
    int64_t rows;
    bool regular;
};
// Into an output that is large enough. A call that counts the lists first makes the plan twice.
Workload split_plan(const Setting &setting, Pass pass, Description description,
                    bool counts_first = false);

// Kaldi's, if its library has been preloaded.
bool has_kaldi();
Workload kaldi_split_plan(Pass pass, Description description);
