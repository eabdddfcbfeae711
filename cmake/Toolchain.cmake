# Finds MLIR and sets the flags that every target shares.

# With g++, trait and pattern checks against a libMLIR.so from clang can silently fail.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "pw needs clang, but the compiler is ${CMAKE_CXX_COMPILER}")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "pw needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_PACKAGE_VERSION}")
endif()
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# The interpreter and the folders must round each operation on its own.
add_compile_options(-Wall -Wextra -Wno-unused-parameter -fno-exceptions -ffp-contract=off)

if(PW_SANITIZE)
  # LLVM's inline allocators poison memory when they see ASan, which its libraries, built without, do not undo.
  add_compile_options(-fsanitize=${PW_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all -gline-tables-only
    "SHELL:-include ${PROJECT_SOURCE_DIR}/cmake/UnpoisonedLLVM.h")
  add_link_options(-fsanitize=${PW_SANITIZE})
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
endif()

find_program(PW_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
if(PW_LLD)
  add_link_options(--ld-path=${PW_LLD})
endif()
# clang reports libstdc++ 12's own use of a deprecated function in stable_sort.
add_compile_options(-Wno-deprecated-declarations)
# Without this, ccache misses on every file that uses the precompiled header.
add_compile_options("SHELL:-Xclang -fno-pch-timestamp")

find_program(PW_CCACHE ccache)
if(PW_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${PW_CCACHE})
endif()
