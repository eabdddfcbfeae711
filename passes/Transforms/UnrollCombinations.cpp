// What reductions, running values and products do to pieces. Halves are
// combined in f32, and the order of a sum is that of its terms.

#include "passes/Transforms/Folding.h"
#include "passes/Transforms/Pieces.h"

#include "dialects/pw/Subscripts.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::unroll {
namespace {

using Rule = std::optional<Unrolling>;

/// With a matrix that the batch shares, a larger product is worth a call of the
/// matrix kernel.
constexpr int64_t maxAwkwardProducts = 64;
/// A kernel unrolls this many short axes itself. With more, as in a batch of
/// Jacobians, a short one would fill the lanes.
constexpr int64_t maxUnrolledAxes = 2;
/// The matrix kernel is quicker on a batch of matrices larger than 6×6.
constexpr int64_t maxAwkwardBatchedProducts = 216, minMatrixTerms = 4;

/// Combines the pieces along the inner axes that `isReduced` marks, in the
/// compute type. `finish` then reduces the outer axes.
Rule unrollReduction(Operation *op, ArrayRef<bool> isReduced,
                     Expr (*combine)(Expr, Expr),
                     const std::function<Expr(Pieces &, Expr)> &finish) {
  Value x = op->getOperand(0), result = op->getResult(0);
  Index kept(getInnerShape(x)), window = kept;
  for (auto [size, length, flag] : llvm::zip(kept, window, isReduced))
    (flag ? size : length) = 1;
  if (ShapedType::getNumElements(kept) != countPieces(result))
    return std::nullopt;
  auto build = [=](Pieces &pieces, const Index &index) {
    SmallVector<int64_t> corner =
        delinearize(linearize(index, computeStrides(getInnerShape(result))),
                    computeStrides(kept));
    Expr total;
    for (Index place : listIndices(window)) {
      for (auto [i, start] : llvm::zip(place, corner))
        i += start;
      Expr term = pieces.get(x, place).widen();
      total = total ? combine(total, term) : term;
    }
    // A sum starts from 0, so it is never -0.
    if (combine == add && total.getElementType().isFloat())
      total = add(total, total.constant(0));
    total = finish(pieces, total);
    if (total.getRank() > getOuterRank(result))
      total = total.reshape(pieces.getSizes(result));
    return total.cast(getElementTypeOrSelf(result));
  };
  return Unrolling{build, ShapedType::getNumElements(window),
                   getInnerRank(x) > maxUnrolledAxes};
}

template <typename Op>
Rule unrollReduction(Op op, Expr (*combine)(Expr, Expr)) {
  Value x = op.getX();
  SmallVector<bool> isReduced(getInnerRank(x));
  SmallVector<int64_t> outer;
  int64_t count = 1;
  for (int64_t axis : wrapAxes(op.getAxes(), op.getX().getType().getRank())) {
    if (int64_t inner = toInner(axis, x); inner < 0) {
      outer.push_back(axis);
    } else {
      isReduced[inner] = true;
      count *= getInnerShape(x)[inner];
    }
  }
  bool keepDims = op.getKeepDims();
  // The result's type may have a `?` for an inner axis.
  if (getOuterRank(op) > getOuterRank(x) - (keepDims ? 0 : std::ssize(outer)))
    return std::nullopt;
  return unrollReduction(
      op, isReduced, combine, [=](Pieces &pieces, Expr total) {
        if (!outer.empty() || std::is_same_v<Op, FiniteMaxOp>)
          total = pieces.fill(total, x).template along<Op>(outer, keepDims);
        return std::is_same_v<Op, MeanOp> ? total / static_cast<double>(count)
                                          : total;
      });
}

Rule unrollUnexpand(UnexpandOp op) {
  Value x = op.getX(), result = op;
  ArrayRef<int64_t> like = op.getType().getShape();
  SmallVector<bool> isReduced(getInnerRank(x), true);
  for (auto [flag, size] :
       llvm::zip(llvm::reverse(isReduced), llvm::reverse(like))) {
    if (ShapedType::isDynamic(size))
      return std::nullopt;
    flag = size == 1;
  }
  like = like.drop_back(std::min(like.size(), isReduced.size()));
  return unrollReduction(op, isReduced, add, [=](Pieces &pieces, Expr total) {
    if (like == getOuterShape(x) && ShapedType::isStaticShape(like))
      return total;
    Shape shape = pieces.at(result).shape();
    shape.truncate(like.size());
    return pieces.fill(total, x).apply<UnexpandOp>(
        total.construct<ZerosOp>(shape, total.getElementType()));
  });
}

/// `step` gives the value at a place from the one before, which is null at
/// first. CSE merges the steps that the pieces share.
template <typename Op>
Rule unrollSteps(
    Op op, const std::function<Expr(Pieces &, const Index &, Expr)> &step) {
  Value result = op;
  int64_t axis = toInner(op.getAxis(), result),
          direction = op.getReverse() ? -1 : 1;
  if (axis < 0 ||
      llvm::any_of(
          op->getOperands(),
          [&](Value x) { return getInnerRank(x) != getInnerRank(result); }))
    return std::nullopt;
  auto build = [=](Pieces &pieces, const Index &index) {
    Index place = index;
    place[axis] = direction > 0 ? 0 : getInnerShape(result)[axis] - 1;
    Expr value = step(pieces, place, {});
    while (place != index) {
      place[axis] += direction;
      value = step(pieces, place, value);
    }
    return value.cast(getElementTypeOrSelf(result));
  };
  return Unrolling{build, 1, true};
}

template <typename Op>
Rule unrollRunning(Op op, Expr (*combine)(Expr, Expr)) {
  Value x = op.getX();
  return unrollSteps(op, [=](Pieces &pieces, const Index &place, Expr before) {
    Expr next = pieces.get(x, place).widen();
    return before ? combine(before, next) : next;
  });
}

Rule unrollRecurrence(RecurrenceOp op) {
  Value factors = op.getA(), terms = op.getB();
  return unrollSteps(op, [=](Pieces &pieces, const Index &place, Expr before) {
    Expr b = pieces.get(terms, place).widen();
    if (!before)
      return b;
    Expr a = pieces.get(factors, place).widen();
    return choose(isEqual(a, 0), b, b.apply<AxpyOp>(before, a));
  });
}

Rule unrollContract(ContractOp op) {
  Value a = op.getA(), b = op.getB(), result = op;
  Subscripts all = Subscripts::split(op.getSubscripts());
  Subscripts outer{all.a.substr(0, getOuterRank(a)),
                   all.b.substr(0, getOuterRank(b)),
                   all.result.substr(0, getOuterRank(result))};
  Subscripts inner{all.a.substr(outer.a.size()), all.b.substr(outer.b.size()),
                   all.result.substr(outer.result.size())};
  // If any outer axis is summed, both operands have the same ones.
  bool sumsOuter = !outer.getSummed().empty();
  if (!Subscripts::common(outer.a + outer.b + outer.result,
                          inner.a + inner.b + inner.result)
           .empty() ||
      (sumsOuter &&
       (outer.a != outer.b ||
        outer.result != Subscripts::common(outer.a, outer.result))))
    return std::nullopt;
  std::string summed = inner.getSummed(), loops = inner.result + summed;
  Index window;
  for (int64_t axis : Subscripts::locate(summed, inner.a))
    window.push_back(getInnerShape(a)[axis]);

  auto build = [=](Pieces &pieces, const Index &index) {
    Expr total;
    for (Index place : listIndices(window)) {
      place.insert(place.begin(), index.begin(), index.end());
      auto getFactor = [&](Value x, StringRef ownOuter, StringRef ownInner) {
        Expr piece = pieces
                         .get(x, llvm::map_to_vector(
                                     Subscripts::locate(ownInner, loops),
                                     [&](int64_t loop) { return place[loop]; }))
                         .widen();
        if (sumsOuter || !piece.getRank() || ownOuter == outer.result)
          return piece;
        return arrange(pieces.fill(piece, x), ownOuter, outer.result);
      };
      Expr left = getFactor(a, outer.a, inner.a),
           right = getFactor(b, outer.b, inner.b);
      total = total ? total.apply<AxpyOp>(left, right) : left * right;
    }
    if (sumsOuter)
      total = pieces.fill(total, a).sum(
          Subscripts::locate(outer.getSummed(), outer.a), false);
    return total.cast(getElementTypeOrSelf(result));
  };
  int64_t terms = ShapedType::getNumElements(window);
  int64_t products = terms * countPieces(result);
  bool fillsLanes = !inner.getRows().empty() && !inner.getColumns().empty() &&
                    terms >= minMatrixTerms &&
                    products > maxAwkwardBatchedProducts;
  return Unrolling{build, terms,
                   (!sumsOuter && !outer.getBatch().empty() && !fillsLanes) ||
                       products <= maxAwkwardProducts};
}

template <typename Op>
Expr pick(Expr a, Expr b) {
  return a.apply<Op>(b);
}

} // namespace

std::optional<Unrolling> unrollCombination(Operation *op) {
  return TypeSwitch<Operation *, Rule>(op)
      .Case<SumOp, MeanOp>([](auto sum) { return unrollReduction(sum, add); })
      .Case<ReduceMaxOp, FiniteMaxOp>(
          [](auto max) { return unrollReduction(max, pick<MaxOp>); })
      .Case([](ReduceMinOp min) { return unrollReduction(min, pick<MinOp>); })
      .Case([](CumSumOp sum) { return unrollRunning(sum, add); })
      .Case(
          [](CumProdOp product) { return unrollRunning(product, pick<MulOp>); })
      .Case([](CumMaxOp max) { return unrollRunning(max, pick<MaxOp>); })
      .Case([](CumMinOp min) { return unrollRunning(min, pick<MinOp>); })
      .Case<RecurrenceOp>(unrollRecurrence)
      .Case<UnexpandOp>(unrollUnexpand)
      .Case<ContractOp>(unrollContract)
      .Default(std::nullopt);
}

} // namespace pw::unroll
