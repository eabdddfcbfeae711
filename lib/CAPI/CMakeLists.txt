add_library(pw SHARED CAPI.cpp Main.cpp)
target_link_libraries(pw PRIVATE PwDriver PwMLIR)
target_include_directories(pw INTERFACE $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/pw>)
target_precompile_headers(pw REUSE_FROM PwPrecompiled)
# Idle workers wait in its code.
target_link_options(pw PRIVATE LINKER:-z,nodelete)
# The start-up code of a program, for Main.cpp.
target_link_options(pw PRIVATE -l:Scrt1.o LINKER:-e,_start)
if(NOT PW_SANITIZE)
  target_link_options(pw PRIVATE LINKER:-z,defs)
endif()
# A shared MLIR tells its types apart by the addresses of weak symbols, so it must see this library's.
if(PW_STATIC_LLVM)
  target_link_options(pw PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
set_target_properties(pw PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_dependencies(pw pw-generated)
