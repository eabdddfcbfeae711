// Checks and inlines the calls between functions.

#ifndef PW_PASSES_TRANSFORMS_CALLS_H
#define PW_PASSES_TRANSFORMS_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pw {

/// The most ops that a function may have, with its calls inlined.
constexpr int64_t maxOps = 500'000;
constexpr int64_t maxCallDepth = 1000;

mlir::InFlightDiagnostic refuseSize(mlir::func::FuncOp function);

/// Refuses recursion, functions without a single block, and call trees past the
/// limits. A derivative op counts as a call.
mlir::LogicalResult checkCalls(mlir::ModuleOp module);

/// Replaces each op of `function` for which `getCallee` gives a function with
/// that function's body, and so on within it.
mlir::LogicalResult inlineCalls(
    mlir::func::FuncOp function,
    llvm::function_ref<mlir::FailureOr<mlir::func::FuncOp>(mlir::Operation *)>
        getCallee);

/// `values` under `types`, with a tensor.cast wherever they differ.
llvm::SmallVector<mlir::Value> retype(mlir::OpBuilder &builder,
                                      mlir::Location location,
                                      mlir::ValueRange values,
                                      mlir::TypeRange types);

} // namespace pw

#endif // PW_PASSES_TRANSFORMS_CALLS_H
