pw_tablegen(Ops.td
  "Ops.h.inc -gen-op-decls"
  "Ops.cpp.inc -gen-op-defs"
  "Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=kernel"
  "Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=kernel"
  "Enums.h.inc -gen-enum-decls"
  "Enums.cpp.inc -gen-enum-defs"
  "Interfaces.h.inc -gen-op-interface-decls"
  "Interfaces.cpp.inc -gen-op-interface-defs"
  "Dialect.h.inc -gen-dialect-decls -dialect=kernel"
  "Dialect.cpp.inc -gen-dialect-defs -dialect=kernel")

pw_library(PwKernelDialect Analysis.cpp IndexingOps.cpp Levels.cpp LoopOps.cpp MathOps.cpp Ops.cpp Order.cpp Schedule.cpp Sizes.cpp
  Split.cpp Target.cpp Verifiers.cpp)
