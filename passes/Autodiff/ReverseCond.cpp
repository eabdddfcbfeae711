// Reverse mode through branches. A branch runs again with its reverse sweep,
// and the forward keeps only what it picks from a table.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Autodiff/ReverseBodies.h"
#include "passes/Transforms/SparseSums.h"

using namespace mlir;

namespace pw {
namespace {

/// Lets the backward of a branch take what it picks from a table out of a run
/// of the forward, so that a loop around it need not keep the whole table for
/// each step. Gives that run's results; none if nothing is picked.
SmallVector<Value> keepPicked(CondOp op, OpenCond &backward,
                              const DenseSet<Value> &late, OpBuilder &builder,
                              SymbolTable &symbols) {
  SmallVector<Value> tables = listChangingTables(op, op.getShared(), symbols);
  if (tables.empty())
    return {};
  std::array<SmallVector<Value>, 2> kept;
  for (auto [own, branch] : llvm::zip(kept, backward.branches)) {
    branch.detachShapes(symbols);
    auto isFree = [&](Value value) {
      return !branch.contains(value) && !late.contains(value) &&
             !llvm::is_contained(tables, value);
    };
    own = chooseKept(
        branch.getBlock(), tables,
        branch.getBlock().getTerminator()->getOperands().drop_front(
            op.getNumResults()),
        {.isFree = isFree,
         .weigh = [](Value value) { return weighKept(value, false); },
         .isRepeatable = [](Operation *) { return true; }});
    llvm::erase_if(own, [&](Value value) {
      return !branch.contains(value) || !isa<TensorType>(value.getType());
    });
  }
  if (kept[0].empty() && kept[1].empty())
    return {};

  OpenCond forward(builder, op.getLoc(), op.getCondition());
  std::array<IRMapping, 2> copies, twins;
  for (auto [copy, twin, own, branch] :
       llvm::zip(copies, twins, forward.branches, backward.branches)) {
    copyReachable(branch, own, copy, late);
    own.buildTwins(twin);
    for (unsigned slot = 0; slot < op.getNumResults(); ++slot)
      own.addSlot(copy.lookupOrDefault(branch.get(slot)));
  }
  for (unsigned side : {0, 1}) {
    OpenBody &own = forward.branches[side], &other = forward.branches[!side];
    for (Value value : kept[side]) {
      Value copy = copies[side].lookup(value);
      own.addSlot(copy);
      other.addSlot(other.inside(twins[side].lookup(copy)).zeros());
    }
  }
  SmallVector<Value> results = forward.close(symbols);
  ArrayRef<Value> picked = ArrayRef(results).drop_front(op.getNumResults());
  for (Value value : llvm::concat<Value>(kept[0], kept[1]))
    value.replaceAllUsesWith(Expr(builder, op.getLoc(), picked.consume_front())
                                 .retype(value.getType()));
  return results;
}

} // namespace

FailureOr<Passed> pullThroughCond(CondOp op, ArrayRef<Masked> cotangents,
                                  const DenseSet<Value> &active,
                                  OpBuilder &builder, Deriver &deriver) {
  OpenCond cond(builder, op, deriver.symbols);
  SmallVector<Value> wrt = listActive(op.getShared(), active);
  SmallVector<Swept, 2> swept;
  DenseSet<Operation *> oldOps;
  for (OpenBody &branch : cond.branches) {
    oldOps.insert_range(listOps(branch));
    auto seeds = llvm::map_to_vector(cotangents, [&](const Masked &seed) {
      return rebind(seed, branch.inside(op.getCondition()));
    });
    FailureOr<Swept> own =
        sweepReverse(branch.getFunction(), wrt, seeds, branch.builder, deriver);
    if (failed(own))
      return failure();
    swept.push_back(std::move(*own));
  }
  SmallVector<MaskedSlots> slots;
  for (auto [source, a, b] :
       llvm::zip(wrt, swept[0].derivatives, swept[1].derivatives))
    slots.push_back(addResult(cond, {a, b}, {source, source}));
  for (auto [own, branch] : llvm::zip(swept, cond.branches)) {
    own.replaceLoops(branch.builder);
    chainSparseSums(branch, oldOps, deriver.symbols);
    cleanUp(branch.getFunction());
  }
  Passed passed{.results =
                    keepPicked(op, cond, findLate(op, cotangents, builder),
                               builder, deriver.symbols)};
  SmallVector<Value> results = cond.close(deriver.symbols, [&](unsigned slot) {
    return slot >= op.getNumResults();
  });
  for (auto [source, own] : llvm::zip(wrt, slots))
    passed.derivatives.emplace_back(
        source, own.read(results, {builder, op.getLoc(), source}));
  return passed;
}

} // namespace pw
