cmake_minimum_required(VERSION 3.25)
project(fit_curve C)

find_package(pw REQUIRED)
pw_add_library(curve curve.mlir --grad 0,1,2)

add_executable(fit fit.c)
target_link_libraries(fit PRIVATE curve m)
