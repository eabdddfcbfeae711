pw_tablegen(Fusible.td
  "Fusible.h.inc -gen-op-interface-decls"
  "Fusible.cpp.inc -gen-op-interface-defs")

pw_passes(Fusion
  Buffers.cpp
  Checks.cpp
  Fuse.cpp
  Fusible.cpp
  Graph.cpp
  Grouping.cpp
  GuardBorders.cpp
  Indexing.cpp
  KernelWriter.cpp
  Models/Chain.cpp
  Models/Generic.cpp
  Models/Layout.cpp
  Models/Models.cpp
  Models/Product.cpp
  Models/Running.cpp
  Models/Scatter.cpp
  Models/Storage.cpp
  Seams.cpp
  SimplifyAxes.cpp
  SinkConcat.cpp
  SplitAxes.cpp
  Trial.cpp
  UpdateInPlace.cpp
  Updates.cpp
  USES PwTarget)
