// The op interface through which fusion and the tiler know the ops on tensors.
//
// Each op is of one of these kinds, which Fusible.td declares as methods:
//
//  - An op that is *in memory* computes nothing: an argument, a constant or a
//    concat. Kernels load its elements.
//  - A *layout* op, such as a slice or a transpose, only changes indices.
//    Fusion folds it into the offset and strides of an access.
//  - A *pointwise* op is computed inside each kernel that needs an element.
//  - A *root* is computed by exactly one kernel: a reduction, a matrix product,
//    a scatter, or an op that needs whole axes, such as a running sum.
//
// A kernel.loop is none of these, since it holds kernels and is not part of
// one.

#ifndef PW_PASSES_FUSION_FUSIBLE_H
#define PW_PASSES_FUSION_FUSIBLE_H

#include "passes/Fusion/Graph.h"

namespace pw::fusion {

class KernelWriter;
class Trial;
struct Node;

/// The part of a tensor that belongs to a range of an axis. It is the number of
/// the dimension that is sliced, or one of the two constants below.
using Part = int64_t;
/// Every range uses the whole tensor.
constexpr Part whole = -1;
/// Every range gives a partial result, and these combine to the real tensor.
constexpr Part partial = -2;

/// One way to run an op on a range of an axis.
struct Cut {
  Part getPart(mlir::OpOperand &use) const;

  /// The operands that are not whole, and the table of a lookup.
  llvm::SmallVector<std::pair<mlir::OpOperand *, Part>, 3> uses = {};
  Part result = whole;
  /// For a linalg op: the loop whose range shrinks.
  std::optional<unsigned> loop = {};
};

/// The cut that takes the same part of all operands and of the result.
Cut cutAlike(mlir::Operation *op, Part part);

// The default implementations of the interface's methods.

llvm::SmallVector<Cut> cutOutsideWholeDims(mlir::Operation *op);
void addWithWholeDims(mlir::Operation *op, Trial &trial, Node &node,
                      const Point &loops);
mlir::Value cloneOnOperands(mlir::Operation *op, mlir::OpBuilder &builder,
                            mlir::ValueRange operands,
                            const mlir::IRMapping &scalars);

} // namespace pw::fusion

#include "passes/Fusion/Fusible.h.inc"

namespace pw::fusion {

/// The op that gives a tensor; null for an argument or a constant.
inline FusibleOpInterface getProducer(mlir::Value tensor) {
  return tensor.getDefiningOp<FusibleOpInterface>();
}

// The kind of the op that gives a tensor.

bool isInMemory(mlir::Value tensor);
bool isLayout(mlir::Value tensor);
bool isPointwise(mlir::Value tensor);
bool isRoot(mlir::Value tensor);
bool isProduct(mlir::Value tensor);

/// The operand that `op` updates in place; null if there is none.
mlir::OpOperand *findUpdatedOperand(mlir::Operation *op);
/// Whether the tensor only gives a linalg op its shape and starting value.
bool isDestination(mlir::Value tensor);
/// The first tensor behind this one that is not the result of a layout op.
mlir::Value skipLayouts(mlir::Value tensor);

/// Refuses an op that is not of a form that --pw-to-linalg writes.
mlir::LogicalResult checkFusable(mlir::func::FuncOp function);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_FUSIBLE_H
