#include "timing.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

namespace {

double seconds_per_call(const Workload &work, int64_t calls) {
    work.run(); // takes the caches back from the other contender
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; i++)
        work.run();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / static_cast<double>(calls);
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

void compare(benchmark::State &state, const Workload &ours, const Workload &baseline) {
    const double turn = 2e-3;
    const auto calls = static_cast<int64_t>(turn / seconds_per_call(baseline, 3)) + 1;
    std::vector<double> our_times, baseline_times, ratios;
    for ([[maybe_unused]] auto iteration : state) {
        our_times.push_back(seconds_per_call(ours, calls));
        baseline_times.push_back(seconds_per_call(baseline, calls));
        ratios.push_back(baseline_times.back() / our_times.back() *
                         static_cast<double>(ours.elements) /
                         static_cast<double>(baseline.elements));
        state.SetIterationTime(our_times.back());
    }
    state.counters["baseline_us"] = 1e6 * median(baseline_times);
    state.counters["dioid_us"] = 1e6 * median(our_times);
    state.counters["ratio"] = median(ratios);
}

std::string text(const Shape &shape) {
    std::string joined;
    for (const int64_t size : shape)
        joined += (joined.empty() ? "" : "x") + std::to_string(size);
    return joined;
}

} // namespace

void register_case(const std::string &kernel, const Setting &setting, const Case &c,
                   const Maker &make) {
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

void register_comparison(const std::string &name, double target, const Maker &ours,
                         const Maker &baseline) {
    const auto run = [=](benchmark::State &state) {
        compare(state, ours(), baseline());
        if (target == 0)
            return;
        state.counters["target"] = target;
        state.SetLabel(state.counters["ratio"] >= target ? "met" : "MISSED");
    };
    benchmark::RegisterBenchmark(name.c_str(), run)
        ->Iterations(51)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
}
