// Each op's result type, and the errors for operands that do not fit.

#include "dialects/pw/Ops.h"
#include "dialects/pw/ShapeChecks.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pw {
namespace {

/// Whether the operand must have the same element type as the others.
bool holdsData(OpOperand &use) {
  bool isCondition = isa<SelectOp>(use.getOwner()) && !use.getOperandNumber();
  auto indexing = dyn_cast<IndexingOpInterface>(use.getOwner());
  bool isIndex =
      indexing && use.getOperandNumber() + indexing.getIndices().size() >=
                      indexing->getNumOperands();
  return isa<TensorType>(use.get().getType()) && !isCondition && !isIndex &&
         !usesOnlyShape(use);
}

/// The result type's shape, with an operand for each `?`.
Shape statedShape(Operation *op, ValueRange sizes, ShapeSolver &solver) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (type.getNumDynamicDims() != sizes.size())
    return solver.fail(
        llvm::formatv("needs an index operand for each ? in {0}, but has {1}",
                      type, sizes.size()));
  Shape shape;
  auto next = sizes.begin();
  for (int64_t size : type.getShape())
    shape.push_back(ShapedType::isDynamic(size) ? solver.sizeOf(*next++)
                                                : solver.constant(size));
  for (Size size : shape)
    solver.atMost(solver.constant(0), size, [&] {
      return Clash{"cannot make shape {0}: a size is negative", {shape}};
    });
  return shape;
}

template <typename Op>
Shape reduced(Op op, ShapeSolver &solver, bool needsElements = false) {
  return reducedShape(solver, op.getX(), op.getAxes(), op.getKeepDims(),
                      needsElements);
}

/// The stated shape, which must start with the seed's.
template <typename Op>
Shape randomShape(Op op, ShapeSolver &solver) {
  Shape seed = solver.shapeOf(op.getSeed());
  Shape shape = statedShape(op, op.getSizes(), solver);
  auto describe = [&] {
    return Clash{"needs a scalar seed, or one for each draw, but has seeds of "
                 "shape {0} for {1}",
                 {seed, shape}};
  };
  if (seed.size() > shape.size())
    return solver.fail(describe());
  for (auto [a, b] : llvm::zip(seed, shape))
    solver.equal(a, b, describe);
  return shape;
}

Shape matrixShape(Shape shape, ShapeSolver &solver) {
  if (shape.size() < 2)
    return solver.fail(Clash{"needs at least two axes, but has {0}", {shape}});
  return shape;
}

Shape windowShape(ShapeSolver &solver, Shape x, int64_t axis, Size start,
                  Size stop, Size length, const Shape &asWritten) {
  auto describe = [&] {
    return Clash{"cannot take {0} to {1} along axis " + std::to_string(axis) +
                     " of {2}: the range is out of bounds",
                 {{asWritten[0]}, {asWritten[1]}, x}};
  };
  if (knownSize(start) > maxElements)
    return solver.fail(describe());
  solver.atMost(solver.constant(0), start, describe);
  solver.atMost(solver.constant(0), length, describe);
  solver.atMost(stop, x[axis], describe);
  // Their sum may have wrapped.
  if (!knownSize(stop))
    solver.atMost(start, x[axis], describe);
  x[axis] = length;
  return x;
}

} // namespace

Type inferCommonElementType(Operation *op) {
  return getElementTypeOrSelf(
      llvm::find_if(op->getOpOperands(), holdsData)->get());
}

RankedTensorType inferResultType(Operation *op, ShapeSolver &solver) {
  auto rule = cast<ShapeRuleOpInterface>(op);
  for (OpOperand &use : op->getOpOperands())
    if (holdsData(use) &&
        getElementTypeOrSelf(use.get()) != inferCommonElementType(op))
      solver.fail(llvm::formatv(
          "mixes elements {0} and {1}; convert one operand with pw.cast",
          inferCommonElementType(op), getElementTypeOrSelf(use.get())));
  Shape shape = rule.inferShape(solver);
  if (solver.getError())
    return {};
  return getTensorType(shape, rule.inferElementType());
}

LogicalResult verifyResultType(Operation *op) {
  // A misspelt attribute would otherwise change the result without a word.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().getValue().contains('.'))
      return op->emitOpError("has no attribute ") << attribute.getName();
  ShapeSolver solver(op->getContext());
  RankedTensorType inferred = inferResultType(op, solver);
  if (const auto &error = solver.getError())
    return op->emitOpError(*error);
  if (inferred.getRank() > maxRank)
    return op->emitOpError() << "has rank " << inferred.getRank()
                             << ", but the limit is " << maxRank;
  auto declared = cast<RankedTensorType>(op->getResult(0).getType());
  if (declared.getElementType() != inferred.getElementType() ||
      failed(verifyCompatibleShape(declared, inferred)))
    return op->emitOpError() << "gives " << inferred
                             << ", but its result is declared as " << declared;
  return success();
}

Shape inferPointwiseShape(Operation *op, ShapeSolver &solver) {
  Shape shape;
  for (Value operand : op->getOperands()) {
    const Shape before = shape, next = solver.shapeOf(operand);
    if (next.size() > shape.size())
      shape.insert(shape.begin(), next.size() - shape.size(),
                   solver.constant(1));
    size_t skipped = shape.size() - next.size();
    for (size_t axis = skipped; axis < shape.size(); ++axis)
      shape[axis] = solver.broadcast(shape[axis], next[axis - skipped], [&] {
        return Clash{onAxis("cannot broadcast {0} with {1}", axis),
                     {before, next}};
      });
  }
  return shape;
}

//===----------------------------------------------------------------------===//
// Broadcast and reduce
//===----------------------------------------------------------------------===//

Shape ExpandOp::inferShape(ShapeSolver &solver) {
  Shape like = solver.shapeOf(getLike());
  stretchTo(solver, solver.shapeOf(getX()), like, "cannot stretch {0} to {1}");
  return like;
}

Shape UnexpandOp::inferShape(ShapeSolver &solver) {
  Shape like = solver.shapeOf(getLike());
  stretchTo(solver, like, solver.shapeOf(getX()), "cannot sum {1} down to {0}");
  return like;
}

Shape ConformOp::inferShape(ShapeSolver &solver) {
  const Shape x = solver.shapeOf(getX()), like = solver.shapeOf(getLike());
  auto describe = [&] {
    return Clash{"expected a tangent or cotangent of shape {1}, but found {0}",
                 {x, like}};
  };
  if (x.size() != like.size())
    return solver.fail(describe());
  Shape shape;
  for (auto [a, b] : llvm::zip(x, like))
    shape.push_back(solver.equal(a, b, describe));
  return shape;
}

std::optional<int64_t> getAlignedAxis(AlignOp op, ShapeSolver &solver) {
  int64_t rank = op.getLike().getType().getRank();
  int64_t last = rank - op.getX().getType().getRank(), axis = last;
  StringRef order = op.getOrder().value_or("NCHW");
  if (IntegerAttr given = op.getAxisAttr())
    axis = wrapAxis(given.getInt(), rank);
  if (auto name = op.getAxisName()) {
    if (op.getAxis())
      solver.fail("takes axis or axis_name, not both");
    if (name->size() != 1 || !order.contains(*name))
      solver.fail("axis_name \"" + *name + "\" is not a letter of order \"" +
                  order + "\"");
    axis = static_cast<int64_t>(order.find(*name));
  }
  if (axis < 0 || axis > last)
    solver.fail(
        Clash{"cannot place {0} at axis " + std::to_string(axis) + " of {1}",
              {solver.shapeOf(op.getX()), solver.shapeOf(op.getLike())}});
  return solver.getError() ? std::nullopt : std::optional(axis);
}

Shape AlignOp::inferShape(ShapeSolver &solver) {
  Shape shape(getLike().getType().getRank(), solver.constant(1));
  if (auto axis = getAlignedAxis(*this, solver))
    llvm::copy(solver.shapeOf(getX()), shape.begin() + *axis);
  return shape;
}

Shape CheckSizeOp::inferShape(ShapeSolver &solver) {
  Shape x = sameShape(solver, getX(), getAxisAttr().getInt());
  if (solver.getError())
    return {};
  int64_t axis = wrapAxis(getAxis(), x.size());
  Size size = solver.sizeOf(getSize());
  x[axis] = solver.equal(x[axis], size, [&] {
    return Clash{"expected size {0} on axis " + std::to_string(axis) +
                     ", but found shape {1}",
                 {{size}, x}};
  });
  return x;
}

Shape SumOp::inferShape(ShapeSolver &s) { return reduced(*this, s); }
Shape MeanOp::inferShape(ShapeSolver &s) { return reduced(*this, s); }
Shape ReduceMaxOp::inferShape(ShapeSolver &s) {
  return reduced(*this, s, true);
}
Shape ReduceMinOp::inferShape(ShapeSolver &s) {
  return reduced(*this, s, true);
}
Shape FiniteMaxOp::inferShape(ShapeSolver &s) { return reduced(*this, s); }

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

Shape ReshapeOp::inferShape(ShapeSolver &solver) {
  Shape x = solver.shapeOf(getX()),
        shape = statedShape(*this, getSizes(), solver);
  solver.equal(solver.product(x), solver.product(shape), [&] {
    return Clash{"cannot reshape {0} to {1}: the numbers of elements differ",
                 {x, shape}};
  });
  return shape;
}

Shape TransposeOp::inferShape(ShapeSolver &solver) {
  Shape x = solver.shapeOf(getX()), shape;
  if (getPermutation().size() != x.size())
    return solver.fail(
        llvm::formatv("permutes {0} axes, but its operand has {1}",
                      getPermutation().size(), x.size()));
  if (checkDistinctAxes(solver, getPermutation(), x.size()))
    for (int64_t axis : wrapAxes(getPermutation(), x.size()))
      shape.push_back(x[axis]);
  return shape;
}

Shape SliceOp::inferShape(ShapeSolver &solver) {
  Shape x = solver.shapeOf(getX());
  if (!checkAxis(solver, getAxis(), x.size()))
    return {};
  int64_t axis = wrapAxis(getAxis(), x.size());
  int64_t start = getStart(), stop = getStop();
  Shape written{solver.constant(start), solver.constant(stop)};
  Size from = start < 0 ? solver.add(x[axis], written[0]) : written[0];
  Size to = stop < 0 ? solver.add(x[axis], written[1]) : written[1];
  Size length = (start < 0) == (stop < 0)
                    ? solver.subtract(written[1], written[0])
                    : solver.subtract(to, from);
  return windowShape(solver, x, axis, from, to, length, written);
}

Shape DynamicSliceOp::inferShape(ShapeSolver &solver) {
  Shape x = solver.shapeOf(getX());
  if (!checkAxis(solver, getAxis(), x.size()))
    return {};
  Size start = solver.sizeOf(getStart()), length = solver.sizeOf(getLength());
  Size stop = solver.add(start, length);
  return windowShape(solver, x, wrapAxis(getAxis(), x.size()), start, stop,
                     length, {start, stop});
}

Shape SubsampleOp::inferShape(ShapeSolver &solver) {
  Shape x = sameShape(solver, getX(), getAxisAttr().getInt());
  int64_t step = getStepAttr().getInt();
  if (step < 1)
    solver.fail("has step " + Twine(step) +
                ", but needs at least 1; pw.reverse goes backwards");
  if (solver.getError())
    return {};
  Size &size = x[wrapAxis(getAxis(), x.size())];
  size = solver.ceilDivide(size, std::min(step, maxElements));
  return x;
}

Shape ReverseOp::inferShape(ShapeSolver &solver) {
  return sameShape(solver, getX(), getAxes());
}

Shape PadOp::inferShape(ShapeSolver &solver) {
  Shape x = solver.shapeOf(getX());
  if (getValue().getType().getRank())
    return solver.fail(
        Clash{"pads with a scalar, but has {0}", {solver.shapeOf(getValue())}});
  for (ArrayRef<int64_t> counts : {getLow(), getHigh()}) {
    if (counts.size() != x.size() ||
        llvm::any_of(counts, [](int64_t count) { return count < 0; }))
      return solver.fail(Clash{
          "needs a low and a high count of at least 0 for each axis of {0}",
          {x}});
    for (auto [size, count] : llvm::zip(x, counts))
      size = solver.add(size, solver.constant(count));
  }
  return x;
}

Shape ConcatOp::inferShape(ShapeSolver &solver) {
  if (getParts().empty())
    return solver.fail("needs at least one operand");
  const Shape first = solver.shapeOf(getParts().front());
  if (!checkAxis(solver, getAxis(), first.size()))
    return {};
  size_t joined = wrapAxis(getAxis(), first.size());
  Shape shape = first;
  for (Value operand : getParts().drop_front()) {
    Shape part = solver.shapeOf(operand);
    if (part.size() != first.size())
      return solver.fail(
          Clash{"cannot join {0} and {1}: the ranks differ", {first, part}});
    for (size_t axis = 0; axis < part.size(); ++axis)
      shape[axis] =
          axis == joined
              ? solver.add(shape[axis], part[axis])
              : solver.equal(shape[axis], part[axis], [&] {
                  return Clash{onAxis("cannot join {0} and {1}", axis),
                               {first, part}};
                });
  }
  return shape;
}

Shape TrilOp::inferShape(ShapeSolver &s) {
  return matrixShape(s.shapeOf(getX()), s);
}
Shape TriuOp::inferShape(ShapeSolver &s) {
  return matrixShape(s.shapeOf(getX()), s);
}

//===----------------------------------------------------------------------===//
// Construct
//===----------------------------------------------------------------------===//

Shape ZerosOp::inferShape(ShapeSolver &s) {
  return statedShape(*this, getSizes(), s);
}
Shape OnesOp::inferShape(ShapeSolver &s) {
  return statedShape(*this, getSizes(), s);
}
Shape RandOp::inferShape(ShapeSolver &s) { return randomShape(*this, s); }
Shape RandnOp::inferShape(ShapeSolver &s) { return randomShape(*this, s); }
Shape RandpermOp::inferShape(ShapeSolver &s) {
  if (getType().getRank() != getSeed().getType().getRank() + 1)
    return s.fail("needs a result with one axis more than its seed");
  return randomShape(*this, s);
}
Shape FromSizeOp::inferShape(ShapeSolver &) { return {}; }

Shape EyeOp::inferShape(ShapeSolver &s) {
  return matrixShape(statedShape(*this, getSizes(), s), s);
}

Shape IotaOp::inferShape(ShapeSolver &s) {
  checkAxis(s, getAxis(), getType().getRank());
  return statedShape(*this, getSizes(), s);
}

} // namespace pw
