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

/// beta·t + alpha·product(a, b). Halves round once, at the end.
template <typename Op>
Expr addProduct(Op op, OpBuilder &builder,
                function_ref<Expr(Expr, Expr)> multiply) {
  auto wide = [&](Value x) { return Expr(builder, op.getLoc(), x).widen(); };
  Expr product = multiply(wide(op.getA()), wide(op.getB()));
  // expand checks that a term does not stretch the product.
  auto fitted = [&](Value x) {
    Expr term = wide(x);
    return term.getRank() ? term.apply<ExpandOp>(product) : term;
  };
  Expr scaled = fitted(op.getBeta()) * fitted(op.getT());
  return scaled.apply<AxpyOp>(product, fitted(op.getAlpha()))
      .cast(op.getType().getElementType());
}

template <typename Product>
Expr productOf(Expr a, Expr b) {
  return a.apply<Product>(b);
}

Expr outer(Expr a, Expr b) {
  return a.reshape({a.size(0), a.getBuilder().getIndexAttr(1)}) * b;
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

Expr GerOp::decompose(OpBuilder &builder) {
  return outer({builder, getLoc(), getA()}, {builder, getLoc(), getB()});
}

Expr AddmmOp::decompose(OpBuilder &b) {
  return addProduct(*this, b, productOf<MmOp>);
}
Expr AddmvOp::decompose(OpBuilder &b) {
  return addProduct(*this, b, productOf<MvOp>);
}
Expr AddrOp::decompose(OpBuilder &b) { return addProduct(*this, b, outer); }
Expr BaddbmmOp::decompose(OpBuilder &b) {
  return addProduct(*this, b, productOf<BmmOp>);
}

Expr AddbmmOp::decompose(OpBuilder &builder) {
  return addProduct(*this, builder, [](Expr a, Expr b) {
    return a.apply<BmmOp>(b).sum({0}, false);
  });
}

void decomposeOps(func::FuncOp function) {
  function.walk([](DecomposableOpInterface op) {
    OpBuilder builder(op);
    Value result = op->getResult(0);
    result.replaceAllUsesWith(op.decompose(builder).retype(result.getType()));
    op->erase();
  });
}

} // namespace pw
