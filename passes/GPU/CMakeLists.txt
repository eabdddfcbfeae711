pw_passes(GPU
  BlockReducer.cpp
  LowerGuards.cpp
  MapToThreads.cpp
  Outline.cpp
  RunningTotals.cpp
  Schedule.cpp
  SplitKernels.cpp
  SplitProducts.cpp
  SplitScatters.cpp
  ThreadBody.cpp
  ToNVVM.cpp
  USES PwLowering)
