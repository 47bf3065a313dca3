#include "workloads.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>

namespace {

std::shared_ptr<dioid_context> context_for(const Setting &setting) {
    dioid_context *ctx = nullptr;
    if (dioid_context_create(&ctx) != DIOID_OK)
        throw std::runtime_error(dioid_last_error(nullptr));
    std::shared_ptr<dioid_context> owner(ctx, dioid_context_destroy);
    if (dioid_set_isa(ctx, setting.isa.c_str()) || dioid_set_num_threads(ctx, setting.threads))
        throw std::runtime_error(dioid_last_error(ctx));
    return owner;
}

// Runs `call` once, which warms the scratch and lets a refusal surface before any timing.
template <class Call>
Workload checked(const Setting &setting, int64_t elements, int64_t bytes, Call call) {
    const auto ctx = context_for(setting);
    if (call(ctx.get()) != DIOID_OK)
        throw std::runtime_error(dioid_last_error(ctx.get()));
    return {[ctx, call] { call(ctx.get()); }, elements, bytes};
}

template <class T> void fill(T *x, int64_t count, int64_t row, Values values) {
    static std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data in each run
    std::normal_distribution<float> normal(0, 3);
    std::uniform_real_distribution<float> uniform(-200, 200);
    for (int64_t i = 0; i < count; i++) {
        x[i] = values == Values::spread ? uniform(random) : normal(random);
        if (values == Values::masked && random() % 10 != 0)
            x[i] = -INFINITY;
        if (values == Values::half_masked && random() % 2 != 0)
            x[i] = -INFINITY;
        if (values == Values::constant)
            x[i] = 1;
    }
    for (T *begin = x; begin < x + count; begin += row) {
        if (values == Values::ascending || values == Values::descending)
            std::sort(begin, begin + row);
        if (values == Values::descending)
            std::reverse(begin, begin + row);
    }
}

Shape without(Shape shape, int axis) {
    shape.erase(shape.begin() + axis);
    return shape;
}

Shape with_components(int64_t components, Shape shape) {
    if (components > 1)
        shape.insert(shape.begin(), components);
    return shape;
}

} // namespace

Array::Array(int32_t dtype, const Shape &shape)
    : count(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>())), view() {
    const auto size = static_cast<size_t>(count * dioid_dtype_size(dtype) + 63) / 64 * 64;
    memory.reset(std::aligned_alloc(64, size), std::free);
    if (!memory)
        throw std::bad_alloc();
    std::memset(memory.get(), 0, size);
    dioid_tensor_dense(nullptr, memory.get(), dtype, static_cast<int32_t>(shape.size()),
                       shape.data(), &view);
}

Array::Array(int32_t dtype, const Shape &shape, Values values) : Array(dtype, shape) {
    const int64_t row = shape.empty() ? 1 : shape.back();
    if (dtype == DIOID_F32)
        fill(data<float>(), count, row, values);
    else
        fill(data<double>(), count, row, values);
}

Array sorted_lists(int32_t dtype, const Shape &shape) { return {dtype, shape, Values::descending}; }

Array list_ids(const Shape &shape) {
    Array ids(DIOID_I64, shape);
    std::iota(ids.data<int64_t>(), ids.data<int64_t>() + ids.count, 0);
    return ids;
}

Workload reduction(const Setting &setting, operation_id id, Pass pass, const Shape &shape, int axis,
                   Values values) {
    const operation *op = find_operation(id);
    const Shape result =
        with_components(op->outputs, op->keeps_axis ? shape : without(shape, axis));
    const Array x(setting.dtype, with_components(op->inputs, shape), values),
        out(setting.dtype, result);
    const int64_t elements = x.count / op->inputs;
    if (pass == Pass::forward_with_where) {
        const Array where(DIOID_I64, result);
        return checked(setting, elements, x.bytes() + out.bytes() + where.bytes(), [=](auto *ctx) {
            return run_forward(ctx, op, &x.view, axis, &out.view, &where.view, 0);
        });
    }
    Workload forward = checked(setting, elements, x.bytes() + out.bytes(), [=](auto *ctx) {
        return run_forward(ctx, op, &x.view, axis, &out.view, nullptr, 0);
    });
    if (pass == Pass::forward)
        return forward;
    const Array grad_out(setting.dtype, result, Values::normal);
    const Array grad_x(setting.dtype, with_components(op->inputs, shape));
    return checked(setting, elements, 2 * x.bytes() + out.bytes(), [=](auto *ctx) {
        return run_backward(ctx, op, &x.view, &out.view, axis, nullptr, &grad_out.view,
                            &grad_x.view, 0);
    });
}

namespace {

// The backward pass of a selection overwrites its input, which is no longer needed by then.
template <class Forward, class Backward>
Workload selection(const Setting &setting, Pass pass, const Array &x, int64_t other_bytes,
                   Forward forward, Backward backward) {
    Workload first = checked(setting, x.count, x.bytes() + other_bytes, forward);
    return pass == Pass::backward ? checked(setting, x.count, first.bytes, backward) : first;
}

} // namespace

Workload topk(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k,
              Values values) {
    Shape result = shape;
    result[static_cast<size_t>(axis)] = k;
    const Array x(setting.dtype, shape, values), out(setting.dtype, result), at(DIOID_I64, result);
    return selection(
        setting, pass, x, out.bytes() + at.bytes(),
        [=](auto *ctx) { return dioid_topk(ctx, &x.view, axis, &out.view, &at.view, 0); },
        [=](auto *ctx) { return dioid_topk_backward(ctx, &at.view, axis, &out.view, &x.view, 0); });
}

Workload kbest(const Setting &setting, Pass pass, const Shape &shape, int axis, int64_t k) {
    const Shape result = with_components(k, without(shape, axis));
    const Array x(setting.dtype, with_components(k, shape), Values::normal);
    const Array out(setting.dtype, result), at(DIOID_I64, result);
    return selection(
        setting, pass, x, out.bytes() + at.bytes(),
        [=](auto *ctx) {
            return dioid_sum(ctx, DIOID_KBEST, &x.view, axis, &out.view, &at.view, 0);
        },
        [=](auto *ctx) {
            return dioid_sum_backward(ctx, DIOID_KBEST, nullptr, axis, &at.view, &out.view, &x.view,
                                      0);
        });
}

Workload merge(const Setting &setting, Pass pass, const Shape &shape, int64_t k) {
    const Array x = sorted_lists(setting.dtype, shape), ids = list_ids(shape);
    const Array out(setting.dtype, {shape[0], k}), at(DIOID_I64, {shape[0], k});
    const bool forward = pass == Pass::forward;
    return selection(
        setting, pass, x, (forward ? ids.bytes() : 0) + out.bytes() + at.bytes(),
        [=](auto *ctx) {
            return dioid_topk_merge(ctx, &x.view, &ids.view, 1, 2, &out.view,
                                    forward ? &at.view : nullptr, forward ? nullptr : &at.view, 0);
        },
        [=](auto *ctx) {
            return dioid_topk_merge_backward(ctx, &at.view, 1, 2, &out.view, &x.view, 0);
        });
}

Workload matmul(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                Values values) {
    const Shape a_shape = {shape[0], shape[1], shape[2]}, b_shape = {shape[0], shape[2], shape[3]};
    const Shape result = {shape[0], shape[1], shape[3]};
    const Array a(setting.dtype, a_shape, values), b(setting.dtype, b_shape, values);
    const Array out(setting.dtype, result, Values::normal), where(DIOID_I32, result);
    const int64_t terms = out.count * shape[2], bytes = a.bytes() + b.bytes() + out.bytes();
    if (pass == Pass::backward) {
        const Array grad_a(setting.dtype, a_shape), grad_b(setting.dtype, b_shape);
        return checked(setting, terms, bytes + a.bytes() + b.bytes(), [=](auto *ctx) {
            return dioid_matmul_backward(ctx, semiring, &a.view, &b.view, nullptr, &out.view,
                                         &grad_a.view, &grad_b.view, 0);
        });
    }
    const bool locates = pass == Pass::forward_with_where;
    return checked(setting, terms, bytes + (locates ? where.bytes() : 0), [=](auto *ctx) {
        return dioid_matmul(ctx, semiring, &a.view, &b.view, &out.view,
                            locates ? &where.view : nullptr, 0);
    });
}
