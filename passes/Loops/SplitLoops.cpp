// Splits a scan into three parts: the work that can run before the loop, the
// recurrence that must run step by step, and the work that only reads what the
// recurrence gives. The first and the last part run for all steps at once.
// Moves.h chooses the parts, and Totals.h handles sums over the steps.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Loops/Moves.h"
#include "passes/Loops/Passes.h"
#include "passes/Loops/Totals.h"
#include "passes/Transforms/Calls.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_SPLITLOOPSPASS
#include "passes/Loops/Passes.h.inc"

namespace {

/// Fewer steps do not fill a vector.
constexpr int64_t minSteps = 8;

class LoopSplitter {
public:
  LoopSplitter(LoopOpInterface op, Deriver &deriver, const CostModel &costs)
      : op(op), deriver(deriver), costs(costs), builder(op),
        loop(builder, op, deriver.symbols), later(builder, op.getLoc()),
        tail(builder, op.getLoc()) {}

  LogicalResult run() {
    loop.detachShapes(deriver.symbols);
    loop.eraseDeadOps();
    listSums();
    // What leaves a partial scan would run for all of its possible steps.
    bool isLong =
        !loop.count &&
        getConstantIntValue(loop.steps).value_or(minSteps) >= minSteps;
    if (isLong &&
        failed(moveEarlier(Moves(loop, summed, costs).chooseEarlier())))
      return failure();
    if (isLong)
      setAside(Moves(loop, summed, costs).chooseLater());
    addTotals();
    results = loop.close(deriver.symbols);
    for (auto [slot, total] : totals)
      results[slot] = loop.before(results[total]).cast(elements.at(slot));
    if (failed(writeLater()))
      return failure();
    writeTail();
    replaceResults(builder, op, results);
    op->erase();
    return success();
  }

private:
  Size getSteps() const { return getAsOpFoldResult(loop.steps); }

  /// The `tail` computes the sums that were asked for from those of `summed`.
  void listSums() {
    for (unsigned slot : llvm::to_vector(loop.outputs)) {
      if (!isOnlySummed(op->getResult(slot)))
        continue;
      sums.emplace_back(slot, followSum(loop.get(slot)));
      llvm::erase(loop.outputs, slot);
      loop.set(slot, loop.steps);
    }
    loop.eraseDeadOps();
  }

  /// Whether a sum across the state should wait until after the loop. On a GPU,
  /// each thread then has a total of its own, and no step exchanges them.
  bool shouldPostpone(Operation *sum) const {
    if (!costs.hasManyThreads(Level::block) || !isa<SumOp, UnexpandOp>(sum) ||
        !sum->hasOneUse())
      return false;
    auto terms = cast<ShapedType>(sum->getOperand(0).getType()),
         result = cast<ShapedType>(sum->getResult(0).getType());
    int64_t bytes = estimateBytes(sum->getOperand(0));
    return terms.hasStaticShape() && result.hasStaticShape() &&
           result.getNumElements() > 1 &&
           terms.getElementTypeBitWidth() >= 32 &&
           bytes <= costs.target.processors * costs.target.l1Bytes &&
           llvm::all_of(loop.carries, [&](const OpenLoop::Carry &carry) {
             return estimateBytes(carry.first) <= bytes;
           });
  }

  Value followSum(Value term) {
    Operation *source = term.getDefiningOp();
    if (!isa<TensorType>(term.getType()))
      return term;
    if (loop.contains(term) && source && shouldFollowSum(source)) {
      IRMapping operands;
      for (Value operand : source->getOperands())
        operands.map(operand, followSum(operand));
      return tail.builder.clone(*source, operands)->getResult(0);
    }
    if (loop.contains(term) && source && shouldPostpone(source)) {
      Expr total = tail.inside(followSum(source->getOperand(0)));
      if (isa<SumOp>(source)) {
        IRMapping operands;
        operands.map(source->getOperand(0), Value(total));
        return tail.builder.clone(*source, operands)->getResult(0);
      }
      auto type = cast<RankedTensorType>(term.getType());
      Shape shape = getAsIndexOpFoldResult(op.getContext(), type.getShape());
      return total.apply<UnexpandOp>(
          total.construct<ZerosOp>(shape, type.getElementType()));
    }
    unsigned slot = loop.addOutput(term);
    summed.insert(slot);
    elements[slot] = getElementTypeOrSelf(term);
    return leaves
        .emplace_back(slot,
                      tail.getBlock().addArgument(term.getType(), op.getLoc()))
        .second;
  }

  void writeTail() {
    IRMapping mapping;
    for (auto [slot, leaf] : leaves)
      mapping.map(leaf,
                  Value(loop.before(results[slot]).retype(leaf.getType())));
    for (Operation &inner : tail.getBlock().without_terminator())
      builder.clone(inner, mapping);
    // The sums that follow then have one term.
    for (auto [slot, total] : sums)
      op->getResult(slot).replaceAllUsesWith(
          loop.before(mapping.lookup(total)).insertAxes(0));
  }

  LogicalResult moveEarlier(const OpList &ops) {
    SmallVector<Value> slices, crossing;
    SmallVector<Mapped> wholes;
    for (const OpenLoop::Input &input : loop.inputs) {
      slices.push_back(input.slice);
      wholes.push_back({checkSteps(input.whole), true});
    }
    for (Operation *inner : ops)
      if (llvm::any_of(inner->getUsers(),
                       [&](Operation *user) { return !ops.contains(user); }))
        crossing.push_back(inner->getResult(0));
    FailureOr<SmallVector<Mapped>> found =
        batchOps(builder, getSteps(), ops.getArrayRef(), slices, wholes,
                 crossing, deriver);
    if (failed(found))
      return failure();
    OpBuilder::InsertionGuard guard(loop.builder);
    loop.builder.setInsertionPointToStart(&loop.getBlock());
    for (auto [value, all] : llvm::zip(crossing, *found))
      value.replaceAllUsesWith(
          (all.isMapped ? loop.addInput(all.value) : loop.inside(all.value))
              .retype(value.getType()));
    loop.eraseDeadOps();
    return success();
  }

  /// The loop may no longer read the input, and a size of 1 would broadcast.
  Value checkSteps(Value input) {
    Expr whole = loop.before(input);
    if (!whole.getType().isDynamicDim(0) && knownSize(getSteps()))
      return whole;
    return whole.build(CheckSizeOp::getOperationName(), {whole, loop.steps},
                       {{"axis", builder.getI64IntegerAttr(0)}});
  }

  /// Copies the ops to `later`, which takes what crosses as its arguments.
  void setAside(const OpList &ops) {
    for (const OpenLoop::Carry &carry : loop.carries) {
      if (!ops.contains(findCollector(loop, carry)))
        continue;
      Value current =
          later.getBlock().addArgument(carry.first.getType(), op.getLoc());
      copies.map(Value(carry.current), current);
      collected.push_back(
          {carry.first, cast<BlockArgument>(current), carry.slot});
    }
    SmallVector<unsigned> slots(loop.outputs);
    for (Operation *inner : ops) {
      for (Value operand : inner->getOperands())
        if (loop.contains(operand) && !copies.contains(operand))
          copies.map(operand, addCrossing(operand));
      later.builder.clone(*inner, copies);
    }
    for (const OpenLoop::Carry &carry : collected) {
      llvm::erase_if(loop.carries, [&](const OpenLoop::Carry &own) {
        return own.slot == carry.slot;
      });
      slots.push_back(carry.slot);
    }
    for (unsigned slot : slots) {
      if (!ops.contains(loop.get(slot).getDefiningOp()))
        continue;
      deferred[slot] = copies.lookup(loop.get(slot));
      llvm::erase(loop.outputs, slot);
      loop.set(slot, loop.steps);
    }
    loop.eraseDeadOps();
  }

  Value addCrossing(Value value) {
    Crossing crossing{
        later.getBlock().addArgument(value.getType(), op.getLoc())};
    for (const OpenLoop::Input &input : loop.inputs)
      if (input.slice == value)
        crossing.whole = checkSteps(input.whole);
    auto *stored = llvm::find_if(loop.outputs, [&](unsigned slot) {
      return loop.get(slot) == value && !summed.contains(slot);
    });
    if (!crossing.whole)
      crossing.slot =
          stored == loop.outputs.end() ? loop.addOutput(value) : *stored;
    return crossings.emplace_back(crossing).argument;
  }

  void addTotals() {
    auto slots = llvm::filter_to_vector(
        loop.outputs, [&](unsigned slot) { return summed.contains(slot); });
    if (slots.empty())
      return;
    IRMapping twins = loop.findTwins();
    auto likes = llvm::map_to_vector(slots, [&](unsigned slot) {
      return twins.lookupOrDefault(loop.get(slot));
    });
    for (auto [slot, like] : llvm::zip(slots, likes)) {
      totals.emplace_back(
          slot, addTotal(loop, loop.get(slot), like, false, deriver.symbols));
      llvm::erase(loop.outputs, slot);
      loop.set(slot, loop.steps);
    }
  }

  LogicalResult writeLater() {
    SmallVector<Value> sources, wanted;
    SmallVector<Mapped> stacks;
    for (const Crossing &crossing : crossings) {
      sources.push_back(crossing.argument);
      stacks.push_back(
          {crossing.whole ? crossing.whole : results[crossing.slot], true});
    }
    // A collector and a summed product are not batched; their operands are.
    OpList apart;
    for (const OpenLoop::Carry &carry : collected)
      apart.insert(deferred[carry.slot].getDefiningOp());
    for (auto [slot, value] : deferred) {
      if (isSummedProduct(value))
        apart.insert(value.getDefiningOp());
      if (!apart.contains(value.getDefiningOp()))
        wanted.push_back(value);
    }
    for (Operation *inner : apart)
      llvm::append_range(wanted, inner->getOperands());
    auto ops = llvm::filter_to_vector(
        llvm::make_pointer_range(later.getBlock().without_terminator()),
        [&](Operation *inner) { return !apart.contains(inner); });
    FailureOr<SmallVector<Mapped>> found =
        batchOps(builder, getSteps(), ops, sources, stacks, wanted, deriver);
    if (failed(found))
      return failure();
    DenseMap<Value, Mapped> batched;
    for (auto [value, all] : llvm::zip(wanted, *found))
      batched[value] = all;

    Expr at = loop.before(loop.steps);
    for (auto [slot, value] : deferred) {
      Operation *inner = value.getDefiningOp();
      if (isSummedProduct(value)) {
        results[slot] = sumProducts(inner, at,
                                    {batched.at(inner->getOperand(0)),
                                     batched.at(inner->getOperand(1))});
      } else if (!apart.contains(inner)) {
        Mapped all = batched.at(value);
        Expr stack =
            Batch{op, getSteps(), {at.with(all.value)}, {all.isMapped}}.mapped(
                0);
        results[slot] = summed.contains(slot) ? stack.sum({0}, false) : stack;
      }
    }
    writeCollectors(batched);
    return success();
  }

  bool isSummedProduct(Value value) const {
    return isProduct(value.getDefiningOp()) && value.use_empty() &&
           llvm::all_of(deferred, [&](auto &given) {
             return given.second != value || summed.contains(given.first);
           });
  }

  /// The order of the steps is kept, and with it every bit.
  void writeCollectors(const DenseMap<Value, Mapped> &batched) {
    OpenLoop second(builder, op.getLoc(), loop.steps);
    second.isReversed = loop.isReversed;
    for (const OpenLoop::Carry &old : collected) {
      Operation *collector = deferred[old.slot].getDefiningOp();
      OpenLoop::Carry carry = second.addCarry(old.first);
      IRMapping operands;
      for (Value operand : collector->getOperands())
        if (Mapped all = batched.at(operand); all.isMapped)
          operands.map(operand, Value(second.addInput(all.value).retype(
                                    operand.getType())));
        else
          operands.map(operand, all.value);
      operands.map(Value(old.current), carry.current);
      second.set(carry.slot,
                 second.builder.clone(*collector, operands)->getResult(0));
    }
    for (auto [old, last] : llvm::zip(collected, second.close(deriver.symbols)))
      results[old.slot] = last;
  }

  /// A value that `later` takes from an input, or else from an output.
  struct Crossing {
    Value argument, whole = {};
    unsigned slot = 0;
  };

  LoopOpInterface op;
  Deriver &deriver;
  const CostModel &costs;
  OpBuilder builder;
  OpenLoop loop;
  OpenBody later, tail;
  /// For each slot; the total, for one that is summed.
  SmallVector<Value> results;

  DenseSet<unsigned> summed;
  DenseMap<unsigned, Type> elements;
  /// Slots with their values in `tail`: its arguments, and its results.
  SmallVector<std::pair<unsigned, Value>> leaves, sums;
  /// A summed slot with that of its carry.
  SmallVector<std::pair<unsigned, unsigned>> totals;

  IRMapping copies;
  SmallVector<Crossing> crossings;
  SmallVector<OpenLoop::Carry> collected;
  /// The slots that `later` gives, with their values there.
  llvm::MapVector<unsigned, Value> deferred;
};

SmallVector<LoopOpInterface> listScans(func::FuncOp function) {
  return llvm::filter_to_vector(
      function.getOps<LoopOpInterface>(),
      [](Operation *op) { return !isa<WhileOp>(op); });
}

struct SplitLoops : impl::SplitLoopsPassBase<SplitLoops> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(prepareCalls(module)))
      return signalPassFailure();
    Deriver deriver(module);
    CostModel costs(module);
    // Inner loops first: what leaves them may leave the outer ones too.
    std::function<LogicalResult(func::FuncOp)> split =
        [&](func::FuncOp function) {
          for (LoopOpInterface op : listScans(function))
            threadTotals(op, deriver.symbols);
          if (failed(rewriteBodies(function, deriver.symbols, split)))
            return failure();
          auto loops = listScans(function);
          for (LoopOpInterface op : loops)
            if (failed(LoopSplitter(op, deriver, costs).run()))
              return failure();
          if (!loops.empty())
            cleanUp(function);
          return success();
        };
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function.isPublic() && failed(split(function)))
        return signalPassFailure();
    eraseUnusedFunctions(module);
  }
};

} // namespace
} // namespace pw
