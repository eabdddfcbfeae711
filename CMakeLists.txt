cmake_minimum_required(VERSION 3.25)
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
