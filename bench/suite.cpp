// Every kernel on every ISA, precision, shape and thread count, named
// kernel/isa/precision/shape/detail/threads:n.
#include "movement.h"

#include <benchmark/benchmark.h>

namespace {

struct Case {
    Shape shape;
    int axis;
    int64_t k;
    Shape other; // of a second operand, if it differs
};

std::string text(const Shape &shape) {
    std::string joined;
    for (const int64_t size : shape)
        joined += (joined.empty() ? "" : "x") + std::to_string(size);
    return joined;
}

void add(const std::string &kernel, const Setting &setting, const Case &c,
         const std::function<Workload()> &make) {
    const std::string name =
        kernel + "/" + setting.isa + (setting.dtype == DIOID_F32 ? "/f32/" : "/f64/") +
        text(c.shape) + (c.other.empty() ? "" : "," + text(c.other)) +
        "/axis:" + std::to_string(c.axis) + (c.k ? "/k:" + std::to_string(c.k) : "") +
        "/threads:" + std::to_string(setting.threads);
    // Google Benchmark enters a benchmark several times, so the latest workload is kept.
    const auto run = [name, make](benchmark::State &state) {
        static std::string current;
        static Workload work;
        if (current != name) {
            work = {};
            work = make();
            current = name;
        }
        for ([[maybe_unused]] auto iteration : state)
            work.run();
        state.SetItemsProcessed(state.iterations() * work.elements);
        state.SetBytesProcessed(state.iterations() * work.bytes);
    };
    benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

void add_reductions(const Setting &s) {
    const Case cases[] = {{{1, 16}, 1},      {{65536, 3}, 1},   {{8192, 32}, 1},
                          {{2048, 100}, 1},  {{256, 1024}, 1},  {{256, 1024}, 0},
                          {{65536, 3}, 0},   {{64, 40, 50}, 1}, {{8, 50257}, 1},
                          {{1, 1 << 22}, 1}, {{4096, 1024}, 1}, {{4096, 1024}, 0}};
    for (const operation &op : operations) {
        for (const Case &c : cases) {
            const auto add_pass = [&](const char *suffix, Pass pass) {
                add(op.name + std::string(suffix), s, c,
                    [=] { return reduction(s, op.id, pass, c.shape, c.axis); });
            };
            add_pass("", Pass::forward);
            add_pass("_backward", Pass::backward);
            if (op.has_where)
                add_pass("_where", Pass::forward_with_where);
        }
    }
}

void add_selections(const Setting &s, Pass pass) {
    const std::string suffix = pass == Pass::backward ? "_backward" : "";
    const Case topk_cases[] = {
        {{1, 16}, 1, 4},          {{8192, 32}, 1, 1},   {{8192, 32}, 1, 8},
        {{8192, 32}, 1, 32},      {{2048, 100}, 1, 10}, {{256, 1024}, 1, 1},
        {{256, 1024}, 1, 8},      {{256, 1024}, 0, 8},  {{256, 1024}, 1, 100},
        {{256, 1024}, 1, 1024},   {{1, 50257}, 1, 50},  {{16, 100000}, 1, 1000},
        {{1, 100000}, 1, 100000}, {{1, 1 << 22}, 1, 8}};
    for (const Case &c : topk_cases)
        add("topk" + suffix, s, c, [=] { return topk(s, pass, c.shape, c.axis, c.k); });
    const Case sparse = {{4096, 256}, 1, 32};
    add("topk_masked" + suffix, s, sparse,
        [=] { return topk(s, pass, sparse.shape, sparse.axis, sparse.k, Values::masked); });
    for (const Case &c : {Case{{20, 640}, 0, 8}, Case{{8192, 2}, 1, 4}, Case{{32, 1024}, 1, 8}})
        add("sum_kbest" + suffix, s, c, [=] { return kbest(s, pass, c.shape, c.axis, c.k); });
    for (const Case &c :
         {Case{{1024, 8, 100}, 2, 100}, Case{{32768, 2, 8}, 2, 8}, Case{{4096, 5, 10}, 2, 20},
          Case{{64, 64, 100}, 2, 100}, Case{{1, 8, 100}, 2, 100}})
        add("topk_merge" + suffix, s, c, [=] { return merge(s, pass, c.shape, c.k); });
}

void add_products(const Setting &s) {
    const Shape shapes[] = {{4096, 8, 8, 8},    {256, 20, 20, 20},  {16, 64, 64, 64},
                            {1, 128, 128, 128}, {1, 256, 256, 256}, {1, 1024, 1024, 1024},
                            {1, 1, 1024, 1024}, {1, 1024, 1024, 1}, {1, 1, 1 << 20, 1},
                            {1, 1024, 1, 1024}};
    for (dioid_semiring semiring = DIOID_REAL; semiring <= DIOID_MIN; semiring++) {
        for (const Shape &shape : shapes) {
            const auto add_pass = [&](const char *suffix, Pass pass) {
                add("matmul_" + std::string(dioid_semiring_name(semiring)) + suffix, s, {shape, 2},
                    [=] { return matmul(s, semiring, pass, shape); });
            };
            add_pass("", Pass::forward);
            add_pass("_backward", Pass::backward);
            if (semiring >= DIOID_MAX)
                add_pass("_where", Pass::forward_with_where);
        }
    }
}

void add_algebra(const Setting &s, dioid_semiring semiring) {
    const Shape usual = {256, 1024};
    const struct {
        algebra_kind kind;
        Shape a, b;
        int axis;
    } cases[] = {{ADD, usual, usual, 0},
                 {ADD, usual, {1024}, 0},
                 {MUL, {1, 16}, {1, 16}, 0},
                 {MUL, {32768}, {32768}, 0},
                 {MUL, usual, usual, 0},
                 {MUL, usual, {256, 1}, 0},
                 {MUL, {65536, 3}, {3}, 0},
                 {DOT, usual, usual, 0},
                 {DOT, usual, usual, 1},
                 {DOT, {8192, 32}, {32}, 1},
                 {DOT, {1 << 20}, {1 << 20}, 0},
                 {DOT, {32, 20, 1}, {20, 20}, 1},
                 {PROD, usual, usual, 0},
                 {PROD, usual, usual, 1},
                 {MATMUL, {256, 20, 20}, {256, 20, 20}, 2},
                 {MATMUL, {128, 128}, {128, 128}, 1}};
    const std::string name = dioid_semiring_name(semiring);
    for (const auto &c : cases) {
        if (c.kind == MATMUL && semiring < DIOID_KBEST)
            continue;
        const auto add_pass = [&](const char *suffix, Pass pass) {
            add(kind_names[c.kind] + ("_" + name) + suffix, s,
                {c.a, c.axis, 0, c.a == c.b ? Shape{} : c.b},
                [=] { return algebra(s, c.kind, semiring, pass, c.a, c.b, c.axis); });
        };
        add_pass("", Pass::forward);
        add_pass("_backward", Pass::backward);
        if (has_winners(c.kind, semiring))
            add_pass("_where", Pass::forward_with_where);
    }
    for (const Shape &shape : {Shape{20, 20, 32}, Shape{20, 20, 1}, Shape{35, 5, 32}})
        add("chart_dot_" + name, s, {shape, 1}, [=] { return chart_dot(s, semiring, shape); });
    for (const auto &each : {std::pair{"fill_", Filling::whole},
                             {"masked_fill_", Filling::masked},
                             {"convert_", Filling::convert}}) {
        for (const Pass pass : {Pass::forward, Pass::backward})
            add(each.first + name + (pass == Pass::backward ? "_backward" : ""), s, {usual, 0},
                [=] { return filling(s, semiring, each.second, pass, usual); });
    }
}

void add_masks(const Setting &s, Pass pass, const std::string &suffix) {
    for (const auto &each : {std::pair{"mask_count", Masking::count},
                             {"mask_positions", Masking::positions},
                             {"masked_select", Masking::select},
                             {"masked_scatter", Masking::scatter},
                             {"masked_fill", Masking::fill}}) {
        if (pass == Pass::backward && each.second <= Masking::positions)
            continue;
        for (const int percent : {1, 50, 99}) {
            for (const int64_t length : {16, 1 << 18, 1 << 24})
                add(each.first + ("_" + std::to_string(percent)) + suffix, s, {{1, length}, 1},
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
            add(each.first + suffix, s, c,
                [=] { return indexing(s, each.second, pass, c.shape, c.axis); });
            add(each.first + ("_elements" + suffix), s, c,
                [=] { return indexing(s, each.second, pass, c.shape, c.axis, true); });
        }
        for (dioid_semiring semiring = DIOID_REAL; semiring <= DIOID_MIN; semiring++) {
            for (const int64_t longest : {16, 1000})
                add("segment_sum_" + (dioid_semiring_name(semiring) + suffix), s,
                    {c.shape, c.axis, longest},
                    [=] { return segments(s, semiring, pass, c.shape, c.axis, longest); });
        }
    }
    for (const Case &c : {Case{{32768, 8}, 0, 1}, Case{{32768, 8}, 0, 4}, Case{{1024, 256}, 0, 1},
                          Case{{1024, 256}, 0, 4}}) {
        for (const bool scatters : {false, true})
            add((scatters ? "scatter_rows" : "gather_rows") + suffix, s, c,
                [=] { return routing(s, scatters, pass, c.shape, static_cast<int>(c.k)); });
    }
}

void add_joins(const Setting &s, Pass pass, const std::string &suffix) {
    for (const Case &c : {Case{{1, 16}, 1, 2}, Case{{16384, 8}, 1, 8}, Case{{512, 256}, 1, 8},
                          Case{{512, 256}, 0, 8}, Case{{262144, 1}, 1, 3}, Case{{4, 64}, 0, 4096}})
        add("concatenate" + suffix, s, c,
            [=] { return concatenation(s, pass, c.k, c.shape, c.axis); });
    for (const Shape &shape : {Shape{64, 100, 256}, Shape{1024, 50, 1}})
        add("stack_padded" + suffix, s, {shape, 0}, [=] { return padded_stack(s, pass, shape); });
}

void add_movement(const Setting &s, Pass pass) {
    const std::string suffix = pass == Pass::backward ? "_backward" : "";
    add_masks(s, pass, suffix);
    add_indexing(s, pass, suffix);
    add_joins(s, pass, suffix);
    if (s.dtype != DIOID_F32 || s.threads > 1) // the plans have no floats and no threads
        return;
    for (const Description d :
         {Description{1024, true}, {1024, false}, {100000, true}, {100000, false}})
        add((d.regular ? "plan_regular" : "plan_random") + suffix, s, {{d.rows, 4}, 0},
            [=] { return split_plan(s, pass, d); });
}

void add_operator(const Setting &s, dioid_operator op, Pass pass) {
    const Shape usual = {256, 256}, large = {4096, 4096};
    std::vector<Mapping> cases = {
        {{1, 16}, {1, 16}}, {usual, usual}, {usual, usual, false, true}, {large, large}};
    if (dioid_operator_arity(op) == 2)
        cases.insert(cases.end(), {{usual, {256}},
                                   {usual, {256, 1}},
                                   {usual, {1}},
                                   {usual, usual, true},
                                   {{21845, 3}, {3}},
                                   {{21845, 3}, {21845, 1}},
                                   {{1600, 41}, {41}},
                                   {large, large, true}});
    for (const Mapping &m : cases) {
        const std::string name =
            std::string("op_") + dioid_operator_name(op) + (m.transposed ? "_transposed" : "") +
            (m.accumulates ? "_accumulated" : "") + (pass == Pass::backward ? "_backward" : "");
        add(name, s, {m.a, 0, 0, m.a == m.b ? Shape{} : m.b},
            [=] { return elementwise(s, op, pass, m); });
    }
}

void add_elementwise(const Setting &s, Pass pass) {
    for (dioid_operator op = 0; dioid_operator_name(op); op++) {
        if (pass == Pass::forward || dioid_operator_differentiable(op, 0))
            add_operator(s, op, pass);
    }
}

void add_models(const Setting &s) {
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
         {{8, 100, 1}, {1, 100, 9}, {32, 100, 9}, {32, 100, 32}, {32, 1000, 32}, {32, 100, 256}}},
        {"stepwise_chain", DIOID_CHAIN, {{32, 100, 32}}, true},
        {"cky",
         DIOID_BINARY_TREE,
         {{1, 41, 41}, {32, 11, 11}, {32, 41, 41}, {32, 401, 401}, {32, 41, 41, 50}}},
        {"eisner",
         DIOID_DEPENDENCY_TREE,
         {{1, 41, 41}, {32, 11, 11}, {32, 41, 41}, {32, 401, 401}}}};
    for (const auto &m : models) {
        for (const Shape &shape : m.shapes) {
            for (size_t i = 0; i < std::size(queries); i++)
                add(std::string(m.name) + "_" + queries[i], s, {shape, 1}, [=] {
                    return model_query(s, m.kind, shape, m.stepwise, static_cast<Query>(i));
                });
        }
    }
}

} // namespace

void register_suite() {
    std::vector<int> thread_counts = {1, 2};
    if (dioid_num_threads(nullptr) > 2)
        thread_counts.push_back(dioid_num_threads(nullptr));
    for (int i = 0; dioid_available_isa(i); i++) {
        for (const int32_t dtype : {DIOID_F32, DIOID_F64}) {
            for (const int threads : thread_counts) {
                const Setting setting = {dioid_available_isa(i), dtype, threads};
                add_reductions(setting);
                add_products(setting);
                add_models(setting);
                for (dioid_semiring each = 0; dioid_semiring_name(each); each++)
                    add_algebra(setting, each);
                for (const Pass pass : {Pass::forward, Pass::backward}) {
                    add_selections(setting, pass);
                    add_movement(setting, pass);
                    add_elementwise(setting, pass);
                }
            }
        }
    }
}
