// Folds that change no bit of any result, for -0, infinities and NaN too.
// Functions are never folded: the host's libm rounds differently from pw's.

#include "dialects/pw/Ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw {
namespace {

/// `value`, if it can stand in for the op's result.
OpFoldResult forward(Operation *op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : nullptr;
}

/// `x`, if no `?` hides a change of shape.
OpFoldResult forwardStatic(Operation *op, TypedValue<RankedTensorType> x) {
  return x.getType().hasStaticShape() ? forward(op, x) : nullptr;
}

/// Whether `value` is a scalar that is exactly `number`, in the sign of zero
/// too.
bool isScalar(Value value, double number) {
  if (cast<RankedTensorType>(value.getType()).getRank() != 0)
    return false;
  if (auto constant = matchFloatSplat(value))
    return constant->isExactlyValue(number);
  APInt integer;
  return matchPattern(value, m_ConstantInt(&integer)) &&
         integer == static_cast<uint64_t>(number);
}

/// Computes an op on float splats.
template <typename Compute>
Attribute foldSplats(Operation *op, Compute compute) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  auto a = matchFloatSplat(op->getOperand(0));
  auto b = matchFloatSplat(op->getOperands().back());
  if (!a || !b || !type.hasStaticShape())
    return nullptr;
  return DenseElementsAttr::get(type, compute(*a, *b));
}

/// Folds constants, and `a op identity` to `a`.
template <typename Op, typename Compute>
OpFoldResult foldArithmetic(Op op, double identity, bool commutes,
                            Compute compute) {
  if (Attribute folded = foldSplats(op, compute))
    return folded;
  if (isScalar(op.getB(), identity))
    return forward(op, op.getA());
  if (commutes && isScalar(op.getA(), identity))
    return forward(op, op.getB());
  return nullptr;
}

template <typename Op>
OpFoldResult foldInvolution(Op op) {
  auto inner = op.getX().template getDefiningOp<Op>();
  return inner ? forward(op, inner.getX()) : nullptr;
}

} // namespace

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult AddOp::fold(FoldAdaptor) {
  return foldArithmetic(*this, -0.0, true, std::plus<>());
}
OpFoldResult SubOp::fold(FoldAdaptor) {
  return foldArithmetic(*this, 0.0, false, std::minus<>());
}
OpFoldResult MulOp::fold(FoldAdaptor) {
  return foldArithmetic(*this, 1, true, std::multiplies<>());
}
OpFoldResult DivOp::fold(FoldAdaptor) {
  return foldArithmetic(*this, 1, false, std::divides<>());
}

OpFoldResult PowOp::fold(FoldAdaptor) {
  return isScalar(getB(), 1) ? forward(*this, getA()) : nullptr;
}

OpFoldResult NegOp::fold(FoldAdaptor) {
  if (Attribute folded =
          foldSplats(*this, [](const APFloat &x, auto &) { return -x; }))
    return folded;
  return foldInvolution(*this);
}

OpFoldResult AbsOp::fold(FoldAdaptor) {
  return getX().getDefiningOp<AbsOp>() ? forward(*this, getX()) : nullptr;
}

OpFoldResult NotOp::fold(FoldAdaptor) { return foldInvolution(*this); }

OpFoldResult CastOp::fold(FoldAdaptor) {
  // Widening a float is exact, so narrowing it again gives it back.
  auto inner = getX().getDefiningOp<CastOp>();
  if (inner && isFloatTensor(inner.getType()) && isFloatTensor(getType()) &&
      inner.getType().getElementTypeBitWidth() >
          getType().getElementTypeBitWidth())
    return forward(*this, inner.getX());
  return forward(*this, getX());
}

OpFoldResult ExpandOp::fold(FoldAdaptor) {
  if (getX() == getLike())
    return forward(*this, getX());
  return getLike().getType().hasStaticShape() ? forwardStatic(*this, getX())
                                              : nullptr;
}

OpFoldResult UnexpandOp::fold(FoldAdaptor) {
  return getLike().getType().hasStaticShape() ? forwardStatic(*this, getX())
                                              : nullptr;
}

OpFoldResult ConformOp::fold(FoldAdaptor) {
  return getLike().getType().hasStaticShape() ? forwardStatic(*this, getX())
                                              : nullptr;
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  return forwardStatic(*this, getX());
}

} // namespace pw
