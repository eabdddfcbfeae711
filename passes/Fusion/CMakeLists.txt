pw_passes(Fusion
  Buffers.cpp
  Checks.cpp
  Fuse.cpp
  Graph.cpp
  Grouping.cpp
  Indexing.cpp
  KernelWriter.cpp
  Seams.cpp
  SimplifyAxes.cpp
  SinkConcat.cpp
  SplitAxes.cpp
  Trial.cpp
  UpdateInPlace.cpp
  Updates.cpp
  USES PwTarget)
