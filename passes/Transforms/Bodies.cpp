#include "passes/Transforms/Bodies.h"

#include "dialects/pw/BodyAttr.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

/// A body makes these again, since it takes only tensors, and its ops fold
/// constants.
bool isCopiedIn(Value value) {
  Operation *op = value.getDefiningOp();
  return op && (!isa<TensorType>(value.getType()) ||
                op->hasTrait<OpTrait::ConstantLike>() ||
                isa<ZerosOp, OnesOp, IotaOp>(op));
}

bool isDead(Operation &op) {
  return isOpTriviallyDead(&op) || (isa<func::CallOp>(op) && op.use_empty());
}

/// A call that is left may have a custom rule. That need not be linear, so it
/// must get each step's cotangent, and not their sum.
bool makesCalls(Operation *op, const SymbolTable &symbols) {
  auto control = dyn_cast<ControlOpInterface>(op);
  if (!control)
    return isa<func::CallOp, TransformOpInterface>(op);
  return llvm::any_of(control.getBodies(), [&](FlatSymbolRefAttr name) {
    return llvm::any_of(
        lookUpBody(name, symbols).front(),
        [&](Operation &inner) { return makesCalls(&inner, symbols); });
  });
}

} // namespace

//===----------------------------------------------------------------------===//
// OpenBody
//===----------------------------------------------------------------------===//

OpenBody::OpenBody(OpBuilder &outside, Location location)
    : outside(outside), builder(location.getContext()), location(location),
      function(func::FuncOp::create(location, "pw.body",
                                    builder.getFunctionType({}, {}))) {
  (*function)->setAttr(bodyAttrName, builder.getUnitAttr());
  builder.setInsertionPointToEnd(function->addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder, location));
}

unsigned OpenBody::addSlot(Value value) {
  Operation *end = getBlock().getTerminator();
  end->insertOperands(end->getNumOperands(), value);
  return end->getNumOperands() - 1;
}

Value OpenBody::get(unsigned slot) const {
  return getBlock().getTerminator()->getOperand(slot);
}

void OpenBody::set(unsigned slot, Value value) {
  getBlock().getTerminator()->setOperand(slot, value);
}

void OpenBody::append(func::FuncOp callee, ValueRange operands) {
  for (Value result : cloneBody(builder, location, callee, operands))
    addSlot(result);
}

void OpenBody::eraseDeadOps() {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(getBlock())))
    if (isDead(op))
      op.erase();
}

void OpenBody::buildTwins(IRMapping &twins) {
  auto zerosLike = [&](Value value) -> Value {
    return before(twins.lookupOrDefault(value)).zeros().retype(value.getType());
  };
  auto isStatic = [](Type type) {
    return isa<TensorType>(type) && cast<TensorType>(type).hasStaticShape();
  };
  for (Operation &op : getBlock().without_terminator()) {
    if (llvm::all_of(op.getResultTypes(), isStatic)) {
      for (Value result : op.getResults())
        twins.map(result, zerosLike(result));
      continue;
    }
    IRMapping operands;
    for (Value operand : op.getOperands())
      operands.map(operand, isa<TensorType>(operand.getType())
                                ? zerosLike(operand)
                                : twins.lookupOrDefault(operand));
    twins.map(op.getResults(), outside.clone(op, operands)->getResults());
    if (auto loop = dyn_cast<LoopOpInterface>(op))
      for (auto [last, first] : llvm::zip(op.getResults(), loop.getCarries()))
        twins.map(last,
                  Value(before(operands.lookup(first)).retype(last.getType())));
  }
}

void OpenBody::detachShapes(const SymbolTable &symbols, IRMapping twins) {
  SmallVector<OpOperand *> uses;
  for (Operation &op : getBlock())
    for (OpOperand &use : op.getOpOperands())
      if (givesOnlySizes(use, symbols) &&
          isa<TensorType>(use.get().getType()) && contains(use.get()))
        uses.push_back(&use);
  if (llvm::any_of(uses, [](OpOperand *use) {
        return !cast<ShapedType>(use->get().getType()).hasStaticShape();
      }))
    buildTwins(twins);
  for (OpOperand *use : uses)
    use->set(before(twins.lookupOrDefault(use->get()))
                 .zeros()
                 .retype(use->get().getType()));
}

void OpenBody::collectShared(llvm::SetVector<Value> &shared) {
  IRMapping copies;
  auto atStart = OpBuilder::atBlockBegin(&getBlock());
  std::function<void(Operation *)> visit = [&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      if (contains(value))
        continue;
      if (!isCopiedIn(value)) {
        shared.insert(value);
        continue;
      }
      if (!copies.contains(value)) {
        Operation *copy = value.getDefiningOp()->clone();
        visit(copy);
        copies.map(value.getDefiningOp()->getResults(),
                   atStart.insert(copy)->getResults());
      }
      use.set(copies.lookup(value));
    }
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(getBlock())))
    visit(op);
}

FlatSymbolRefAttr OpenBody::finish(ValueRange arguments, ValueRange results,
                                   SymbolTable &symbols) {
  Block &body = getBlock();
  unsigned old = body.getNumArguments();
  body.getTerminator()->setOperands(llvm::to_vector(results));
  for (Value value : arguments)
    value.replaceUsesWithIf(
        body.addArgument(value.getType(), value.getLoc()),
        [&](OpOperand &use) { return use.getOwner()->getBlock() == &body; });
  body.eraseArguments(0, old);
  function->setType(builder.getFunctionType(
      body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  function->setPrivate();
  return FlatSymbolRefAttr::get(symbols.insert(function.release()));
}

//===----------------------------------------------------------------------===//
// OpenLoop
//===----------------------------------------------------------------------===//

OpenLoop::OpenLoop(OpBuilder &outside, Location location, Value steps)
    : OpenBody(outside, location), steps(steps) {}

OpenLoop::OpenLoop(OpBuilder &outside, LoopOpInterface op,
                   const SymbolTable &symbols, ValueRange operands)
    : OpenBody(outside, op.getLoc()), steps(op.getSteps()),
      isWhile(isa<WhileOp>(op)), isReversed(op.getReverse()),
      keepsWholeTape(op.getWholeTape()) {
  if (operands.empty())
    operands = op->getOperands().drop_back(steps != nullptr);
  if (op.getCount())
    count = operands.back();
  size_t carried = op.getCarries().size(), sliced = op.getInputs().size();
  SmallVector<Value> arguments;
  for (Value first : operands.take_front(carried))
    arguments.push_back(addCarry(first).current);
  for (Value whole : operands.slice(carried, sliced))
    arguments.push_back(addInput(whole));
  llvm::append_range(arguments, operands.drop_front(carried + sliced));
  if (!steps && sliced) {
    Expr first = before(inputs.front().whole);
    steps = first.indexValue(first.size(0));
  }
  SmallVector<Value> results = cloneBody(
      builder, location, lookUpBody(op.getCalleeAttr(), symbols), arguments);
  for (auto [carry, next] : llvm::zip(carries, results))
    set(carry.slot, inside(next).retype(carry.first.getType()));
  for (Value output : llvm::drop_begin(results, carried))
    addOutput(output);
}

OpenLoop::Carry OpenLoop::addCarry(Value first) {
  BlockArgument current = getBlock().addArgument(first.getType(), location);
  return carries.emplace_back(Carry{first, current, addSlot(current)});
}

Expr OpenLoop::addInput(Value whole) {
  for (const Input &input : inputs)
    if (input.whole == whole)
      return inside(input.slice);
  auto type = cast<RankedTensorType>(whole.getType());
  inputs.push_back(
      {whole, getBlock().addArgument(type.clone(type.getShape().drop_front()),
                                     location)});
  return inside(inputs.back().slice);
}

unsigned OpenLoop::addOutput(Value value) {
  return outputs.emplace_back(addSlot(value));
}

bool OpenLoop::isSureToRun() const {
  return !isWhile && !count && getConstantIntValue(steps).value_or(0) > 0;
}

void OpenLoop::prune(function_ref<bool(unsigned)> isWanted) {
  DenseMap<Value, unsigned> slotOf;
  DenseSet<unsigned> kept;
  llvm::SetVector<Value> needed;
  auto keep = [&](unsigned slot) {
    kept.insert(slot);
    needed.insert(get(slot));
  };
  for (const Carry &carry : carries) {
    slotOf[carry.current] = carry.slot;
    if (isWanted(carry.slot) || (isWhile && &carry == &carries.front()))
      keep(carry.slot);
  }
  for (unsigned slot : llvm::make_filter_range(outputs, isWanted))
    keep(slot);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (auto found = slotOf.find(needed[i]); found != slotOf.end())
      keep(found->second);
    else if (contains(needed[i]) && needed[i].getDefiningOp())
      needed.insert_range(needed[i].getDefiningOp()->getOperands());
  }
  // Any value from outside will do for a slot that is no longer read.
  auto drop = [&](unsigned slot) {
    if (!kept.contains(slot))
      set(slot, steps ? steps : carries.front().first);
    return !kept.contains(slot);
  };
  llvm::erase_if(outputs, drop);
  llvm::erase_if(carries, [&](const Carry &carry) { return drop(carry.slot); });
  eraseDeadOps();
  llvm::erase_if(inputs,
                 [](const Input &input) { return input.slice.use_empty(); });
}

void OpenLoop::hoistInvariants(const SymbolTable &symbols) {
  for (Carry &carry : carries)
    if (get(carry.slot) == carry.current)
      carry.current.replaceAllUsesWith(carry.first);
  for (Operation &op :
       llvm::make_early_inc_range(getBlock().without_terminator()))
    if (llvm::none_of(op.getOperands(), [&](Value v) { return contains(v); }) &&
        (isSureToRun() || !mayFail(&op)) && !makesCalls(&op, symbols))
      op.moveBefore(outside.getInsertionBlock(), outside.getInsertionPoint());
}

IRMapping OpenLoop::buildArgumentTwins() {
  IRMapping twins;
  for (const Carry &carry : carries)
    twins.map(carry.current, carry.first);
  for (const Input &input : inputs) {
    Expr whole = before(input.whole);
    twins.map(input.slice, Value(whole.construct<ZerosOp>(
                               Shape(llvm::drop_begin(whole.shape())),
                               whole.getElementType())));
  }
  return twins;
}

IRMapping OpenLoop::findTwins() {
  IRMapping twins = buildArgumentTwins();
  buildTwins(twins);
  return twins;
}

void OpenLoop::detachShapes(const SymbolTable &symbols) {
  OpenBody::detachShapes(symbols, buildArgumentTwins());
  hoistInvariants(symbols);
}

SmallVector<Value> OpenLoop::close(SymbolTable &symbols) {
  SmallVector<Value> results(getBlock().getTerminator()->getNumOperands());
  hoistInvariants(symbols);
  // A carry that never changes is none, but a pw.while must have its first.
  llvm::erase_if(carries, [&](const Carry &carry) {
    if (get(carry.slot) == carry.first && !(isWhile && carry.slot == 0)) {
      results[carry.slot] = carry.first;
      Value(carry.current).replaceAllUsesWith(carry.first);
    }
    return results[carry.slot] != nullptr;
  });
  // Nor is a slice that passes through an output, if that drops no check.
  llvm::erase_if(outputs, [&](unsigned slot) {
    for (const Input &input : inputs)
      if (get(slot) == input.slice && !count &&
          getConstantIntValue(steps) ==
              cast<ShapedType>(input.whole.getType()).getDimSize(0))
        results[slot] = input.whole;
    return results[slot] != nullptr;
  });
  SmallVector<Value> arguments, firsts, wholes, given;
  SmallVector<Type> types;
  SmallVector<unsigned> slots;
  for (const Carry &carry : carries) {
    arguments.push_back(carry.current);
    firsts.push_back(carry.first);
    types.push_back(carry.first.getType());
    given.push_back(inside(get(carry.slot)).retype(types.back()));
    slots.push_back(carry.slot);
  }
  for (unsigned slot : outputs) {
    types.push_back(
        prependSizes(getConstantIntValue(steps).value_or(ShapedType::kDynamic),
                     get(slot).getType()));
    given.push_back(get(slot));
    slots.push_back(slot);
  }
  if (slots.empty())
    return results;
  getBlock().getTerminator()->setOperands(given);
  eraseDeadOps();
  for (const Input &input : inputs) {
    if (input.slice.use_empty())
      continue;
    arguments.push_back(input.slice);
    wholes.push_back(input.whole);
  }
  llvm::SetVector<Value> shared;
  collectShared(shared);
  if (count) {
    shared.remove(count);
    shared.insert(count);
  }
  llvm::append_range(arguments, shared);
  FlatSymbolRefAttr name =
      finish(arguments, getBlock().getTerminator()->getOperands(), symbols);
  auto createScan = [&]<typename Op>() -> Operation * {
    return Op::create(outside, location, types, firsts, wholes,
                      shared.getArrayRef(), steps, name.getValue(), isReversed,
                      keepsWholeTape);
  };
  Operation *op = isWhile ? WhileOp::create(outside, location, types, firsts,
                                            shared.getArrayRef(), steps, name)
                  : count ? createScan.operator()<PartialScanOp>()
                          : createScan.operator()<ScanOp>();
  for (auto [slot, result] : llvm::zip(slots, op->getResults()))
    results[slot] = result;
  return results;
}

//===----------------------------------------------------------------------===//
// OpenCond
//===----------------------------------------------------------------------===//

OpenCond::OpenCond(OpBuilder &outside, Location location, Value condition)
    : condition(condition),
      branches{OpenBody(outside, location), OpenBody(outside, location)} {}

OpenCond::OpenCond(OpBuilder &outside, CondOp op, const SymbolTable &symbols)
    : OpenCond(outside, op.getLoc(), op.getCondition()) {
  for (auto [branch, name] : llvm::zip(branches, op.getBodies()))
    branch.append(lookUpBody(name, symbols), op.getShared());
}

SmallVector<Value> OpenCond::close(SymbolTable &symbols,
                                   function_ref<bool(unsigned)> isWanted) {
  OpenBody &first = branches.front();
  SmallVector<Value> results(
      first.getBlock().getTerminator()->getNumOperands());
  auto slots = llvm::filter_to_vector(
      llvm::seq<unsigned>(results.size()),
      [&](unsigned slot) { return !isWanted || isWanted(slot); });
  if (slots.empty())
    return results;
  auto types = llvm::map_to_vector(
      slots, [&](unsigned slot) { return first.get(slot).getType(); });
  llvm::SetVector<Value> shared;
  for (OpenBody &branch : branches) {
    auto given = llvm::map_to_vector(
        slots, [&](unsigned slot) { return branch.get(slot); });
    branch.getBlock().getTerminator()->setOperands(
        retype(branch.builder, branch.location, given, types));
    branch.eraseDeadOps();
    branch.collectShared(shared);
  }
  auto finish = [&](OpenBody &branch) {
    return branch.finish(shared.getArrayRef(),
                         branch.getBlock().getTerminator()->getOperands(),
                         symbols);
  };
  FlatSymbolRefAttr ifTrue = finish(first), ifFalse = finish(branches.back());
  auto op = CondOp::create(first.outside, first.location, types, condition,
                           shared.getArrayRef(), ifTrue, ifFalse);
  for (auto [slot, result] : llvm::zip(slots, op.getResults()))
    results[slot] = result;
  return results;
}

//===----------------------------------------------------------------------===//
// Whole functions
//===----------------------------------------------------------------------===//

func::FuncOp lookUpBody(FlatSymbolRefAttr name, const SymbolTable &symbols) {
  return symbols.lookup<func::FuncOp>(name.getAttr());
}

bool givesOnlySizes(OpOperand &use, const SymbolTable &symbols) {
  auto op = dyn_cast<ControlOpInterface>(use.getOwner());
  if (!op)
    return usesOnlyShape(use);
  auto loop = dyn_cast<LoopOpInterface>(*op);
  OperandRange shared = loop ? loop.getShared() : cast<CondOp>(*op).getShared();
  if (shared.empty() || (loop && loop.getCount() == use.get()))
    return false;
  size_t slot = use.getOperandNumber() - shared.getBeginOperandIndex();
  return slot < shared.size() &&
         llvm::all_of(
             op.getBodies(),
             [&](auto name) {
               Value inside = lookUpBody(name, symbols)
                                  .getArguments()
                                  .take_back(shared.size())[slot];
               return llvm::all_of(inside.getUses(), [&](OpOperand &inner) {
                 return givesOnlySizes(inner, symbols);
               });
             });
}

bool isInOpenBody(Value value) {
  Operation *function = value.getParentBlock()->getParentOp();
  return !function->getParentOp() && function->hasAttr(bodyAttrName);
}

bool mayFail(Operation *op) {
  if (auto indexing = dyn_cast<IndexingOpInterface>(op))
    return !indexing.getDrops();
  return isa<ControlOpInterface, TransformOpInterface, func::CallOp>(op);
}

bool isOnlySummed(Value stacked) {
  auto type = cast<ShapedType>(stacked.getType());
  return !isHalf(type) && llvm::all_of(stacked.getUses(), [&](OpOperand &use) {
    auto sum = dyn_cast<SumOp>(use.getOwner());
    return sum &&
           llvm::is_contained(wrapAxes(sum.getAxes(), type.getRank()), 0);
  }) && !stacked.use_empty();
}

void replaceResults(OpBuilder &builder, Operation *op, ValueRange values) {
  for (auto [result, value] : llvm::zip(op->getResults(), values))
    if (value)
      result.replaceAllUsesWith(
          Expr(builder, op->getLoc(), value).retype(result.getType()));
}

LogicalResult rewriteBodies(func::FuncOp function, SymbolTable &symbols,
                            function_ref<LogicalResult(func::FuncOp)> rewrite) {
  if (function.getOps<ControlOpInterface>().empty())
    return success();
  // Backwards, so that a loop is not kept alive by what a later one drops.
  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(llvm::reverse(function.front())))) {
    if (isDead(*op)) {
      op->erase();
      continue;
    }
    OpBuilder builder(op);
    auto isUsed = [&](unsigned slot) {
      return !op->getResult(slot).use_empty();
    };
    if (auto loop = dyn_cast<LoopOpInterface>(op)) {
      OpenLoop open(builder, loop, symbols);
      open.prune(isUsed);
      if (failed(rewrite(open.getFunction())))
        return failure();
      open.prune(isUsed);
      replaceResults(builder, op, open.close(symbols));
    } else if (auto cond = dyn_cast<CondOp>(op)) {
      OpenCond open(builder, cond, symbols);
      for (OpenBody &branch : open.branches)
        if (failed(rewrite(branch.getFunction())))
          return failure();
      replaceResults(builder, op, open.close(symbols, isUsed));
    } else {
      continue;
    }
    op->erase();
  }
  return success();
}

void eraseUnusedFunctions(ModuleOp module, bool erasesAny) {
  SymbolTable symbols(module);
  llvm::SetVector<Operation *> reached;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() || !(erasesAny || function->hasAttr(bodyAttrName)))
      reached.insert(function);
  auto reach = [&](FlatSymbolRefAttr name) {
    if (name)
      reached.insert(symbols.lookup(name.getAttr()));
  };
  for (size_t i = 0; i < reached.size(); ++i) {
    for (StringRef rule : {customVjpAttrName, customJvpAttrName})
      reach(reached[i]->getAttrOfType<FlatSymbolRefAttr>(rule));
    reached[i]->walk([&](Operation *op) {
      if (auto control = dyn_cast<ControlOpInterface>(op))
        llvm::for_each(control.getBodies(), reach);
      else if (auto transform = dyn_cast<TransformOpInterface>(op))
        reach(transform.getCalleeAttr());
      else if (auto call = dyn_cast<func::CallOp>(op))
        reach(call.getCalleeAttr());
    });
  }
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!reached.contains(function))
      function.erase();
}

} // namespace pw
