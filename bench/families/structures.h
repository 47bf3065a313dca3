// Queries of chains and trees.
#pragma once

#include "bench/harness/workload.h"

enum class Query {
    log_partition,
    marginals,
    covariance,
    entropy,
    entropy_backward,
    kl,
    best,
    top8,
    sample,
    score,
    likelihood_gradient,
    log_ratio
};
// `shape` is that of the emissions, spans or arcs, and the workload counts their entries as its
// elements. A `stepwise` chain has a matrix of transitions for each step.
Workload model_query(const Setting &setting, dioid_structure kind, const Shape &shape,
                     bool stepwise, Query query);

void register_structures(const Setting &s);
