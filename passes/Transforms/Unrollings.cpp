// What the pointwise and layout ops do to pieces. No bit of a result changes.

#include "passes/Transforms/Folding.h"
#include "passes/Transforms/Pieces.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::unroll {
namespace {

using Rule = std::optional<Unrolling>;

/// Half of the narrowest vector that counts. A slice or a part of a concat that
/// is wider runs well enough along its own axis.
constexpr int64_t maxAwkwardWidth = 4;

//===----------------------------------------------------------------------===//
// Pointwise
//===----------------------------------------------------------------------===//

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
    return buildFolded(op, pieces.at(result), x);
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

} // namespace

std::optional<Unrolling> findUnrolling(Operation *op) {
  if (op->hasTrait<Broadcasts>())
    return unrollPointwise(op);
  if (auto indexing = dyn_cast<IndexingOpInterface>(op))
    return unrollIndexing(indexing);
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
      .Default(unrollCombination);
}

} // namespace pw::unroll
