// A gather or a scatter along inner axes compares each index with each place,
// and selects. For literal indices all of that folds, and only a permutation is
// left.

#include "passes/Transforms/Folding.h"
#include "passes/Transforms/Pieces.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::unroll {
namespace {

class IndexingUnroller {
public:
  explicit IndexingUnroller(IndexingOpInterface op)
      : op(op), axes(op), x(op->getOperand(0)),
        picked(isa<GatherOp>(op) ? op->getResult(0) : op->getOperand(1)),
        outer(getOuterRank(x)), first(axes.axis - outer) {}

  bool isPossible() {
    return first >= 0 && getOuterRank(picked) == outer &&
           getOuterRank(op->getResult(0)) == outer &&
           llvm::all_of(op.getIndices(), [&](Value index) {
             int64_t units = std::min(axes.batch, outer) - getOuterRank(index);
             return units >= 0 &&
                    ShapedType::getNumElements(
                        getInnerShape(index).take_front(units)) == 1;
           });
  }

  /// What each piece of the result chooses from: the places that are picked
  /// from, or the updates that may meet in one.
  ArrayRef<int64_t> getChoices() const {
    return isa<GatherOp>(op) ? getInnerShape(x).slice(first, axes.count)
                             : getInnerShape(picked).slice(first, axes.own);
  }

  Expr gather(Pieces &pieces, const Index &pick) {
    Expr value = pieces.at(x).constant(0);
    for (const Index &place : listIndices(getChoices()))
      value = choose(isAt(pieces, pick, place),
                     pieces.get(x, replaceMiddle(pick, place)), value);
    return value;
  }

  Expr scatter(Pieces &pieces, const Index &target) {
    Expr start = pieces.get(x, target), value = start.widen();
    for (const Index &own : listIndices(getChoices())) {
      Index pick = replaceMiddle(target, own);
      Expr next = pieces.get(picked, pick).widen();
      if (isa<ScatterAddOp>(op))
        next = add(value, next);
      else if (isa<ScatterMaxOp>(op))
        next = value.apply<MaxOp>(next);
      else if (isa<ScatterMinOp>(op))
        next = value.apply<MinOp>(next);
      value =
          choose(isAt(pieces, pick, ArrayRef(target).slice(first, axes.count)),
                 next, value);
    }
    return value.cast(start.getElementType());
  }

private:
  Index replaceMiddle(ArrayRef<int64_t> index, ArrayRef<int64_t> middle) const {
    Index replaced(index.take_front(first));
    llvm::append_range(replaced, middle);
    llvm::append_range(replaced, index.take_back(axes.trailing));
    return replaced;
  }

  /// Whether the indices of a picked element name `place`.
  Expr isAt(Pieces &pieces, const Index &pick, ArrayRef<int64_t> place) {
    Expr all;
    for (auto [number, index] : llvm::enumerate(op.getIndices())) {
      Expr position = resolve(getPiece(pieces, index, pick),
                              getInnerShape(x)[first + number]);
      Expr hit = isEqual(position, place[number]);
      all = all ? both(all, hit) : hit;
    }
    return all;
  }

  Expr getPiece(Pieces &pieces, Value index, const Index &pick) const {
    Index own(
        ArrayRef(pick).take_front(std::max<int64_t>(axes.batch - outer, 0)));
    llvm::append_range(own, ArrayRef(pick).slice(first, axes.own));
    Expr piece = pieces.get(index, own);
    int64_t units = piece.getRank() ? outer - getOuterRank(index) : 0;
    return piece.insertAxes(llvm::to_vector(llvm::seq<int64_t>(-units, 0)));
  }

  /// The place that an index means, or -1 if it is dropped. A gather from the
  /// places themselves still refuses one that is out of range.
  Expr resolve(Expr index, int64_t size) {
    APInt literal;
    if (matchPattern(Value(index), m_ConstantInt(&literal)) &&
        literal.sge(-size) && literal.slt(size))
      return index.constant(
          static_cast<double>(wrapAxis(literal.getSExtValue(), size)));
    OpBuilder &builder = index.getBuilder();
    Expr places =
        index.construct<IotaOp>({index.index(size)}, builder.getI32Type(), {},
                                {{"axis", builder.getI64IntegerAttr(0)}});
    if (!op.getDrops())
      return places.apply<GatherOp>(index);
    return places.build(GatherOp::getOperationName(), {places + 1, index},
                        {{"drops", builder.getUnitAttr()}}) -
           1;
  }

  IndexingOpInterface op;
  IndexedAxes axes;
  Value x, picked;
  /// The count of outer axes, and the inner axis that picking starts at.
  int64_t outer, first;
};

} // namespace

std::optional<Unrolling> unrollIndexing(IndexingOpInterface op) {
  IndexingUnroller unroller(op);
  if (!unroller.isPossible())
    return std::nullopt;
  bool isLiteral = llvm::all_of(op.getIndices(), hasConstantPieces);
  // A comparison and a select for each choice.
  int64_t ops =
      isLiteral ? 1 : 2 * ShapedType::getNumElements(unroller.getChoices());
  return Unrolling{[=](Pieces &pieces, const Index &index) mutable {
                     return isa<GatherOp>(op) ? unroller.gather(pieces, index)
                                              : unroller.scatter(pieces, index);
                   },
                   ops, isLiteral};
}

} // namespace pw::unroll
