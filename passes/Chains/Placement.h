// Follows the axes of a chain through reshapes and transposes.
//
// A matrix product has one batch dimension, so the scores of grouped heads may
// be a tensor<8x16384x4096> there and a tensor<8x4x4096x4096> in the ops around
// it. The chain has the finer axes. In the product they lie as [[0], [1, 2],
// [3]].

#ifndef PW_PASSES_CHAINS_PLACEMENT_H
#define PW_PASSES_CHAINS_PLACEMENT_H

#include "passes/Chains/Traits.h"
#include "passes/Fusion/Fusible.h"

namespace pw::chains {

using fusion::Element;
using fusion::Point;

/// For each dimension of a tensor, the axes that it merges, the outermost
/// first.
using Placement = llvm::SmallVector<llvm::SmallVector<int64_t, 2>, 4>;

llvm::SmallVector<int64_t> flatten(const Placement &placement);
/// `extents` has the size of each axis.
Point toPoint(const Placement &placement, const Shape &extents, Sizes &sizes);

/// The placement of the result of a view or a linalg.generic, from that of its
/// operand `use`. Nothing if the op broadcasts the operand, or splits an axis.
std::optional<Placement> followForward(mlir::OpOperand &use,
                                       const Placement &placement,
                                       const Shape &extents, Sizes &sizes);

struct Placed {
  mlir::Value tensor;
  Placement placement;
};

/// The tensors that are made from `start` element by element, each the only use
/// of the one before.
llvm::SmallVector<Placed> followOnlyUses(Placed start, const Shape &extents,
                                         Sizes &sizes);

/// The same element in the source of a layout op. It is flat only if the axes
/// do not line up with that tensor's dimensions.
Element stepBack(const Element &element, const Shape &extents, Sizes &sizes);

/// Whether the tensor is a half's conversion to f32.
bool isWidened(mlir::Value tensor);
/// The narrowest type that the tensor's elements are known to fit.
mlir::Type getSourceType(mlir::Value tensor);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_PLACEMENT_H
