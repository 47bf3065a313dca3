// The plans that split a ragged description of rows, and Kaldi's functions for the same job.
#pragma once

#include "bench/harness/workload.h"

// A ragged description gives each of `rows` output rows some pairs of (source, row of that source).
// In a regular one, pair j of row i is (j, i). Otherwise the pairs are random.
struct Description {
    int64_t rows;
    bool regular;
};
constexpr int SOURCES = 4;

// The pairs and the offsets of a description with `terms` pairs for each row.
Array pairs_of(Description d, int terms);
Array even_offsets(int64_t rows, int terms);

// Splits a description with four pairs for each row. With `counts_first`, an extra call counts the
// lists, as it must for a caller that has no bound on their number.
Workload split_plan(const Setting &setting, Pass pass, Description description,
                    bool counts_first = false);

// Whether Kaldi's library has been preloaded, which kaldi_split_plan() needs.
bool has_kaldi();
Workload kaldi_split_plan(Pass pass, Description description);

void register_row_plans(const Setting &s);
