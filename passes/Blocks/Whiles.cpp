#include "passes/Blocks/Whiles.h"

#include "mlir/IR/Matchers.h"
#include "passes/Blocks/Chain.h"
#include "passes/Fusion/Indexing.h"

using namespace mlir;
using linalg::GenericOp;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// The steps between two looks of the host.
constexpr int64_t boundedSteps = 1024;

/// The pointwise op that gives `tensor`, if it ends in a `Scalar`.
template <typename Scalar>
std::pair<GenericOp, Scalar> match(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  if (!op || fusion::findLookup(op))
    return {};
  return {op,
          op.getBody()->getTerminator()->getOperand(0).getDefiningOp<Scalar>()};
}

/// The input of which `scalar` is an element, with its first axis on the op's.
Value findInput(GenericOp op, Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  if (!argument || argument.getOwner() != op.getBody())
    return nullptr;
  OpOperand &use = op->getOpOperand(argument.getArgNumber());
  AffineMap map = op.getMatchingIndexingMap(&use);
  Value input = use.get();
  if (!map.getNumResults() ||
      map.getResult(0) != getAffineDimExpr(0, op.getContext()) ||
      (cast<ShapedType>(input.getType()).getRank() > 1 && !map.isIdentity() &&
       llvm::any_of(cast<ShapedType>(input.getType()).getShape().drop_front(),
                    [](int64_t size) { return size != 1; })))
    return nullptr;
  while (auto view = input.getDefiningOp<kernel::ViewOp>())
    input = view.getSource();
  return input;
}

/// Whether a carry stays as it is wherever `goesOn` is false.
bool isFrozen(Value next, Value current, Value goesOn) {
  if (auto [op, select] = match<arith::SelectOp>(next); select)
    return findInput(op, select.getCondition()) == goesOn &&
           findInput(op, select.getFalseValue()) == current;
  auto [op, both] = match<arith::AndIOp>(next);
  return next == current || (both && current == goesOn &&
                             (findInput(op, both.getLhs()) == goesOn ||
                              findInput(op, both.getRhs()) == goesOn));
}

} // namespace

Operation *findLiveCount(LoopOp loop) {
  if (!loop.getGuarded() || loop.getCarries().size() < 2 ||
      !loop.getStacks().empty() || !loop.getCurrent()[0].use_empty() ||
      !loop.getLast()[0].use_empty() || !loop.getTaken().use_empty())
    return nullptr;
  Value goesOn = loop.getCurrent()[1], flag = loop.getNext()[0].get();
  // The check of a bound passes the flag on.
  if (auto op = flag.getDefiningOp<GenericOp>();
      op && flag.hasOneUse() && op.getInputs().size() == 1 &&
      !op.getBody()->getOps<kernel::GuardOp>().empty())
    flag = op.getInputs()[0];
  auto [test, compare] = match<arith::CmpIOp>(flag);
  if (!compare || !flag.hasOneUse() || test.getInputs().size() != 1 ||
      compare.getPredicate() != arith::CmpIPredicate::ne ||
      compare.getLhs() != test.getBody()->getArgument(0) ||
      !matchPattern(compare.getRhs(), m_Zero()))
    return nullptr;
  auto [count, sum] = match<arith::AddIOp>(test.getInputs()[0]);
  if (!sum || count.getNumLoops() != 1 || !count.getNumReductionLoops() ||
      !count->hasOneUse())
    return nullptr;
  auto [cast, choice] = match<arith::SelectOp>(count.getInputs()[0]);
  if (!choice || !matchPattern(choice.getTrueValue(), m_One()) ||
      !matchPattern(choice.getFalseValue(), m_Zero()) ||
      findInput(cast, choice.getCondition()) != loop.getNext()[1].get())
    return nullptr;
  for (auto [next, current] :
       llvm::drop_begin(llvm::zip(loop.getNext(), loop.getCurrent())))
    if (!isFrozen(next.get(), current, goesOn))
      return nullptr;
  return count;
}

SmallVector<LoopOp> boundWhiles(Block &block, Sizes &sizes) {
  SmallVector<LoopOp> outers;
  for (LoopOp loop : llvm::to_vector(block.getOps<LoopOp>())) {
    if (!mayNeverEnd(loop) || !loop.getGuarded() || !loop.getStacks().empty() ||
        !loop.getStep().use_empty() || !loop.getTaken().use_empty())
      continue;
    Operation *count = findLiveCount(loop);
    // A step on more than a block can hold takes longer than the host's look.
    double bytes = 0;
    for (Value carry : loop.getLast())
      bytes += estimateBytes(carry, sizes);
    if (!count && bytes > static_cast<double>(CostModel(loop).target.l1Bytes))
      continue;

    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    auto outer =
        LoopOp::create(builder, loop.getTensors().getTypes(), loop.getSteps(),
                       loop.getCarries(), ArrayRef<int64_t>());
    outer.setGuarded(true);
    outer->setAttr(doneAttrName, builder.getUnitAttr());
    loop.getTensors().replaceAllUsesWith(outer.getTensors());
    loop->moveBefore(outer.getBody(), outer.getBody()->end());
    loop.getCarriesMutable().assign(ValueRange(outer.getCurrent()));
    loop.getStepsMutable().assign(sizes.value(sizes.constant(boundedSteps)));
    builder.setInsertionPointAfter(loop);
    SmallVector<Value> next(loop.getLast());
    // Each range of lanes will have a flag of its own, so all are counted anew.
    if (count) {
      IRMapping mapping;
      mapping.map(loop.getNext()[1].get(), next[1]);
      std::function<Value(Value)> copy = [&](Value value) {
        Operation *op = value.getDefiningOp();
        if (!mapping.contains(value) && op && op->getParentOp() == loop) {
          llvm::for_each(op->getOperands(), copy);
          builder.clone(*op, mapping);
        }
        return mapping.lookupOrDefault(value);
      };
      next[0] = copy(loop.getNext()[0].get());
    }
    kernel::NextOp::create(builder, next);
    outers.push_back(outer);
  }
  return outers;
}

} // namespace pw::blocks
