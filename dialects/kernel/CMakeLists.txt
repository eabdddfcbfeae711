pw_tablegen(Base.td
  "Interfaces.h.inc -gen-op-interface-decls"
  "Interfaces.cpp.inc -gen-op-interface-defs"
  "Dialect.h.inc -gen-dialect-decls -dialect=kernel"
  "Dialect.cpp.inc -gen-dialect-defs -dialect=kernel")
pw_tablegen(Ops.td
  "Ops.h.inc -gen-op-decls"
  "Ops.cpp.inc -gen-op-defs"
  "Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=kernel"
  "Enums.h.inc -gen-enum-decls"
  "Enums.cpp.inc -gen-enum-defs")
pw_tablegen(Schedule.td "Schedule.h.inc -gen-attrdef-decls -attrdefs-dialect=kernel")
pw_tablegen(Attributes.td "Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=kernel")
pw_tablegen(ChainOps.td "ChainOps.h.inc -gen-op-decls" "ChainOps.cpp.inc -gen-op-defs")
pw_tablegen(GpuOps.td "GpuOps.h.inc -gen-op-decls" "GpuOps.cpp.inc -gen-op-defs")

pw_library(PwKernelDialect
  Analysis.cpp
  ChainOps.cpp
  GpuOps.cpp
  IndexingOps.cpp
  Levels.cpp
  LoopOps.cpp
  MathOps.cpp
  Ops.cpp
  Order.cpp
  Schedule.cpp
  Sizes.cpp
  Split.cpp
  Syntax.cpp
  Target.cpp
  Verifiers.cpp)
