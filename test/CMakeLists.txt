find_library(PW_MPFR mpfr REQUIRED)
pw_executable(pw-accuracy Accuracy/pw-accuracy.cpp USES PwDriver ${PW_MPFR})

find_package(GTest REQUIRED)
pw_executable(pw-unit-tests
  Unit/JitTest.cpp Unit/PhiloxTest.cpp Unit/RuntimeTest.cpp USES PwDriver GTest::gtest_main)

set(PW_LLVM_TOOLS ${LLVM_TOOLS_BINARY_DIR} CACHE PATH "Where lit, FileCheck, not and split-file are")
add_custom_target(check-pw
  COMMAND ${PW_LLVM_TOOLS}/lit -sv --param build=${PROJECT_BINARY_DIR}
          ${PROJECT_SOURCE_DIR}/test ${PROJECT_SOURCE_DIR}/examples
  DEPENDS pw-opt pw-run pw-accuracy pw-unit-tests
  USES_TERMINAL)
