find_library(PW_MPFR mpfr REQUIRED)
pw_executable(pw-accuracy Accuracy/pw-accuracy.cpp USES PwDriver ${PW_MPFR})

pw_library(PwMutations Fuzz/KernelPasses.cpp Fuzz/Mutations.cpp USES PwPipelines)

find_package(GTest REQUIRED)
pw_executable(pw-unit-tests
  Unit/JitTest.cpp Unit/KernelMutationTest.cpp
  Unit/LayoutTest.cpp Unit/MachineTest.cpp Unit/MatmulTest.cpp Unit/PhiloxTest.cpp Unit/ReplayTest.cpp
  Unit/RuntimeTest.cpp
  Unit/SharedMemoryTest.cpp Unit/SimulatorTest.cpp Unit/StreamsTest.cpp Unit/TensorCoreTest.cpp Unit/ZipTest.cpp
  USES PwDriver PwMutations GTest::gtest_main)
set_source_files_properties(Unit/KernelMutationTest.cpp PROPERTIES
  COMPILE_DEFINITIONS PW_KERNEL_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/Fuzz/Inputs/kernels.mlir")
# Hand-written kernels, as LLVM IR for the simulator.
set(attention ${CMAKE_CURRENT_BINARY_DIR}/Attention.ll)
add_custom_command(OUTPUT ${attention} DEPENDS Unit/Inputs/Attention.cu Unit/Inputs/Attention.h
  COMMAND ${CMAKE_CXX_COMPILER} -x cuda --cuda-device-only --cuda-gpu-arch=sm_90a --cuda-feature=+ptx80 -nocudainc -nocudalib
          -Wno-unknown-cuda-version -std=c++20 -O2 -fno-slp-vectorize -mllvm -inline-threshold=100000 -S -emit-llvm
          ${CMAKE_CURRENT_SOURCE_DIR}/Unit/Inputs/Attention.cu -o ${attention})
target_sources(pw-unit-tests PRIVATE ${attention})
set_source_files_properties(Unit/TensorCoreTest.cpp PROPERTIES COMPILE_DEFINITIONS PW_ATTENTION_KERNELS="${attention}")
set(packages ${CMAKE_CURRENT_BINARY_DIR}/packages)
add_library(pw-mock-blas MODULE Unit/MockBlas.c)
set_target_properties(pw-mock-blas PROPERTIES
  OUTPUT_NAME cublas SUFFIX .so.12 LIBRARY_OUTPUT_DIRECTORY ${packages}/nvidia/cublas/lib)
add_dependencies(pw-unit-tests pw-mock-blas)
set_source_files_properties(Unit/StreamsTest.cpp PROPERTIES COMPILE_DEFINITIONS PW_MOCK_PACKAGES="${packages}")
add_executable(pw-capi-tests Unit/CAPITest.cpp)
target_link_libraries(pw-capi-tests PRIVATE pw GTest::gtest_main)

get_target_property(runtime PwRuntime SOURCES)
list(FILTER runtime EXCLUDE REGEX Matmul)
list(TRANSFORM runtime PREPEND ../lib/Runtime/)
add_executable(pw-runtime-race-tests Unit/RuntimeTest.cpp ${runtime})
set_target_properties(pw-runtime-race-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(pw-runtime-race-tests PRIVATE -fno-sanitize=all -fsanitize=thread)
target_link_libraries(pw-runtime-race-tests PRIVATE GTest::gtest_main -fno-sanitize=all -fsanitize=thread)

set(PW_LLVM_TOOLS ${LLVM_TOOLS_BINARY_DIR} CACHE PATH "Where lit, FileCheck, not and split-file are")
add_custom_target(check-pw
  COMMAND ${PW_LLVM_TOOLS}/lit -sv --param build=${PROJECT_BINARY_DIR}
          ${PROJECT_SOURCE_DIR}/test ${PROJECT_SOURCE_DIR}/examples
  DEPENDS pw-opt pw-plugin pw-run pw-compile pw-lsp-server pw-accuracy pw-capi-tests pw-runtime-race-tests pw-unit-tests
  USES_TERMINAL)

# It is always compiled, so that it keeps up, but only libFuzzer has its main.
add_library(PwFuzz OBJECT Fuzz/pw-fuzz.cpp)
add_dependencies(PwFuzz pw-generated)
if(PW_SANITIZE MATCHES fuzzer)
  pw_executable(pw-fuzz USES PwFuzz PwDriver PwMutations -fsanitize=fuzzer)
endif()

# For scripts/lint.
add_library(pw-tidy-plugin MODULE EXCLUDE_FROM_ALL Lint/OwnCodeOnly.cpp)
target_compile_options(pw-tidy-plugin PRIVATE -O0)
