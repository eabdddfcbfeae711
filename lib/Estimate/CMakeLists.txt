pw_library(PwEstimate
  Estimate.cpp
  Launch.cpp
  Prices.cpp
  Recorder.cpp
  Registers.cpp
  ThreadCode.cpp
  Warp.cpp
  WarpMemory.cpp
  WarpValues.cpp
  USES PwRuntime PwTarget)
