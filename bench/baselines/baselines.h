// What dioid is compared with in C: plain code for the same work, and loops that run at a limit of
// the machine. All are in float32, and on one thread unless they take a number of threads.
#pragma once

#include "bench/harness/workload.h"

Workload blis_sgemm(int64_t side, int threads);
Workload add_and_max_peak(const std::string &isa, int64_t terms);
Workload fma_peak(const std::string &isa, int64_t terms);
Workload exp_peak(const std::string &isa, int64_t count);
Workload plain_copy(int64_t elements);
Workload plain_read(const std::string &isa, const Shape &shape);
Workload sleef_logsumexp(const std::string &isa, const Shape &shape);
Workload libm_logsumexp(int64_t length);
Workload heap_merge(const Shape &shape, int64_t k);
