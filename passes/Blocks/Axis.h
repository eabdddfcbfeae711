// Follows one axis through the ops of a function, to find those that can run on
// a range of it. This is the analysis behind tiling.
//
// A tensor *has* the axis in a dimension whose size is a multiple of the axis's
// length. The axis is then the outer factor of that dimension. To *cut* an op
// is to run it on one range of the axis. Each op lists its possible cuts
// through FusibleOpInterface, and a dimension that it needs whole is not among
// them.

#ifndef PW_PASSES_BLOCKS_AXIS_H
#define PW_PASSES_BLOCKS_AXIS_H

#include "passes/Fusion/Fusible.h"

namespace pw::blocks {

using fusion::Cut;
using fusion::isDestination;
using fusion::Part;
using fusion::partial;
using fusion::whole;
using kernel::Shape;
using kernel::Size;
using kernel::Sizes;

/// On an op that came of cutting, and is not cut again.
constexpr llvm::StringLiteral doneAttrName = "pw.done";

/// Visits the uses by `op`, and by the ops in it, of tensors from outside it.
void forEachInput(mlir::Operation *op,
                  llvm::function_ref<void(mlir::OpOperand &)> visit);

/// An axis, with the ops that have been found to follow it and the cut of each.
class Axis {
public:
  Axis(Size length, Sizes &sizes) : length(length), sizes(&sizes) {}

  /// How often the axis fits into a dimension; null if not a whole number of
  /// times.
  Size getScale(mlir::Value tensor, Part dim) const;
  /// For an op other than a loop.
  std::optional<Cut> findCut(mlir::Value result, Part part) const;
  std::optional<Cut> findCut(mlir::OpOperand &use, Part part) const;

  // Each adds an op of `block`, with all that is in it, if it can be cut so.
  bool addProducer(mlir::Value result, Part part);
  bool addUser(mlir::OpOperand &use, Part part, mlir::Block *block);
  void remove(mlir::Operation *op);

  bool contains(mlir::Operation *op) const { return cuts.contains(op); }
  const Cut &getCut(mlir::Operation *op) const;
  Part getPart(mlir::Value value) const;
  Part getPart(mlir::OpOperand &use) const;

  Size length;
  /// Whether it takes products outside loops too.
  bool takesProducts = true;

private:
  friend class LoopFlood;
  llvm::SmallVector<Cut> listCuts(mlir::Operation *op) const;
  bool add(mlir::Operation *op, std::optional<Cut> cut);

  Sizes *sizes;
  llvm::DenseMap<mlir::Operation *, Cut> cuts;
  llvm::DenseMap<mlir::Value, Part> parts;
};

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_AXIS_H
