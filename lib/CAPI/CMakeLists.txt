add_library(pw SHARED CAPI.cpp)
target_link_libraries(pw PRIVATE PwDriver PwMLIR)
target_include_directories(pw INTERFACE $<INSTALL_INTERFACE:include>)
target_link_options(pw PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # Idle workers wait in its code.
  LINKER:-z,nodelete)
set_target_properties(pw PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_dependencies(pw pw-generated)
