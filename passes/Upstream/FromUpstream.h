// Takes functions that are written in upstream's dialects.

#ifndef PW_PASSES_UPSTREAM_FROMUPSTREAM_H
#define PW_PASSES_UPSTREAM_FROMUPSTREAM_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pw {

/// Rewrites as pw ops the functions in `roots`, and all that they reach. The
/// scalars that a rewritten root takes and returns become tensors of rank 0.
mlir::LogicalResult importUpstream(mlir::ModuleOp module,
                                   llvm::ArrayRef<mlir::func::FuncOp> roots);

} // namespace pw

#endif // PW_PASSES_UPSTREAM_FROMUPSTREAM_H
