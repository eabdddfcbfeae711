pw_passes(Transforms
  Calls.cpp
  Decompose.cpp
  Folding.cpp
  Inline.cpp
  Pieces.cpp
  UnrollCombinations.cpp
  UnrollIndexing.cpp
  UnrollSmallTensors.cpp
  Unrollings.cpp
  USES PwDialect)
