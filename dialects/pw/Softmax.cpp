// logsumexp, softmax and log_softmax.
//
// Their derivatives are written in terms of softmax, so the three stay whole
// until pw-decompose. There they share one shift, one exponential and one sum,
// which CSE then merges. Halves are computed in f32 and round once.

#include "dialects/pw/Ops.h"
#include "dialects/pw/ShapeChecks.h"

using namespace mlir;

namespace pw {
namespace {

/// The steps that all three start with. The axes stay, with size 1.
struct Exponentials {
  template <typename Op>
  Exponentials(Op op, OpBuilder &builder) {
    Expr x = Expr(builder, op.getLoc(), op.getX()).widen();
    shift = x.along<FiniteMaxOp>(op.getAxes(), true);
    shifted = x - shift;
    terms = shifted.apply<ExpOp>();
    total = terms.sum(op.getAxes(), true);
  }

  /// The total is at least 1, but for a row of -inf, whose zeros should stay
  /// zeros, and a row with +inf, which has no weights.
  Expr getDivisor() const {
    return total.apply<IsFiniteOp>().apply<SelectOp>(total.apply<MaxOp>(1.0),
                                                     total.constant(NAN));
  }

  Expr shift, shifted, terms, total;
};

Expr isPossible(Expr x) { return x.apply<NeOp>(-INFINITY); }

/// The softmax of the op's operand, in the type of `wide`.
template <typename Op>
Expr getWeights(Op op, Expr wide) {
  return wide.with(op.getX()).widen().template along<SoftmaxOp>(op.getAxes());
}

/// The Jacobian of softmax is symmetric, so this serves both modes.
Expr chainSoftmax(SoftmaxOp op, Expr seed, bool isCleared) {
  Expr wide = seed.widen(), weights = wide.with(op).widen();
  Expr weighted = wide * weights;
  if (!isCleared)
    weighted = where(isPossible(wide.with(op.getX())), weighted);
  return (weighted - weights * weighted.sum(op.getAxes(), true))
      .cast(seed.getElementType());
}

Expr restoreAxes(LogSumExpOp op, Expr reduced) {
  return op.getKeepDims() ? reduced : reduced.insertAxes(op.getAxes());
}

} // namespace

//===----------------------------------------------------------------------===//
// logsumexp
//===----------------------------------------------------------------------===//

Shape LogSumExpOp::inferShape(ShapeSolver &solver) {
  return reducedShape(solver, getX(), getAxes(), getKeepDims());
}

Expr LogSumExpOp::decompose(OpBuilder &builder) {
  Exponentials steps(*this, builder);
  Expr result = (steps.total.apply<LogOp>() + steps.shift)
                    .cast(getType().getElementType());
  if (getKeepDims())
    return result;
  SmallVector<int64_t> axes = wrapAxes(getAxes(), result.getRank());
  Shape shape;
  for (int64_t axis = 0; axis < result.getRank(); ++axis)
    if (!llvm::is_contained(axes, axis))
      shape.push_back(result.size(axis));
  return result.reshape(shape);
}

Expr LogSumExpOp::getGate(const Partial &p) { return isPossible(p.inputs[0]); }

Expr LogSumExpOp::pullBack(const Partial &p) {
  Expr wide = restoreAxes(*this, p.seed.widen());
  return (wide * getWeights(*this, wide)).cast(p.seed.getElementType());
}

Expr LogSumExpOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  Expr wide = Expr(builder, getLoc(), tangents[0]).widen();
  return (wide * getWeights(*this, wide))
      .sum(getAxes(), getKeepDims())
      .cast(getType().getElementType());
}

Expr LogSumExpOp::reachBack(const Partial &p) {
  return restoreAxes(*this, p.seed);
}

Expr LogSumExpOp::reachForward(OpBuilder &builder, ValueRange weights) {
  return Expr(builder, getLoc(), weights[0]).sum(getAxes(), getKeepDims());
}

//===----------------------------------------------------------------------===//
// softmax
//===----------------------------------------------------------------------===//

Shape SoftmaxOp::inferShape(ShapeSolver &solver) {
  return sameShape(solver, getX(), getAxes());
}

Expr SoftmaxOp::decompose(OpBuilder &builder) {
  Exponentials steps(*this, builder);
  return (steps.terms * steps.getDivisor().apply<ReciprocalOp>())
      .cast(getType().getElementType());
}

Expr SoftmaxOp::getGate(const Partial &p) { return isPossible(p.inputs[0]); }

Expr SoftmaxOp::pullBack(const Partial &p) {
  return chainSoftmax(*this, p.seed, false);
}

Expr SoftmaxOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return chainSoftmax(*this, {builder, getLoc(), tangents[0]}, true);
}

Expr SoftmaxOp::reachBack(const Partial &p) {
  return p.seed.sum(getAxes(), true);
}

Expr SoftmaxOp::reachForward(OpBuilder &builder, ValueRange weights) {
  Expr row = Expr(builder, getLoc(), weights[0]).sum(getAxes(), true);
  return where(isPossible(row.with(getX())), row);
}

//===----------------------------------------------------------------------===//
// log_softmax
//===----------------------------------------------------------------------===//

Shape LogSoftmaxOp::inferShape(ShapeSolver &solver) {
  return sameShape(solver, getX(), getAxes());
}

Expr LogSoftmaxOp::decompose(OpBuilder &builder) {
  Exponentials steps(*this, builder);
  return (steps.shifted - steps.getDivisor().apply<LogOp>())
      .cast(getType().getElementType());
}

Expr LogSoftmaxOp::getGate(const Partial &p) { return isPossible(p.inputs[0]); }

Expr LogSoftmaxOp::pullBack(const Partial &p) {
  Expr wide = p.seed.widen(), weights = getWeights(*this, wide);
  return (wide - weights * wide.sum(getAxes(), true))
      .cast(p.seed.getElementType());
}

Expr LogSoftmaxOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  Expr wide = Expr(builder, getLoc(), tangents[0]).widen();
  return (wide - (wide * getWeights(*this, wide)).sum(getAxes(), true))
      .cast(getType().getElementType());
}

Expr LogSoftmaxOp::reachBack(const Partial &p) {
  return p.seed.sum(getAxes(), true);
}

Expr LogSoftmaxOp::reachForward(OpBuilder &builder, ValueRange weights) {
  return Expr(builder, getLoc(), weights[0]).sum(getAxes(), true);
}

} // namespace pw
