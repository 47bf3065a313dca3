# Headers, libraries, the CMake package and the pkg-config file. The prefix can be moved afterwards.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dioid)
install(DIRECTORY include/dioid TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
install(TARGETS dioid dioid_static EXPORT dioid)
install(EXPORT dioid NAMESPACE dioid:: FILE dioidConfig.cmake DESTINATION ${package_dir})
# A later version serves every program that an earlier one did.
write_basic_package_version_file(dioidConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dioidConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(JOIN " " pc_private ${private_libraries})
configure_file(cmake/dioid.pc.in dioid.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dioid.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
