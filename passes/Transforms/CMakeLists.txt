pw_passes(Transforms
  Bodies.cpp
  Calls.cpp
  Decompose.cpp
  Folding.cpp
  Inline.cpp
  Pieces.cpp
  SparseSums.cpp
  UnrollCombinations.cpp
  UnrollIndexing.cpp
  UnrollSmallTensors.cpp
  Unrollings.cpp
  WorkOnTables.cpp
  USES PwDialect PwTarget)
