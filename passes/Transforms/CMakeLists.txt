pw_passes(Transforms
  Calls.cpp
  Decompose.cpp
  Inline.cpp
  Pieces.cpp
  UnrollSmallTensors.cpp
  Unrollings.cpp
  USES PwDialect)
