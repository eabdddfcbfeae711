// Chooses which ops of a scan's body to move out of the loop.
//
// An op that does not depend on the carries can run before the loop, and one
// that no carry depends on can run after it. There it runs for all steps at
// once, which fills the vectors and makes matrix products larger. The price is
// that the values which enter or leave the loop are stored for every step.

#ifndef PW_PASSES_LOOPS_MOVES_H
#define PW_PASSES_LOOPS_MOVES_H

#include "passes/Target/CostModel.h"
#include "passes/Transforms/Bodies.h"

namespace pw {

using OpList = llvm::SetVector<mlir::Operation *>;

/// A *collector* is the pointwise op that alone reads and gives a carry, such
/// as the addition of a running total. It can run in a later loop of its own.
mlir::Operation *findCollector(const OpenLoop &loop,
                               const OpenLoop::Carry &carry);

/// Weighs the gains of moving ops out of one loop against their costs.
class Moves {
public:
  /// `summed` has the slots of the outputs that are only summed over the steps.
  Moves(const OpenLoop &loop, const llvm::DenseSet<unsigned> &summed,
        const CostModel &costs);

  /// The ops to run before the loop, in their order.
  OpList chooseEarlier() const;
  /// The ops to run after it.
  OpList chooseLater() const;

private:
  bool isOnlySummed(mlir::Value value) const;
  bool canMove(mlir::Operation *op) const;
  double countLines(mlir::Value value) const;
  double getGain(mlir::Operation *op) const;
  double getCrossingCost(mlir::Value value, bool isStored) const;

  const OpenLoop &loop;
  const llvm::DenseSet<unsigned> &summed;
  double lineBytes, accessCost;
  /// What a kernel of its own costs a step, where the host would launch it.
  double launchCost;
  /// The bytes that one value may take at each step.
  int64_t allowance = 0;
  /// The part of the state that a thread takes through the steps at a time.
  double share = 1;
};

} // namespace pw

#endif // PW_PASSES_LOOPS_MOVES_H
