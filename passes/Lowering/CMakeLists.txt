pw_passes(Lowering
  HostToLLVM.cpp
  Notes.cpp
  Outline.cpp
  Partials.cpp
  PlanScratch.cpp
  Preconditions.cpp
  RuntimeCalls.cpp
  ToLLVM.cpp
  USES PwKernelDialect)
