pw_library(PwEstimate
  Estimate.cpp
  Launch.cpp
  Prices.cpp
  PtxPrices.cpp
  Recorder.cpp
  Registers.cpp
  ThreadCode.cpp
  Warp.cpp
  WarpCalls.cpp
  WarpMemory.cpp
  WarpValues.cpp
  USES PwRuntime PwTarget)
