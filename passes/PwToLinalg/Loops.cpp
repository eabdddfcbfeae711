#include "passes/PwToLinalg/Loops.h"

using namespace mlir;

namespace pw::conversion {
namespace {

Shape prepend(Size size, const Shape &shape) {
  Shape longer{size};
  longer.append(shape);
  return longer;
}

} // namespace

Value LoopBuilder::getExact(const Tensor &x) {
  Value value = materialize(x);
  RankedTensorType type = getTensorType(x.shape, x.getElementType());
  if (value.getType() == type)
    return value;
  return kernel::ViewOp::create(builder, type, value,
                                decomposeMixedValues(x.shape).second);
}

LoopBuilder::Tensors LoopBuilder::buildLoop(LoopOpInterface op,
                                            ArrayRef<Tensor> in) {
  size_t carried = op.getCarries().size();
  Size steps = solver.getSteps(op), zero = sizes.constant(0),
       one = sizes.constant(1);
  Tensors results(in.take_front(carried));
  for (Value stack : op->getResults().drop_front(carried))
    results.push_back({{},
                       solver.shapeOf(stack),
                       builder.getZeroAttr(getElementTypeOrSelf(stack))});
  if (steps == zero)
    return results;

  // What has no elements stays out of the loop.
  auto slots = llvm::filter_to_vector(llvm::seq(results.size()), [&](size_t i) {
    return !isEmpty(results[i].shape);
  });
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
  SmallVector<Value> handed;
  for (auto [slot, result] : llvm::zip(slots, loop.getTensors())) {
    const Tensor &x = given[slot];
    handed.push_back(
        getExact(slot < carried ? x : view(x, prepend(one, x.shape))));
    results[slot] = {result, results[slot].shape};
  }
  kernel::NextOp::create(builder, handed);
  return results;
}

LoopBuilder::Tensors LoopBuilder::runIf(const Tensor &condition,
                                        func::FuncOp body, Tensors arguments,
                                        ArrayRef<std::optional<unsigned>> hosts,
                                        Tensors results) {
  auto slots = llvm::filter_to_vector(llvm::seq(results.size()), [&](size_t i) {
    return !isEmpty(results[i].shape);
  });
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
    handed.push_back(getExact(given[slot]));
    results[slot] = {last, results[slot].shape};
  }
  kernel::NextOp::create(builder, handed);
  return results;
}

/// Each branch is a loop of one step or none. An operand that a branch gives
/// back is a carry of both, so that the other can update it in place.
LoopBuilder::Tensors LoopBuilder::buildCond(CondOp op, ArrayRef<Tensor> in) {
  Tensor condition = in.consume_front();
  ArrayRef<OwningOpRef<func::FuncOp>> bodies = solver.getBodies(op);
  SmallVector<std::optional<unsigned>> hosts(op.getNumResults());
  Tensors results;
  for (auto [slot, result] : llvm::enumerate(op.getResults())) {
    for (const OwningOpRef<func::FuncOp> &body : bodies)
      if (auto argument = dyn_cast<BlockArgument>(
              body.get().front().getTerminator()->getOperand(slot));
          argument && !llvm::is_contained(hosts, argument.getArgNumber()))
        hosts[slot] = argument.getArgNumber();
    Shape shape = solver.shapeOf(result);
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
