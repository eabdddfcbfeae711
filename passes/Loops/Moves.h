// Chooses the ops of a scan's body that run for all steps at once.

#ifndef PW_PASSES_LOOPS_MOVES_H
#define PW_PASSES_LOOPS_MOVES_H

#include "passes/Transforms/Bodies.h"

namespace pw {

using OpList = llvm::SetVector<mlir::Operation *>;

/// A *collector* is the pointwise op that alone reads and gives a carry, such
/// as the addition of a running total. It can run in a later loop of its own.
mlir::Operation *findCollector(const OpenLoop &loop,
                               const OpenLoop::Carry &carry);

class Moves {
public:
  /// `summed` has the slots of the outputs that are only summed over the steps.
  Moves(const OpenLoop &loop, const llvm::DenseSet<unsigned> &summed);

  /// The ops to run before the loop, in their order.
  OpList chooseEarlier() const;
  /// The ops to run after it.
  OpList chooseLater() const;

private:
  bool isOnlySummed(mlir::Value value) const;
  bool canMove(mlir::Operation *op) const;
  double countVectors(mlir::Value value) const;
  double getGain(mlir::Operation *op) const;
  double getCrossingCost(mlir::Value value, bool isStored) const;

  const OpenLoop &loop;
  const llvm::DenseSet<unsigned> &summed;
  /// The bytes that one value may take at each step.
  int64_t allowance = 0;
  /// The part of the state that a thread takes through the steps at a time.
  double share = 1;
};

} // namespace pw

#endif // PW_PASSES_LOOPS_MOVES_H
