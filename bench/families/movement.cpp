#include "movement.h"

#include "bench/harness/catalogue.h"
#include "row_plans.h"

namespace {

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
    case Masking::pack: {
        const Array words(DIOID_I64, {length / 64 + 1});
        return timed(words.bytes(), [=](auto *ctx) {
            return dioid_mask_pack(ctx, &mask.view, &words.view, nullptr, 0);
        });
    }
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

namespace {

void add_masks(const Setting &s, Pass pass, const std::string &suffix) {
    for (const auto &each : {std::pair{"mask_count", Masking::count},
                             {"mask_pack", Masking::pack},
                             {"mask_positions", Masking::positions},
                             {"masked_select", Masking::select},
                             {"masked_scatter", Masking::scatter},
                             {"masked_fill", Masking::fill}}) {
        if (pass == Pass::backward && each.second <= Masking::positions)
            continue;
        for (const int percent : {1, 50, 99}) {
            for (const int64_t length : {16, 1 << 18, 1 << 24})
                register_case(each.first + ("_" + std::to_string(percent)) + suffix, s,
                              {{1, length}, 1},
                              [=] { return masking(s, each.second, pass, length, percent); });
        }
    }
}

void add_indexing(const Setting &s, Pass pass, const std::string &suffix) {
    const Case cases[] = {{{1, 16}, 1},     {{1 << 20}, 0},   {{131072, 8}, 0},
                          {{4096, 256}, 0}, {{4096, 256}, 1}, {{64, 400, 41}, 1}};
    for (const Case &c : cases) {
        for (const auto &each : {std::pair{"gather", Indexing::gather},
                                 {"scatter", Indexing::scatter},
                                 {"scatter_add", Indexing::scatter_add}}) {
            register_case(each.first + suffix, s, c,
                          [=] { return indexing(s, each.second, pass, c.shape, c.axis); });
            register_case(each.first + ("_elements" + suffix), s, c,
                          [=] { return indexing(s, each.second, pass, c.shape, c.axis, true); });
        }
    }
    for (const Case &c : {Case{{32768, 8}, 0, 1}, Case{{32768, 8}, 0, 4}, Case{{1024, 256}, 0, 1},
                          Case{{1024, 256}, 0, 4}}) {
        for (const bool scatters : {false, true})
            register_case((scatters ? "scatter_rows" : "gather_rows") + suffix, s, c, [=] {
                return routing(s, scatters, pass, c.shape, static_cast<int>(c.k));
            });
    }
}

void add_joins(const Setting &s, Pass pass, const std::string &suffix) {
    for (const Case &c : {Case{{1, 16}, 1, 2}, Case{{16384, 8}, 1, 8}, Case{{512, 256}, 1, 8},
                          Case{{512, 256}, 0, 8}, Case{{262144, 1}, 1, 3}, Case{{4, 64}, 0, 4096}})
        register_case("concatenate" + suffix, s, c,
                      [=] { return concatenation(s, pass, c.k, c.shape, c.axis); });
    for (const Shape &shape : {Shape{64, 100, 256}, Shape{1024, 50, 1}})
        register_case("stack_padded" + suffix, s, {shape, 0},
                      [=] { return padded_stack(s, pass, shape); });
}

} // namespace

void register_movement(const Setting &s) {
    for (const Pass pass : {Pass::forward, Pass::backward}) {
        const std::string suffix = pass == Pass::backward ? "_backward" : "";
        add_masks(s, pass, suffix);
        add_indexing(s, pass, suffix);
        add_joins(s, pass, suffix);
    }
}
