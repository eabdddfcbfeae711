pw_passes(CPU
  LowerVectors.cpp
  Outline.cpp
  PlanScratch.cpp
  StageRows.cpp
  Tile.cpp
  TileSizes.cpp
  ToLLVM.cpp
  UnrollShortAxes.cpp
  VectorAccess.cpp
  VectorBody.cpp
  Vectorize.cpp
  USES PwKernelDialect)
