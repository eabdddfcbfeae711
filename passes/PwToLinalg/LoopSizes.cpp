// The shapes in the bodies of loops and branches. They are the same at every
// step, so the function's prologue checks them all, whether or not a body runs.

#include "passes/PwToLinalg/SizeSolver.h"

using namespace mlir;

namespace pw {

SmallVector<Shape> SizeSolver::solveBody(FlatSymbolRefAttr name,
                                         ArrayRef<Shape> arguments) {
  Operation *control = current;
  auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
  if (getError() || !callee.getBody().hasOneBlock()) {
    fail("needs a body of exactly one block");
    return {};
  }
  func::FuncOp body = *bodies[control].emplace_back(callee.clone());
  decomposeOps(body);
  for (auto [argument, shape] : llvm::zip(body.getArguments(), arguments))
    setShape(argument, shape);
  for (Operation &op : body.front().without_terminator())
    if (!getError())
      solveOp(current = &op);
  if (getError())
    return {};
  current = control;
  return llvm::map_to_vector(body.front().getTerminator()->getOperands(),
                             [&](Value result) { return shapeOf(result); });
}

void SizeSolver::solveLoop(LoopOpInterface op) {
  Size count = op.getSteps() ? sizeOf(op.getSteps()) : Size();
  if (count)
    atMost(constant(0), count,
           [&] { return Clash{"cannot take {0} steps", {{count}}}; });
  auto arguments = llvm::map_to_vector(
      op.getCarries(), [&](Value first) { return shapeOf(first); });
  for (Value input : op.getInputs()) {
    const Shape shape = shapeOf(input);
    count = !count ? shape.front() : equal(count, shape.front(), [&] {
      return Clash{"takes {0} steps, but has shape {1}", {{count}, shape}};
    });
    arguments.emplace_back(llvm::drop_begin(shape));
  }
  for (Value shared : op.getShared())
    arguments.push_back(shapeOf(shared));
  steps[op] = count ? count : constant(INT64_MAX);

  for (auto [slot, given] :
       llvm::enumerate(solveBody(op.getCalleeAttr(), arguments))) {
    Shape shape = given;
    if (slot >= op.getCarries().size())
      shape.insert(shape.begin(), count);
    else
      for (auto [size, first] : llvm::zip(shape, arguments[slot]))
        size = equal(first, size, [&] {
          return Clash{"carries shape {0}, but hands on {1}",
                       {arguments[slot], given}};
        });
    setShape(op->getResult(slot), shape);
  }
}

void SizeSolver::solveCond(CondOp op) {
  auto arguments = llvm::map_to_vector(
      op.getShared(), [&](Value shared) { return shapeOf(shared); });
  SmallVector<Shape> first = solveBody(op.getIfTrueAttr(), arguments),
                     second = solveBody(op.getIfFalseAttr(), arguments);
  for (auto [result, a, b] : llvm::zip(op.getResults(), first, second)) {
    for (auto [x, y] : llvm::zip(a, b))
      equal(x, y, [&] {
        return Clash{"has branches that give shapes {0} and {1}", {a, b}};
      });
    setShape(result, a);
  }
}

} // namespace pw
