// The parts of autodiff. Each works on a function with its calls inlined, but
// for those that have a custom rule.

#ifndef PW_PASSES_AUTODIFF_ENGINE_H
#define PW_PASSES_AUTODIFF_ENGINE_H

#include "dialects/pw/Ops.h"

namespace pw {

/// The values that both depend on an argument in `wrt` and affect a result, by
/// paths that carry a derivative.
llvm::DenseSet<mlir::Value> findActiveValues(mlir::func::FuncOp function,
                                             llvm::ArrayRef<int64_t> wrt);
bool carriesDerivative(mlir::OpOperand &use);
mlir::InFlightDiagnostic refuseOp(mlir::Operation *op);

/// Appends an argument for the tangent or cotangent of `primal`.
Expr appendSeed(mlir::func::FuncOp function, Expr primal);
/// Appends the derivative of `primal` to the results; null stands for 0.
void appendDerivative(mlir::func::FuncOp function, Expr primal,
                      Expr derivative);

/// Turns f into its vjp, or with `seedWithOne` into its grad.
mlir::LogicalResult appendReverse(mlir::func::FuncOp function,
                                  llvm::ArrayRef<int64_t> wrt,
                                  mlir::SymbolTable &symbols, bool seedWithOne);
/// Turns f into its jvp.
mlir::LogicalResult appendForward(mlir::func::FuncOp function,
                                  llvm::ArrayRef<int64_t> wrt);

struct SplitOptions {
  bool keepArguments = false;
  bool inPlaceCotangents = false;
};

/// Splits `joint`, the vjp of `primal`, into a forward and a backward function.
std::pair<mlir::func::FuncOp, mlir::func::FuncOp>
splitJoint(mlir::func::FuncOp joint, mlir::func::FuncOp primal,
           SplitOptions options);

/// Merges equal ops and erases unused ones.
void cleanUp(mlir::func::FuncOp function);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_ENGINE_H
