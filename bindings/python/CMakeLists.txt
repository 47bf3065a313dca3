# The extension module, which pip builds through pyproject.toml. It holds its own copy of the library.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11
                   native/call.c native/elementwise.c native/module.c native/view.c)
set_target_properties(_native PROPERTIES C_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(_native PRIVATE dioid::dioid_static)
# Hidden, so that it and a libdioid.so of another version can share a process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _native LIBRARY DESTINATION dioid COMPONENT python)
