pw_passes(Lowering
  HostToLLVM.cpp
  InsertPolls.cpp LoopKernels.cpp
  LoopWork.cpp
  LowerLoops.cpp
  Notes.cpp
  Outline.cpp
  Partials.cpp
  PlaceLoops.cpp
  PlanScratch.cpp
  Preconditions.cpp
  Replicate.cpp
  RuntimeCalls.cpp
  SplitRunning.cpp
  ToLLVM.cpp
  USES PwTarget)
