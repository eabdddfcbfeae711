// The sweeps that derive one function from another. Each works on a function
// with its calls inlined, but for those that have a custom rule, and knows an
// op only by its interfaces and traits.

#ifndef PW_PASSES_AUTODIFF_ENGINE_H
#define PW_PASSES_AUTODIFF_ENGINE_H

#include "passes/Autodiff/Masked.h"

namespace pw {

class Deriver;
/// A function that is in no module yet; null after an error.
using Draft = mlir::OwningOpRef<mlir::func::FuncOp>;

/// The values that both depend on an argument in `wrt` and affect a result, by
/// paths that carry a derivative.
llvm::DenseSet<mlir::Value> findActiveValues(mlir::func::FuncOp function,
                                             llvm::ArrayRef<int64_t> wrt);
bool carriesDerivative(mlir::OpOperand &use);
mlir::InFlightDiagnostic refuseOp(mlir::Operation *op);
llvm::SmallVector<mlir::Value> getFloats(mlir::ValueRange values);

/// Appends an argument for the tangent or cotangent of `primal`.
Expr appendSeed(mlir::func::FuncOp function, Expr primal);
/// Appends the derivative of `primal` to the results; null stands for 0.
void appendDerivative(mlir::func::FuncOp function, Expr primal,
                      Expr derivative);
/// Makes the function return `results`.
void setResults(mlir::func::FuncOp function, mlir::ValueRange results);

/// Gives the tangent of an argument, or the cotangent of a result.
using MakeSeed = llvm::function_ref<Masked(Expr primal)>;

/// Appends to the results a gradient for each argument in `wrt`.
mlir::LogicalResult appendReverse(mlir::func::FuncOp function,
                                  llvm::ArrayRef<int64_t> wrt, Deriver &deriver,
                                  MakeSeed makeSeed);
/// Appends to the results a tangent for each float one.
mlir::LogicalResult appendForward(mlir::func::FuncOp function,
                                  llvm::ArrayRef<int64_t> wrt, Deriver &deriver,
                                  MakeSeed makeSeed);
/// Appends to the results the blocks of the Jacobian.
mlir::LogicalResult appendJacobian(mlir::func::FuncOp function,
                                   llvm::ArrayRef<int64_t> wrt,
                                   Deriver &deriver, bool isForward);

/// The function for a batch of `size` examples, which may be `?`.
Draft applyToBatch(mlir::func::FuncOp function, llvm::ArrayRef<int64_t> over,
                   int64_t size, Deriver &deriver);

/// Carries derivatives through a call by its custom rule: from `seeds`, which
/// belong to `seeded`, to those of `derived`. A null seed stands for 0.
llvm::SmallVector<Masked, 2>
applyCustomRule(mlir::OpBuilder &builder, mlir::func::CallOp call,
                mlir::func::FuncOp rule, llvm::ArrayRef<Masked> seeds,
                mlir::ValueRange seeded, mlir::ValueRange derived);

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
