# The shared and the static library, from one set of objects.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(DIOID_ISAS generic avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(DIOID_ISAS generic neon)
else()
  set(DIOID_ISAS generic)
endif()
set(DIOID_FLAGS_avx2 -mavx2 -mfma)
set(DIOID_FLAGS_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprefer-vector-width=512)
# On arm64 gcc schedules before it allocates registers, which spills the max product's whole tile.
set(DIOID_FLAGS_neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)

# Optimising the kernels takes most of a build's time, and a trial runs only one ISA's. The others are
# still compiled and correct, so dispatch is the same in every build.
if(DIOID_OPTIMISE STREQUAL all)
  set(optimised_isas ${DIOID_ISAS})
elseif(DIOID_OPTIMISE STREQUAL fastest)
  set(optimised_isas ${DIOID_ISAS})
  if(NOT CMAKE_CROSSCOMPILING)
    file(STRINGS /proc/cpuinfo cpu_flags REGEX "^flags" LIMIT_COUNT 1)
    if(NOT cpu_flags MATCHES " avx512bw")
      list(REMOVE_ITEM optimised_isas avx512)
    endif()
    if(NOT cpu_flags MATCHES " fma .* avx2")
      list(REMOVE_ITEM optimised_isas avx2)
    endif()
  endif()
  list(GET optimised_isas -1 optimised_isas)
elseif(DIOID_OPTIMISE STREQUAL none)
  set(optimised_isas "")
else()
  message(FATAL_ERROR "DIOID_OPTIMISE is '${DIOID_OPTIMISE}'. Choose from all, fastest and none.")
endif()

function(dioid_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  # Scratch holds reals and integers in turn. A host project's fast-math would undo the compensated
  # sums and every test for NaN.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -fno-fast-math -ffp-contract=off)
endfunction()

# Compiles sources over the vector functions of one ISA and one precision.
function(dioid_add_vector_objects target isa bits)
  dioid_add_objects(${target} ${ARGN})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/kernels/${isa} ${PROJECT_SOURCE_DIR}/kernels/common)
  target_compile_definitions(${target} PRIVATE ISA=${isa} REAL_BITS=${bits})
  target_compile_options(${target} PRIVATE ${DIOID_FLAGS_${isa}} -fno-math-errno)
  if(isa IN_LIST optimised_isas)
    # In every build type: the kernels rely on inlining through constant arguments.
    target_compile_options(${target} PRIVATE -O2)
  else()
    # The definition turns off forced inlining, which without an optimiser makes huge functions.
    target_compile_definitions(${target} PRIVATE DIOID_NO_FORCED_INLINING)
    # At -O0 some of gcc's intrinsics are macros, which trip this warning.
    target_compile_options(${target} PRIVATE -O0 -Wno-sign-conversion)
  endif()
  # Most steps ignore some of the arguments that all steps take.
  target_compile_options(${target} PRIVATE -Wno-unused-parameter)
  # gcc would otherwise undo the interleaving of independent chains when it rebuilds expressions.
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-tree-ter>)
  target_link_libraries(${target} PRIVATE dioid::sleef)
endfunction()

file(GLOB drivers CONFIGURE_DEPENDS src/*/*.c dispatch/*.c)
list(FILTER drivers EXCLUDE REGEX "/blis_kernels\\.c$")
dioid_add_objects(dioid_core ${drivers})
target_compile_definitions(dioid_core PRIVATE _GNU_SOURCE)
target_link_libraries(dioid_core PRIVATE OpenMP::OpenMP_C)
if(NOT optimised_isas)
  target_compile_options(dioid_core PRIVATE -O0)
endif()
include(cmake/Blis.cmake)
set(objects $<TARGET_OBJECTS:dioid_core> ${blis_object})

file(GLOB_RECURSE bodies CONFIGURE_DEPENDS kernels/common/*.c)
# The strided copies are the one place that leaves vectorising to the compiler.
set_source_files_properties(kernels/common/movement/copy.c PROPERTIES COMPILE_OPTIONS -O3)
# gcc needs these to interleave the formulas of a batch of vectors.
set_source_files_properties(kernels/common/elementwise/elementwise.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# A precompiled header holds the options that it was made with, and these two files have their own.
set_source_files_properties(kernels/common/movement/copy.c kernels/common/elementwise/elementwise.c
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
foreach(isa IN LISTS DIOID_ISAS)
  foreach(bits 32 64)
    dioid_add_vector_objects(dioid_${isa}_f${bits} ${isa} ${bits} ${bodies})
    if(NOT isa STREQUAL generic)
      # sleef.h includes the compiler's intrinsics, which take longer to parse than most kernels take
      # to compile. Our own headers stay out, because warnings are off in a precompiled one.
      target_precompile_headers(dioid_${isa}_f${bits} PRIVATE <sleef.h> <math.h>)
    endif()
    list(APPEND objects $<TARGET_OBJECTS:dioid_${isa}_f${bits}>)
  endforeach()
endforeach()

# By path, so that a project in any language can link the static library without looking for them.
set(private_libraries ${SLEEF_LIBRARY} ${OpenMP_C_LIBRARIES} ${CMAKE_THREAD_LIBS_INIT} -lm)
add_library(dioid SHARED ${objects})
add_library(dioid_static STATIC ${objects})
foreach(target dioid dioid_static)
  add_library(dioid::${target} ALIAS ${target})
  add_dependencies(${target} dioid_blis)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME dioid)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE ${private_libraries})
endforeach()

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(dioid PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR} VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports} INSTALL_RPATH_USE_LINK_PATH ON)
# nodelete: threads that end after a dlclose still call back to free their default contexts.
target_link_options(dioid PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
                    LINKER:-Bsymbolic-functions)
