# Cached code is valid for exactly the sources that compiled it.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/dialects/* ${PROJECT_SOURCE_DIR}/passes/*
  ${PROJECT_SOURCE_DIR}/include/* ${PROJECT_SOURCE_DIR}/lib/Simulator/* ${CMAKE_CURRENT_SOURCE_DIR}/*)
add_custom_command(OUTPUT BuildId.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${compiler_sources}" -DVERSION=${PROJECT_VERSION}
          -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  DEPENDS ${compiler_sources} ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  VERBATIM)

pw_library(PwDriver
  ${CMAKE_CURRENT_BINARY_DIR}/BuildId.cpp
  Assumptions.cpp
  Benchmark.cpp
  Bytecode.cpp
  Cache.cpp
  Callable.cpp
  Child.cpp
  CodeGen.cpp
  Compile.cpp
  CompilerLock.cpp
  DLPack.cpp
  Derive.cpp
  Device.cpp
  DeviceMarks.cpp
  Estimate.cpp
  Explain.cpp
  Forks.cpp
  Gpus.cpp
  GradientCheck.cpp
  IndexTest.cpp
  Jit.cpp
  Library.cpp
  NonFinite.cpp
  Parallelism.cpp
  Profile.cpp
  Program.cpp
  Ptx.cpp
  Signature.cpp
  Source.cpp
  USES PwEstimate PwPipelines PwReference PwRuntime PwSimulator)
