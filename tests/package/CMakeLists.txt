# A user's project, built against the installed package.
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(dioid REQUIRED)
foreach(library dioid dioid_static)
  add_executable(with_${library} ${SOURCE})
  target_link_libraries(with_${library} PRIVATE dioid::${library} m)
endforeach()
