// Finds the ops that should run together, one block of an axis at a time, so
// that the large tensors between them stay in cache.
//
// In attention, for example, the scores and their exponentials are large. The
// ops that produce and consume such tensors are the chain's *core*. The small
// ops between them, such as those on the sum of a row, run with the core.
//
// An op that needs all blocks of an earlier result starts a new *phase*. Each
// phase becomes a loop of its own. It computes the large tensors of earlier
// phases again, unless storing them is cheaper.

#ifndef PW_PASSES_BLOCKS_CHAIN_H
#define PW_PASSES_BLOCKS_CHAIN_H

#include "passes/Blocks/Axis.h"
#include "passes/Target/CostModel.h"

namespace pw::blocks {

/// These estimates take a typical value for each `?` size.
double estimate(Size size);
double estimateVolume(mlir::Value tensor, Sizes &sizes);
double estimateBytes(mlir::Value tensor, Sizes &sizes);

/// Whether the tensor is made, by pointwise ops alone, from far smaller ones,
/// as a mask is. Each block then makes its own.
bool isGenerated(mlir::Value tensor, Sizes &sizes);

/// The ops of one loop over blocks, and the figures by which it is judged.
struct Phase {
  /// In their order.
  llvm::SmallVector<mlir::Operation *> ops;
  /// The results that are needed after the phase.
  llvm::SmallVector<mlir::Value> outputs;

  // In bytes.
  /// The large tensors that a block keeps to itself, where fusion alone would
  /// store them.
  double kept = 0;
  /// The large tensors that are stored anyway, and those that are
  /// computed again.
  double spilled = 0, repeated = 0;
  /// What each block has whole: the operands of products, and partial results.
  double shared = 0, partials = 0;
  /// The largest carry that is cut.
  double state = 0;

  /// The fewest rows, columns or terms that a unit of the axis has in a
  /// product; 0 if it is in none, or only as a batch.
  double rowsPerUnit = 0;
  /// How many elements of a carry a unit of the axis has, where the axis is its
  /// last; else 0.
  double lanesPerUnit = 0;
  /// Whether some result is lost if no block runs.
  bool needsBlock = false;
};

/// The ops that hand large tensors to each other along one axis.
class Chain {
public:
  /// Follows dimension `dim` of `start`. A tensor counts as large if it has at
  /// least `minVolume` elements.
  Chain(mlir::Value start, int64_t dim, double minVolume,
        const CostModel &costs, Sizes &sizes);

  /// The large tensors of the core.
  llvm::ArrayRef<mlir::Value> getLarge() const { return large.getArrayRef(); }
  /// The phases that gain from blocks, the last first.
  llvm::SmallVector<Phase> findPhases();

  Axis axis;

private:
  bool isLarge(mlir::Value tensor) const;
  bool isRepeatable(mlir::Operation *op) const;
  bool isLocal(mlir::OpOperand &use) const;
  void addCore(mlir::Operation *op);
  void numberPhases();
  Phase collect(unsigned number, llvm::DenseSet<mlir::Operation *> &replaced,
                llvm::DenseSet<mlir::Value> &borrowed);
  void measure(Phase &phase);

  mlir::Block *block;
  double minVolume;
  const CostModel &costs;
  Sizes &sizes;
  llvm::SetVector<mlir::Operation *> core;
  llvm::SetVector<mlir::Value> large;
  /// For an op outside the axis, the first phase that can use it.
  llvm::MapVector<mlir::Operation *, unsigned> phaseOf;
};

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_CHAIN_H
