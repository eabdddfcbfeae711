// The ops that run along an axis in order, and those that they define.

#include "dialects/pw/Ops.h"
#include "dialects/pw/ShapeChecks.h"

using namespace mlir;

namespace pw {
namespace {

/// An axis, and the way that an op runs along it.
struct Course {
  template <typename Op>
  static Course of(Op op) {
    return {wrapAxis(op.getAxis(), op.getType().getRank()), op.getReverse()};
  }
  Course back() const { return {axis, !isReversed}; }

  template <typename Op, typename... Rest>
  Expr run(Expr first, Rest... rest) const {
    NamedAttrList attributes;
    attributes.append("axis", first.getBuilder().getI64IntegerAttr(axis));
    if (isReversed)
      attributes.append("reverse", first.getBuilder().getUnitAttr());
    return first.build(Op::getOperationName(), {first, rest...}, attributes);
  }

  /// `x`, with `start` before its first step.
  Expr prepend(Expr x, double start) const {
    Shape edge = x.shape();
    edge[axis] = x.index(1);
    Expr fill = x.constant(start).expand(edge);
    return isReversed ? x.concat({x, fill}, axis) : x.concat({fill, x}, axis);
  }

  /// At each step, the element of the step before.
  Expr previous(Expr x, double start) const {
    return prepend(x, start).slice(axis, x.index(isReversed), x.size(axis));
  }

  /// Carries cotangents back through y[t] = factors[t]·y[t - 1] + ….
  Expr carryBack(Expr factors, Expr seed) const {
    return back().run<RecurrenceOp>(back().previous(factors, 0), seed);
  }

  int64_t axis;
  bool isReversed;
};

template <typename Op>
Shape runningShape(Op op, ShapeSolver &solver) {
  return sameShape(solver, op->getOperand(0),
                   static_cast<int64_t>(op.getAxis()));
}

/// Where the running extremum is the element itself.
Expr findRecords(Operation *op, Expr at) {
  Expr x = at.with(op->getOperand(0));
  return x.apply<EqOp>(op->getResult(0)) | x.apply<IsNanOp>();
}

template <typename Op>
Expr pullBackExtremum(Op op, Expr seed) {
  Expr wide = seed.widen(), isRecord = findRecords(op, wide);
  Expr keeps = invert(isRecord).cast(wide.getElementType());
  return where(isRecord, Course::of(op).carryBack(keeps, wide))
      .cast(seed.getElementType());
}

template <typename Op>
Expr pushForwardExtremum(Op op, Expr tangent) {
  Expr isRecord = findRecords(op, tangent);
  return Course::of(op).template run<RecurrenceOp>(
      invert(isRecord).cast(tangent.getElementType()),
      where(isRecord, tangent));
}

template <typename Op>
Shape foundShape(Op op, ShapeSolver &solver) {
  return reducedShape(solver, op.getX(), static_cast<int64_t>(op.getAxis()),
                      op.getKeepDims(), true);
}

template <typename Extremum, typename Op>
Expr findFirst(Op op, OpBuilder &builder) {
  Expr x(builder, op.getLoc(), op.getX());
  auto axis = static_cast<int64_t>(op.getAxis());
  Expr hit = x.apply<EqOp>(x.along<Extremum>(axis, true)) | x.apply<IsNanOp>();
  Expr positions = x.construct<IotaOp>(x.shape(), builder.getI64Type(), {},
                                       {{"axis", op.getAxisAttr()}});
  return hit.apply<SelectOp>(positions, positions.constant(maxElements))
      .along<ReduceMinOp>(axis, op.getKeepDims());
}

} // namespace

Shape CumSumOp::inferShape(ShapeSolver &s) { return runningShape(*this, s); }
Shape CumProdOp::inferShape(ShapeSolver &s) { return runningShape(*this, s); }
Shape CumMaxOp::inferShape(ShapeSolver &s) { return runningShape(*this, s); }
Shape CumMinOp::inferShape(ShapeSolver &s) { return runningShape(*this, s); }

Expr CumSumOp::pullBack(const Partial &p) {
  return Course::of(*this).back().run<CumSumOp>(p.seed);
}

Expr CumMaxOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p.seed);
}
Expr CumMinOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p.seed);
}

Expr CumMaxOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, {builder, getLoc(), tangents[0]});
}

Expr CumMinOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, {builder, getLoc(), tangents[0]});
}

//===----------------------------------------------------------------------===//
// cumprod
//===----------------------------------------------------------------------===//

Expr CumProdOp::pullBack(const Partial &p) {
  Course course = Course::of(*this);
  Expr x = p.inputs[0].widen(), carried = course.carryBack(x, p.seed.widen());
  return (carried * course.previous(course.run<CumProdOp>(x), 1))
      .cast(p.seed.getElementType());
}

Expr CumProdOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  Course course = Course::of(*this);
  Expr x = Expr(builder, getLoc(), getX()).widen(),
       before = course.previous(course.run<CumProdOp>(x), 1);
  return course.run<RecurrenceOp>(x, before * x.with(tangents[0]).widen())
      .cast(getType().getElementType());
}

Expr CumProdOp::reachBack(const Partial &p) {
  return Course::of(*this).back().run<CumSumOp>(p.seed);
}

Expr CumProdOp::reachForward(OpBuilder &builder, ValueRange weights) {
  return Course::of(*this).run<CumSumOp>(Expr(builder, getLoc(), weights[0]));
}

//===----------------------------------------------------------------------===//
// recurrence
//===----------------------------------------------------------------------===//

Shape RecurrenceOp::inferShape(ShapeSolver &solver) {
  const Shape a = runningShape(*this, solver), b = solver.shapeOf(getB());
  auto describe = [&] {
    return Clash{"needs operands of one shape, but has {0} and {1}", {a, b}};
  };
  if (a.size() != b.size())
    return solver.fail(describe());
  Shape shape;
  for (auto [x, y] : llvm::zip(a, b))
    shape.push_back(solver.equal(x, y, describe));
  return shape;
}

Expr RecurrenceOp::pullBack(const Partial &p) {
  Course course = Course::of(*this);
  Expr carried = course.carryBack(p.inputs[0].widen(), p.seed.widen());
  if (p.operand == 0)
    carried = carried * course.previous(p.result.widen(), 0);
  return carried.cast(p.seed.getElementType());
}

Expr RecurrenceOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  Course course = Course::of(*this);
  auto wide = [&](Value x) { return Expr(builder, getLoc(), x).widen(); };
  Expr terms = tangents[1] ? wide(tangents[1]) : Expr();
  if (tangents[0]) {
    Expr byFactor = course.previous(wide(*this), 0);
    byFactor = byFactor * wide(tangents[0]);
    terms = terms ? terms + byFactor : byFactor;
  }
  return course.run<RecurrenceOp>(wide(getA()), terms)
      .cast(getType().getElementType());
}

Expr RecurrenceOp::reachBack(const Partial &p) {
  return Course::of(*this).back().run<CumSumOp>(p.seed);
}

Expr RecurrenceOp::reachForward(OpBuilder &builder, ValueRange weights) {
  Expr sum(builder, getLoc(), weights[0] ? weights[0] : weights[1]);
  if (weights[0] && weights[1])
    sum = sum + sum.with(weights[1]);
  return Course::of(*this).run<CumSumOp>(sum);
}

//===----------------------------------------------------------------------===//
// prod, argmax and argmin
//===----------------------------------------------------------------------===//

Shape ProdOp::inferShape(ShapeSolver &solver) {
  return reducedShape(solver, getX(), getAxes(), getKeepDims());
}

/// A reduction would regroup the factors, and 1e20·1e-20·1e20·1e-20… would
/// then give ∞·0. Several axes become one, so that all is in row-major order.
Expr ProdOp::decompose(OpBuilder &builder) {
  Expr x = Expr(builder, getLoc(), getX()).widen();
  SmallVector<int64_t> axes = wrapAxes(getAxes(), x.getRank()), order;
  llvm::sort(axes);
  Shape kept, withUnits = x.shape();
  Size length = x.index(1);
  for (int64_t axis = 0; axis < x.getRank(); ++axis) {
    if (llvm::is_contained(axes, axis)) {
      length = x.combine<arith::MulIOp>(
          length, std::exchange(withUnits[axis], x.index(1)));
    } else {
      order.push_back(axis);
      kept.push_back(withUnits[axis]);
    }
  }
  if (!axes.empty()) {
    Course course{axes.front(), false};
    if (axes.size() > 1) {
      order.append(axes);
      Shape rows = kept;
      rows.push_back(length);
      x = x.transpose(order).reshape(rows);
      course.axis = std::ssize(kept);
    }
    // The 1 in front is the product of no factors.
    x = course.prepend(course.run<CumProdOp>(x), 1)
            .slice(course.axis, length, x.index(1))
            .reshape(getKeepDims() ? withUnits : kept);
  }
  return x.cast(getType().getElementType());
}

Shape ArgMaxOp::inferShape(ShapeSolver &s) { return foundShape(*this, s); }
Shape ArgMinOp::inferShape(ShapeSolver &s) { return foundShape(*this, s); }

Expr ArgMaxOp::decompose(OpBuilder &b) {
  return findFirst<ReduceMaxOp>(*this, b);
}
Expr ArgMinOp::decompose(OpBuilder &b) {
  return findFirst<ReduceMinOp>(*this, b);
}

} // namespace pw
