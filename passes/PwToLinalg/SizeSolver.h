// Runs the shape rules on symbolic sizes, and writes what cannot be decided now
// into the function's prologue as run-time checks.

#ifndef PW_PASSES_PWTOLINALG_SIZESOLVER_H
#define PW_PASSES_PWTOLINALG_SIZESOLVER_H

#include "dialects/kernel/Sizes.h"
#include "dialects/pw/Ops.h"

#include <map>

namespace pw {

/// How a run-time message starts: with the op's file, line and column.
std::string formatPlace(mlir::Operation *op);

class SizeSolver : public ShapeSolver {
public:
  /// Unless `stretches`, sizes that broadcast against each other must be equal.
  SizeSolver(mlir::func::FuncOp function, const mlir::SymbolTable &symbols,
             kernel::Sizes &sizes, bool stretches)
      : ShapeSolver(function.getContext()), function(function),
        symbols(symbols), sizes(sizes), stretches(stretches) {}

  /// Finds the shape of each of `ops`, which are the function's own, in order.
  mlir::LogicalResult solve(llvm::ArrayRef<mlir::Operation *> ops);
  /// The copies of a control op's bodies whose shapes were found.
  llvm::ArrayRef<mlir::OwningOpRef<mlir::func::FuncOp>>
  getBodies(mlir::Operation *op) const {
    return bodies.at(op);
  }
  /// The steps of a loop, or the most that it can take.
  Size getSteps(mlir::Operation *loop) const { return find(steps.at(loop)); }

  /// Whether a check refuses sizes that would be valid if stretched.
  bool assumedEqualSizes() const { return assumed; }

  /// Sizes that must be equal have one representative.
  Size find(Size size) const;
  Shape shapeOf(mlir::Value tensor) override;
  Size sizeOf(mlir::Value index) override;
  Size add(Size a, Size b) override;
  Size subtract(Size a, Size b) override;
  Size multiply(Size a, Size b) override;
  Size ceilDivide(Size a, int64_t divisor) override;

private:
  Size broadcastUnknown(Size a, Size b, Describe describe) override;
  void stretchUnknown(Size from, Size to, Describe describe) override;
  Size equalUnknown(Size a, Size b, Describe describe) override;
  void atMostUnknown(Size a, Size b, Describe describe) override;

  void solveArgument(mlir::BlockArgument argument);
  void solveOp(mlir::Operation *op);
  /// Gives the shapes of the body's results; none after an error.
  llvm::SmallVector<Shape> solveBody(mlir::FlatSymbolRefAttr name,
                                     llvm::ArrayRef<Shape> arguments);
  void solveLoop(LoopOpInterface op);
  void solveCond(CondOp op);
  void solveArithmetic(mlir::Operation *op);
  void solveInPlace(mlir::Operation *terminator);
  void setShape(mlir::Value tensor, const Shape &inferred);
  void limitVolume(const Shape &shape);
  void limitSecondOperand(mlir::Operation *op, llvm::ArrayRef<Size> operands);
  void require(llvm::ArrayRef<mlir::Value> alternatives, Describe describe);
  mlir::Value isEqual(Size a, Size b);
  std::vector<const void *> getSources(Size size) const;

  mlir::func::FuncOp function;
  const mlir::SymbolTable &symbols;
  kernel::Sizes &sizes;
  bool stretches, assumed = false;
  mlir::Operation *current = nullptr;
  llvm::DenseMap<mlir::Value, Shape> shapes;
  llvm::DenseMap<mlir::Value, Size> scalars;
  llvm::DenseMap<mlir::Operation *, Size> steps;
  std::map<mlir::Operation *,
           std::vector<mlir::OwningOpRef<mlir::func::FuncOp>>>
      bodies;
  llvm::DenseMap<kernel::SizeKey, Size> parents;
  llvm::DenseSet<std::pair<kernel::SizeKey, kernel::SizeKey>> checkedBounds;
  /// For a sorted list of unknown sizes, the greatest factor with which their
  /// product is known to be within the limit.
  std::map<std::vector<const void *>, double> limitedVolumes;
  /// A broadcast size is named by the sorted set of sizes that went into it.
  llvm::DenseMap<kernel::SizeKey, std::vector<const void *>> sources;
  std::map<std::vector<const void *>, Size> broadcasts;
};

} // namespace pw

#endif // PW_PASSES_PWTOLINALG_SIZESOLVER_H
