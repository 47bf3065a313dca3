#include "comparisons.h"
#include "families/algebra.h"
#include "families/elementwise.h"
#include "families/matmul.h"
#include "families/movement.h"
#include "families/reduce.h"
#include "families/row_plans.h"
#include "families/structures.h"
#include "families/topk.h"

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
                register_topk(setting);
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
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
