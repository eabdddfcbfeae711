// Checks and inlines the calls between functions.

#ifndef PW_PASSES_TRANSFORMS_CALLS_H
#define PW_PASSES_TRANSFORMS_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pw {

/// The most ops that a function may have, with its calls inlined.
constexpr int64_t maxOps = 500'000;
constexpr int64_t maxCallDepth = 1000;
/// The most derivative ops and pw.vmaps that may lie inside each other.
constexpr int64_t maxNesting = 64;

mlir::LogicalResult checkSize(mlir::func::FuncOp function);
mlir::InFlightDiagnostic refuseNesting(mlir::Operation *op);

/// Erases the calls whose results nothing uses. Refuses recursion, functions
/// without a single block, and call trees past the limits. A transform op
/// counts as a call.
mlir::LogicalResult prepareCalls(mlir::ModuleOp module);

/// A private function that returns nothing yet, with the name and location of
/// `like`. Places the builder in it.
mlir::OwningOpRef<mlir::func::FuncOp> startFunction(mlir::OpBuilder &builder,
                                                    mlir::func::FuncOp like,
                                                    mlir::TypeRange inputs);

/// Calls a function whose types may say more or less of the operands' sizes.
mlir::ValueRange callWithCasts(mlir::OpBuilder &builder,
                               mlir::Location location,
                               mlir::func::FuncOp callee,
                               mlir::ValueRange operands);

/// Copies the body of `callee` for these operands, and gives its results.
llvm::SmallVector<mlir::Value> cloneBody(mlir::OpBuilder &builder,
                                         mlir::Location location,
                                         mlir::func::FuncOp callee,
                                         mlir::ValueRange operands);

/// Replaces `call` with the body of `callee`.
void inlineCall(mlir::Operation *call, mlir::func::FuncOp callee);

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
