// Builds the tiled form of ops: copies that compute only one range of an axis.
// Axis.h decides how each op is cut, and this file carries that out.

#ifndef PW_PASSES_BLOCKS_WINDOW_H
#define PW_PASSES_BLOCKS_WINDOW_H

#include "passes/Blocks/Axis.h"
#include "passes/PwToLinalg/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace pw::blocks {

/// Builds the few ops that tiling adds to a program, such as slices and the
/// sums of partial results. It finds the shape of each operand itself.
class BlockBuilder : protected conversion::TensorBuilder {
public:
  BlockBuilder(mlir::Operation *before, mlir::Location location, Sizes &sizes);

  mlir::ImplicitLocOpBuilder &getBuilder() { return builder; }
  mlir::Value reshape(mlir::Value x, const Shape &shape);
  /// With a first dimension of size 1.
  mlir::Value lift(mlir::Value x);
  mlir::Value slice(mlir::Value x, int64_t dim, Size start, Size length);
  mlir::Value splat(const Shape &shape, mlir::TypedAttr value);
  mlir::Value convert(mlir::Value x, mlir::Type element);
  mlir::Value combine(mlir::Value a, mlir::Value b, kernel::Combiner combiner);
  mlir::Value reduce(mlir::Value x, llvm::ArrayRef<int64_t> dims,
                     kernel::Combiner combiner);
  mlir::Value map(mlir::Value x, mlir::Type element, ScalarBody body);
  /// The result of a matrix product, as the sum of its terms.
  mlir::Value sumTerms(mlir::Operation *product);

private:
  conversion::Tensor wrap(mlir::Value x);
};

/// Copies ops for one range of an axis. An operand from outside is sliced to
/// the range, or is computed again on the range.
class Window : public BlockBuilder {
public:
  struct Range {
    Size start, length;
    /// An i1: whether this range takes a whole tensor that is added to partial
    /// ones.
    mlir::Value takesBase = {};
  };
  /// `isPulled` says which tensors from outside are computed again here, rather
  /// than sliced.
  Window(mlir::Operation *before, const Axis &axis, Range range,
         std::function<bool(mlir::Value, Part)> isPulled, Sizes &sizes)
      : BlockBuilder(before, before->getLoc(), sizes), axis(axis), range(range),
        isPulled(std::move(isPulled)) {}

  /// Copies an op as the axis cuts it.
  void copy(mlir::Operation *op);
  mlir::Value get(mlir::Value tensor, Part part);

private:
  mlir::Value write(mlir::Operation *op, const Cut &cut);
  void writeLoop(kernel::LoopOp loop);
  void shiftIndices(mlir::linalg::GenericOp old, mlir::linalg::GenericOp copy,
                    const Cut &cut);
  mlir::Value takeOnce(mlir::Value tensor);
  Shape getShape(mlir::Value tensor, Part part);

  const Axis &axis;
  Range range;
  std::function<bool(mlir::Value, Part)> isPulled;
  llvm::DenseMap<std::pair<mlir::Value, Part>, mlir::Value> copies;
  /// The steps of the loops that were copied, and the offsets that follow them.
  mlir::IRMapping scalars;
};

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_WINDOW_H
