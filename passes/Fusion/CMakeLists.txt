pw_passes(Fusion
  Buffers.cpp
  Fuse.cpp
  Graph.cpp
  Grouping.cpp
  KernelWriter.cpp
  SimplifyAxes.cpp
  SinkConcat.cpp
  SplitAxes.cpp
  Trial.cpp
  USES PwKernelDialect)
