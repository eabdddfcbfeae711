pw_passes(CPU
  JamRows.cpp
  LowerVectors.cpp
  Outline.cpp
  PlanScratch.cpp
  Replicate.cpp
  SplitFunctions.cpp
  StageRows.cpp
  Tile.cpp
  TileSizes.cpp
  ToLLVM.cpp
  UnrollShortAxes.cpp
  VectorAccess.cpp
  VectorBody.cpp
  Vectorize.cpp
  USES PwLowering)
