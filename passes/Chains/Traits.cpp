#include "passes/Chains/Traits.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

Traits TraitAnalysis::of(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !isInside(value))
    return {};
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Traits traits;
  if (auto mask = dyn_cast<TileMaskOp>(op))
    return of(mask.getCondition());
  if (auto access = dyn_cast<AccessOpInterface>(op)) {
    Linear position = access.getPosition();
    traits = {.axes = getAxes(position), .needsMemory = !isa<IndexOp>(op)};
    std::optional<int64_t> down =
        getConstantIntValue(position.strides[axes.row]);
    traits.leavesDiagonal =
        !down || (*down && traits.needsMemory) ||
        getConstantIntValue(position.strides[axes.column]) != -*down;
  }
  for (Value operand : op->getOperands()) {
    Traits other = of(operand);
    traits.axes |= other.axes;
    traits.isInexact |= other.isInexact;
    traits.leavesDiagonal |= other.leavesDiagonal;
    traits.needsDot |= other.needsDot;
    traits.needsTotal |= other.needsTotal;
    traits.needsMemory |= other.needsMemory;
  }
  if (isa<TileDotOp>(op))
    traits.isInexact = traits.needsDot = true;
  if (isa<TileReduceOp, TileProductOp>(op)) {
    traits.axes = (traits.axes & ~axisBit(axes.column)) | axisBit(axes.row);
    traits.needsTotal = true;
  }
  traits.needsTotal |= isa<TileDiagonalsOp>(op);
  if (isa<TileProductOp>(op))
    traits.axes |= axisBit(axes.narrow);
  // The program sees the result of a product, so what follows keeps its steps.
  traits.isInexact &= !hasAxis(traits.axes, axes.narrow);
  return known[value] = traits;
}

SmallVector<Operation *> findCone(ChainOp chain, ValueRange values) {
  SetVector<Operation *> cone;
  auto need = [&](ValueRange operands) {
    for (Value value : operands)
      if (Operation *op = value.getDefiningOp();
          op && op->getParentOp() == chain)
        cone.insert(op);
  };
  need(values);
  for (size_t i = 0; i < cone.size(); ++i)
    need(cone[i]->getOperands());
  SmallVector<Operation *> ops(cone.getArrayRef());
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

bool isTotal(Operation *op) {
  auto diagonals = dyn_cast<TileDiagonalsOp>(op);
  return diagonals ? diagonals.getCombiner() == Combiner::add
                   : isa<TileReduceOp, TileProductOp>(op);
}

bool storesTile(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  return store && !store.getValue().getDefiningOp<TileDiagonalsOp>() &&
         store.getPosition().variesAlong(
             cast<ChainOp>(op->getParentOp()).getAxes().column);
}

std::optional<double> getNumber(Value value) {
  FloatAttr number;
  if (!matchPattern(value, m_Constant(&number)))
    return std::nullopt;
  return number.getValueAsDouble();
}

Value getArgument(Value value, Function function) {
  auto call = value.getDefiningOp<MathOp>();
  return call && call.getFunction() == function ? call.getInputs().front()
                                                : nullptr;
}

void listConjuncts(Value condition, SmallVectorImpl<Value> &all) {
  SetVector<Value> pending;
  pending.insert(condition);
  for (size_t i = 0; i < pending.size(); ++i)
    if (auto both = pending[i].getDefiningOp<arith::AndIOp>())
      pending.insert_range(both.getOperands());
    else if (!llvm::is_contained(all, pending[i]))
      all.push_back(pending[i]);
}

Value getPossible(Value test) {
  auto compare = test.getDefiningOp<arith::CmpFOp>();
  return compare && compare.getPredicate() == arith::CmpFPredicate::UNE &&
                 getNumber(compare.getRhs()) == -HUGE_VAL
             ? compare.getLhs()
             : nullptr;
}

SmallVector<Value> cloneOrFold(OpBuilder &builder, Operation *op,
                               ValueRange operands) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  SmallVector<Value> folded;
  if (failed(builder.tryFold(copy, folded)) || folded.empty())
    return copy->getResults();
  copy->erase();
  return folded;
}

} // namespace pw::chains
