# A C++ project that has dioid's sources as a subdirectory.
cmake_minimum_required(VERSION 3.21)
project(parent CXX)
add_subdirectory(../.. dioid)
foreach(library dioid dioid_static)
  add_executable(with_${library} ../../examples/cpp/row_plan.cpp)
  target_compile_features(with_${library} PRIVATE cxx_std_17)
  target_link_libraries(with_${library} PRIVATE dioid::${library})
endforeach()
