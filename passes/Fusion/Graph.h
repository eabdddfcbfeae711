// Helpers for the graph of tensor ops that fusion reads: the shapes of tensors,
// and the arithmetic on the indices of their elements.

#ifndef PW_PASSES_FUSION_GRAPH_H
#define PW_PASSES_FUSION_GRAPH_H

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace pw::fusion {

using kernel::Axes;
using kernel::Linear;
using kernel::normalize;
using kernel::Shape;
using kernel::Size;
using kernel::Sizes;

/// An element of a tensor, as a function of a kernel's axes: one index for each
/// dimension.
using Point = llvm::SmallVector<Linear, 2>;

Shape getShape(mlir::Value tensor, Sizes &sizes);
Shape getLoopShape(mlir::linalg::GenericOp op, Sizes &sizes);
Shape withoutUnits(llvm::ArrayRef<Size> shape);
/// The cost of computing one element of a pointwise tensor from the tensors
/// that are in memory or in `stored`. Counting stops at about `limit`.
int64_t getConeCost(mlir::Value tensor, int64_t limit,
                    const llvm::DenseSet<mlir::Value> &stored = {});

/// Skips views that only add or drop sizes of 1.
mlir::Value skipUnitViews(mlir::Value tensor, Sizes &sizes);
mlir::Value skipViews(mlir::Value tensor);

/// The index that is 0 at every point of a kernel with `rank` axes.
Linear getZeroIndex(unsigned rank, Sizes &sizes);
/// Adds `factor` times `index` to `sum`.
void addScaled(Linear &sum, const Linear &index, Size factor, Sizes &sizes);
/// The kernel's axes along which the point moves.
Axes getAxes(const Point &point);
/// The point whose dimensions, but for those of size 1, run along `axes`.
Point spanAxes(llvm::ArrayRef<Size> shape, llvm::ArrayRef<int64_t> axes,
               unsigned rank, Sizes &sizes);
Point applyMap(mlir::AffineMap map, const Point &loops, unsigned rank,
               Sizes &sizes);
/// Where `point` lies in a buffer that holds a tensor as `layout` says.
Linear locate(const Point &point, const Linear &layout, unsigned rank,
              Sizes &sizes);
Linear getContiguousLayout(llvm::ArrayRef<Size> shape, Sizes &sizes);

/// An element of a tensor. If `isFlat`, `point` is one row-major index, which
/// only a contiguous buffer can serve.
struct Element {
  mlir::Value tensor;
  Point point;
  bool isFlat = false;
};

/// Where the element lies, if its tensor is contiguous from 0 on.
Linear getPosition(const Element &element, unsigned rank, Sizes &sizes);

/// The same element, in the first tensor behind it that is not a layout op.
Element skipLayout(Element element, unsigned rank, Sizes &sizes);

/// A pointwise op on tensors of one shape.
mlir::Value
mapTensors(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
           Sizes &sizes,
           llvm::function_ref<mlir::Value(mlir::OpBuilder &, mlir::Location,
                                          mlir::ValueRange)>
               body);
/// The same elements, as a tensor that can have a buffer of its own.
mlir::Value copyTensor(mlir::ImplicitLocOpBuilder &builder, mlir::Value tensor,
                       Sizes &sizes);

/// A copy of `op` on other inputs, maps and sizes. `remapIndex` builds the old
/// value of each linalg.index from the new loops.
mlir::Value rebuildGeneric(
    mlir::linalg::GenericOp op, mlir::ValueRange inputs,
    llvm::ArrayRef<mlir::AffineMap> maps,
    llvm::ArrayRef<mlir::utils::IteratorType> iterators,
    const Shape &resultShape,
    llvm::function_ref<mlir::Value(mlir::OpBuilder &, unsigned)> remapIndex);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_GRAPH_H
