#include "passes/PwToLinalg/Loops.h"

using namespace mlir;

namespace pw::conversion {
namespace {

Shape prepend(Size size, const Shape &shape) {
  Shape longer{size};
  longer.append(shape);
  return longer;
}

/// What has no elements stays out of a loop.
SmallVector<size_t> listFilled(ArrayRef<Tensor> tensors) {
  return llvm::filter_to_vector(llvm::seq(tensors.size()), [&](size_t slot) {
    return !isEmpty(tensors[slot].shape);
  });
}

/// Whether anything but a partial scan with the same count reads the output,
/// and so sees the steps that did not run.
bool isReadWhole(Value output, Value count) {
  return llvm::any_of(output.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<tensor::CastOp>(user))
      return isReadWhole(user->getResult(0), count);
    auto scan = dyn_cast<PartialScanOp>(user);
    if (!scan)
      return !usesOnlyShape(use);
    return scan.getCount() != count ||
           use.getOperandNumber() - scan.getCarries().size() >=
               scan.getInputs().size();
  });
}

/// The argument that a body hands on as `result`, perhaps with updates.
BlockArgument findUpdated(Value result) {
  while (Operation *op = result.getDefiningOp()) {
    auto loop = dyn_cast<LoopOpInterface>(op);
    unsigned slot = cast<OpResult>(result).getResultNumber();
    if (loop && slot < loop.getCarries().size()) {
      result = loop.getCarries()[slot];
    } else if (isa<ScatterOp, ScatterAddOp, ScatterMaxOp, ScatterMinOp, SliceOp,
                   DynamicSliceOp, ReshapeOp, tensor::CastOp>(op)) {
      result = op->getOperand(0);
    } else if (isa<ConcatOp, CondOp>(op)) {
      // Any part of the table will do, and any operand of its type.
      auto found = llvm::find_if(op->getOperands(), [&](Value operand) {
        return isa<CondOp>(op) ? operand.getType() == result.getType()
                               : isa_and_nonnull<SliceOp, DynamicSliceOp>(
                                     operand.getDefiningOp());
      });
      if (found == op->operand_end())
        return nullptr;
      result = *found;
    } else {
      return nullptr;
    }
  }
  return cast<BlockArgument>(result);
}

} // namespace

Tensor LoopBuilder::checkBound(LoopOpInterface op, const Tensor &flag,
                               Size taken) {
  Value isLast =
      sizes.compare(arith::CmpIPredicate::sge, taken, solver.getSteps(op));
  if (isZeroInteger(isLast))
    return flag;
  std::optional<int64_t> bound = knownSize(solver.getSteps(op));
  std::string message =
      formatPlace(op) + "'pw.while' op has not ended after its bound" +
      (bound ? " of " + std::to_string(*bound) + " steps" : "") +
      " (max_steps in Python)";
  Value frame = getFrame(), one = sizes.value(sizes.constant(1));
  return map(
      flag, {}, builder.getI1Type(),
      [&](ImplicitLocOpBuilder &b, ValueRange s) -> Value {
        // Only 0 is an index below 1. The guard gives 0 for 1 too.
        Value overruns = arith::ExtUIOp::create(
            b, b.getI64Type(), arith::AndIOp::create(b, s[0], isLast));
        Value zero = kernel::GuardOp::create(b, b.getI64Type(), overruns, one,
                                             frame, message);
        return arith::AndIOp::create(
            b, s[0],
            arith::CmpIOp::create(b, arith::CmpIPredicate::eq, zero, overruns));
      });
}

/// A guarded loop that counts its steps. Its position is data, so it gathers
/// its inputs, and its outputs are tables that it carries.
LoopBuilder::Tensors LoopBuilder::buildPartialScan(LoopOpInterface op,
                                                   ArrayRef<Tensor> in) {
  Type i1 = builder.getI1Type(), i64 = builder.getI64Type();
  Size steps = solver.getSteps(op);
  size_t carried = op.getCarries().size();
  Tensors results(in.take_front(carried));
  for (Value output : op->getResults().drop_front(carried)) {
    Shape shape = solver.shapeOf(output);
    Type element = getElementTypeOrSelf(output);
    results.push_back(isEmpty(shape) || isReadWhole(output, op.getCount())
                          ? Tensor{{}, shape, builder.getZeroAttr(element)}
                          : Tensor{empty(shape, element), shape});
  }
  auto withSize = [&](const Tensor &x, Size size, Type element, auto combine) {
    Value index = sizes.value(size);
    return map(x, {}, element, [&](ImplicitLocOpBuilder &b, ValueRange s) {
      return Value(combine(b, s[0], arith::IndexCastOp::create(b, i64, index)));
    });
  };
  auto exceeds = [](ImplicitLocOpBuilder &b, Value x, Value size) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, x, size);
  };
  Tensor count = withSize(in.back(), steps, i64, [](auto &b, Value x, Value y) {
    return arith::MinSIOp::create(b, x, y);
  });

  auto slots = listFilled(results);
  SmallVector<Value> firsts{
      withSize(count, sizes.constant(0), i1, exceeds).value};
  for (size_t slot : slots)
    firsts.push_back(getExact(results[slot]));
  // With no loop, nothing would need the count, or the check of its bound.
  auto loop =
      kernel::LoopOp::create(builder, TypeRange(ValueRange(firsts)),
                             sizes.value(sizes.max(steps, sizes.constant(1))),
                             firsts, ArrayRef<int64_t>());
  loop.setGuarded(true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  Size taken = sizes.add(loop.getStep(), sizes.constant(1));
  Tensor position =
      withSize(count, op.getReverse() ? taken : Size(loop.getStep()), i64,
               [&](auto &b, Value x, Value y) -> Value {
                 return op.getReverse() ? arith::SubIOp::create(b, x, y) : y;
               });
  for (auto [slot, current] : llvm::zip(slots, loop.getCurrent().drop_front()))
    results[slot] = {current, results[slot].shape};
  Tensors arguments(in);
  llvm::copy(ArrayRef(results).take_front(carried), arguments.begin());
  for (Tensor &x :
       MutableArrayRef(arguments).slice(carried, op.getInputs().size()))
    x = readRow(x, position);

  Tensors given = convertBody(*solver.getBodies(op).front(), arguments);
  builder.setLoc(op.getLoc());
  SmallVector<Value> handed{withSize(count, taken, i1, exceeds).value};
  for (auto [slot, last] : llvm::zip(slots, loop.getLast().drop_front())) {
    handed.push_back(
        handOn(slot < carried ? given[slot]
                              : writeRow(results[slot], given[slot], position),
               results[slot]));
    results[slot].value = last;
  }
  kernel::NextOp::create(builder, handed);
  return results;
}

Value LoopBuilder::getExact(const Tensor &x) {
  Value value = materialize(x);
  RankedTensorType type = getTensorType(x.shape, x.getElementType());
  if (value.getType() == type)
    return value;
  return kernel::ViewOp::create(builder, type, value,
                                decomposeMixedValues(x.shape).second);
}

Value LoopBuilder::handOn(const Tensor &next, const Tensor &carry) {
  return getExact(next.shape == carry.shape ? next : view(next, carry.shape));
}

LoopBuilder::Tensors LoopBuilder::buildLoop(LoopOpInterface op,
                                            ArrayRef<Tensor> in) {
  if (op.getCount())
    return buildPartialScan(op, in);
  size_t carried = op.getCarries().size();
  Size steps = solver.getSteps(op), zero = sizes.constant(0),
       one = sizes.constant(1);
  Tensors results(in.take_front(carried));
  for (Value stack : op->getResults().drop_front(carried))
    results.push_back({{},
                       solver.shapeOf(stack),
                       builder.getZeroAttr(getElementTypeOrSelf(stack))});
  bool isBounded = isa<WhileOp>(op) && op.getSteps();
  if (isBounded) {
    results.front() = checkBound(op, results.front(), zero);
    // With no loop, nothing would read the checked flag.
    steps = sizes.max(steps, one);
  }
  if (steps == zero)
    return results;

  auto slots = listFilled(results);
  SmallVector<Value> firsts;
  SmallVector<Type> types;
  for (size_t slot : slots) {
    const Tensor &result = results[slot];
    types.push_back(getTensorType(result.shape, result.getElementType()));
    if (slot < carried)
      firsts.push_back(getExact(result));
  }
  auto loop = kernel::LoopOp::create(
      builder, types, sizes.value(steps), firsts,
      SmallVector<int64_t>(slots.size() - firsts.size(), 0));
  loop.setGuarded(isa<WhileOp>(op));
  loop.setReverse(op.getReverse());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBody());

  Size position = loop.getStep();
  if (op.getReverse())
    position = sizes.subtract(sizes.subtract(steps, one), position);
  Tensors arguments(in);
  for (auto [slot, current] : llvm::zip(slots, loop.getCurrent()))
    arguments[slot] = {current, in[slot].shape};
  for (Tensor &x :
       MutableArrayRef(arguments).slice(carried, op.getInputs().size())) {
    Shape shape(llvm::drop_begin(x.shape));
    x = view(extract(x, prepend(position, Shape(shape.size(), zero)),
                     prepend(one, shape), Shape(x.shape.size(), one)),
             shape);
  }
  Tensors given = convertBody(*solver.getBodies(op).front(), arguments);
  builder.setLoc(op.getLoc());
  if (isBounded)
    given.front() =
        checkBound(op, given.front(), sizes.add(loop.getStep(), one));
  SmallVector<Value> handed;
  for (auto [slot, result] : llvm::zip(slots, loop.getTensors())) {
    const Tensor &x = given[slot];
    handed.push_back(slot < carried ? handOn(x, results[slot])
                                    : getExact(view(x, prepend(one, x.shape))));
    results[slot] = {result, results[slot].shape};
  }
  kernel::NextOp::create(builder, handed);
  return results;
}

LoopBuilder::Tensors LoopBuilder::runIf(const Tensor &condition,
                                        func::FuncOp body, Tensors arguments,
                                        ArrayRef<std::optional<unsigned>> hosts,
                                        Tensors results) {
  auto slots = listFilled(results);
  SmallVector<Value> firsts{getExact(condition)};
  for (size_t slot : slots)
    firsts.push_back(getExact(results[slot]));
  auto loop = kernel::LoopOp::create(builder, TypeRange(ValueRange(firsts)),
                                     sizes.value(sizes.constant(1)), firsts,
                                     ArrayRef<int64_t>());
  loop.setGuarded(true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  for (auto [slot, current] : llvm::zip(slots, loop.getCurrent().drop_front()))
    if (std::optional<unsigned> host = hosts[slot])
      arguments[*host] = {current, results[slot].shape};
  Tensors given = convertBody(body, arguments);
  builder.setLoc(loop.getLoc());
  SmallVector<Value> handed{loop.getCurrent().front()};
  for (auto [slot, last] : llvm::zip(slots, loop.getLast().drop_front())) {
    handed.push_back(handOn(given[slot], results[slot]));
    results[slot] = {last, results[slot].shape};
  }
  kernel::NextOp::create(builder, handed);
  return results;
}

/// Each branch is a loop of one step or none. An operand that a branch gives
/// back or updates is a carry of both, so that they can update it in place.
LoopBuilder::Tensors LoopBuilder::buildCond(CondOp op, ArrayRef<Tensor> in) {
  Tensor condition = in.consume_front();
  ArrayRef<OwningOpRef<func::FuncOp>> bodies = solver.getBodies(op);
  SmallVector<std::optional<unsigned>> hosts(op.getNumResults());
  Tensors results;
  for (auto [slot, result] : llvm::enumerate(op.getResults())) {
    Shape shape = solver.shapeOf(result);
    for (const OwningOpRef<func::FuncOp> &body : bodies)
      if (BlockArgument argument =
              findUpdated(body.get().front().getTerminator()->getOperand(slot));
          argument && !llvm::is_contained(hosts, argument.getArgNumber()) &&
          in[argument.getArgNumber()].shape == shape &&
          getElementTypeOrSelf(argument) == getElementTypeOrSelf(result))
        hosts[slot] = argument.getArgNumber();
    Type element = getElementTypeOrSelf(result);
    if (std::optional<unsigned> host = hosts[slot])
      results.push_back(in[*host]);
    else if (isEmpty(shape))
      results.push_back({{}, shape, builder.getZeroAttr(element)});
    else
      results.push_back({empty(shape, element), shape});
  }
  Tensor opposite = map(condition, {}, builder.getI1Type(),
                        [](ImplicitLocOpBuilder &b, ValueRange s) -> Value {
                          return arith::XOrIOp::create(
                              b, s[0], arith::ConstantIntOp::create(b, 1, 1));
                        });
  results = runIf(condition, *bodies[0], Tensors(in), hosts, results);
  return runIf(opposite, *bodies[1], Tensors(in), hosts, results);
}

} // namespace pw::conversion
