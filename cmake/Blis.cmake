# BLIS's micro-kernels, linked into one object together with the only file that calls them. Their
# symbols are then made local, in the static library too, so that a host may have a BLIS of its own.

find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis-serial blis)
find_library(BLIS_LIBRARY libblis.a PATH_SUFFIXES blis-serial)
if(NOT BLIS_INCLUDE_DIR OR NOT BLIS_LIBRARY)
  dioid_missing("BLIS's static library" libblis-serial-dev)
endif()

dioid_add_objects(dioid_blis_calls src/matmul/blis_kernels.c)
target_compile_definitions(dioid_blis_calls PRIVATE _GNU_SOURCE)
target_include_directories(dioid_blis_calls SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})

set(blis_object ${PROJECT_BINARY_DIR}/blis.o)
add_custom_command(OUTPUT ${blis_object}
  COMMAND ${CMAKE_LINKER} -r -d -o ${blis_object}
          $<TARGET_OBJECTS:dioid_blis_calls> ${BLIS_LIBRARY}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=dio_* ${blis_object}
  DEPENDS dioid_blis_calls $<TARGET_OBJECTS:dioid_blis_calls> ${BLIS_LIBRARY}
  VERBATIM)
# Both libraries need the object, and must not race to make it.
add_custom_target(dioid_blis DEPENDS ${blis_object})
