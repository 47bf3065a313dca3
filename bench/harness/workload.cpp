#include "workload.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>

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

} // namespace

Shape without(Shape shape, int axis) {
    shape.erase(shape.begin() + axis);
    return shape;
}

Shape with_components(int64_t components, Shape shape) {
    if (components > 1)
        shape.insert(shape.begin(), components);
    return shape;
}

void require_ok(const dioid_context *ctx, dioid_status status) {
    if (status != DIOID_OK)
        throw std::runtime_error(dioid_last_error(ctx));
}

std::shared_ptr<dioid_context> context_for(const Setting &setting) {
    dioid_context *ctx = nullptr;
    require_ok(nullptr, dioid_context_create(&ctx));
    std::shared_ptr<dioid_context> owner(ctx, dioid_context_destroy);
    require_ok(ctx, dioid_set_isa(ctx, setting.isa.c_str()));
    require_ok(ctx, dioid_set_num_threads(ctx, setting.threads));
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

Array::Array(const Array &other) = default;
Array &Array::operator=(const Array &other) = default;
Array::~Array() = default;

Array sorted_lists(int32_t dtype, const Shape &shape) { return {dtype, shape, Values::descending}; }

Array list_ids(const Shape &shape) {
    Array ids(DIOID_I64, shape);
    std::iota(ids.data<int64_t>(), ids.data<int64_t>() + ids.count, 0);
    return ids;
}

struct Draws::Engine : std::mt19937 {
    Engine() : std::mt19937(1) {} // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data in each run
};

Draws::Draws() : engine(std::make_shared<Engine>()) {}

int32_t Draws::below(int64_t limit) {
    return static_cast<int32_t>((*engine)() % static_cast<uint64_t>(limit));
}

Array Draws::indices(const Shape &shape, int64_t limit, bool distinct) {
    Array drawn(DIOID_I64, shape);
    auto *begin = drawn.data<int64_t>(), *end = begin + drawn.count;
    std::generate(begin, end, [&] { return below(limit); });
    if (distinct) {
        std::iota(begin, end, 0);
        std::shuffle(begin, end, *engine);
    }
    return drawn;
}
