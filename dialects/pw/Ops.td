// Every op of the pw dialect.

include "mlir/IR/BuiltinAttributes.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "dialects/pw/PointwiseOps.td"
include "dialects/pw/FunctionOps.td"
include "dialects/pw/SpecialOps.td"
include "dialects/pw/StructuralOps.td"
include "dialects/pw/IndexingOps.td"
include "dialects/pw/ProductOps.td"
include "dialects/pw/LoopOps.td"
include "dialects/pw/TransformOps.td"
