// The derivatives of the ops that move or combine elements.

#include "dialects/pw/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace pw {
namespace {

template <typename Op>
SmallVector<int64_t> reducedAxes(Op op) {
  return wrapAxes(op.getAxes(), op.getX().getType().getRank());
}

/// A value shaped like a reduction's result, with the reduced axes back as 1s.
template <typename Op>
Expr restoreAxes(Op op, Expr reduced) {
  if (op.getKeepDims() || reduced.getRank() == 0)
    return reduced;
  return reduced.insertAxes(op.getAxes());
}

/// Which elements equal the extremum, and how many do, with its axes kept.
template <typename Op>
std::pair<Expr, Expr> findExtrema(Op op, Expr at) {
  Expr x = at.with(op.getX());
  Expr hit = x.apply<EqOp>(restoreAxes(op, at.with(op))) | x.apply<IsNanOp>();
  Expr count = hit.cast(at.getElementType()).sum(op.getAxes(), true);
  return {hit, count};
}

template <typename Op>
Expr pullBackExtremum(Op op, Expr seed) {
  Expr wide = seed.widen();
  auto [hit, count] = findExtrema(op, wide);
  return where(hit, restoreAxes(op, wide) / count).cast(seed.getElementType());
}

template <typename Op>
Expr pushForwardExtremum(Op op, Expr tangent) {
  Expr wide = tangent.widen();
  auto [hit, count] = findExtrema(op, wide);
  return where(hit, wide / count)
      .sum(op.getAxes(), op.getKeepDims())
      .cast(tangent.getElementType());
}

} // namespace

Expr embed(ArrayRef<Window> windows, Expr whole, int64_t axis) {
  Expr at = windows.front().value;
  SmallVector<Value> parts;
  Size reached = at.getBuilder().getIndexAttr(0);
  auto fillUpTo = [&](Size end) {
    Size gap = at.combine<arith::SubIOp>(end, reached);
    if (knownSize(gap) == 0)
      return;
    Shape shape = at.shape();
    shape[axis] = gap;
    parts.push_back(at.construct<ZerosOp>(shape, at.getElementType()));
  };
  for (auto [start, value] : windows) {
    fillUpTo(start);
    parts.push_back(value);
    reached = at.combine<arith::AddIOp>(start, value.size(axis));
  }
  fillUpTo(whole.size(axis));
  return at.concat(parts, axis);
}

Expr pushForwardLinear(Operation *op, OpBuilder &builder, ValueRange tangents) {
  Expr result(builder, op->getLoc(), op->getResult(0));
  Type element = getElementTypeOrSelf(*llvm::find_if(
      tangents, [](Value tangent) { return tangent != nullptr; }));
  SmallVector<Value> operands;
  for (auto [use, tangent] : llvm::zip(op->getOpOperands(), tangents)) {
    if (!isFloatTensor(use.get().getType()) || usesOnlyShape(use))
      operands.push_back(use.get());
    else
      operands.push_back(tangent
                             ? tangent
                             : result.construct<ZerosOp>(
                                   result.with(use.get()).shape(), element));
  }
  return result.build(op->getName().getStringRef(), operands, op->getAttrs(),
                      result.getType().clone(element));
}

//===----------------------------------------------------------------------===//
// Broadcast and reduce
//===----------------------------------------------------------------------===//

Expr ExpandOp::pullBack(const Partial &p) {
  return p.seed.apply<UnexpandOp>(getX());
}
Expr UnexpandOp::pullBack(const Partial &p) {
  return p.seed.apply<ExpandOp>(getX());
}
Expr ConformOp::pullBack(const Partial &p) { return p.seed; }

Expr CheckSizeOp::pullBack(const Partial &p) { return p.seed; }

Expr SumOp::pullBack(const Partial &p) {
  return restoreAxes(*this, p.seed).apply<ExpandOp>(getX());
}

Expr MeanOp::pullBack(const Partial &p) {
  Size count = p.seed.getBuilder().getIndexAttr(1);
  for (int64_t axis : reducedAxes(*this))
    count = p.seed.combine<arith::MulIOp>(count, p.inputs[0].size(axis));
  Expr wide = p.seed.widen();
  auto known = knownSize(count);
  Expr divisor = known ? wide.constant(static_cast<double>(*known))
                       : wide.construct<FromSizeOp>({}, wide.getElementType(),
                                                    cast<Value>(count));
  Expr share = (wide / divisor).cast(p.seed.getElementType());
  return restoreAxes(*this, share).apply<ExpandOp>(getX());
}

Expr ReduceMaxOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p.seed);
}
Expr ReduceMinOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p.seed);
}

Expr ReduceMaxOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, {builder, getLoc(), tangents[0]});
}

Expr ReduceMinOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, {builder, getLoc(), tangents[0]});
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

Expr ReshapeOp::pullBack(const Partial &p) {
  return p.seed.reshape(p.inputs[0].shape());
}

Expr TransposeOp::pullBack(const Partial &p) {
  return p.seed.transpose(
      invertPermutationVector(wrapAxes(getPermutation(), p.seed.getRank())));
}

Expr SliceOp::pullBack(const Partial &p) {
  int64_t axis = wrapAxis(getAxis(), p.seed.getRank()), written = getStart();
  Size start = p.seed.getBuilder().getIndexAttr(written);
  if (written < 0)
    start = p.seed.combine<arith::AddIOp>(p.inputs[0].size(axis), start);
  return embed({{start, p.seed}}, p.inputs[0], axis);
}

std::optional<AxisRange> SliceOp::getWindow() {
  RankedTensorType type = getX().getType();
  int64_t axis = wrapAxis(getAxis(), type.getRank());
  int64_t start = getStart(), stop = getStop(), size = type.getDimSize(axis);
  if (type.isDynamicDim(axis) && (start < 0 || stop < 0))
    return std::nullopt;
  return AxisRange{axis, wrapAxis(start, size), wrapAxis(stop, size)};
}

Expr DynamicSliceOp::pullBack(const Partial &p) {
  return embed({{getAsOpFoldResult(getStart()), p.seed}}, p.inputs[0],
               wrapAxis(getAxis(), p.seed.getRank()));
}

/// Each element is followed by step - 1 zeros along a new axis, which then
/// merges with its own.
Expr SubsampleOp::pullBack(const Partial &p) {
  Expr seed = p.seed;
  int64_t axis = wrapAxis(getAxis(), seed.getRank());
  Size length = p.inputs[0].size(axis), one = seed.index(1);
  // A step past the end would only add zeros to be cut off.
  Size step = seed.combine<arith::MaxSIOp>(
      seed.combine<arith::MinSIOp>(seed.index(getStep()), length), one);
  Shape shape = seed.shape();
  auto multiply = [&](ArrayRef<Size> sizes) {
    Size product = one;
    for (Size size : sizes)
      product = seed.combine<arith::MulIOp>(product, size);
    return product;
  };
  // At the greatest rank, there is no room for another axis.
  Shape column = seed.getRank() < maxRank
                     ? shape
                     : Shape{multiply(ArrayRef(shape).take_front(axis + 1)),
                             multiply(ArrayRef(shape).drop_front(axis + 1))};
  int64_t added = seed.getRank() < maxRank ? axis + 1 : 1;
  column.insert(column.begin() + added, one);
  Shape gaps = column;
  gaps[added] = seed.combine<arith::SubIOp>(step, one);
  Expr elements = seed.reshape(column);
  Expr spread = seed.concat(
      {elements, seed.construct<ZerosOp>(gaps, seed.getElementType())}, added);
  shape[axis] = multiply({shape[axis], step});
  return spread.reshape(shape).slice(axis, seed.index(0), length);
}

Expr ReverseOp::pullBack(const Partial &p) {
  return p.seed.along<ReverseOp>(getAxes());
}

Expr ConcatOp::pullBack(const Partial &p) {
  Expr seed = p.seed;
  int64_t axis = wrapAxis(getAxis(), seed.getRank());
  // Known sizes need no op each, which counts in a long list of parts.
  int64_t known = 0;
  Size start = seed.getBuilder().getIndexAttr(0);
  for (const Expr &earlier : ArrayRef(p.inputs).take_front(p.operand)) {
    if (earlier.getType().isDynamicDim(axis))
      start = seed.combine<arith::AddIOp>(start, earlier.size(axis));
    else
      known += earlier.getType().getDimSize(axis);
  }
  start =
      seed.combine<arith::AddIOp>(start, seed.getBuilder().getIndexAttr(known));
  return seed.slice(axis, start, p.inputs[p.operand].size(axis));
}

} // namespace pw
