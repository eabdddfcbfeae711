// Follows one axis through the ops of a function.
//
// A tensor *has* the axis in a dimension whose size is a multiple of the axis's
// length, so the axis is the outer part of that dimension. To *cut* an op is to
// run it on a range of the axis alone.

#ifndef PW_PASSES_BLOCKS_AXIS_H
#define PW_PASSES_BLOCKS_AXIS_H

#include "passes/Fusion/Graph.h"

namespace pw::blocks {

using kernel::Shape;
using kernel::Size;
using kernel::Sizes;

/// The part of a tensor that belongs to a range: that range of a dimension,
/// or one of the following.
using Part = int64_t;
/// Each range has all of the tensor.
constexpr Part whole = -1;
/// The tensors of all ranges combine to the real one.
constexpr Part partial = -2;

/// On an op that came of cutting, and is not cut again.
constexpr llvm::StringLiteral doneAttrName = "pw.done";

struct Cut {
  Part getPart(mlir::OpOperand &use) const;

  /// The operands that are not whole, and the table of a lookup.
  llvm::SmallVector<std::pair<mlir::OpOperand *, Part>, 3> uses = {};
  Part result = whole;
  /// The loop of a linalg op that is cut.
  std::optional<unsigned> loop = {};
};

/// Whether the tensor only gives a linalg op its shape and starting value.
bool isDestination(mlir::Value tensor);

/// Visits the uses by `op`, and by the ops in it, of tensors from outside it.
void forEachInput(mlir::Operation *op,
                  llvm::function_ref<void(mlir::OpOperand &)> visit);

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
