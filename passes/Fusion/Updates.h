// Decides which tensors are updated in place, and so share a buffer.
//
// An *update* is a tensor that overwrites another, its *base*. The result of a
// scatter is one. So is a *pinned* carry of a loop, which is a carry that stays
// in one buffer for all steps. A step that only updates part of a carry then
// takes time in proportion to what it writes, and not to the size of the carry.
// That holds through any depth of loops and branches.

#ifndef PW_PASSES_FUSION_UPDATES_H
#define PW_PASSES_FUSION_UPDATES_H

#include "passes/Fusion/Fusible.h"

namespace pw::fusion {

class Updates {
public:
  /// Adds a copy wherever a tensor would otherwise need two places, or lose its
  /// elements while they are still needed.
  Updates(mlir::func::FuncOp function, Sizes &sizes);

  /// Null for a tensor that is no update.
  mlir::OpOperand *getBase(mlir::Value tensor) const;

  /// Whether a result comes of updates that start in its argument's buffer.
  bool isLinked(mlir::OpOperand &result) const {
    return links.contains(&result);
  }

  /// The tensors that must be stored before `base` is overwritten. Nothing if
  /// one of them has to wait for the update.
  std::optional<llvm::SmallVector<mlir::Value>>
  findReaders(mlir::OpOperand &base) const;

private:
  void visit(mlir::Block &block);
  void copy(mlir::OpOperand &use);
  /// Settles the updates that lead to `end` as they stand, if the base of the
  /// first of them `isStart`.
  bool linkChain(mlir::OpOperand &end,
                 llvm::function_ref<bool(mlir::OpOperand &)> isStart);
  void pinUpdatedCarries(kernel::LoopOp loop);
  void isolateNext(kernel::LoopOp loop);
  void isolateResults(mlir::func::FuncOp function);
  void isolateBase(mlir::OpOperand &base);
  bool hasPlaceOfItsOwn(mlir::Value tensor, mlir::Block *block) const;

  Sizes &sizes;
  /// The last values of the pinned carries.
  llvm::DenseSet<mlir::Value> pinned;
  /// The bases and next carries that are settled as they stand.
  llvm::DenseSet<mlir::OpOperand *> links;
  /// The tensors whose buffer an update or a carry has taken over.
  llvm::DenseSet<mlir::Value> claimed;
};

/// The argument, if `base` only states its sizes; and else `base`.
mlir::Value getStored(mlir::Value base);

/// Brings into each loop what is computed from no tensor, and takes out of it
/// the views of a product's operand that are the same at each step.
void settleInvariants(mlir::func::FuncOp function);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_UPDATES_H
