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
  UnrollShortSides.cpp
  Ties.cpp Window.cpp
  USES PwFusion PwPwToLinalg)
