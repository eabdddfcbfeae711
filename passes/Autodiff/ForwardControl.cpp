// Forward mode through loops and branches: the same op, with tangents beside
// its values.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"

using namespace mlir;

namespace pw {
namespace {

void addSeed(SmallVectorImpl<Seed> &seeds, Value value, const Masked &tangent) {
  if (tangent.value)
    seeds.emplace_back(value, tangent);
}

SmallVector<Seed> seedShared(OpenBody &body, OperandRange shared,
                             ArrayRef<Masked> tangents) {
  SmallVector<Seed> seeds;
  for (auto [number, value] : llvm::enumerate(shared))
    addSeed(seeds, value,
            rebind(tangents[shared.getBeginOperandIndex() + number],
                   body.inside(value)));
  return seeds;
}

FailureOr<Passed> pushThroughLoop(LoopOpInterface op, ArrayRef<Masked> tangents,
                                  OpBuilder &builder, Deriver &deriver) {
  size_t count = op.getCarries().size();
  auto forms = llvm::map_to_vector(tangents.take_front(count), getForm);
  while (true) {
    OpenLoop loop(builder, op, deriver.symbols);
    SmallVector<Seed> seeds = seedShared(loop, op.getShared(), tangents);
    SmallVector<MaskedCarry> carries;
    for (size_t i = 0; i < count; ++i) {
      carries.emplace_back(loop, tangents[i], forms[i], op.getCarries()[i]);
      addSeed(seeds, loop.carries[i].current, carries.back().current);
    }
    for (auto [whole, tangent] :
         llvm::zip(op.getInputs(), tangents.drop_front(count)))
      addSeed(seeds, loop.addInput(whole), addInput(loop, tangent));
    FailureOr<Swept> swept =
        sweepForward(loop.getFunction(), seeds, loop.builder, deriver);
    if (failed(swept))
      return failure();
    bool isSettled = true;
    for (auto [carry, next, form] :
         llvm::zip(carries, swept->derivatives, forms))
      isSettled &= carry.handOn(loop, next, form);
    if (!isSettled)
      continue;

    SmallVector<MaskedSlots> outputs;
    for (unsigned slot = count; slot < op->getNumResults(); ++slot)
      outputs.push_back(addOutput(loop, swept->derivatives[slot]));
    swept->replaceLoops(loop.builder);
    Passed passed{.results = loop.close(deriver.symbols)};
    for (OpResult result : op->getResults()) {
      unsigned slot = result.getResultNumber();
      Expr at(builder, op.getLoc(), result);
      addSeed(passed.derivatives, result,
              slot < count
                  ? carries[slot].slots.read(passed.results, at)
                  : outputs[slot - count].readStacked(passed.results, at));
    }
    return passed;
  }
}

FailureOr<Passed> pushThroughCond(CondOp op, ArrayRef<Masked> tangents,
                                  OpBuilder &builder, Deriver &deriver) {
  OpenCond cond(builder, op, deriver.symbols);
  SmallVector<Swept, 2> swept;
  for (OpenBody &branch : cond.branches) {
    FailureOr<Swept> own = sweepForward(
        branch.getFunction(), seedShared(branch, op.getShared(), tangents),
        branch.builder, deriver);
    if (failed(own))
      return failure();
    swept.push_back(std::move(*own));
  }
  SmallVector<MaskedSlots> slots;
  for (unsigned slot = 0; slot < op.getNumResults(); ++slot)
    slots.push_back(addResult(
        cond, {swept[0].derivatives[slot], swept[1].derivatives[slot]},
        {cond.branches[0].get(slot), cond.branches[1].get(slot)}));
  for (auto [own, branch] : llvm::zip(swept, cond.branches))
    own.replaceLoops(branch.builder);
  Passed passed{.results = cond.close(deriver.symbols)};
  for (auto [result, own] : llvm::zip(op.getResults(), slots))
    addSeed(passed.derivatives, result,
            own.read(passed.results, {builder, op.getLoc(), result}));
  return passed;
}

} // namespace

FailureOr<Passed> pushThrough(ControlOpInterface op, ArrayRef<Masked> tangents,
                              OpBuilder &builder, Deriver &deriver) {
  if (auto cond = dyn_cast<CondOp>(*op))
    return pushThroughCond(cond, tangents, builder, deriver);
  return pushThroughLoop(cast<LoopOpInterface>(*op), tangents, builder,
                         deriver);
}

} // namespace pw
