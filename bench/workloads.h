// Calls to time, each with its own inputs and outputs.
#pragma once

#include "tests/support/algebra_calls.h"
#include "tests/support/operations.h"

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using Shape = std::vector<int64_t>;

struct Workload {
    std::function<void()> run;
    int64_t elements;
    int64_t bytes; // of all the tensors that the call is given
};

struct Setting {
    std::string isa;
    int32_t dtype;
    int threads;
};

std::shared_ptr<dioid_context> context_for(const Setting &setting);

// Runs `call` once, which warms the scratch and lets a refusal surface before any timing.
template <class Call>
Workload checked(const Setting &setting, int64_t elements, int64_t bytes, Call call) {
    const auto ctx = context_for(setting);
    if (call(ctx.get()) != DIOID_OK)
        throw std::runtime_error(dioid_last_error(ctx.get()));
    return {[ctx, call] { call(ctx.get()); }, elements, bytes};
}

enum class Values { normal, masked, spread, ascending, descending, constant, half_masked };

// A dense tensor that owns its memory.
struct Array {
    Array(int32_t dtype, const Shape &shape);
    Array(int32_t dtype, const Shape &shape, Values values);

    template <class T> T *data() const { return static_cast<T *>(view.data); }
    int64_t bytes() const { return count * dioid_dtype_size(view.dtype); }

    int64_t count;
    dioid_tensor view;
    std::shared_ptr<void> memory;
};

// [batch, lists, length], with each list sorted, and ids to go with it.
Array sorted_lists(int32_t dtype, const Shape &shape);
Array list_ids(const Shape &shape);

enum class Pass { forward, forward_with_where, backward };

Workload reduction(const Setting &setting, operation_id id, Pass pass, const Shape &shape, int axis,
                   Values values = Values::normal);
Workload topk(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k,
              Values values = Values::normal);
Workload kbest(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k);
Workload merge(const Setting &setting, Pass pass, const Shape &shape, int64_t k);
// The shape is {batch, M, K, N}, and the elements are the terms.
Workload matmul(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                Values values = Values::normal);

// The shapes lack the components, and the elements are the terms. K-best lists have 8 scores, which
// lie side by side.
Workload algebra(const Setting &setting, algebra_kind kind, dioid_semiring semiring, Pass pass,
                 const Shape &a_shape, const Shape &b_shape, int axis);
// Along two stripes of a chart, as a parser takes it. The shape is {spans, splits, batch}.
Workload chart_dot(const Setting &setting, dioid_semiring semiring, const Shape &shape);
enum class Filling { whole, masked, convert };
Workload filling(const Setting &setting, dioid_semiring semiring, Filling how, Pass pass,
                 const Shape &shape);

// `b` counts only for a binary operator, and is `transposed` in memory if that says so.
struct Mapping {
    Shape a, b;
    bool transposed, accumulates;
};
Workload elementwise(const Setting &setting, dioid_operator op, Pass pass, const Mapping &m);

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
// The shape is that of the first scores, and the elements are its entries.
Workload model_query(const Setting &setting, dioid_structure kind, const Shape &shape,
                     bool stepwise, Query query);

// The baselines, in float32, and on one thread unless they are given more.
Workload blis_sgemm(int64_t side, int threads);
Workload add_and_max_peak(const std::string &isa, int64_t terms);
Workload fma_peak(const std::string &isa, int64_t terms);
Workload exp_peak(const std::string &isa, int64_t count);
Workload plain_copy(int64_t elements);
Workload plain_read(const std::string &isa, const Shape &shape);
Workload sleef_logsumexp(const std::string &isa, const Shape &shape);
Workload libm_logsumexp(int64_t length);
Workload heap_merge(const Shape &shape, int64_t k);

void register_suite();
void register_targets();
void register_limits();
