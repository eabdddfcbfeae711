pw_passes(GPU
  BlockReducer.cpp
  MapToThreads.cpp
  Outline.cpp
  Schedule.cpp
  SplitKernels.cpp
  SplitProducts.cpp
  ThreadBody.cpp
  ToNVVM.cpp
  USES PwLowering)
