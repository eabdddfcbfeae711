add_subdirectory(kernel)
add_subdirectory(pw)

# The derivative rules and the functions of kernel.math, from the definitions of the pw ops.
find_program(PW_INTERPRETER python3 REQUIRED)
file(GLOB definitions CONFIGURE_DEPENDS pw/*.td)
set(generator ${PROJECT_SOURCE_DIR}/scripts/generate_ops.py)
add_custom_command(OUTPUT Functions.h.inc pw/Rules.cpp.inc
  COMMAND ${PW_INTERPRETER} ${generator} --llvm ${LLVM_INSTALL_PREFIX} --cpp ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${generator} ${definitions})
add_custom_target(pw-op-tables DEPENDS Functions.h.inc pw/Rules.cpp.inc)
add_dependencies(pw-generated pw-op-tables)
