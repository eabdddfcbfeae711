// The derivatives of the ops that move or combine elements.

#include "dialects/pw/Ops.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace pw {
namespace {

Value indexValue(Expr at, Size size) {
  return getValueOrCreateConstantIndexOp(at.getBuilder(), at.getLoc(), size);
}

template <typename Op>
Size combine(Expr at, Size a, Size b) {
  return getAsOpFoldResult(at.getBuilder().createOrFold<Op>(
      at.getLoc(), indexValue(at, a), indexValue(at, b)));
}

NamedAttribute integerAttr(Expr at, StringRef name, int64_t value) {
  return {name, at.getBuilder().getI64IntegerAttr(value)};
}

template <typename Op>
SmallVector<int64_t> reducedAxes(Op op) {
  return wrapAxes(op.getAxes(), op.getX().getType().getRank());
}

/// A value shaped like a reduction's result, with the reduced axes back as 1s.
template <typename Op>
Expr restoreAxes(Op op, Expr reduced) {
  if (op.getKeepDims() || reduced.getRank() == 0)
    return reduced;
  Shape shape = reduced.shape();
  SmallVector<int64_t> axes = reducedAxes(op);
  llvm::sort(axes);
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, reduced.getBuilder().getIndexAttr(1));
  return reduced.reshape(shape);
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

/// The product rule.
template <typename Op>
Expr pushForwardProduct(Op op, OpBuilder &builder, ValueRange tangents) {
  Expr a(builder, op.getLoc(), op.getA());
  Expr left = tangents[0] ? a.with(tangents[0]).apply<Op>(op.getB()) : Expr();
  Expr right = tangents[1] ? a.apply<Op>(tangents[1]) : Expr();
  if (left && right)
    return left + right;
  return left ? left : right;
}

template <typename Op>
Expr pullBackMatrices(const Partial &p, ArrayRef<int64_t> swap) {
  Expr other = p.inputs[1 - p.operand].transpose(swap);
  return p.operand == 0 ? p.seed.apply<Op>(other) : other.apply<Op>(p.seed);
}

} // namespace

Expr embed(ArrayRef<Window> windows, Expr whole, int64_t axis) {
  Expr at = windows.front().value;
  SmallVector<Value> parts;
  Size reached = at.getBuilder().getIndexAttr(0);
  auto fillUpTo = [&](Size end) {
    Size gap = combine<arith::SubIOp>(at, end, reached);
    if (knownSize(gap) == 0)
      return;
    Shape shape = at.shape();
    shape[axis] = gap;
    parts.push_back(at.construct<ZerosOp>(shape, at.getElementType()));
  };
  for (auto [start, value] : windows) {
    fillUpTo(start);
    parts.push_back(value);
    reached = combine<arith::AddIOp>(at, start, value.size(axis));
  }
  fillUpTo(whole.size(axis));
  return at.build(ConcatOp::getOperationName(), parts,
                  integerAttr(at, "axis", axis));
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

Expr SumOp::pullBack(const Partial &p) {
  return restoreAxes(*this, p.seed).apply<ExpandOp>(getX());
}

Expr MeanOp::pullBack(const Partial &p) {
  Size count = p.seed.getBuilder().getIndexAttr(1);
  for (int64_t axis : reducedAxes(*this))
    count = combine<arith::MulIOp>(p.seed, count, p.inputs[0].size(axis));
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
    start = combine<arith::AddIOp>(p.seed, p.inputs[0].size(axis), start);
  return embed({{start, p.seed}}, p.inputs[0], axis);
}

Expr DynamicSliceOp::pullBack(const Partial &p) {
  return embed({{getAsOpFoldResult(getStart()), p.seed}}, p.inputs[0],
               wrapAxis(getAxis(), p.seed.getRank()));
}

Expr ConcatOp::pullBack(const Partial &p) {
  Expr seed = p.seed;
  int64_t axis = wrapAxis(getAxis(), seed.getRank());
  // Known sizes need no op each, which counts in a long list of parts.
  int64_t known = 0;
  Size start = seed.getBuilder().getIndexAttr(0);
  for (const Expr &earlier : ArrayRef(p.inputs).take_front(p.operand)) {
    if (earlier.getType().isDynamicDim(axis))
      start = combine<arith::AddIOp>(seed, start, earlier.size(axis));
    else
      known += earlier.getType().getDimSize(axis);
  }
  start = combine<arith::AddIOp>(seed, start,
                                 seed.getBuilder().getIndexAttr(known));
  Size length = p.inputs[p.operand].size(axis);
  auto from = knownSize(start), count = knownSize(length);
  if (from && count)
    return seed.build(SliceOp::getOperationName(), {seed},
                      {integerAttr(seed, "axis", axis),
                       integerAttr(seed, "start", *from),
                       integerAttr(seed, "stop", *from + *count)});
  return seed.build(DynamicSliceOp::getOperationName(),
                    {seed, indexValue(seed, start), indexValue(seed, length)},
                    integerAttr(seed, "axis", axis));
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Expr MmOp::pullBack(const Partial &p) {
  return pullBackMatrices<MmOp>(p, {1, 0});
}
Expr BmmOp::pullBack(const Partial &p) {
  return pullBackMatrices<BmmOp>(p, {0, 2, 1});
}

Expr MvOp::pullBack(const Partial &p) {
  if (p.operand == 0)
    return p.seed.apply<GerOp>(getB());
  return p.inputs[0].transpose({1, 0}).apply<MvOp>(p.seed);
}

Expr MmOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardProduct(*this, builder, tangents);
}

Expr BmmOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardProduct(*this, builder, tangents);
}

Expr MvOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardProduct(*this, builder, tangents);
}

} // namespace pw
