// Finds the short axes that a GPU should unroll.
//
// In a kernel sum, exp(-|xᵢ - yⱼ|²)·vⱼ, the differences have the two long axes
// of the points and a short one of their coordinates. With one tensor for each
// coordinate, the sum over those is pointwise, and the product with v is a few
// sums over j. All ops then have the same two axes, so they fuse, and nothing
// large is stored.
//
// That pays only where the large tensors are *generated*: computed from far
// smaller ones. An *anchor* is a product or a reduction of such tensors with a
// short loop. Its *web* has the ops that pass the short axes on in large
// tensors. Small tensors stay whole.

#ifndef PW_PASSES_BLOCKS_SHORTSIDES_H
#define PW_PASSES_BLOCKS_SHORTSIDES_H

#include "passes/Blocks/Chain.h"

namespace pw::blocks {

using kernel::Axes;

/// An op as loops over the dimensions of its tensors. The loops of a view are
/// its source's dimensions.
struct LoopNest {
  /// Nothing for an op that cannot be unrolled.
  static std::optional<LoopNest> of(mlir::Operation *op, Sizes &sizes);

  struct Access {
    mlir::Value tensor;
    /// The loop along each dimension, or -1.
    llvm::SmallVector<int64_t> loops;

    /// The dimensions along which those loops run.
    Axes findDims(Axes wanted) const;
  };

  Shape loops;
  Axes reduced = 0;
  llvm::SmallVector<Access, 2> inputs;
  Access result;
};

struct Web {
  /// The loops to unroll in each op.
  llvm::DenseMap<mlir::Operation *, Axes> loops;
  /// The large tensors, with the dimensions that go with those loops.
  llvm::DenseMap<mlir::Value, Axes> dims;
};

/// The web of the first anchor in `block` that gains. The anchors that do not
/// are added to `declined`, and are not tried again.
std::optional<Web> findWeb(mlir::Block &block,
                           llvm::DenseSet<mlir::Operation *> &declined,
                           const CostModel &costs, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_SHORTSIDES_H
