// Hands the catalogue to Google Benchmark.
#include "families/algebra.h"
#include "families/elementwise.h"
#include "families/matmul.h"
#include "families/movement.h"
#include "families/reduce.h"
#include "families/row_plans.h"
#include "families/scan.h"
#include "families/structures.h"
#include "families/tokens.h"
#include "families/topk.h"
#include "harness/timing.h"
#include "limited_kernels.h"
#include "targets.h"

#include <benchmark/benchmark.h>

#include <exception>
#include <iostream>

namespace {

// Every kernel on every ISA, precision and thread count.
void register_suite() {
    std::vector<int> thread_counts = {1, 2};
    if (dioid_num_threads(nullptr) > 2)
        thread_counts.push_back(dioid_num_threads(nullptr));
    for (int i = 0; dioid_available_isa(i); i++) {
        for (const int32_t dtype : {DIOID_F32, DIOID_F64}) {
            for (const int threads : thread_counts) {
                const Setting setting = {dioid_available_isa(i), dtype, threads};
                register_reduce(setting);
                register_scans(setting);
                register_topk(setting);
                register_tokens(setting);
                register_algebra(setting);
                register_matmul(setting);
                register_elementwise(setting);
                register_movement(setting);
                register_row_plans(setting);
                register_structures(setting);
            }
        }
    }
}

// The ratio is the fraction of its limit that a kernel reaches.
void register_limits() {
    for (const LimitedKernel &k : limited_kernels({dioid_isa_name(nullptr), DIOID_F32, 1}))
        register_comparison("limit/" + k.name + "/" + k.limit, 0, k.ours, k.at_limit);
}

void time_alone(benchmark::State &state, const Entry *entry) {
    // Google Benchmark enters a benchmark several times, so the latest workload is kept.
    static const Entry *current;
    static Workload work;
    if (current != entry) {
        work = {};
        work = entry->ours();
        current = entry;
    }
    for ([[maybe_unused]] auto iteration : state)
        work.run();
    state.SetItemsProcessed(state.iterations() * work.elements);
    state.SetBytesProcessed(state.iterations() * work.bytes);
}

void time_in_turns(benchmark::State &state, const Entry *entry) {
    Turns turns({entry->ours(), entry->baseline()});
    for ([[maybe_unused]] auto iteration : state)
        state.SetIterationTime(turns.take());
    state.counters["baseline_us"] = 1e6 * turns.seconds(1);
    state.counters["dioid_us"] = 1e6 * turns.seconds(0);
    state.counters["ratio"] = turns.speed_ratio(0, 1);
    if (entry->target == 0)
        return;
    state.counters["target"] = entry->target;
    state.SetLabel(state.counters["ratio"] >= entry->target ? "met" : "MISSED");
}

void hand_over(const Entry &entry) {
    // NOLINTNEXTLINE(readability-redundant-string-cstr): Google Benchmark 1.7 takes no std::string
    auto *added = benchmark::RegisterBenchmark(entry.name.c_str(),
                                               entry.baseline ? time_in_turns : time_alone, &entry);
    (entry.baseline ? added->Iterations(51)->UseManualTime() : added->UseRealTime())
        ->Unit(benchmark::kMicrosecond);
}

} // namespace

int main(int argc, char **argv) try {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return 2;
    benchmark::AddCustomContext("dioid_version", dioid_version());
    benchmark::AddCustomContext("dioid_isa", dioid_isa_name(nullptr));
    benchmark::AddCustomContext("blis_configuration", dioid_blis_configuration());
    register_targets();
    register_limits();
    register_suite();
    for (const Entry &entry : catalogue())
        hand_over(entry);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
