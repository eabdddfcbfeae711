// What passes need of a function, beyond the verifiers of its ops. Each check
// reports at the op that breaks it.

#ifndef PW_PASSES_LOWERING_PRECONDITIONS_H
#define PW_PASSES_LOWERING_PRECONDITIONS_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// The function's prologue must have each size or a bound on it, so that the
/// caller learns the size of the scratch before anything runs.
mlir::LogicalResult checkBounded(mlir::Operation *op, llvm::ArrayRef<Size> list,
                                 Sizes &sizes);
/// The same for all of a kernel's sizes, offsets and strides. Nor may the
/// kernel be cut into chunks or sweeps yet.
mlir::LogicalResult checkWhole(FusedOp kernel, Sizes &sizes);

/// Whether the function is one block that ends in a return.
mlir::LogicalResult checkStraight(mlir::func::FuncOp function);

/// The public functions. Each must take the scratch and the threads, and return
/// the scratch's size.
mlir::FailureOr<llvm::SmallVector<mlir::func::FuncOp>>
getPlannedFunctions(mlir::ModuleOp module);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_PRECONDITIONS_H
