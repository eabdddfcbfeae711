pw_library(PwExport Archive.cpp Descriptors.cpp Header.cpp Interface.cpp Link.cpp USES PwDriver)

# pw-compile carries the runtime, so it has no file to find.
set(runtime ${PROJECT_BINARY_DIR}/lib/Runtime/libPwShippedRuntime.a)
set_source_files_properties(Archive.cpp PROPERTIES
  COMPILE_OPTIONS "--embed-dir=${PROJECT_BINARY_DIR}/lib/Runtime;-Wno-c23-extensions"
  OBJECT_DEPENDS ${runtime}
  SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(PwExport PwShippedRuntime)
