// What each kind of op does to pieces. Like the folders, these rules change no
// bit of a pointwise result; only the order of a sum is their own.

#include "passes/Transforms/Pieces.h"

#include "dialects/pw/Subscripts.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::unroll {
namespace {

using Rule = std::optional<Unrolling>;

/// Half of the narrowest vector that counts. A slice or a part of a concat that
/// is wider runs well enough along its own axis.
constexpr int64_t maxAwkwardWidth = 4;
/// With a matrix that the batch shares, a larger product is worth a call of the
/// matrix kernel.
constexpr int64_t maxAwkwardProducts = 64;

int64_t getOuterRank(Value x) { return std::ssize(getOuterShape(x)); }
int64_t getInnerRank(Value x) { return std::ssize(getInnerShape(x)); }

//===----------------------------------------------------------------------===//
// Pointwise
//===----------------------------------------------------------------------===//

std::optional<bool> matchBool(Value x) {
  APInt bit;
  if (getElementTypeOrSelf(x).isInteger(1) &&
      matchPattern(x, m_ConstantInt(&bit)))
    return bit.isOne();
  return std::nullopt;
}

std::optional<bool> areEqual(Value a, Value b) {
  if (auto x = matchFloatSplat(a), y = matchFloatSplat(b); x && y)
    return x->compare(*y) == APFloat::cmpEqual;
  APInt x, y;
  if (matchPattern(a, m_ConstantInt(&x)) && matchPattern(b, m_ConstantInt(&y)))
    return x == y;
  return std::nullopt;
}

/// Adding 0 only turns -0 into 0, so it can wait for the last term of a sum,
/// however many zeros there were.
Expr add(Expr a, Expr b) {
  bool addsZero = false;
  auto strip = [&](Expr x) {
    auto sum = Value(x).getDefiningOp<AddOp>();
    if (!matchPattern(sum ? sum.getB() : Value(x), m_PosZeroFloat()))
      return x;
    addsZero = true;
    return sum ? x.with(sum.getA()) : x.constant(-0.0);
  };
  a = strip(a);
  Expr sum = a + strip(b);
  return addsZero ? sum + 0.0 : sum;
}

/// The masks of a Jacobian's seeds are constants, piece by piece. Folding the
/// logic on them is what drops the work on its zeros. Null if nothing folds.
Expr foldLogic(Operation *op, Expr result, ArrayRef<Expr> x) {
  std::optional<bool> first = matchBool(x[0]);
  if (isa<AndOp, OrOp>(op)) {
    for (unsigned side : {0, 1})
      if (std::optional<bool> bit = matchBool(x[side]))
        return *bit == isa<OrOp>(op) ? x[side] : x[1 - side];
  } else if (isa<EqOp, NeOp>(op)) {
    if (std::optional<bool> equal = areEqual(x[0], x[1]))
      return result.constant(*equal == isa<EqOp>(op));
  } else if (first && isa<SelectOp>(op)) {
    return x[*first ? 1 : 2];
  } else if (first && isa<NotOp, CastOp>(op)) {
    return result.constant(*first != isa<NotOp>(op));
  }
  return {};
}

/// Whether the operand's pieces broadcast to the result's.
bool isAligned(Value operand, Value result) {
  int64_t rank = getInnerRank(result);
  ArrayRef<int64_t> shape = getInnerShape(operand);
  if (std::ssize(shape) < rank)
    return !getOuterRank(operand);
  return llvm::all_of(shape.drop_back(rank),
                      [](int64_t size) { return size == 1; });
}

Expr getAligned(Pieces &pieces, Value operand, const Index &index) {
  Expr piece = pieces.get(operand, index);
  int64_t units = getInnerRank(operand) - std::ssize(index);
  if (units <= 0 || !piece.getRank())
    return piece;
  return piece.insertAxes(llvm::to_vector(llvm::seq<int64_t>(-units, 0)));
}

Rule unrollPointwise(Operation *op) {
  Value result = op->getResult(0);
  if (!llvm::all_of(op->getOperands(),
                    [&](Value x) { return isAligned(x, result); }))
    return std::nullopt;
  auto build = [=](Pieces &pieces, const Index &index) {
    auto x = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
      return getAligned(pieces, operand, index);
    });
    if (isa<AddOp>(op))
      return add(x[0], x[1]);
    if (Expr folded = foldLogic(op, pieces.at(result), x))
      return folded;
    return pieces.at(result).build(op->getName().getStringRef(),
                                   SmallVector<Value>(ArrayRef(x)),
                                   op->getAttrs());
  };
  return Unrolling{build, 1};
}

/// For the ops that only stretch or check their first operand. A check of `?`
/// sizes stays with the old op, from which the result takes its sizes.
Rule unrollCopy(Operation *op) {
  Value x = op->getOperand(0);
  if (!isAligned(x, op->getResult(0)))
    return std::nullopt;
  return Unrolling{[=](Pieces &pieces, const Index &index) {
    return getAligned(pieces, x, index);
  }};
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

/// The position of `axis` among the inner axes; negative for an outer one.
int64_t toInner(int64_t axis, Value x) {
  return axis < 0 ? axis + getInnerRank(x) : axis - getOuterRank(x);
}

/// For an op whose piece at an index is its operand's at another.
Rule unrollMove(Operation *op, ArrayRef<int64_t> axes, bool isAwkward,
                const std::function<Index(Index)> &getSource) {
  Value x = op->getOperand(0);
  if (getOuterShape(x) != getOuterShape(op->getResult(0)) ||
      llvm::any_of(axes, [&](int64_t axis) { return toInner(axis, x) < 0; }))
    return std::nullopt;
  return Unrolling{[=](Pieces &pieces, const Index &index) {
                     return pieces.get(x, getSource(index));
                   },
                   0, isAwkward};
}

/// Elements start, start + step and so on along an axis.
Rule unrollSlice(Operation *op, int64_t axis, int64_t start, int64_t step) {
  Value x = op->getOperand(0);
  Operation *source = x.getDefiningOp();
  bool isAwkward = source && source->hasTrait<Broadcasts>() &&
                   countPieces(op->getResult(0)) <= maxAwkwardWidth;
  return unrollMove(op, axis, isAwkward, [=](Index index) {
    int64_t &i = index[toInner(axis, x)];
    i = start + i * step;
    return index;
  });
}

Rule unrollReverse(ReverseOp op) {
  return unrollMove(op, op.getAxes(), false, [=](Index index) mutable {
    for (int64_t written : op.getAxes()) {
      int64_t axis = toInner(written, op);
      index[axis] = getInnerShape(op)[axis] - 1 - index[axis];
    }
    return index;
  });
}

Rule unrollTranspose(TransposeOp op) {
  SmallVector<int64_t> from =
      wrapAxes(op.getPermutation(), op.getType().getRank());
  int64_t outer = getOuterRank(op);
  if (!llvm::equal(ArrayRef(from).take_front(outer), llvm::seq(outer)))
    return std::nullopt;
  return unrollMove(op, {}, true, [=](const Index &index) {
    Index source(index.size());
    for (auto [axis, i] : llvm::zip(ArrayRef(from).drop_front(outer), index))
      source[axis - outer] = i;
    return source;
  });
}

Rule unrollReshape(ReshapeOp op) {
  Value x = op.getX(), result = op;
  if (countPieces(x) != countPieces(result))
    return std::nullopt;
  ArrayRef<int64_t> outer = getOuterShape(x);
  bool keepsOuter = outer == getOuterShape(result) &&
                    llvm::count_if(outer, ShapedType::isDynamic) <= 1;
  return Unrolling{[=](Pieces &pieces, const Index &index) {
    int64_t position = linearize(index, computeStrides(getInnerShape(result)));
    Expr piece =
        pieces.get(x, delinearize(position, computeStrides(getInnerShape(x))));
    return keepsOuter || !piece.getRank()
               ? piece
               : pieces.fill(piece, x).reshape(pieces.getSizes(result));
  }};
}

Rule unrollConcat(ConcatOp op) {
  int64_t axis = toInner(op.getAxis(), op);
  if (axis < 0 ||
      llvm::any_of(
          op.getParts(),
          [&](Value part) { return getInnerRank(part) != getInnerRank(op); }))
    return std::nullopt;
  auto build = [=](Pieces &pieces, Index index) mutable {
    auto part = op.getParts().begin();
    for (; index[axis] >= getInnerShape(*part)[axis]; ++part)
      index[axis] -= getInnerShape(*part)[axis];
    return pieces.get(*part, index);
  };
  return Unrolling{build, 0, llvm::any_of(op.getParts(), [&](Value part) {
                     return ShapedType::getNumElements(
                                getInnerShape(part).drop_front(axis)) <=
                            maxAwkwardWidth;
                   })};
}

//===----------------------------------------------------------------------===//
// Reductions and products
//===----------------------------------------------------------------------===//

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
  return Unrolling{build, ShapedType::getNumElements(window)};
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

Rule unrollContract(ContractOp op) {
  Value a = op.getA(), b = op.getB(), result = op;
  Subscripts all = Subscripts::split(op.getSubscripts());
  Subscripts outer{all.a.substr(0, getOuterRank(a)),
                   all.b.substr(0, getOuterRank(b)),
                   all.result.substr(0, getOuterRank(result))};
  Subscripts inner{all.a.substr(outer.a.size()), all.b.substr(outer.b.size()),
                   all.result.substr(outer.result.size())};
  // The outer axes are all kept, or all summed.
  bool sumsOuter = !outer.getSummed().empty();
  if (!Subscripts::common(outer.a + outer.b + outer.result,
                          inner.a + inner.b + inner.result)
           .empty() ||
      (sumsOuter && (outer.a != outer.b || !outer.result.empty())))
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
          llvm::to_vector(llvm::seq(getOuterRank(a))), false);
    return total.cast(getElementTypeOrSelf(result));
  };
  int64_t terms = ShapedType::getNumElements(window);
  return Unrolling{build, terms,
                   !outer.getBatch().empty() ||
                       terms * countPieces(result) <= maxAwkwardProducts};
}

template <typename Op>
Expr pick(Expr a, Expr b) {
  return a.apply<Op>(b);
}

} // namespace

std::optional<Unrolling> findUnrolling(Operation *op) {
  if (op->hasTrait<Broadcasts>())
    return unrollPointwise(op);
  return TypeSwitch<Operation *, Rule>(op)
      .Case<ExpandOp, ConformOp, CheckSizeOp, tensor::CastOp>(unrollCopy)
      .Case([](SliceOp slice) {
        std::optional<AxisRange> window = slice.getWindow();
        return window ? unrollSlice(slice, window->axis, window->start, 1)
                      : std::nullopt;
      })
      .Case([](SubsampleOp slice) {
        return unrollSlice(slice, slice.getAxis(), 0, slice.getStep());
      })
      .Case<ReverseOp>(unrollReverse)
      .Case<TransposeOp>(unrollTranspose)
      .Case<ReshapeOp>(unrollReshape)
      .Case<ConcatOp>(unrollConcat)
      .Case<SumOp, MeanOp>([](auto sum) { return unrollReduction(sum, add); })
      .Case<ReduceMaxOp, FiniteMaxOp>(
          [](auto max) { return unrollReduction(max, pick<MaxOp>); })
      .Case([](ReduceMinOp min) { return unrollReduction(min, pick<MinOp>); })
      .Case<UnexpandOp>(unrollUnexpand)
      .Case<ContractOp>(unrollContract)
      .Default(std::nullopt);
}

} // namespace pw::unroll
