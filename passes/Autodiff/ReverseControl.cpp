// Reverse mode through loops.
//
// The gradient of a scan is a scan in the other direction. Its body is the old
// step with its reverse sweep, cut in two: the values that cross the cut are
// the *tape*, which the forward loop gives as further outputs.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Autodiff/ReverseBodies.h"
#include "passes/Transforms/SparseSums.h"

using namespace mlir;

namespace pw {
namespace {

/// The results of costly ops are kept, too, while the tape stays within the
/// budget, or within this many times the carries.
constexpr int64_t maxTapeGrowth = 4;

int64_t countBytes(ValueRange values) {
  return llvm::sum_of(llvm::map_range(values, estimateBytes), int64_t{0});
}

class ScanPuller {
public:
  ScanPuller(LoopOpInterface op, ArrayRef<Masked> cotangents,
             const DenseSet<Value> &active, OpBuilder &builder,
             Deriver &deriver)
      : op(op), cotangents(cotangents), active(active), builder(builder),
        deriver(deriver), loop(builder, op, deriver.symbols),
        oldCarries(loop.carries), oldInputs(loop.inputs),
        oldOutputs(loop.outputs), oldOps(listOps(loop)) {}

  /// Which carries depend on an active operand, at some step.
  BitVector findVariedCarries() {
    DenseSet<Value> varied(llvm::from_range, listSources());
    BitVector found(oldCarries.size());
    for (bool isNew = true; std::exchange(isNew, false);) {
      findVaried(loop.getBlock(), varied, deriver.symbols);
      for (const OpenLoop::Carry &carry : oldCarries) {
        if (!active.contains(carry.first) &&
            !varied.contains(loop.get(carry.slot)))
          continue;
        found.set(carry.slot);
        isNew |= varied.insert(carry.current).second;
      }
    }
    return found;
  }

  /// Returns whether `forms` held for what the step hands on.
  FailureOr<bool> sweep(const BitVector &isVaried,
                        MutableArrayRef<Form> forms) {
    SmallVector<Masked> seeds;
    SmallVector<Value> wrt;
    for (const OpenLoop::Carry &old : oldCarries) {
      carries.emplace_back(loop, cotangents[old.slot], forms[old.slot],
                           old.first);
      seeds.push_back(carries.back().current);
      if (isVaried[old.slot])
        wrt.push_back(old.current);
    }
    for (unsigned slot : oldOutputs)
      seeds.push_back(addInput(loop, cotangents[slot]));
    wrt.append(listSources());
    FailureOr<Swept> swept =
        sweepReverse(loop.getFunction(), wrt, seeds, loop.builder, deriver);
    if (failed(swept))
      return failure();

    ArrayRef<Masked> gradients = swept->derivatives;
    bool isSettled = true;
    for (unsigned slot : isVaried.set_bits())
      isSettled &=
          carries[slot].handOn(loop, gradients.consume_front(), forms[slot]);
    for (const OpenLoop::Input &input : oldInputs)
      if (active.contains(input.whole))
        stacked.emplace_back(input.whole,
                             addOutput(loop, gradients.consume_front()));
    for (Value shared : listActive(op.getShared(), active))
      summed.emplace_back(shared, addTerm(gradients.consume_front()));
    swept->replaceLoops(loop.builder);
    return isSettled;
  }

  FailureOr<Passed> finish() {
    chainSparseSums(loop, oldOps, deriver.symbols);
    cleanUp(loop.getFunction());
    loop.detachShapes(deriver.symbols);
    loop.eraseDeadOps();
    SmallVector<Value> tape = chooseTape();
    for (Value value : tape)
      if (cast<ShapedType>(value.getType()).getRank() == maxRank)
        return op.emitOpError()
               << "has no gradient: that would keep " << value.getType()
               << " for each step, which is more than " << maxRank << " axes";
    Passed passed{.results = writeForward(tape)};

    loop.isReversed = !loop.isReversed;
    loop.carries.erase(loop.carries.begin(),
                       loop.carries.begin() + oldCarries.size());
    loop.outputs.erase(loop.outputs.begin(),
                       loop.outputs.begin() + oldOutputs.size());
    SmallVector<Value> results = loop.close(deriver.symbols);
    Expr at(builder, op.getLoc(), loop.steps);
    for (auto [first, carry] : llvm::zip(op.getCarries(), carries))
      if (active.contains(first))
        passed.derivatives.emplace_back(first, carry.slots.read(results, at));
    for (auto [whole, slots] : stacked)
      passed.derivatives.emplace_back(whole, slots.readStacked(results, at));
    for (auto [shared, slots] : summed)
      passed.derivatives.emplace_back(shared, total(slots.read(results, at)));
    return passed;
  }

private:
  /// The active slices, and then the active shared tensors.
  SmallVector<Value> listSources() {
    SmallVector<Value> sources;
    for (const OpenLoop::Input &input : oldInputs)
      if (active.contains(input.whole))
        sources.push_back(input.slice);
    sources.append(listActive(op.getShared(), active));
    return sources;
  }

  /// One step's term of a shared tensor's gradient. A product's operand is
  /// cleared already, and as it stands its sum can become one larger product.
  MaskedSlots addTerm(const Masked &term) {
    if (!term.value)
      return {};
    bool isProduct = Value(term.value).getDefiningOp<ContractOp>();
    Expr value = isProduct ? term.value : term.cleared();
    if (getForm(term) == Form::WithGaps)
      return addOutput(loop, Masked::withGaps(value));
    return addOutput(
        loop,
        {value, term.mask ? term.mask.cast(builder.getF32Type()) : Expr()});
  }

  /// What was moved out of a loop that takes no steps must add nothing.
  Masked total(const Masked &terms) const {
    if (!terms.value)
      return {};
    Expr sum = terms.value.sum({0}, false);
    if (terms.gaps)
      return Masked::withGaps(sum);
    if (terms.mask)
      return {sum, terms.mask.sum({0}, false).apply<NeOp>(0.0), true};
    if (loop.isSureToRun())
      return {sum};
    Expr runs =
        sum.construct<FromSizeOp>({}, builder.getI64Type(), loop.steps) > 0;
    return {sum, loop.count ? runs & (sum.with(loop.count) > 0) : runs, true};
  }

  /// Whether both loops have the value without a tape.
  bool isFree(Value value, const DenseSet<Value> &late) const {
    return (!loop.contains(value) && !late.contains(value)) ||
           llvm::any_of(oldInputs, [&](const OpenLoop::Input &input) {
             return input.slice == value;
           });
  }

  SmallVector<Value> chooseTape() {
    auto sources = llvm::map_to_vector(
        oldCarries, [](auto &carry) { return Value(carry.current); });
    OperandRange slots = loop.getBlock().getTerminator()->getOperands();
    OperandRange given = slots.slice(oldCarries.size(), oldOutputs.size());
    DenseSet<Value> late = findLate(op, cotangents, builder);
    SmallVector<Value> tables = listChangingTables(
        cast<ControlOpInterface>(*op), op.getShared(), deriver.symbols);
    auto choose = [&](bool keepsCostly) {
      SmallVector<Value> kept = chooseKept(
          loop.getBlock(),
          llvm::to_vector(llvm::concat<Value>(sources, tables)),
          slots.drop_front(op->getNumResults()),
          {.isFree =
               [&](Value value) {
                 return isFree(value, late) &&
                        !llvm::is_contained(tables, value);
               },
           .weigh =
               [&](Value value) {
                 return weighKept(value, llvm::is_contained(given, value));
               },
           .isRepeatable =
               [&](Operation *inner) {
                 return !keepsCostly || isa<ControlOpInterface>(inner) ||
                        isCheapToRecompute(inner);
               }});
      llvm::erase_if(kept, [&](Value value) { return !loop.contains(value); });
      return kept;
    };
    SmallVector<Value> tape = choose(true);
    int64_t steps = getConstantIntValue(loop.steps).value_or(INT64_MAX);
    if (countBytes(tape) <= tapeBudget / std::max<int64_t>(steps, 1) ||
        countBytes(tape) <= maxTapeGrowth * countBytes(sources))
      return tape;
    return choose(false);
  }

  /// Builds the forward loop, and lets this one read `tape` from it.
  SmallVector<Value> writeForward(ArrayRef<Value> tape) {
    OpenLoop forward(builder, op.getLoc(), loop.steps);
    forward.count = loop.count;
    forward.isReversed = loop.isReversed;
    forward.keepsWholeTape = loop.keepsWholeTape;
    IRMapping mapping;
    for (const OpenLoop::Carry &old : oldCarries)
      mapping.map(Value(old.current), forward.addCarry(old.first).current);
    for (const OpenLoop::Input &old : oldInputs)
      mapping.map(Value(old.slice), Value(forward.addInput(old.whole)));
    copyReachable(loop, forward, mapping);
    for (const OpenLoop::Carry &old : oldCarries)
      forward.set(old.slot, mapping.lookupOrDefault(loop.get(old.slot)));
    DenseMap<Value, unsigned> slotOf;
    for (unsigned slot : oldOutputs)
      slotOf[loop.get(slot)] =
          forward.addOutput(mapping.lookupOrDefault(loop.get(slot)));
    for (Value value : tape)
      if (!slotOf.contains(value))
        slotOf[value] = forward.addOutput(mapping.lookup(value));

    SmallVector<Value> results = forward.close(deriver.symbols);
    for (Value value : tape)
      value.replaceAllUsesWith(loop.addInput(results[slotOf.at(value)]));
    return results;
  }

  LoopOpInterface op;
  ArrayRef<Masked> cotangents;
  const DenseSet<Value> &active;
  OpBuilder &builder;
  Deriver &deriver;
  /// It starts as a copy of `op`, and ends as the backward loop.
  OpenLoop loop;
  const SmallVector<OpenLoop::Carry> oldCarries;
  const SmallVector<OpenLoop::Input> oldInputs;
  const SmallVector<unsigned> oldOutputs;
  const DenseSet<Operation *> oldOps;
  SmallVector<MaskedCarry> carries;
  SmallVector<std::pair<Value, MaskedSlots>> stacked, summed;
};

FailureOr<Passed> pullThroughScan(LoopOpInterface op,
                                  ArrayRef<Masked> cotangents,
                                  const DenseSet<Value> &active,
                                  OpBuilder &builder, Deriver &deriver) {
  BitVector isVaried =
      ScanPuller(op, cotangents, active, builder, deriver).findVariedCarries();
  SmallVector<Form> forms(isVaried.size(), Form::Absent);
  for (unsigned slot : isVaried.set_bits())
    forms[slot] = getForm(cotangents[slot]);
  while (true) {
    ScanPuller puller(op, cotangents, active, builder, deriver);
    FailureOr<bool> isSettled = puller.sweep(isVaried, forms);
    if (failed(isSettled))
      return failure();
    if (*isSettled)
      return puller.finish();
  }
}

} // namespace

FailureOr<Passed> pullThrough(ControlOpInterface op,
                              ArrayRef<Masked> cotangents,
                              const DenseSet<Value> &active, OpBuilder &builder,
                              Deriver &deriver) {
  if (auto cond = dyn_cast<CondOp>(*op))
    return pullThroughCond(cond, cotangents, active, builder, deriver);
  if (!isa<WhileOp>(op))
    return pullThroughScan(cast<LoopOpInterface>(*op), cotangents, active,
                           builder, deriver);
  return op.emitOpError(
      "has no bound on its steps, which reverse mode needs: write `steps %n`, "
      "or in Python while_loop(..., max_steps=n); or use forward mode");
}

} // namespace pw
