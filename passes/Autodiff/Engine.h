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
                                             llvm::ArrayRef<int64_t> wrt,
                                             const mlir::SymbolTable &symbols);
/// The same in a block that may use values from outside.
llvm::DenseSet<mlir::Value> findActiveValues(mlir::Block &block,
                                             mlir::ValueRange sources,
                                             const mlir::SymbolTable &symbols);
/// Adds the values of `block` that depend on `varied` by such paths.
void findVaried(mlir::Block &block, llvm::DenseSet<mlir::Value> &varied,
                const mlir::SymbolTable &symbols);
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

/// A value with its tangent or cotangent.
using Seed = std::pair<mlir::Value, Masked>;

/// What a sweep finds. A loop that it passes is computed again with more
/// results, and takes the old one's place once the derivatives are used.
struct Swept {
  void replaceLoops(mlir::OpBuilder &builder);

  llvm::SmallVector<Masked> derivatives;
  llvm::SmallVector<
      std::pair<mlir::Operation *, llvm::SmallVector<mlir::Value>>>
      successors;
};

// `builder` is at the end of `function`, which may be an open body.
/// Finds the tangent of each of the function's results.
mlir::FailureOr<Swept> sweepForward(mlir::func::FuncOp function,
                                    llvm::ArrayRef<Seed> seeds,
                                    mlir::OpBuilder &builder, Deriver &deriver);
/// Finds the gradient by each of `wrt`, from a cotangent for each result.
mlir::FailureOr<Swept> sweepReverse(mlir::func::FuncOp function,
                                    mlir::ValueRange wrt,
                                    llvm::ArrayRef<Masked> cotangents,
                                    mlir::OpBuilder &builder, Deriver &deriver);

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

/// A value for one example, or with a first axis for all of a batch.
struct Mapped {
  mlir::Value value;
  bool isMapped = false;
};

/// Copies `ops` for a batch, with `given` in place of `sources`. Gives what
/// `wanted` has become.
mlir::FailureOr<llvm::SmallVector<Mapped>>
batchOps(mlir::OpBuilder &builder, Size size,
         llvm::ArrayRef<mlir::Operation *> ops, mlir::ValueRange sources,
         llvm::ArrayRef<Mapped> given, mlir::ValueRange wanted,
         Deriver &deriver);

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
