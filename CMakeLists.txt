cmake_minimum_required(VERSION 3.25)

# A wheel's build sets CXX to the compiler that built Python.
if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
endif()
project(pw VERSION 0.1.0 DESCRIPTION "A compiler for pointwise tensor programs and their gradients" LANGUAGES C CXX)

option(PW_STATIC_LLVM "Link MLIR and LLVM into the tools, for machines that have neither" ON)
option(PW_HOST_ONLY "Leave out code generation for other processors, which makes the tools smaller" OFF)
option(PW_PYTHON "Build the Python package" OFF)
option(PW_TESTS "Build the tests and the benchmark of calls" ON)
set(PW_SANITIZE "" CACHE STRING "What to pass to -fsanitize")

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
  add_subdirectory(benchmarks)
endif()
include(cmake/Install.cmake)
