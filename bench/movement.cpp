#include "movement.h"

#include <dlfcn.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace {

// From 0 to limit - 1, and the same in each run.
class Draws {
  public:
    int32_t below(int64_t limit) {
        return static_cast<int32_t>(engine() % static_cast<uint64_t>(limit));
    }

    Array indices(const Shape &shape, int64_t limit, bool distinct) {
        Array drawn(DIOID_I64, shape);
        auto *begin = drawn.data<int64_t>(), *end = begin + drawn.count;
        std::generate(begin, end, [&] { return below(limit); });
        if (distinct) {
            std::iota(begin, end, 0);
            std::shuffle(begin, end, engine);
        }
        return drawn;
    }

  private:
    std::mt19937 engine{1}; // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

// Arrays, and their descriptors side by side.
struct Parts {
    void add(const Array &part) {
        owners.push_back(part);
        views.push_back(part.view);
    }
    int64_t count() const { return static_cast<int64_t>(views.size()); }

    std::vector<Array> owners;
    std::vector<dioid_tensor> views;
};

Array even_offsets(int64_t rows, int terms) {
    Array offsets(DIOID_I32, {rows + 1});
    for (int32_t i = 0; i <= rows; i++)
        offsets.data<int32_t>()[i] = i * terms;
    return offsets;
}

constexpr int SOURCES = 4;

Array pairs_of(Description d, int terms) {
    Array pairs(DIOID_I32, {d.rows * terms, 2});
    Draws draws;
    for (int64_t i = 0; i < d.rows * terms; i++) {
        int32_t *pair = pairs.data<int32_t>() + 2 * i;
        pair[0] = d.regular ? static_cast<int32_t>(i % terms) : draws.below(SOURCES);
        pair[1] = d.regular ? static_cast<int32_t>(i / terms) : draws.below(d.rows);
    }
    return pairs;
}

using KaldiLists = std::vector<std::vector<std::pair<int32_t, int32_t>>>;
using KaldiSplit = void(const KaldiLists &, KaldiLists *);

KaldiSplit *kaldi_function(Pass pass) {
    const std::string name =
        pass == Pass::backward ? "22SplitLocationsBackward" : "14SplitLocations";
    const std::string symbol =
        "_ZN5kaldi5nnet3" + name + "ERKSt6vectorIS1_ISt4pairIiiESaIS3_EESaIS5_EEPS7_";
    return reinterpret_cast<KaldiSplit *>(dlsym(RTLD_DEFAULT, symbol.c_str()));
}

} // namespace

Workload masking(const Setting &setting, Masking how, Pass pass, int64_t length, int percent_true) {
    const Array mask(DIOID_U8, {length}), x(setting.dtype, {length}, Values::normal);
    Draws draws;
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++)
        count += mask.data<uint8_t>()[i] = draws.below(100) < percent_true;
    const Array out(setting.dtype, {length}), positions(DIOID_I64, {count});
    const Array list(setting.dtype, {count}, Values::normal);
    const bool back = pass == Pass::backward;
    const auto timed = [&](int64_t bytes, auto call) {
        return checked(setting, length, mask.bytes() + bytes, call);
    };
    switch (how) {
    case Masking::count:
        return timed(0, [=](auto *ctx) {
            int64_t found = 0;
            return dioid_mask_count(ctx, &mask.view, &found, 0);
        });
    case Masking::positions:
        return timed(positions.bytes(), [=](auto *ctx) {
            return dioid_mask_positions(ctx, &mask.view, &positions.view, nullptr, 0);
        });
    case Masking::select:
        return timed(x.bytes() + list.bytes(), [=](auto *ctx) {
            return back ? dioid_masked_select_backward(ctx, &mask.view, &list.view, &x.view, 0)
                        : dioid_masked_select(ctx, &x.view, &mask.view, &list.view, nullptr, 0);
        });
    case Masking::scatter:
        return timed(2 * x.bytes() + list.bytes(), [=](auto *ctx) {
            return back ? dioid_masked_scatter_backward(ctx, &mask.view, &x.view, &out.view,
                                                        &list.view, 0)
                        : dioid_masked_scatter(ctx, &x.view, &mask.view, &list.view, &out.view, 0);
        });
    default:
        return timed(2 * x.bytes(), [=](auto *ctx) {
            return back ? dioid_masked_fill_backward(ctx, &mask.view, &x.view, &out.view, 0)
                        : dioid_masked_fill(ctx, &x.view, &mask.view, nullptr, &out.view, 0);
        });
    }
}

Workload indexing(const Setting &setting, Indexing how, Pass pass, const Shape &shape, int axis,
                  bool each_element) {
    const Array x(setting.dtype, shape, Values::normal), out(setting.dtype, shape);
    const int64_t length = shape[static_cast<size_t>(axis)];
    const bool adds = how == Indexing::scatter_add;
    const Array at =
        Draws().indices(each_element ? shape : Shape{length}, length, !each_element && !adds);
    return checked(setting, x.count, 2 * x.bytes() + at.bytes(), [=](auto *ctx) {
        if (how == Indexing::gather)
            return pass == Pass::backward
                       ? dioid_gather_backward(ctx, 1, axis, &at.view, &x.view, &out.view, 0)
                       : dioid_gather(ctx, 1, &x.view, axis, &at.view, nullptr, &out.view, 0);
        return pass == Pass::backward
                   ? dioid_scatter_backward(ctx, 1, axis, &at.view, &x.view, &out.view,
                                            adds ? 0 : DIOID_OVERWROTE)
                   : dioid_scatter(ctx, 1, &x.view, axis, &at.view, &out.view,
                                   adds ? DIOID_ACCUMULATE : 0);
    });
}

Workload routing(const Setting &setting, bool scatters, Pass pass, const Shape &shape, int terms) {
    const Array dense(setting.dtype, shape, Values::normal);
    const Array pairs = pairs_of({shape[0], false}, terms), offsets = even_offsets(shape[0], terms);
    Parts matrices;
    for (int i = 0; i < SOURCES; i++)
        matrices.add({setting.dtype, shape, Values::normal});
    return checked(setting, dense.count * terms, dense.bytes() * (1 + terms), [=](auto *ctx) {
        const dioid_tensor *ragged = terms > 1 ? &offsets.view : nullptr, *d = &dense.view;
        const dioid_tensor *p = &pairs.view, *m = matrices.views.data();
        if (pass == Pass::backward)
            return scatters ? dioid_scatter_rows_backward(ctx, 1, ragged, p, m, SOURCES, d, 0)
                            : dioid_gather_rows_backward(ctx, 1, ragged, p, d, m, SOURCES, 0);
        return scatters ? dioid_scatter_rows(ctx, 1, d, ragged, p, m, SOURCES, DIOID_ACCUMULATE)
                        : dioid_gather_rows(ctx, 1, m, SOURCES, ragged, p, nullptr, d, 0);
    });
}

Workload segments(const Setting &setting, dioid_semiring semiring, Pass pass, const Shape &shape,
                  int axis, int64_t longest) {
    const Array x(setting.dtype, shape, Values::normal), grad(setting.dtype, shape);
    Shape reduced = shape, bounds;
    int64_t &length = reduced[static_cast<size_t>(axis)];
    Draws draws;
    for (int64_t begin = 0; begin < length; begin = bounds.back())
        bounds.insert(bounds.end(), {begin, std::min(length, begin + 1 + draws.below(longest))});
    length = static_cast<int64_t>(bounds.size() / 2);
    const Array ranges(DIOID_I64, {length, 2}), out(setting.dtype, reduced, Values::normal);
    std::copy(bounds.begin(), bounds.end(), ranges.data<int64_t>());
    return checked(setting, x.count, x.bytes() + out.bytes() + ranges.bytes(), [=](auto *ctx) {
        return pass == Pass::backward
                   ? dioid_segment_sum_backward(ctx, semiring, &x.view, axis, &ranges.view,
                                                &out.view, &grad.view, 0)
                   : dioid_segment_sum(ctx, semiring, &x.view, axis, &ranges.view, &out.view,
                                       nullptr, 0);
    });
}

Workload concatenation(const Setting &setting, Pass pass, int64_t count, const Shape &part,
                       int axis) {
    Parts parts;
    while (parts.count() < count)
        parts.add({setting.dtype, part, Values::normal});
    Shape shape = part;
    shape[static_cast<size_t>(axis)] *= count;
    const Array whole(setting.dtype, shape);
    return checked(setting, whole.count, 2 * whole.bytes(), [=](auto *ctx) {
        return pass == Pass::backward
                   ? dioid_split(ctx, &whole.view, axis, parts.views.data(), count, 0)
                   : dioid_concatenate(ctx, parts.views.data(), count, axis, &whole.view, 0);
    });
}

Workload padded_stack(const Setting &setting, Pass pass, const Shape &shape) {
    const Array whole(setting.dtype, shape), mask(DIOID_U8, {shape[0], shape[1], 1});
    Parts parts;
    Draws draws;
    int64_t bytes = whole.bytes();
    while (parts.count() < shape[0]) {
        parts.add({setting.dtype, {shape[1] - draws.below(shape[1] * 4 / 5 + 1), shape[2]}});
        bytes += parts.owners.back().bytes();
    }
    return checked(setting, whole.count, bytes, [=](auto *ctx) {
        return pass == Pass::backward
                   ? dioid_unstack_padded(ctx, &whole.view, 0, parts.views.data(), shape[0], 0)
                   : dioid_stack_padded(ctx, parts.views.data(), nullptr, shape[0], 0, nullptr,
                                        &whole.view, &mask.view, 0);
    });
}

Workload split_plan(const Setting &setting, Pass pass, Description description, bool counts_first) {
    const Array pairs = pairs_of(description, 4), offsets = even_offsets(description.rows, 4);
    const auto plan = [=](dioid_context *ctx, const dioid_tensor *out, int64_t *count) {
        return (pass == Pass::backward ? dioid_plan_split_for_backward : dioid_plan_split)(
            ctx, &offsets.view, &pairs.view, out, count, 0);
    };
    int64_t count = 0;
    plan(nullptr, nullptr, &count);
    const Array lists(DIOID_I32, {count, description.rows, 2});
    return checked(setting, pairs.count / 2, pairs.bytes() + lists.bytes(), [=](auto *ctx) {
        int64_t needed = 0;
        const dioid_status status = counts_first ? plan(ctx, nullptr, &needed) : DIOID_OK;
        return status ? status : plan(ctx, &lists.view, &needed);
    });
}

bool has_kaldi() { return kaldi_function(Pass::forward) != nullptr; }

Workload kaldi_split_plan(Pass pass, Description description) {
    const Array pairs = pairs_of(description, 4);
    KaldiLists rows(static_cast<size_t>(description.rows));
    const int32_t *pair = pairs.data<int32_t>();
    for (auto &row : rows) {
        for (; row.size() < 4; pair += 2)
            row.emplace_back(pair[0], pair[1]);
    }
    const auto run = [rows, split = kaldi_function(pass)] {
        KaldiLists lists;
        split(rows, &lists);
    };
    return {run, pairs.count / 2, pairs.bytes()};
}
