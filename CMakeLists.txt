cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
endif()
project(pw VERSION 0.1.0 LANGUAGES C CXX)

option(PW_STATIC_LLVM "Link MLIR and LLVM into the tools, for machines that have neither" OFF)
option(PW_PYTHON "Build the Python package" OFF)
option(PW_TESTS "Build the tests" ON)

include(cmake/Toolchain.cmake)
include(cmake/LinkMLIR.cmake)
include(cmake/Libraries.cmake)

add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(lib)
add_subdirectory(tools)

if(PW_PYTHON)
  add_subdirectory(python)
endif()
if(PW_TESTS)
  add_subdirectory(test)
endif()
include(cmake/Install.cmake)
