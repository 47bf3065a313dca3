// A layer of a speech network, routed as Kaldi does it. Each output frame is the sum of three input
// frames and its speaker's vector. That description is split once into lists with one pair for each
// row, which then run forward and backward.
#include <dioid/dioid.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace {

void check(dioid_status status) {
    if (status != DIOID_OK)
        throw std::runtime_error(dioid_last_error(nullptr));
}

// Dense, and zero at first.
template <class T> struct Tensor {
    explicit Tensor(std::vector<int64_t> sizes) : shape(std::move(sizes)) {
        const int64_t count =
            std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
        values.resize(static_cast<size_t>(count));
    }

    dioid_tensor view() {
        dioid_tensor t;
        check(dioid_tensor_dense(nullptr, values.data(),
                                 std::is_same_v<T, float> ? DIOID_F32 : DIOID_I32,
                                 static_cast<int32_t>(shape.size()), shape.data(), &t));
        return t;
    }

    std::vector<int64_t> shape;
    std::vector<T> values;
};

using Matrix = Tensor<float>;
using Indices = Tensor<int32_t>;

enum : int32_t { FEATURES, SPEAKER, SOURCES };
constexpr int32_t frames = 6, width = 2;

struct Description {
    Indices offsets{{frames + 1}}, pairs{{0, 2}};
};

// The first and the last frame stand in for those beyond them.
Description describe() {
    Description d;
    for (int32_t t = 0; t < frames; t++) {
        for (const int32_t offset : {-2, 0, 2})
            d.pairs.values.insert(d.pairs.values.end(),
                                  {FEATURES, std::clamp(t + offset, 0, frames - 1)});
        d.pairs.values.insert(d.pairs.values.end(), {SPEAKER, 0});
        d.pairs.shape[0] += 4;
        d.offsets.values[static_cast<size_t>(t) + 1] = static_cast<int32_t>(d.pairs.shape[0]);
    }
    return d;
}

// One call counts the lists, and another fills them.
Indices plan(Description &d, decltype(&dioid_plan_split) split) {
    const dioid_tensor offsets = d.offsets.view(), pairs = d.pairs.view();
    int64_t count = 0;
    check(split(nullptr, &offsets, &pairs, nullptr, &count, 0));
    Indices lists({count, frames, 2});
    const dioid_tensor out = lists.view();
    check(split(nullptr, &offsets, &pairs, &out, &count, 0));
    return lists;
}

dioid_tensor list_of(Indices &lists, int64_t index) {
    return {lists.values.data() + index * frames * 2, DIOID_I32, 2, {frames, 2}, {2, 1}};
}

void print(const char *name, const Matrix &m) {
    std::cout << name << ':';
    for (const float x : m.values)
        std::cout << ' ' << x;
    std::cout << '\n';
}

} // namespace

int main() try {
    Description description = describe();
    Indices forward = plan(description, dioid_plan_split);
    Indices backward = plan(description, dioid_plan_split_for_backward);
    std::cout << forward.shape[0] << " lists forward, " << backward.shape[0] << " backward\n";

    Matrix features({frames, width}), speaker({1, width}), output({frames, width});
    std::iota(features.values.begin(), features.values.end(), 0.0F);
    speaker.values = {100, 200};
    const dioid_tensor sources[] = {features.view(), speaker.view()}, out = output.view();
    for (int64_t i = 0; i < forward.shape[0]; i++) {
        const dioid_tensor list = list_of(forward, i);
        check(dioid_gather_rows(nullptr, 1, sources, SOURCES, nullptr, &list, nullptr, &out,
                                DIOID_ACCUMULATE));
    }
    print("output", output);

    Matrix upstream({frames, width}), of_features({frames, width}), of_speaker({1, width});
    std::fill(upstream.values.begin(), upstream.values.end(), 1.0F);
    const dioid_tensor gradients[] = {of_features.view(), of_speaker.view()},
                       grad_out = upstream.view();
    for (int64_t i = 0; i < backward.shape[0]; i++) {
        const dioid_tensor list = list_of(backward, i);
        check(dioid_scatter_rows(nullptr, 1, &grad_out, nullptr, &list, gradients, SOURCES,
                                 DIOID_ACCUMULATE));
    }
    print("gradient of the features", of_features);
    print("gradient of the speaker", of_speaker);
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
