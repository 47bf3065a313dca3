# A project of its own, which builds against an installed dioid.
cmake_minimum_required(VERSION 3.21)
project(row_plan CXX)

find_package(dioid REQUIRED)
set(LINK_WITH dioid::dioid CACHE STRING "dioid::dioid or dioid::dioid_static")

add_executable(row_plan row_plan.cpp)
target_compile_features(row_plan PRIVATE cxx_std_17)
target_link_libraries(row_plan PRIVATE ${LINK_WITH})
