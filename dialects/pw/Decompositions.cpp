// The ops that other pw ops define.

#include "dialects/pw/Ops.h"

using namespace mlir;

namespace pw {
namespace {

/// Column minus row, over the last two axes of `shape`.
Expr diagonalIndex(Expr at, ArrayRef<Size> shape) {
  OpBuilder &builder = at.getBuilder();
  auto iota = [&](const Shape &sizes) {
    return at.construct<IotaOp>(sizes, builder.getI64Type(), {},
                                {{"axis", builder.getI64IntegerAttr(0)}});
  };
  Expr row = iota({shape[shape.size() - 2], builder.getIndexAttr(1)});
  return iota({shape.back()}) - row;
}

template <typename Compare, typename Op>
Expr triangle(Op op, OpBuilder &builder) {
  Expr x(builder, op.getLoc(), op.getX());
  auto diagonal = static_cast<int64_t>(op.getDiagonal());
  // Far enough outside any tensor, and exact as a double.
  diagonal = std::clamp(diagonal, -(int64_t(1) << 52), int64_t(1) << 52);
  Expr index = diagonalIndex(x, x.shape());
  return where(index.apply<Compare>(static_cast<double>(diagonal)), x);
}

} // namespace

Expr AlignOp::decompose(OpBuilder &builder) {
  Expr x(builder, getLoc(), getX());
  ShapeSolver solver(getContext());
  Shape shape(getType().getRank(), builder.getIndexAttr(1));
  llvm::copy(x.shape(),
             shape.begin() + getAlignedAxis(*this, solver).value_or(0));
  return x.reshape(shape);
}

Expr TrilOp::decompose(OpBuilder &b) { return triangle<LeOp>(*this, b); }
Expr TriuOp::decompose(OpBuilder &b) { return triangle<GeOp>(*this, b); }

Expr EyeOp::decompose(OpBuilder &builder) {
  Expr self(builder, getLoc(), *this);
  Shape shape = getMixedValues(getType().getShape(), getSizes(), builder);
  Expr ones = self.construct<OnesOp>(shape, self.getElementType());
  return where(diagonalIndex(self, shape).apply<EqOp>(0.0), ones);
}

Expr PadOp::decompose(OpBuilder &builder) {
  Expr x(builder, getLoc(), getX());
  // The last axis comes first, so that the rows above and below are whole.
  for (int64_t axis = x.getRank(); axis--;) {
    SmallVector<Value> parts;
    auto addMargin = [&](int64_t count) {
      if (!count)
        return;
      Shape shape = x.shape();
      shape[axis] = x.index(count);
      parts.push_back(x.with(getValue()).expand(shape));
    };
    addMargin(getLow()[axis]);
    parts.push_back(x);
    addMargin(getHigh()[axis]);
    x = x.concat(parts, axis);
  }
  return x;
}

void decomposeOps(func::FuncOp function, bool keepsRules) {
  function.walk([&](DecomposableOpInterface op) {
    if (keepsRules && isa<StructuralOpInterface>(*op))
      return;
    OpBuilder builder(op);
    Value result = op->getResult(0);
    result.replaceAllUsesWith(op.decompose(builder).retype(result.getType()));
    op->erase();
  });
}

} // namespace pw
