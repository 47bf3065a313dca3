find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  dioid_missing("Google Benchmark" libbenchmark-dev)
endif()

# Optimising takes most of the compiler's time, so each file gets only what its timed code needs.
# These only list benchmarks, and none of their code is timed.
set(lists main.cpp targets.cpp limits.cpp)
set_source_files_properties(${lists} PROPERTIES COMPILE_OPTIONS -O0)
# These make inputs and pass them to the library.
set(callers harness/timing.cpp harness/workload.cpp families/algebra.cpp families/elementwise.cpp
    families/matmul.cpp families/movement.cpp families/reduce.cpp families/row_plans.cpp
    families/structures.cpp families/topk.cpp)
set_source_files_properties(${callers} PROPERTIES COMPILE_OPTIONS -O1)

# The baselines compete with the library, so they keep the build type's optimisation.
add_executable(dioid_bench ${lists} ${callers} baselines/baselines.cpp
               ${PROJECT_SOURCE_DIR}/tests/support/algebra_calls.c
               ${PROJECT_SOURCE_DIR}/tests/support/operations.c)
target_compile_features(dioid_bench PRIVATE cxx_std_17)
target_include_directories(dioid_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(dioid_bench PRIVATE dioid::dioid dioid::sleef benchmark::benchmark ${CMAKE_DL_LIBS})
foreach(isa IN LISTS DIOID_ISAS)
  dioid_add_vector_objects(baselines_${isa} ${isa} 32 baselines/vector_baselines.c)
  target_link_libraries(dioid_bench PRIVATE baselines_${isa})
endforeach()

if(DIOID_TESTS)
  add_test(NAME benchmarks_run COMMAND dioid_bench --benchmark_min_time=0
           "--benchmark_filter=/f32/(1x16|8x100x1)[/ ]|^target/call|^limit/logsumexp/")
  set_tests_properties(benchmarks_run PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR|Failed to match")
endif()
