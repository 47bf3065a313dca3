cmake_minimum_required(VERSION 3.21)

file(STRINGS include/dioid/base.h version REGEX "^#define DIOID_VERSION_")
string(REGEX REPLACE "#define DIOID_VERSION_[A-Z]+ " "" version "${version}")
string(REPLACE ";" "." version "${version}")
project(dioid VERSION ${version} LANGUAGES C
        DESCRIPTION "CPU kernels for semiring reductions, products and top-k")

option(DIOID_TESTS "Build the tests (needs cmocka)" OFF)
option(DIOID_BRIEF_TESTS "Run a share of each long sweep of the tests" OFF)
option(DIOID_BENCHMARKS "Build the benchmarks (needs Google Benchmark)" OFF)
option(DIOID_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(DIOID_PYTHON "Build the Python extension (pip sets this)" OFF)
option(DIOID_WERROR "Treat warnings as errors" OFF)
set(DIOID_OPTIMISE all CACHE STRING "Whose kernels to optimise: all ISAs, this CPU's fastest, or none")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers
                    $<$<BOOL:${DIOID_WERROR}>:-Werror>)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Install.cmake)

if(DIOID_EXAMPLES OR DIOID_TESTS)
  add_subdirectory(examples)
endif()
if(DIOID_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(DIOID_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(DIOID_BENCHMARKS)
  enable_language(CXX)
  if(DIOID_BRIEF_TESTS)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>) # the tests only check that the benchmarks run
  endif()
  add_subdirectory(bench)
endif()
