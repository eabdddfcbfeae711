pw_library(PwSimulator
  Arithmetic.cpp Blas.cpp Block.cpp Device.cpp Exchanges.cpp Graphs.cpp Instrument.cpp Matrices.cpp Memory.cpp
  Spelling.cpp Statement.cpp Streams.cpp
  USES PwRuntime)
# It calls generated code, as the runtime does.
set_source_files_properties(Block.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=function SKIP_PRECOMPILE_HEADERS ON)
