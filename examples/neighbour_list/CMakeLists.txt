cmake_minimum_required(VERSION 3.25)
project(neighbour_list C)

find_package(pw REQUIRED)
pw_add_library(atoms energy.mlir --grad 0)

add_executable(simulate simulate.c)
target_link_libraries(simulate PRIVATE atoms m)
