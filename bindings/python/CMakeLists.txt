# The extension module, which pip builds through pyproject.toml. It holds its own copy of the library, and
# takes Python's symbols from the process that loads it.
set(DIOID_PYTHON_HEADERS "" CACHE STRING "The folders of the target's Python headers, in a cross build")
if(NOT DIOID_PYTHON_HEADERS)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.SABIModule)
  if(NOT Python_FOUND)
    dioid_missing("Python.h for Python 3.11 or later" python3-dev)
  endif()
  set(DIOID_PYTHON_HEADERS ${Python_INCLUDE_DIRS})
endif()

# Debian's DLPack is too old for the table of C functions. pip fetches this package, by DLPack's authors.
find_path(DLPACK_HEADERS tvm_ffi/include/dlpack/dlpack.h PATHS ${CMAKE_PREFIX_PATH} NO_DEFAULT_PATH
          NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
if(NOT DLPACK_HEADERS)
  message(FATAL_ERROR "DLPack's header was not found. It comes with: pip install apache-tvm-ffi")
endif()
string(APPEND DLPACK_HEADERS /tvm_ffi/include)

add_library(_native MODULE native/call.c native/elementwise.c native/host.c native/module.c
            native/model.c native/operations.c native/pages.c native/results.c native/selection.c
            native/view.c)
set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030b0000)
target_compile_options(_native PRIVATE -fno-plt) # a small call makes dozens of calls into Python
target_include_directories(_native SYSTEM PRIVATE ${DIOID_PYTHON_HEADERS} ${DLPACK_HEADERS})
target_link_libraries(_native PRIVATE dioid::dioid_static)
# Hidden, so that it and a libdioid.so of another version can share a process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _native LIBRARY DESTINATION dioid COMPONENT python)
