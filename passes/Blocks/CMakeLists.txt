pw_passes(Blocks
  Axis.cpp
  BlockLoop.cpp
  Chain.cpp
  CutBlocks.cpp
  MaskedRange.cpp
  Settled.cpp
  SkipMasked.cpp
  Window.cpp
  USES PwFusion PwPwToLinalg)
