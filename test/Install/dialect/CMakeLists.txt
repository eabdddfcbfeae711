cmake_minimum_required(VERSION 3.25)
project(downstream C CXX)

find_package(pw 0.1 REQUIRED COMPONENTS compiler)
add_executable(differentiate differentiate.cpp)
target_link_libraries(differentiate PRIVATE pw::PwAutodiff)
add_executable(call ${EXAMPLES}/call.c)
target_link_libraries(call PRIVATE pw::pw)
