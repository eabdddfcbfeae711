// Adds many terms that overlap, without storing each of them.
//
// The gradient of a filter is the sum over its taps of g·w[t], each moved t
// places. A pointwise op commutes with that move. So g is padded once, every
// term is computed from a slice of it that is as long as the whole sum, and a
// select clears what lies outside the term's own range.

#include "passes/Autodiff/SliceTerms.h"

using namespace mlir;

namespace pw {
namespace {

/// A term that has more ops of its own than this is costly enough to be stored.
constexpr size_t maxMovedOps = 32;

class Mover {
public:
  Mover(ArrayRef<Expr> values, ArrayRef<AxisRange> ranges, AxisRange span)
      : span(span), axesAfter(values.front().getRank() - span.axis - 1) {
    for (auto [value, range] : llvm::zip(values, ranges)) {
      margin = std::max(margin, span.getLength() - range.getLength());
      countTerms(value);
    }
  }

  /// `x`, which lies at `range`, over the span. Elsewhere it may be anything.
  Expr move(Expr x, AxisRange range) {
    if (getLength(x) == 1)
      return x;
    auto key = std::pair(Value(x), range.start);
    if (Value known = moved.lookup(key))
      return x.with(known);
    Operation *op = Value(x).getDefiningOp();
    Expr result;
    if (terms.lookup(x) == 1 && commutes(op)) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) {
        return Value(move(x.with(v), range));
      });
      result =
          Expr(x.getBuilder(), op->getLoc(), x)
              .build(op->getName().getStringRef(), operands, op->getAttrs());
    } else {
      result = widen(x, range);
    }
    moved[key] = result;
    return result;
  }

  /// Whether each place of the span is in `range`.
  Expr isInside(Expr at, AxisRange range) {
    Shape shape(axesAfter + 1, at.index(1));
    shape.front() = at.index(span.getLength());
    OpBuilder &builder = at.getBuilder();
    Expr place = at.construct<IotaOp>(
        shape, builder.getIntegerType(llvm::isInt<32>(span.stop) ? 32 : 64), {},
        {{"axis", builder.getI64IntegerAttr(0)}});
    Expr hasStarted = place >= static_cast<double>(range.start - span.start);
    return hasStarted & (place < static_cast<double>(range.stop - span.start));
  }

private:
  /// The size along the axis, which a tensor of lower rank may lack.
  int64_t getLength(Value x) const {
    ArrayRef<int64_t> shape = cast<ShapedType>(x.getType()).getShape();
    return std::ssize(shape) > axesAfter ? shape.drop_back(axesAfter).back()
                                         : 1;
  }

  bool commutes(Operation *op) const {
    return op && op->hasTrait<Broadcasts>() &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return ShapedType::isStatic(getLength(operand));
           });
  }

  /// Counts the terms that need each value near the end of `term`.
  void countTerms(Value term) {
    llvm::SmallSetVector<Value, 8> cone;
    cone.insert(term);
    for (size_t next = 0; next < std::min(cone.size(), maxMovedOps); ++next) {
      ++terms[cone[next]];
      if (Operation *op = cone[next].getDefiningOp(); commutes(op))
        cone.insert_range(op->getOperands());
    }
  }

  /// The same as `move`, from memory: a slice of what `x` is a slice of, or
  /// else of a padded copy.
  Expr widen(Expr x, AxisRange range) {
    int64_t axis = x.getRank() - axesAfter - 1;
    int64_t before = range.start - span.start;
    Size length = x.index(span.getLength());
    if (auto slice = Value(x).getDefiningOp<WindowOpInterface>()) {
      Expr source = x.with(slice->getOperand(0));
      std::optional<AxisRange> window = slice.getWindow();
      if (window && window->axis == axis && window->start >= before &&
          window->start - before + span.getLength() <= getLength(source))
        return source.slice(axis, x.index(window->start - before), length);
    }
    Value &padded = copies[x];
    if (!padded) {
      Shape shape = x.shape();
      shape[axis] = x.index(margin);
      Expr zeros = x.construct<ZerosOp>(shape, x.getElementType());
      padded = x.concat({zeros, x, zeros}, axis);
    }
    return x.with(padded).slice(axis, x.index(margin - before), length);
  }

  AxisRange span;
  int64_t axesAfter, margin = 0;
  DenseMap<Value, int64_t> terms;
  DenseMap<Value, Value> copies;
  DenseMap<std::pair<Value, int64_t>, Value> moved;
};

} // namespace

Expr addOverlapping(ArrayRef<Expr> values, ArrayRef<AxisRange> ranges,
                    AxisRange span) {
  // A term's type may hide its length.
  SmallVector<Expr> terms;
  for (auto [value, range] : llvm::zip(values, ranges)) {
    SmallVector<int64_t> shape(value.getType().getShape());
    shape[span.axis] = range.getLength();
    terms.push_back(value.retype(value.getType().clone(shape)));
  }
  Mover mover(terms, ranges, span);
  Expr sum;
  for (auto [value, range] : llvm::zip(terms, ranges)) {
    Expr inside = mover.isInside(value, range);
    Expr term = where(inside, mover.move(value, range));
    sum = sum ? sum + term : term;
  }
  return sum;
}

} // namespace pw
