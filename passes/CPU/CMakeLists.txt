pw_passes(CPU
  JamRows.cpp
  LowerVectors.cpp
  Replicate.cpp
  Scheduler.cpp
  SplitFunctions.cpp
  StageRows.cpp
  Tile.cpp
  TileSizes.cpp
  UnrollShortAxes.cpp
  VectorAccess.cpp
  VectorBody.cpp
  Vectorize.cpp
  USES PwLowering)
