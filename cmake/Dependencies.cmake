# Finds what the library needs, and names the package to install when something is missing.

function(dioid_missing what package)
  if(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "${what} was not found for the target. Run scripts/arm-sysroot first.")
  endif()
  message(FATAL_ERROR "${what} was not found. On Debian or Ubuntu: apt-get install ${package}")
endfunction()

# Defines an imported target from a header and a library.
function(dioid_import target what header library package)
  string(TOUPPER ${library} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${library})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    dioid_missing("${what}" ${package})
  endif()
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${prefix}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE_DIR})
endfunction()

dioid_import(dioid::sleef SLEEF sleef.h sleef libsleef-dev)

find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS C)
if(NOT OpenMP_C_FOUND)
  dioid_missing("OpenMP for ${CMAKE_C_COMPILER_ID}" libomp-dev)
endif()
