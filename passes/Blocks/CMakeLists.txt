pw_passes(Blocks
  Axis.cpp
  BlockLoop.cpp
  BlockSizes.cpp Chain.cpp
  CutBlocks.cpp
  Lanes.cpp
  MaskedRange.cpp
  Settled.cpp
  SkipMasked.cpp
  Ties.cpp Window.cpp
  USES PwFusion PwPwToLinalg)
