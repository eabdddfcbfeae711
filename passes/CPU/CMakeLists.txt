pw_passes(CPU
  JamRows.cpp
  LowerGuards.cpp
  LowerVectors.cpp
  PrivateTables.cpp
  Replicate.cpp
  Scheduler.cpp
  SplitFunctions.cpp
  StageRows.cpp
  Tile.cpp
  TileSizes.cpp
  UnrollShortAxes.cpp
  VectorAccess.cpp
  VectorBody.cpp
  VectorIndexing.cpp
  VectorRunning.cpp
  Vectorize.cpp
  USES PwLowering)
