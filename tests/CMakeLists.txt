# DLPack is one header, which is the same for every target. A cross-compiler must see no other of the host's.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h CMAKE_FIND_ROOT_PATH_BOTH HINTS /usr/include)
if(NOT DLPACK_INCLUDE_DIR)
  dioid_missing(DLPack libdlpack-dev)
endif()
configure_file(${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h foreign/dlpack/dlpack.h COPYONLY)
find_package(Threads REQUIRED)

if(CMAKE_CROSSCOMPILING AND "neon" IN_LIST isas)
  set(emulated TRUE)
else()
  set(emulated FALSE)
endif()
set(DIOID_SMALL_TESTS ${emulated} CACHE BOOL "Fewer and smaller cases")
if(DIOID_BRIEF_TESTS)
  set(brief --brief)
  set(fuzz_runs 2000)
  add_compile_options(-O1) # a brief run does not repay more
else()
  set(brief "")
  set(fuzz_runs 5000)
endif()

add_library(test_support STATIC
  algebra/algebra_reference.c algebra/algebra_trial.c elementwise/operator_reference.c
  fuzz/any_call.c fuzz/call_shapes.c fuzz/entry_points.c matmul/product_trial.c movement/moving.c
  reduce/reference.c reduce/trial.c structures/model_case.c structures/model_reference.c
  support/algebra_calls.c support/awkward_host.c support/buffer.c support/harness.c support/operations.c
  support/line_trial.c
  tokens/logits.c
  support/long_double.c support/pages.c support/runner.c topk/ranking.c)
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
target_compile_options(test_support PUBLIC -fno-strict-aliasing -Wno-conversion)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC dioid::dioid Threads::Threads m $<$<BOOL:${MINGW}>:quadmath>)

# The files with a RANDOM_TEST, which the fuzzer shares.
add_library(random_tests OBJECT
  algebra/algebra.c algebra/fill.c elementwise/elementwise.c matmul/matmul.c movement/gather.c
  movement/join.c movement/masks.c reduce/reductions.c reduce/segments.c row_plans/plans.c
  scan/scan.c sparsemax/sparsemax.c structures/large_models.c structures/model_digits.c structures/models.c
  structures/huge_scores.c structures/large_parsers.c structures/lattices.c structures/paths.c
  structures/small_models.c tensor/halves.c tensor/overlap.c tokens/beam.c tokens/log_prob.c
  tokens/sample.c topk/merge.c topk/topk.c)
target_link_libraries(random_tests PUBLIC test_support)

add_executable(dioid_tests
  main.c elementwise/operators.c fuzz/any_calls.c reduce/accuracy.c reduce/examples.c
  runtime/context.c runtime/hooks.c runtime/host.c runtime/mixed_work.c simd/simd.c tensor/refusals.c
  tensor/views.c)
set(runtime_groups context hooks host)
if(with_OPENMP)
  target_sources(dioid_tests PRIVATE runtime/openmp.c)
  list(APPEND runtime_groups openmp)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(dioid_tests PRIVATE runtime/process.c)
  list(APPEND runtime_groups process)
  if(DIOID_SHARED) # which hides the functions that read the quota
    target_sources(dioid_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/system_linux.c)
  endif()
endif()
target_compile_definitions(dioid_tests PRIVATE "DEPENDENCIES=\"${dependency_names}\"")
target_include_directories(dioid_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${generated})
target_include_directories(dioid_tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/foreign)
target_link_libraries(dioid_tests PRIVATE random_tests dioid_sleef dioid_openmp)
foreach(isa IN LISTS isas)
  foreach(bits 32 64)
    dioid_add_vector_objects(checks_${isa}_f${bits} ${isa} ${bits} simd/checks.c)
    target_link_libraries(checks_${isa}_f${bits} PRIVATE test_support)
    target_link_libraries(dioid_tests PRIVATE checks_${isa}_f${bits})
  endforeach()
endforeach()

# Tests share the cores, so idle threads should not spin, and some ask for absurd amounts of memory.
# Up to LLVM 16, ASan's hook on __tls_get_addr misreads a block that lies 16 bytes into a page, and
# the leak check then crashes. Without the hook it still finds leaks.
set(environment OMP_WAIT_POLICY=passive
    ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp)

# Adds a test whose status 77 is reported as a skip.
function(dioid_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600 ENVIRONMENT "${environment}")
endfunction()

foreach(isa IN LISTS isas)
  set(run dioid_tests ${isa})
  if(isa STREQUAL generic) # the others cover OpenMP and malloc
    list(APPEND run --awkward)
  endif()
  if(emulated AND isa STREQUAL generic)
    # The host runs the same code in full, and NEON shows what differs on arm64.
    dioid_test(${isa} ${run} --slow ${brief} simd examples merge algebra fill masks)
  elseif(emulated AND DIOID_SMALL_TESTS)
    dioid_test(${isa} ${run} --slow ${brief})
  elseif(DIOID_SMALL_TESTS)
    dioid_test(${isa} ${run} --slow)
  else()
    dioid_test(${isa}.simd ${run} ${brief} simd)
    dioid_test(${isa}.reductions ${run} ${brief} examples reductions accuracy halves)
    dioid_test(${isa}.scans ${run} ${brief} scan sparsemax)
    dioid_test(${isa}.selections ${run} ${brief} topk merge)
    dioid_test(${isa}.tokens ${run} ${brief} token_log_prob sample beam_step)
    dioid_test(${isa}.products ${run} ${brief} algebra fill matmul)
    dioid_test(${isa}.movement ${run} ${brief} masks gather segments join plans)
    dioid_test(${isa}.elementwise ${run} ${brief} operators elementwise)
    dioid_test(${isa}.models ${run} ${brief} small_models large_models models model_digits huge_scores)
    dioid_test(${isa}.parsers_and_paths ${run} ${brief} large_parsers lattices paths)
    dioid_test(${isa}.interface ${run} ${brief} views refusals overlap any_calls ${runtime_groups})
  endif()
endforeach()
if("neon" IN_LIST isas)
  dioid_test(dispatch.arm64 dioid_tests neon --chosen --slow examples)
endif()
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return() # the rest need this machine's glibc and tools
endif()

dioid_test(demo ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh $<TARGET_FILE:next_byte>)
if(CMAKE_C_FLAGS MATCHES "-fsanitize")
  add_executable(dioid_fuzz fuzz/fuzz.c)
  target_link_libraries(dioid_fuzz PRIVATE random_tests -fsanitize=fuzzer)
  dioid_test(fuzz dioid_fuzz -seed=1 -runs=${fuzz_runs} -len_control=0 -max_len=512 -verbosity=0)
  return() # the rest cannot share a process with ASan
endif()

add_executable(dioid_allocation_tests runtime/allocation.c)
target_link_libraries(dioid_allocation_tests PRIVATE test_support)
dioid_test(allocation dioid_allocation_tests)
add_executable(absurd_sizes runtime/absurd_sizes.c)
target_link_libraries(absurd_sizes PRIVATE test_support)
dioid_test(absurd_sizes absurd_sizes)
if(NOT DIOID_SHARED)
  return()
endif()
dioid_test(package ${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER})
if(NOT with_OPENMP)
  return() # the rest are about living with OpenMP's runtime, or need only one build
endif()

add_executable(late_load runtime/late_load.c)
target_include_directories(late_load PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(late_load PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS} m)
dioid_test(late_load late_load $<TARGET_FILE:dioid>)
set_tests_properties(late_load PROPERTIES ENVIRONMENT DIOID_NUM_THREADS=2)
add_executable(under_quota runtime/under_quota.c)
target_link_libraries(under_quota PRIVATE dioid::dioid_static OpenMP::OpenMP_C -Wl,--wrap=dio_quota_cpus)
foreach(setting OMP_PROC_BIND=false OMP_PROC_BIND=true OMP_PLACES=cores OMP_NUM_THREADS=3)
  dioid_test(quota.${setting} env -u OMP_NUM_THREADS -u DIOID_NUM_THREADS ${setting} $<TARGET_FILE:under_quota>)
endforeach()
# These variables are for some other BLIS in the process.
dioid_test(foreign_blis env BLIS_ARCH_TYPE=zen3 BLIS_ARCH_DEBUG=1 $<TARGET_FILE:dioid_tests> generic context)
set_tests_properties(foreign_blis PROPERTIES FAIL_REGULAR_EXPRESSION libblis)
find_library(OPENBLAS_LIBRARY libopenblas.so.0)
if(NOT OPENBLAS_LIBRARY)
  dioid_missing(OpenBLAS libopenblas0-pthread)
endif()
add_executable(beside_openblas runtime/beside_openblas.c)
target_compile_definitions(beside_openblas PRIVATE _GNU_SOURCE)
target_include_directories(beside_openblas PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(beside_openblas PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
dioid_test(openblas.before beside_openblas ${OPENBLAS_LIBRARY} $<TARGET_FILE:dioid>)
dioid_test(openblas.after beside_openblas $<TARGET_FILE:dioid> ${OPENBLAS_LIBRARY})

if("avx512" IN_LIST isas AND NOT DIOID_SMALL_TESTS)
  dioid_test(abi ${CMAKE_CURRENT_SOURCE_DIR}/abi/check.sh)
  # Where the CPU has AVX-512, the tests above have run it in full.
  file(STRINGS /proc/cpuinfo native_avx512 REGEX " avx512bw " LIMIT_COUNT 1)
  if(NOT native_avx512)
    dioid_test(emulated.avx512 ${PROJECT_SOURCE_DIR}/scripts/run-avx512 $<TARGET_FILE:dioid_tests>
               avx512 --chosen --slow ${brief} --bochs)
    set_tests_properties(emulated.avx512 PROPERTIES COST 1000) # the longest, so it starts first
  else()
    dioid_test(dispatch.avx512 dioid_tests avx512 --chosen --slow context)
  endif()
  foreach(cpu qemu64 Nehalem SandyBridge Haswell,-fma Haswell,-f16c Haswell,-avx2 Haswell,-xsave)
    dioid_test(emulated.${cpu} qemu-x86_64 -cpu ${cpu} $<TARGET_FILE:dioid_tests>
               generic --chosen --slow examples context merge)
  endforeach()
  # QEMU faults on masked loads beside a guard page, which the other groups have.
  dioid_test(emulated.Haswell qemu-x86_64 -cpu Haswell $<TARGET_FILE:dioid_tests>
             avx2 --chosen --slow context)
endif()
