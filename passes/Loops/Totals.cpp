#include "passes/Loops/Totals.h"

#include "dialects/pw/Subscripts.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Target/SumError.h"
#include "passes/Transforms/SparseSums.h"

using namespace mlir;

namespace pw {
namespace {

/// It counts this far without error.
constexpr int64_t maxExactCount = 1 << 24;

constexpr StringLiteral letters = "abcdefghijklmnopqrstuvwxyz";

/// The letters of the axes along which a factor varies.
std::string nameAxes(Value factor, int64_t rank) {
  ArrayRef<int64_t> shape = cast<ShapedType>(factor.getType()).getShape();
  std::string term;
  for (auto [size, letter] :
       llvm::zip(shape, letters.drop_front(rank - std::ssize(shape))))
    if (size != 1)
      term += letter;
  return term;
}

Subscripts getSubscripts(Operation *op) {
  if (auto product = dyn_cast<ContractOp>(op))
    return Subscripts::split(product.getSubscripts());
  int64_t rank = cast<ShapedType>(op->getResult(0).getType()).getRank();
  return {nameAxes(op->getOperand(0), rank), nameAxes(op->getOperand(1), rank),
          nameAxes(op->getResult(0), rank)};
}

} // namespace

bool isProduct(Operation *op) {
  if (!isa<ContractOp, MulOp>(op) ||
      cast<ShapedType>(op->getResult(0).getType()).getRank() == maxRank)
    return false;
  Subscripts terms = getSubscripts(op);
  return isa<ContractOp>(op) ||
         (cast<ShapedType>(op->getResult(0).getType()).hasStaticShape() &&
          llvm::all_of(op->getOperandTypes(),
                       [](Type type) {
                         return cast<ShapedType>(type).hasStaticShape();
                       }) &&
          !terms.getRows().empty() && !terms.getColumns().empty());
}

Expr sumProducts(Operation *product, Expr at, std::array<Mapped, 2> factors) {
  Subscripts terms = getSubscripts(product);
  char step = Subscripts::without(letters, terms.a + terms.b).front();
  bool areBothMapped = factors[0].isMapped && factors[1].isMapped;
  auto prepare = [&](Mapped factor, std::string &term) {
    Expr x = at.with(factor.value);
    if (isa<MulOp>(product)) {
      Shape shape = x.shape();
      shape.erase(std::remove_if(shape.begin() + factor.isMapped, shape.end(),
                                 isOneInteger),
                  shape.end());
      x = x.reshape(shape);
    }
    term.insert(0, areBothMapped, step);
    return factor.isMapped && !areBothMapped ? x.sum({0}, false) : x;
  };
  Expr a = prepare(factors[0], terms.a), b = prepare(factors[1], terms.b);
  Expr total = contract(a, b, terms);
  return isa<MulOp>(product)
             ? total.reshape(at.with(product->getResult(0)).shape())
             : total;
}

bool shouldFollowSum(Operation *op) {
  if (!isa<AddOp, SubOp, NegOp, TransposeOp, ReshapeOp, tensor::CastOp>(op))
    return false;
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    return source && source->getBlock() == op->getBlock() &&
           operand.hasOneUse() &&
           (isProduct(source) || isa<ScatterAddOp>(source) ||
            shouldFollowSum(source));
  });
}

unsigned addTotal(OpenLoop &loop, Value term, Value twin, bool isNested,
                  SymbolTable &symbols) {
  Type element = getElementTypeOrSelf(term);
  auto flags = term.getDefiningOp<CastOp>();
  bool isCount =
      flags && getElementTypeOrSelf(flags->getOperand(0)).isInteger(1);
  if (element.isF32() &&
      (isNested || getConstantIntValue(loop.steps).value_or(INT64_MAX) >
                       (isCount ? maxExactCount : maxSumTerms)))
    element = loop.builder.getF64Type();
  Expr like = loop.before(twin);
  OpenLoop::Carry total =
      loop.addCarry(like.construct<ZerosOp>(like.shape(), element));
  loop.set(total.slot, addSparse(loop.inside(total.current), term, symbols));
  sortTopologically(&loop.getBlock());
  return total.slot;
}

void threadTotals(LoopOpInterface op, SymbolTable &symbols) {
  func::FuncOp body = lookUpBody(op.getCalleeAttr(), symbols);
  if (body.getOps<ControlOpInterface>().empty())
    return;
  auto slots = llvm::filter_to_vector(
      llvm::seq<unsigned>(op.getCarries().size(), op->getNumResults()),
      [&](unsigned slot) {
        return isOnlySummed(op->getResult(slot)) &&
               isSparse(body.front().getTerminator()->getOperand(slot),
                        symbols);
      });
  if (slots.empty())
    return;
  OpBuilder builder(op);
  OpenLoop loop(builder, op, symbols);
  IRMapping twins = loop.findTwins();
  auto likes = llvm::map_to_vector(slots, [&](unsigned slot) {
    return twins.lookupOrDefault(loop.get(slot));
  });
  SmallVector<unsigned> totals;
  for (auto [slot, like] : llvm::zip(slots, likes)) {
    totals.push_back(addTotal(loop, loop.get(slot), like, true, symbols));
    llvm::erase(loop.outputs, slot);
    loop.set(slot, loop.steps);
  }
  SmallVector<Value> results = loop.close(symbols);
  // The sums that follow then have one term.
  for (auto [slot, total] : llvm::zip(slots, totals))
    op->getResult(slot).replaceAllUsesWith(
        loop.before(results[total])
            .cast(getElementTypeOrSelf(op->getResult(slot)))
            .insertAxes(0));
  replaceResults(builder, op, results);
  op->erase();
}

} // namespace pw
