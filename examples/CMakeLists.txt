add_executable(next_byte next_byte.c)
target_link_libraries(next_byte PRIVATE dioid::dioid m)
