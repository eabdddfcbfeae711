#include "passes/GPU/ThreadPoints.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::gpu {

static bool fillsEvenly(Size count, Size each) {
  std::optional<int64_t> known = getConstantIntValue(count),
                         step = getConstantIntValue(each);
  return known > 0 && step && *known % *step == 0;
}

ThreadPoints::ThreadPoints(const Grid &grid, ThreadPlace place,
                           ImplicitLocOpBuilder &builder)
    : grid(grid), builder(builder), place(place),
      ragged(grid.inner.lanes > 1 &&
             Sizes::factorize(grid.shape.back()).constant % grid.inner.lanes),
      point(grid.shape.size(), builder.getIndexAttr(0)) {}

void ThreadPoints::decode(Axes axes, Size number, Shape &into, int64_t lanes) {
  Sizes at = sizes();
  SmallVector<int64_t> list = toList(axes);
  for (int64_t axis : llvm::reverse(list)) {
    Size grain = at.constant(std::exchange(lanes, 1)), position = number;
    if (axis != list.front()) {
      Size count =
          at.max(at.ceilDivide(grid.shape[axis], grain), at.constant(1));
      position = at.modulo(number, count);
      number = at.divide(number, count);
    }
    into[axis] = at.multiply(position, grain);
  }
}

void ThreadPoints::moveAlong(Axes axes, Size number) {
  decode(axes, number, point, 1);
}

void ThreadPoints::moveAlongOuter(Size number) {
  moveAlong(grid.outer.axes, number);
  outerExists =
      fillsEvenly(grid.outerPoints, grid.outer.threads)
          ? nullptr
          : sizes().compare(CmpIPredicate::slt, number, grid.outerPoints);
}

void ThreadPoints::moveAlongOuter(Size number, Size end) {
  moveAlong(grid.outer.axes, number);
  outerExists = sizes().compare(CmpIPredicate::slt, number, end);
}

Size ThreadPoints::getInnerSpan() const {
  Sizes at = sizes();
  return at.multiply(grid.inner.threads, at.constant(grid.inner.vectors));
}

bool ThreadPoints::isInnerEven() const {
  return getConstantIntValue(grid.inner.threads) &&
         fillsEvenly(grid.innerVectors, getInnerSpan());
}

Shape ThreadPoints::getContiguousStrides() const {
  return sizes().strides(grid.shape);
}

void ThreadPoints::moveAlongInner(Size first, bool firstExists) {
  Sizes at = sizes();
  Size skew = at.constant(0);
  if (grid.isSkewed && ragged) {
    for (auto [position, stride] : llvm::zip(point, getContiguousStrides()))
      skew = at.add(skew, at.multiply(position, stride));
    skew = at.modulo(skew, at.constant(grid.inner.lanes));
  }
  // The vectors that every thread has, if this is the only place for them.
  int64_t certain = isInnerEven() ? grid.inner.vectors : firstExists;
  if (auto threads = getConstantIntValue(grid.inner.threads);
      threads && isOneInteger(grid.inner.blocks) && !grid.loopsInner())
    certain = getConstantIntValue(grid.innerVectors).value_or(0) / *threads;

  ownVectors.assign(grid.inner.vectors, {{}, point, {}});
  for (int64_t vector : llvm::seq(grid.inner.vectors)) {
    OwnVector &own = ownVectors[vector];
    own.number =
        at.add(first, at.multiply(grid.inner.threads, at.constant(vector)));
    decode(grid.inner.axes, own.number, own.point, grid.inner.lanes);
    if (!isZeroInteger(skew))
      own.point.back() = at.subtract(own.point.back(), skew);
    if (vector >= certain)
      own.exists =
          at.compare(CmpIPredicate::slt, own.number, grid.innerVectors);
  }
}

Value ThreadPoints::hasVector(Axes axes, int64_t vector) {
  // Without outer axes, the threads that only fill up the block have no point.
  bool needsOuter = (axes & grid.outer.axes) || !grid.outer.axes;
  return both(builder, needsOuter ? outerExists : nullptr,
              axes & grid.inner.axes ? ownVectors[vector].exists : nullptr);
}

/// A position before the start counts as a large one.
Value ThreadPoints::isInside(int64_t copy) {
  Sizes at = sizes();
  return at.compare(CmpIPredicate::ult,
                    at.add(ownVectors[copy / grid.inner.lanes].point.back(),
                           at.constant(copy % grid.inner.lanes)),
                    grid.shape.back());
}

Value ThreadPoints::hasLane(int64_t copy) {
  return ragged && (grid.isSkewed || copy % grid.inner.lanes) ? isInside(copy)
                                                              : nullptr;
}

Value ThreadPoints::isWhole(int64_t vector) {
  int64_t first = vector * grid.inner.lanes;
  Value hasFirst = hasLane(first);
  return both(builder, hasFirst, hasLane(first + grid.inner.lanes - 1));
}

Value ThreadPoints::exists(Axes axes, int64_t copy) {
  Value vector = hasVector(axes, copy / grid.inner.lanes);
  return axes & grid.inner.axes ? both(builder, vector, hasLane(copy)) : vector;
}

Value ThreadPoints::locate(const Linear &position, int64_t copy) {
  Sizes at = sizes();
  Size index = position.offset;
  for (int64_t axis : toList(getAxes(position)))
    index = at.add(
        index, at.multiply(hasAxis(grid.inner.axes, axis)
                               ? ownVectors[copy / grid.inner.lanes].point[axis]
                               : point[axis],
                           position.strides[axis]));
  if (int64_t lane = copy % grid.inner.lanes)
    index =
        at.add(index, at.multiply(at.constant(lane), position.strides.back()));
  return at.value(index);
}

} // namespace pw::gpu
