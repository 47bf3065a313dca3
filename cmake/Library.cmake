# The shared and the static library, from one set of objects.

# Writes `heading`, and then a line for each public function, for a linker that takes no patterns.
function(dioid_list_exports file heading prefix)
  file(GLOB headers ${PROJECT_SOURCE_DIR}/include/dioid/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(REGEX MATCHALL "\nDIOID_API [^(]*" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n](dioid_[a-z0-9_]+)$" "${prefix}\\1\n")
    string(APPEND heading ${declarations})
  endforeach()
  file(CONFIGURE OUTPUT ${file} CONTENT "${heading}")
endfunction()

if(WIN32)
  include(cmake/systems/Windows.cmake)
elseif(APPLE)
  include(cmake/systems/Darwin.cmake)
else()
  include(cmake/systems/Linux.cmake)
endif()

list(TRANSFORM isas REPLACE ".+" "X(\\0)" OUTPUT_VARIABLE isa_calls)
list(JOIN isa_calls " " isa_calls)
set(generated ${PROJECT_BINARY_DIR}/generated)
configure_file(cmake/built_isas.h.in ${generated}/built_isas.h @ONLY)

function(dioid_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  # Scratch holds reals and integers in turn. A host project's fast-math would undo the compensated
  # sums and every test for NaN.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -fno-fast-math -ffp-contract=off)
  # The padding before blocks that are only jumped to is a hundredth of the library.
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-align-jumps>)
endfunction()

# Compiles sources over the vector functions of one ISA and one precision.
function(dioid_add_vector_objects target isa bits)
  dioid_add_objects(${target} ${ARGN})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/kernels/${isa} ${PROJECT_SOURCE_DIR}/kernels/common)
  target_compile_definitions(${target} PRIVATE ISA=${isa} REAL_BITS=${bits})
  target_compile_options(${target} PRIVATE ${DIOID_FLAGS_${isa}} ${system_kernel_options} -fno-math-errno)
  if(isa IN_LIST optimised_isas)
    # In every build type: the kernels rely on inlining through constant arguments. Few CPUs run the
    # generic ones, which -Os makes a quarter smaller and up to an eighth slower.
    target_compile_options(${target} PRIVATE $<IF:$<STREQUAL:${isa},generic>,-Os,-O2>)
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
  # Threading the branches on partial vectors copies whole formulas, up to a tenth of these kernels' size.
  # AVX-512 needs it: its comparisons are an eighth slower without, on Ice Lake.
  if(isa MATCHES "generic|avx2")
    target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-thread-jumps>)
  endif()
  # Nothing unwinds through a kernel but a profiler, and few people profile the generic ones. A build
  # without dependencies is chosen for its size. With -g, a debugger still gets its tables.
  if(isa STREQUAL generic OR NOT dependencies)
    target_compile_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:-fno-asynchronous-unwind-tables>)
  endif()
  target_link_libraries(${target} PRIVATE dioid_sleef)
endfunction()

file(GLOB_RECURSE drivers CONFIGURE_DEPENDS src/*.c dispatch/*.c)
list(FILTER drivers EXCLUDE REGEX "/(system_[a-z]+|blis_kernels)\\.c$")
list(TRANSFORM system_sources PREPEND src/runtime/)
dioid_add_objects(dioid_core ${drivers} ${system_sources})
target_include_directories(dioid_core PRIVATE ${generated})
target_compile_definitions(dioid_core PRIVATE _GNU_SOURCE $<${with_BLIS}:WITH_BLIS>)
list(JOIN dependencies " " dependency_names)
set_source_files_properties(src/runtime/api.c PROPERTIES
  COMPILE_DEFINITIONS "DEPENDENCIES=\"${dependency_names}\"")
target_link_libraries(dioid_core PRIVATE dioid_openmp)
if(NOT optimised_isas)
  target_compile_options(dioid_core PRIVATE -O0)
else() # the drivers have few loops of their own, and -O3 makes them a third larger
  target_compile_options(dioid_core PRIVATE $<$<CONFIG:Release>:-O2>
    "$<$<C_COMPILER_ID:GNU>:-fno-align-functions;-fno-align-loops>")
endif()
set(objects $<TARGET_OBJECTS:dioid_core>)
if(with_BLIS)
  include(cmake/Blis.cmake)
endif()

file(GLOB_RECURSE bodies CONFIGURE_DEPENDS kernels/common/*.c)
# The strided copies are the one place that leaves vectorising to the compiler. Their loops are a few
# instructions long, and on Zen 3 take up to 1.4 times as long where they straddle a cache line.
set_source_files_properties(kernels/common/movement/copy.c PROPERTIES COMPILE_OPTIONS "-O3;-falign-loops=64")
# gcc needs these to interleave the formulas of a batch of vectors.
set_source_files_properties(kernels/common/elementwise/elementwise.c kernels/common/segments/sums.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# A precompiled header holds the options that it was made with, and these files have their own.
set_source_files_properties(kernels/common/movement/copy.c kernels/common/elementwise/elementwise.c
  kernels/common/segments/sums.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
foreach(isa IN LISTS isas)
  foreach(bits 32 64)
    dioid_add_vector_objects(dioid_${isa}_f${bits} ${isa} ${bits} ${bodies})
    if(NOT isa STREQUAL generic)
      # The compiler's intrinsics, which sleef.h includes too, take longer to parse than most kernels take
      # to compile. Our own headers stay out, because warnings are off in a precompiled one.
      target_precompile_headers(dioid_${isa}_f${bits} PRIVATE <math.h> ${DIOID_HEADER_${isa}})
      if(with_SLEEF)
        target_precompile_headers(dioid_${isa}_f${bits} PRIVATE <sleef.h>)
      endif()
    endif()
    list(APPEND objects $<TARGET_OBJECTS:dioid_${isa}_f${bits}>)
  endforeach()
endforeach()

list(APPEND private_libraries ${system_libraries})
add_library(dioid_static STATIC ${objects})
add_library(dioid::dioid_static ALIAS dioid_static)
set(libraries dioid_static)
if(DIOID_SHARED)
  add_library(dioid SHARED ${objects})
  list(APPEND libraries dioid)
  set_target_properties(dioid PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} VERSION ${PROJECT_VERSION}
                        LINK_DEPENDS ${exports_file} INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_options(dioid PRIVATE ${shared_link_options})
else() # so that dioid::dioid serves in every build
  add_library(dioid INTERFACE)
  target_link_libraries(dioid INTERFACE dioid_static)
endif()
add_library(dioid::dioid ALIAS dioid)
foreach(target IN LISTS libraries)
  if(TARGET dioid_blis)
    add_dependencies(${target} dioid_blis)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME dioid)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE ${private_libraries})
endforeach()
