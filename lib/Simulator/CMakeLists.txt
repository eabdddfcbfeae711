pw_library(PwSimulator Blas.cpp Block.cpp Device.cpp Instrument.cpp Memory.cpp Streams.cpp USES PwRuntime)
# It calls generated code, as the runtime does.
set_source_files_properties(Block.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=function SKIP_PRECOMPILE_HEADERS ON)
