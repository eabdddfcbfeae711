// A tensor whose last axes are short, as one value for each place on those
// axes.
//
// Its *inner* axes are the static, short ones after its last long axis, and the
// others are *outer*. A *piece* is the tensor at one inner index. It broadcasts
// to the outer shape but need not have it, so what is the same for the whole
// batch stays a scalar, and a constant stays a constant.

#ifndef PW_PASSES_TRANSFORMS_PIECES_H
#define PW_PASSES_TRANSFORMS_PIECES_H

#include "dialects/pw/Ops.h"

namespace pw::unroll {

using Index = llvm::SmallVector<int64_t, 4>;

llvm::ArrayRef<int64_t> getInnerShape(mlir::Value tensor);
llvm::ArrayRef<int64_t> getOuterShape(mlir::Value tensor);
inline int64_t getOuterRank(mlir::Value x) {
  return std::ssize(getOuterShape(x));
}
inline int64_t getInnerRank(mlir::Value x) {
  return std::ssize(getInnerShape(x));
}
/// The position of `axis` among the inner axes; negative for an outer one.
inline int64_t toInner(int64_t axis, mlir::Value x) {
  return axis < 0 ? axis + getInnerRank(x) : axis - getOuterRank(x);
}
int64_t countPieces(mlir::Value tensor);
/// Each index of a shape, in row-major order.
llvm::SmallVector<Index> listIndices(llvm::ArrayRef<int64_t> shape);

/// A constant of pw, or an op that is as good as one along its inner axes.
bool hasConstantPieces(mlir::Value tensor);

class Pieces {
public:
  explicit Pieces(mlir::MLIRContext *context) : builder(context) {}

  /// New ops go after `op`, so that they may ask for its result's sizes.
  void moveAfter(mlir::Operation *op);
  Expr at(mlir::Value value) { return {builder, location, value}; }

  void define(mlir::Value tensor, llvm::ArrayRef<mlir::Value> pieces);
  /// The piece at `index`, which is aligned at its end and broadcasts. A tensor
  /// that was never defined is sliced.
  Expr get(mlir::Value tensor, llvm::ArrayRef<int64_t> index);
  /// The outer sizes of `tensor`.
  Shape getSizes(mlir::Value tensor);
  /// `piece` in the whole outer shape of `tensor`.
  Expr fill(Expr piece, mlir::Value tensor);
  /// The pieces of a defined tensor, side by side again.
  Expr join(mlir::Value tensor);

private:
  Expr extract(mlir::Value tensor, const Index &index, int64_t position);

  mlir::OpBuilder builder;
  mlir::LocationAttr location;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> known;
};

/// How to compute an op piece by piece.
struct Unrolling {
  /// The piece of the result at an index of its inner shape.
  std::function<Expr(Pieces &, const Index &)> build;
  /// About how many ops each piece takes.
  int64_t opsPerPiece = 0;
  /// Whether the op as it stands ends a kernel, or leaves most lanes idle.
  bool isAwkward = false;
};

/// Nothing if the op mixes inner axes with outer ones, or has no rule.
std::optional<Unrolling> findUnrolling(mlir::Operation *op);
// The same for some kinds of op.
std::optional<Unrolling> unrollCombination(mlir::Operation *op);
std::optional<Unrolling> unrollIndexing(IndexingOpInterface op);

} // namespace pw::unroll

#endif // PW_PASSES_TRANSFORMS_PIECES_H
