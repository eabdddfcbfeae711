# Cached code is valid for exactly the sources that compiled it.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/dialects/* ${PROJECT_SOURCE_DIR}/passes/*
  ${PROJECT_SOURCE_DIR}/include/* ${CMAKE_CURRENT_SOURCE_DIR}/*)
add_custom_command(OUTPUT BuildId.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${compiler_sources}" -DVERSION=${PROJECT_VERSION}
          -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  DEPENDS ${compiler_sources} ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  VERBATIM)

pw_library(PwDriver
  ${CMAKE_CURRENT_BINARY_DIR}/BuildId.cpp
  Cache.cpp
  Compile.cpp
  Explain.cpp
  GradientCheck.cpp
  Jit.cpp
  Program.cpp
  USES PwPipelines PwReference PwRuntime)
