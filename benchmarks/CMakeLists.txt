find_package(benchmark REQUIRED)

set(source ${PROJECT_SOURCE_DIR}/examples/swiglu.mlir)
add_custom_command(OUTPUT libswiglu.so libswiglu.h
  COMMAND pw-compile ${source} -o libswiglu.so DEPENDS pw-compile ${source})
add_executable(pw-call-benchmark calls.cpp libswiglu.h)
target_compile_definitions(pw-call-benchmark PRIVATE PW_SOURCE="${source}")
target_include_directories(pw-call-benchmark SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_directories(pw-call-benchmark PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pw-call-benchmark PRIVATE pw swiglu benchmark::benchmark)

pw_executable(pw-recordings recordings.cpp USES PwTool)
