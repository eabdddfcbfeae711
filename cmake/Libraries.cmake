# Helpers that declare pw's libraries.

# Every generated header; anything that includes a dialect waits for it.
add_custom_target(pw-generated)

function(pw_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  foreach(job IN LISTS ARGN)
    separate_arguments(job)
    mlir_tablegen(${job})
  endforeach()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(MAKE_C_IDENTIFIER "${folder}_${source}" target)
  add_public_tablegen_target(${target})
  add_dependencies(pw-generated ${target})
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(PwPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(PwPrecompiled PRIVATE cmake/Precompiled.h)

# A library on MLIR: pw_library(NAME SOURCE... [USES TARGET...]). What is finally linked chooses which MLIR.
function(pw_library name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_USES} $<INSTALL_INTERFACE:MLIR> $<INSTALL_INTERFACE:LLVM>)
  target_precompile_headers(${name} REUSE_FROM PwPrecompiled)
  add_dependencies(${name} pw-generated)
endfunction()

# An executable: pw_executable(NAME SOURCE... [USES TARGET...])
function(pw_executable name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_USES} PwMLIR)
  # The header was precompiled with -fPIC, and CMake would give an executable -fPIE.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} REUSE_FROM PwPrecompiled)
  add_dependencies(${name} pw-generated)
endfunction()
