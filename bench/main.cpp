#include "workloads.h"

#include <benchmark/benchmark.h>

#include <exception>
#include <iostream>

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
