// Reverse mode through loops and branches.
//
// The gradient of a scan is a scan in the other direction. Its body is the old
// step with its reverse sweep, cut in two: the values that cross the cut are
// the *tape*, which the forward loop gives as further outputs. A branch runs
// again with its sweep, and keeps only what it picks from a table.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Transforms/SparseSums.h"

using namespace mlir;

namespace pw {
namespace {

/// The results of costly ops are kept, too, while the tape stays within the
/// budget, or within this many times the carries.
constexpr int64_t maxTapeGrowth = 4;

SmallVector<Value> listActive(ValueRange values,
                              const DenseSet<Value> &active) {
  llvm::SetVector<Value> found;
  found.insert_range(llvm::make_filter_range(
      values, [&](Value value) { return active.contains(value); }));
  return {found.begin(), found.end()};
}

int64_t countBytes(ValueRange values) {
  return llvm::sum_of(llvm::map_range(values, estimateBytes), int64_t{0});
}

/// What is outside the op's body, but comes of its cotangents. Those may need
/// the forward's results, so the forward must not use them.
DenseSet<Value> findLate(Operation *op, ArrayRef<Masked> cotangents,
                         OpBuilder &builder) {
  DenseSet<Value> late;
  for (const Masked &cotangent : cotangents)
    late.insert_range(
        ArrayRef<Value>{cotangent.value, cotangent.mask, cotangent.gaps});
  for (Operation &after :
       llvm::make_range(op->getIterator(), builder.getInsertionPoint()))
    if (llvm::any_of(after.getOperands(),
                     [&](Value v) { return late.contains(v); }))
      late.insert_range(after.getResults());
  return late;
}

/// Copies the ops of `from` that need nothing but what `mapping` has, and what
/// is outside and not `late`.
void copyReachable(const OpenBody &from, OpenBody &to, IRMapping &mapping,
                   const DenseSet<Value> &late = {}) {
  for (Operation &inner : from.getBlock().without_terminator())
    if (llvm::all_of(inner.getOperands(), [&](Value operand) {
          return from.contains(operand) ? mapping.contains(operand)
                                        : !late.contains(operand);
        }))
      to.builder.clone(inner, mapping);
}

/// The shared tables that the op's bodies only pick from, and that a loop
/// around it may change. If the backward read them, that loop would keep them
/// whole for each of its steps. So the forward keeps what it picks.
SmallVector<Value> listChangingTables(ControlOpInterface op,
                                      OperandRange shared,
                                      const SymbolTable &symbols) {
  SmallVector<Value> tables;
  for (auto [slot, table] : llvm::enumerate(shared))
    if (isInOpenBody(table) && isLargeTable(table) &&
        !llvm::is_contained(tables, table) &&
        llvm::all_of(op.getBodies(), [&](FlatSymbolRefAttr name) {
          return estimatePickedBytes(lookUpBody(name, symbols)
                                         .getArguments()
                                         .take_back(shared.size())[slot],
                                     symbols)
              .has_value();
        }))
      tables.push_back(table);
  return tables;
}

DenseSet<Operation *> listOps(const OpenBody &body) {
  return {llvm::from_range, llvm::make_pointer_range(body.getBlock())};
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
