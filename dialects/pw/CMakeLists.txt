pw_tablegen(Ops.td
  "Ops.h.inc -gen-op-decls"
  "Ops.cpp.inc -gen-op-defs"
  "Dialect.h.inc -gen-dialect-decls -dialect=pw"
  "Dialect.cpp.inc -gen-dialect-defs -dialect=pw")
pw_tablegen(Interfaces.td
  "Interfaces.h.inc -gen-op-interface-decls"
  "Interfaces.cpp.inc -gen-op-interface-defs")

pw_library(PwDialect
  BatchingRules.cpp
  Decompositions.cpp
  Dialect.cpp
  Expansions.cpp
  Expr.cpp
  Folders.cpp
  Indexing.cpp
  LoopOps.cpp
  Ops.cpp
  PointwiseRules.cpp
  Products.cpp
  Running.cpp
  ShapeChecks.cpp
  ShapeRules.cpp
  ShapeSolver.cpp
  Softmax.cpp
  StructuralRules.cpp
  Syntax.cpp
  TransformOps.cpp
  USES PwKernelDialect)
