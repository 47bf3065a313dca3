#include "structures.h"

#include "bench/harness/catalogue.h"

namespace {

// A graph with frames has a state for each label. A target has a label for every four frames.
constexpr int64_t ARCS_PER_STATE = 8, FRAMES_PER_LABEL = 4;

// CTC's targets, or a graph in the order of dioid_sort_arcs(). Other structures have an empty one.
struct Topology {
    Topology(dioid_structure kind, const Shape &shape) {
        if (kind == DIOID_CTC) {
            for (int64_t i = 0; i < shape[1] / FRAMES_PER_LABEL; i++)
                add({1 + scrambled(i, shape[2] - 1)});
        } else if (kind == DIOID_LATTICE) {
            for (int64_t arc = 0; arc < shape[1]; arc++) {
                const int64_t to = 1 + arc / ARCS_PER_STATE;
                add({to - 1 - scrambled(arc, std::min<int64_t>(to, 100)), to, 0, arc});
            }
        } else if (kind == DIOID_FRAME_GRAPH) {
            for (int64_t arc = 0; arc < shape[2] * ARCS_PER_STATE; arc++)
                add({scrambled(arc, shape[2]), arc / ARCS_PER_STATE, arc / ARCS_PER_STATE, arc});
        }
        const int64_t columns = kind == DIOID_CTC ? 1 : 4;
        const auto rows = static_cast<int64_t>(entries->size()) / columns;
        view = {
            entries->data(), DIOID_I32, kind == DIOID_CTC ? 1 : 2, {rows, columns}, {columns, 1}};
    }

    static int64_t scrambled(int64_t i, int64_t limit) { return (i * 2654435761 >> 7) % limit; }

    void add(const Shape &row) const {
        for (const int64_t entry : row)
            entries->push_back(static_cast<int32_t>(entry));
    }

    std::shared_ptr<std::vector<int32_t>> entries = std::make_shared<std::vector<int32_t>>();
    dioid_tensor view{};
};

struct Scores {
    Scores(int32_t dtype, dioid_structure kind, const Shape &shape, bool stepwise) {
        std::vector<Shape> shapes = {shape};
        if (kind == DIOID_CHAIN) {
            const int64_t tags = shape[2];
            const Shape matrix =
                stepwise ? Shape{shape[0], shape[1] - 1, tags, tags} : Shape{tags, tags};
            shapes.insert(shapes.end(), {matrix, {tags}, {tags}});
        }
        if (kind == DIOID_SIBLING_TREE)
            shapes.push_back({shape[0], shape[1], shape[1], shape[1]});
        if (kind == DIOID_SEMI_MARKOV_BY_LENGTH)
            shapes.push_back({shape[3], shape[3]});
        if (kind == DIOID_LATTICE)
            shapes.insert(shapes.end(), 2, {shape[1] / ARCS_PER_STATE + 1});
        if (kind == DIOID_FRAME_GRAPH)
            shapes.insert(shapes.end(), {{shape[2] * ARCS_PER_STATE}, {shape[2]}, {shape[2]}});
        for (const Shape &each : shapes) {
            arrays.emplace_back(dtype, each, Values::normal);
            views.push_back(arrays.back().view);
            bytes += arrays.back().bytes();
        }
    }

    std::vector<Array> arrays;
    std::vector<dioid_tensor> views;
    int64_t bytes = 0;
};

Shape structures_shape(dioid_structure kind, const Shape &scores, int64_t k) {
    if (kind == DIOID_LATTICE)
        return {scores[0], k, scores[1] / ARCS_PER_STATE + 1, 2};
    if (kind == DIOID_FRAME_GRAPH)
        return {scores[0], k, scores[1] + 1, 3};
    if (kind == DIOID_SEMI_MARKOV_BY_LENGTH)
        return {scores[0], k, scores[1], 3};
    if (kind != DIOID_BINARY_TREE)
        return {scores[0], k, scores[1]};
    return {scores[0], k, 2 * scores[1] - 3, static_cast<int64_t>(scores.size()) - 1};
}

} // namespace

Workload model_query(const Setting &setting, dioid_structure kind, const Shape &shape,
                     bool stepwise, Query query) {
    const Scores scores(setting.dtype, kind, shape, stepwise);
    const Scores others(setting.dtype, kind, shape, stepwise);
    const Scores outputs(setting.dtype, kind, shape, stepwise);
    const int64_t k = query == Query::top8 ? 8 : 1;
    const Array values(setting.dtype, {shape[0]}, Values::normal),
        ranked(setting.dtype, {shape[0], k});
    const Array structures(DIOID_I64, structures_shape(kind, shape, k));
    const Topology topology(kind, shape);
    const auto ask = [=](dioid_context *ctx, Query asked) {
        const dioid_model model = {sizeof model,
                                   kind,
                                   scores.views.data(),
                                   static_cast<int64_t>(scores.views.size()),
                                   nullptr,
                                   topology.entries->empty() ? nullptr : &topology.view,
                                   0};
        const dioid_tensor *q = others.views.data(), *out = outputs.views.data();
        switch (asked) {
        case Query::log_partition: return dioid_model_log_partition(ctx, &model, &values.view, 0);
        case Query::marginals: return dioid_model_marginals(ctx, &model, nullptr, out, nullptr, 0);
        case Query::covariance: return dioid_model_covariance(ctx, &model, q, nullptr, out, 0);
        case Query::entropy: return dioid_model_entropy(ctx, &model, &values.view, 0);
        case Query::entropy_backward:
            return dioid_model_entropy_backward(ctx, &model, &values.view, out, 0);
        case Query::kl: return dioid_model_kl_divergence(ctx, &model, q, &values.view, 0);
        case Query::sample: return dioid_model_sample(ctx, &model, 0, &structures.view, 0);
        case Query::score: return dioid_model_score(ctx, &model, &structures.view, &ranked.view, 0);
        case Query::likelihood_gradient:
            return dioid_model_log_probability_backward(ctx, &model, &structures.view, nullptr, out,
                                                        &ranked.view, 0);
        case Query::log_ratio: return dioid_model_log_ratio(ctx, &model, q, &values.view, 0);
        default: return dioid_model_best(ctx, &model, &ranked.view, &structures.view, nullptr, 0);
        }
    };
    if (query == Query::score || query == Query::likelihood_gradient)
        checked(setting, 0, 0, [=](dioid_context *ctx) { return ask(ctx, Query::best); });
    return checked(setting, scores.arrays[0].count, scores.bytes,
                   [=](dioid_context *ctx) { return ask(ctx, query); });
}

void register_structures(const Setting &s) {
    const char *const queries[] = {
        "log_partition", "marginals", "covariance", "entropy", "entropy_backward",    "kl",
        "best",          "top8",      "sample",     "score",   "likelihood_gradient", "log_ratio"};
    const struct {
        const char *name;
        dioid_structure kind;
        std::vector<Shape> shapes;
        bool stepwise;
    } models[] = {
        {"chain",
         DIOID_CHAIN,
         {{8, 100, 1},
          {1, 100, 9},
          {8, 2000, 4},
          {64, 40, 9},
          {32, 100, 32},
          {32, 1000, 32},
          {32, 100, 256},
          {4, 200, 360}}},
        {"stepwise_chain", DIOID_CHAIN, {{32, 100, 32}}, true},
        {"cky",
         DIOID_BINARY_TREE,
         {{1, 41, 41}, {32, 11, 11}, {32, 41, 41}, {32, 401, 401}, {32, 41, 41, 50}}},
        {"eisner",
         DIOID_DEPENDENCY_TREE,
         {{1, 41, 41}, {32, 11, 11}, {32, 41, 41}, {32, 401, 401}}},
        {"spanning_tree", DIOID_SPANNING_TREE, {{32, 41, 41}, {1, 401, 401}}},
        {"sibling_tree", DIOID_SIBLING_TREE, {{32, 41, 41}}},
        {"semi_markov", DIOID_SEMI_MARKOV_BY_LENGTH, {{32, 100, 8, 16}, {1, 1000, 8, 16}}},
        {"ctc", DIOID_CTC, {{16, 500, 32}, {1, 1500, 32}, {16, 200, 1024}}},
        {"lattice", DIOID_LATTICE, {{32, 1000}, {1, 160000}}},
        {"frame_graph", DIOID_FRAME_GRAPH, {{1, 150, 500}, {16, 150, 3000}}}};
    for (const auto &m : models) {
        for (const Shape &shape : m.shapes) {
            for (size_t i = 0; i < std::size(queries); i++)
                register_case(std::string(m.name) + "_" + queries[i], s, {shape, 1}, [=] {
                    return model_query(s, m.kind, shape, m.stepwise, static_cast<Query>(i));
                });
        }
    }
}
