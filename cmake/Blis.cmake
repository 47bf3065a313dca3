# BLIS, linked into one object together with the only file that calls it. Its symbols are then made
# local, in the static library too. Its shared library would displace a host's own BLAS, and 0.9 and
# 2.0 share a soname but not their structs.

find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis-serial blis)
find_library(BLIS_LIBRARY libblis.a PATH_SUFFIXES blis-serial)
if(NOT BLIS_INCLUDE_DIR OR NOT BLIS_LIBRARY)
  dioid_missing("BLIS's static library" libblis-serial-dev)
endif()

dioid_add_objects(dioid_blis_calls core/blis_calls.c)
target_compile_definitions(dioid_blis_calls PRIVATE _GNU_SOURCE)
target_include_directories(dioid_blis_calls SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})

set(blis_object ${PROJECT_BINARY_DIR}/blis.o)
add_custom_command(OUTPUT ${blis_object}
  COMMAND ${CMAKE_LINKER} -r -d --wrap=bli_cpuid_query_id -o ${blis_object}
          $<TARGET_OBJECTS:dioid_blis_calls> ${BLIS_LIBRARY}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=dio_* ${blis_object}
  DEPENDS dioid_blis_calls $<TARGET_OBJECTS:dioid_blis_calls> ${BLIS_LIBRARY}
  VERBATIM)
# conda-forge's BLIS 2.0 marks `push symbol@GOTPCREL` as relaxable, and GNU ld 2.40 then turns the push
# into a call. Whatever links the object needs this flag.
if("avx2" IN_LIST DIOID_ISAS)
  set(blis_link_flags -Wl,--no-relax)
endif()
# Both libraries need the object, and must not race to make it.
add_custom_target(dioid_blis DEPENDS ${blis_object})
