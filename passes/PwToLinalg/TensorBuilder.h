// Writes maps, reductions and views as linalg and tensor ops. It knows no pw
// op.

#ifndef PW_PASSES_PWTOLINALG_TENSORBUILDER_H
#define PW_PASSES_PWTOLINALG_TENSORBUILDER_H

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Subscripts.h"
#include "mlir/IR/TypeUtilities.h"

namespace pw::conversion {

/// A converted tensor. A splat has no `value` until one is needed.
struct Tensor {
  mlir::Value value;
  Shape shape;
  mlir::TypedAttr splat = {};

  mlir::Type getElementType() const {
    return splat ? splat.getType() : mlir::getElementTypeOrSelf(value);
  }
};

inline bool isEmpty(const Shape &shape) {
  return llvm::any_of(shape, mlir::isZeroInteger);
}

class TensorBuilder {
public:
  TensorBuilder(mlir::Operation *before, kernel::Sizes &sizes)
      : builder(before->getLoc(), before), sizes(sizes) {}

  using ScalarBody = llvm::function_ref<mlir::Value(
      mlir::ImplicitLocOpBuilder &, mlir::ValueRange)>;
  static mlir::Value copyScalar(mlir::ImplicitLocOpBuilder &,
                                mlir::ValueRange scalars) {
    return scalars.front();
  }

  mlir::Value empty(const Shape &shape, mlir::Type element);
  mlir::Value filled(const Shape &shape, mlir::TypedAttr value);
  mlir::Value materialize(const Tensor &x);
  Tensor constant(mlir::Attribute value, const Shape &shape);
  Tensor view(const Tensor &x, const Shape &shape);
  Tensor extract(const Tensor &x, const Shape &offsets, const Shape &shape,
                 const Shape &strides);
  Tensor transpose(const Tensor &x, llvm::ArrayRef<int64_t> permutation);
  /// Stretches each axis that may be 1 at run time, with a stride of 0 or 1.
  Tensor stretchUnknown(const Tensor &x, llvm::ArrayRef<Size> to);
  Tensor generic(mlir::ValueRange inputs,
                 llvm::SmallVector<mlir::AffineMap> maps, const Shape &shape,
                 mlir::Type element, ScalarBody body);
  /// A pointwise op over operands that broadcast to `shape`.
  Tensor map(llvm::ArrayRef<Tensor> operands, const Shape &shape,
             mlir::Type element, ScalarBody body);
  Tensor convertTo(const Tensor &x, mlir::Type element);
  Tensor widen(const Tensor &x);
  /// Reduces over `axes` and drops them. The result has the compute type.
  Tensor reduce(const Tensor &operand, llvm::ArrayRef<int64_t> axes,
                kernel::Combiner combiner);
  /// A product of two tensors of one compute type.
  Tensor contract(Tensor a, Tensor b, Subscripts terms);

protected:
  mlir::ImplicitLocOpBuilder builder;
  kernel::Sizes &sizes;

private:
  Tensor multiplyAndSum(const Tensor &a, const Tensor &b,
                        const Subscripts &terms);
  Tensor multiplyMatrices(const Tensor &a, const Tensor &b,
                          const Subscripts &terms);
  Tensor mergeAxes(Tensor x, std::string term,
                   llvm::ArrayRef<std::string> groups);
};

} // namespace pw::conversion

#endif // PW_PASSES_PWTOLINALG_TENSORBUILDER_H
