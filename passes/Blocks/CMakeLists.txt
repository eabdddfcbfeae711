pw_passes(Blocks
  Axis.cpp
  BlockLoop.cpp
  BlockSizes.cpp Chain.cpp
  CutBlocks.cpp
  Lanes.cpp
  MaskedRange.cpp
  Settled.cpp
  ShortSides.cpp
  SkipMasked.cpp
  Ties.cpp
  UnrollShortSides.cpp
  Whiles.cpp
  Window.cpp
  USES PwFusion PwPwToLinalg)
