// pw.vmap through loops and branches.
//
// If the examples differ in whether a body runs, it runs for all of them, and a
// select keeps what counts. Where the body could fail or never end for the
// others, those *borrow* the operands of an example for which it does run.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"

using namespace mlir;

namespace pw {
namespace {

using Results = FailureOr<SmallVector<Mapped>>;

Expr swapFirstAxes(Expr x) {
  auto order = llvm::to_vector(llvm::seq(x.getRank()));
  std::swap(order[0], order[1]);
  return x.transpose(order);
}

/// `a` for the examples for which `isChosen` holds, and `b` for the others.
Expr choose(Expr isChosen, Expr a, Expr b) {
  return isChosen
      .insertAxes(llvm::to_vector(llvm::seq<int64_t>(1, a.getRank())))
      .apply<SelectOp>(a, b);
}

Expr holdsAnywhere(Expr flags) {
  return flags.cast(flags.getBuilder().getI64Type())
      .sum({0}, false)
      .apply<NeOp>(0.0);
}

/// In a product, even a derivative of 0 would spread an example's NaN.
bool needsRealOperands(func::FuncOp body) {
  return llvm::any_of(body.front(), [](Operation &op) {
    return mayFail(&op) || isa<ContractOp>(op);
  });
}

class ControlBatcher {
public:
  ControlBatcher(const Batch &batch, Deriver &deriver)
      : batch(batch), deriver(deriver), at(batch.inputs.front()) {
    for (auto [input, isMapped] : llvm::zip(batch.inputs, batch.isMapped))
      if (isa<TensorType>(Value(input).getType()))
        operands.push_back({input, isMapped});
  }

  Results visitLoop(LoopOpInterface op) {
    size_t carried = op.getCarries().size();
    func::FuncOp body = lookUpBody(op.getCalleeAttr(), deriver.symbols);
    Value steps = op.getSteps() ? Value(batch.inputs.back()) : nullptr;
    for (Mapped &input :
         MutableArrayRef(operands).slice(carried, op.getInputs().size())) {
      if (input.isMapped)
        input.value = swapFirstAxes(at.with(input.value));
      if (!steps)
        steps = at.indexValue(at.with(input.value).size(0));
    }

    if (op.getCount() && operands.back().isMapped)
      return visitUnevenScan(op, body, steps);
    while (!isa<WhileOp>(op) || !operands.front().isMapped) {
      OpenLoop loop(at.getBuilder(), op.getLoc(), steps);
      loop.isWhile = isa<WhileOp>(op);
      loop.isReversed = op.getReverse();
      loop.keepsWholeTape = op.getWholeTape();
      loop.count = op.getCount() ? operands.back().value : nullptr;
      SmallVector<Mapped> arguments = operands;
      for (Mapped &carry : MutableArrayRef(arguments).take_front(carried))
        carry.value = loop.addCarry(carry.value).current;
      for (Mapped &input :
           MutableArrayRef(arguments).slice(carried, op.getInputs().size()))
        input.value = loop.addInput(input.value);
      Results given = run(loop.builder, body, arguments);
      if (failed(given))
        return failure();
      bool isSettled = true;
      for (size_t slot = 0; slot < carried; ++slot) {
        if (operands[slot].isMapped || !(*given)[slot].isMapped)
          continue;
        operands[slot] = {spread(at, operands[slot]), true};
        isSettled = false;
      }
      if (isSettled)
        return finishLoop(loop, *given);
    }
    return visitUnevenWhile(op, body, steps);
  }

  Results visitCond(CondOp op) {
    Mapped condition = operands.front();
    ArrayRef<Mapped> shared = ArrayRef(operands).drop_front();
    auto bodies = llvm::map_to_vector(op.getBodies(), [&](auto name) {
      return lookUpBody(name, deriver.symbols);
    });
    if (condition.isMapped) {
      Expr isTrue = at.with(condition.value);
      Results a = runWhere(isTrue, bodies[0], shared),
              b = runWhere(invert(isTrue), bodies[1], shared);
      if (failed(a) || failed(b))
        return failure();
      for (auto [x, y] : llvm::zip(*a, *b))
        x = {choose(isTrue, spread(at, x), spread(at, y)), true};
      return a;
    }
    OpenCond cond(at.getBuilder(), op.getLoc(), condition.value);
    Results a = run(cond.branches[0].builder, bodies[0], shared),
            b = run(cond.branches[1].builder, bodies[1], shared);
    if (failed(a) || failed(b))
      return failure();
    for (auto [x, y] : llvm::zip(*a, *b)) {
      bool isMapped = x.isMapped || y.isMapped;
      for (auto [branch, own] : llvm::zip(cond.branches, ArrayRef{x, y}))
        branch.addSlot(isMapped ? spread(branch.inside(own.value), own)
                                : own.value);
      x.isMapped = isMapped;
    }
    for (auto [own, result] : llvm::zip(*a, cond.close(deriver.symbols)))
      own.value = result;
    return a;
  }

private:
  /// With the batch, even if all examples share it.
  Expr spread(Expr place, Mapped x) const {
    Expr value = place.with(x.value);
    return x.isMapped ? value : value.expand(batch.prefix(value.shape()));
  }

  Results run(OpBuilder &builder, func::FuncOp body,
              ArrayRef<Mapped> arguments) {
    Block &block = body.front();
    return batchOps(
        builder, batch.size,
        llvm::to_vector(llvm::make_pointer_range(block.without_terminator())),
        block.getArguments(), arguments, block.getTerminator()->getOperands(),
        deriver);
  }

  SmallVector<Mapped> finishLoop(OpenLoop &loop, SmallVector<Mapped> given) {
    size_t carried = loop.carries.size();
    for (auto [slot, own] : llvm::enumerate(given)) {
      if (slot >= carried) {
        loop.addOutput(own.value);
        continue;
      }
      if (operands[slot].isMapped)
        own = {spread(loop.inside(own.value), own), true};
      loop.set(slot, own.value);
    }
    for (auto [slot, own, result] :
         llvm::enumerate(given, loop.close(deriver.symbols)))
      own.value = slot >= carried && own.isMapped
                      ? swapFirstAxes(at.with(result))
                      : result;
    return given;
  }

  /// The last chosen example stands in for those that are not chosen. A sum
  /// picks it, since a gather would refuse an empty batch.
  static SmallVector<Mapped> borrow(Expr isChosen, SmallVector<Mapped> all) {
    OpBuilder &builder = isChosen.getBuilder();
    Expr numbers =
        isChosen.construct<IotaOp>(isChosen.shape(), builder.getF64Type(), {},
                                   {{"axis", builder.getI64IntegerAttr(0)}});
    Expr isLender =
        numbers.apply<EqOp>(where(isChosen, numbers).along<FiniteMaxOp>({0}));
    for (Mapped &own : all) {
      if (!own.isMapped)
        continue;
      Expr x = isChosen.with(own.value), terms = x;
      if (x.getElementType().isInteger(1))
        terms = x.cast(builder.getI32Type());
      else if (x.getElementType().isFloat())
        terms = x.apply<StopGradientOp>();
      Expr lent = choose(isLender, terms, terms.constant(0)).sum({0}, true);
      own.value = choose(isChosen, x, lent.cast(x.getElementType()));
    }
    return all;
  }

  /// Right for the chosen examples, and anything for the others.
  Results runWhere(Expr isChosen, func::FuncOp body, ArrayRef<Mapped> shared) {
    if (!needsRealOperands(body))
      return run(at.getBuilder(), body, shared);
    OpenCond guard(at.getBuilder(), at.getLoc(), holdsAnywhere(isChosen));
    auto &[some, none] = guard.branches;
    Results given =
        run(some.builder, body,
            borrow(some.inside(isChosen), SmallVector<Mapped>(shared)));
    if (failed(given))
      return failure();
    IRMapping twins;
    some.buildTwins(twins);
    for (Mapped own : *given) {
      some.addSlot(own.value);
      none.addSlot(none.inside(twins.lookupOrDefault(own.value)).zeros());
    }
    for (auto [own, result] : llvm::zip(*given, guard.close(deriver.symbols)))
      own.value = result;
    return given;
  }

  /// Runs as many steps as the longest example takes.
  Results visitUnevenScan(LoopOpInterface op, func::FuncOp body, Value steps) {
    OpenLoop loop(at.getBuilder(), op.getLoc(), steps);
    loop.isReversed = op.getReverse();
    loop.keepsWholeTape = op.getWholeTape();
    Expr counts = at.with(operands.back().value);
    Type i64 = counts.getElementType();
    // The 0 is for an empty batch.
    loop.count =
        at.concat({counts, at.construct<ZerosOp>({at.index(1)}, i64)}, 0)
            .along<ReduceMaxOp>({0});
    size_t carried = op.getCarries().size();
    for (Mapped &carry : MutableArrayRef(operands).take_front(carried))
      carry = {spread(at, carry), true};
    SmallVector<Mapped> arguments = operands;
    for (Mapped &carry : MutableArrayRef(arguments).take_front(carried))
      carry.value = loop.addCarry(carry.value).current;
    for (Mapped &input :
         MutableArrayRef(arguments).slice(carried, op.getInputs().size()))
      input.value = loop.addInput(input.value);
    Expr goesOn =
        loop.addInput(at.construct<IotaOp>(
            {getAsOpFoldResult(steps)}, i64, {},
            {{"axis", at.getBuilder().getI64IntegerAttr(0)}})) < counts;
    Results given =
        run(loop.builder, body,
            needsRealOperands(body) ? borrow(goesOn, arguments) : arguments);
    if (failed(given))
      return failure();
    for (auto [slot, own] : llvm::enumerate(*given)) {
      Expr next = spread(goesOn, own);
      own = {choose(goesOn, next,
                    slot < carried ? goesOn.with(arguments[slot].value)
                                   : next.constant(0)),
             true};
    }
    return finishLoop(loop, *given);
  }

  /// Runs until the last example has ended.
  Results visitUnevenWhile(LoopOpInterface op, func::FuncOp body, Value steps) {
    OpenLoop loop(at.getBuilder(), op.getLoc(), steps);
    loop.isWhile = true;
    loop.addCarry(holdsAnywhere(at.with(operands.front().value)));
    SmallVector<Mapped> arguments = operands;
    for (Mapped &carry :
         MutableArrayRef(arguments).take_front(op.getCarries().size()))
      carry = {loop.addCarry(spread(at, carry)).current, true};
    Expr goesOn = loop.inside(arguments.front().value);
    Results given =
        run(loop.builder, body,
            needsRealOperands(body) ? borrow(goesOn, arguments) : arguments);
    if (failed(given))
      return failure();
    for (auto [carry, next] : llvm::zip(llvm::drop_begin(loop.carries), *given))
      loop.set(carry.slot, choose(goesOn, spread(goesOn, next),
                                  goesOn.with(carry.current)));
    loop.set(0, holdsAnywhere(goesOn.with(loop.get(1))));
    SmallVector<Value> results = loop.close(deriver.symbols);
    return llvm::map_to_vector(llvm::drop_begin(results), [](Value result) {
      return Mapped{result, true};
    });
  }

  const Batch &batch;
  Deriver &deriver;
  Expr at;
  /// The op's tensors.
  SmallVector<Mapped> operands;
};

} // namespace

FailureOr<SmallVector<Mapped>> batchControl(const Batch &batch,
                                            Deriver &deriver) {
  ControlBatcher batcher(batch, deriver);
  if (auto cond = dyn_cast<CondOp>(batch.op))
    return batcher.visitCond(cond);
  return batcher.visitLoop(cast<LoopOpInterface>(batch.op));
}

} // namespace pw
