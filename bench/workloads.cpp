#include "workloads.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

namespace {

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

std::shared_ptr<dioid_context> context_for(const Setting &setting) {
    dioid_context *ctx = nullptr;
    if (dioid_context_create(&ctx) != DIOID_OK)
        throw std::runtime_error(dioid_last_error(nullptr));
    std::shared_ptr<dioid_context> owner(ctx, dioid_context_destroy);
    if (dioid_set_isa(ctx, setting.isa.c_str()) || dioid_set_num_threads(ctx, setting.threads))
        throw std::runtime_error(dioid_last_error(ctx));
    return owner;
}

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
        [=](auto *ctx) { return dioid_topk_backward(ctx, axis, &at.view, &out.view, &x.view, 0); });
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
            return dioid_topk_merge_backward(ctx, 1, 2, &at.view, &out.view, &x.view, 0);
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

namespace {

constexpr int64_t list_length = 8;

Array elements(int32_t dtype, dioid_semiring semiring, Shape shape) {
    if (semiring != DIOID_KBEST)
        return {dtype, with_components(component_count(semiring, 0), shape), Values::normal};
    shape.push_back(list_length);
    Array lists = sorted_lists(dtype, shape);
    for (int axis = lists.view.rank - 1; axis > 0; axis--)
        dioid_tensor_transpose(nullptr, &lists.view, axis, axis - 1, &lists.view);
    return lists;
}

Shape shape_of(const dioid_tensor &t, dioid_semiring semiring) {
    return {t.shape + (semiring >= DIOID_KBEST), t.shape + t.rank};
}

} // namespace

Workload algebra(const Setting &setting, algebra_kind kind, dioid_semiring semiring, Pass pass,
                 const Shape &a_shape, const Shape &b_shape, int axis) {
    const Array a = elements(setting.dtype, semiring, a_shape),
                b = elements(setting.dtype, semiring, b_shape);
    dioid_tensor model;
    if (kind == MATMUL)
        dioid_matmul_shape(nullptr, semiring, &a.view, &b.view, &model);
    else
        dioid_mul_shape(nullptr, semiring, &a.view, &b.view, &model);
    const Shape all = shape_of(model, semiring);
    const int64_t terms = std::accumulate(all.begin(), all.end(),
                                          kind == MATMUL ? a_shape.back() : 1, std::multiplies<>());
    const Array out =
        elements(setting.dtype, semiring, kind == DOT || kind == PROD ? without(all, axis) : all);
    const int64_t operand_bytes = a.bytes() + (kind == PROD ? 0 : b.bytes());
    if (pass == Pass::backward) {
        const Array grad_a = elements(setting.dtype, semiring, a_shape),
                    grad_b = elements(setting.dtype, semiring, b_shape);
        return checked(setting, terms, 2 * operand_bytes + out.bytes(), [=](auto *ctx) {
            return algebra_backward(ctx, {kind, semiring, axis, &a.view, &b.view, &out.view,
                                          nullptr, &grad_a.view, &grad_b.view, 0});
        });
    }
    const bool locates = pass == Pass::forward_with_where;
    const Array where(DIOID_I32, shape_of(out.view, DIOID_REAL));
    return checked(setting, terms, operand_bytes + out.bytes() + (locates ? where.bytes() : 0),
                   [=](auto *ctx) {
                       return algebra_forward(ctx, {kind, semiring, axis, &a.view, &b.view,
                                                    &out.view, locates ? &where.view : nullptr,
                                                    nullptr, nullptr, 0});
                   });
}

Workload chart_dot(const Setting &setting, dioid_semiring semiring, const Shape &shape) {
    const int64_t spans = shape[0], splits = shape[1], side = spans + splits + 1;
    const Array chart = elements(setting.dtype, semiring, {side, side, shape[2]});
    const Array out = elements(setting.dtype, semiring, {spans, shape[2]});
    const int first = semiring >= DIOID_KBEST;
    const int64_t row = chart.view.strides[first], column = chart.view.strides[first + 1];
    const auto stripe = [&](int64_t offset, int64_t step) {
        dioid_tensor view = chart.view;
        view.data = chart.data<char>() + offset * dioid_dtype_size(setting.dtype);
        view.shape[first] = spans, view.strides[first] = row + column;
        view.shape[first + 1] = splits, view.strides[first + 1] = step;
        return view;
    };
    const dioid_tensor left = stripe(column, column),
                       right = stripe(row + (splits + 1) * column, row);
    return checked(setting, spans * splits * shape[2], (2 * splits + 1) * out.bytes(),
                   [=, kept = chart.memory](auto *ctx) {
                       return dioid_dot(ctx, semiring, &left, &right, 1, &out.view, nullptr, 0);
                   });
}

Workload filling(const Setting &setting, dioid_semiring semiring, Filling how, Pass pass,
                 const Shape &shape) {
    const Array x = elements(setting.dtype, semiring, shape),
                out = elements(setting.dtype, semiring, shape);
    const Array scores(setting.dtype, shape, Values::normal), mask(DIOID_U8, shape);
    for (int64_t i = 0; i < mask.count; i++)
        mask.data<uint8_t>()[i] = i * i % 7 < 2;
    const bool masked = how == Filling::masked, backward = pass == Pass::backward;
    const int64_t others = masked                    ? x.bytes() + mask.bytes()
                           : how == Filling::convert ? scores.bytes()
                                                     : 0;
    return checked(setting, scores.count, out.bytes() + others, [=](auto *ctx) {
        const dioid_tensor *truth = masked ? &mask.view : nullptr;
        if (how == Filling::convert)
            return backward ? dioid_convert_backward(ctx, semiring, &x.view, &scores.view, 0)
                            : dioid_convert(ctx, semiring, &scores.view, &out.view, 0);
        return backward ? dioid_fill_backward(ctx, semiring, truth, &x.view, &out.view, 0)
                        : dioid_fill(ctx, semiring, DIOID_ZERO, &x.view, truth, &out.view, 0);
    });
}
