pw_passes(Transforms Calls.cpp Decompose.cpp Inline.cpp USES PwDialect)
