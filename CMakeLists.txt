cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
endif()
project(pw VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Toolchain.cmake)
include(cmake/Libraries.cmake)

add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(lib)
add_subdirectory(tools)

option(PW_TESTS "Build the tests" ON)
if(PW_TESTS)
  add_subdirectory(test)
endif()
