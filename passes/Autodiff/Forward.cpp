// Forward mode: carries a tangent beside each active value.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/ShapeClasses.h"

using namespace mlir;

namespace pw {
namespace {

Expr pushPointwise(PointwiseOpInterface op, Expr result, ValueRange tangents,
                   const ShapeClasses &shapes) {
  Expr sum;
  bool isFullSize = false;
  for (auto [use, tangent] : llvm::zip(op->getOpOperands(), tangents)) {
    if (!tangent)
      continue;
    Expr term = op.chain({op, use.getOperandNumber(), result.with(tangent)});
    sum = sum ? sum + term : term;
    isFullSize |= shapes.areSame(use.get(), result);
  }
  sum = sum.cast(result.getElementType());
  return isFullSize ? sum : sum.apply<ExpandOp>(result);
}

FailureOr<Expr> push(Operation *op, OpBuilder &builder, ValueRange tangents,
                     const ShapeClasses &shapes) {
  Expr result(builder, op->getLoc(), op->getResult(0));
  if (auto pointwise = dyn_cast<PointwiseOpInterface>(op))
    return pushPointwise(pointwise, result, tangents, shapes);
  if (auto structural = dyn_cast<StructuralOpInterface>(op))
    return structural.pushForward(builder, tangents);
  if (isa<tensor::CastOp>(op))
    return result.with(tangents.front());
  if (auto call = dyn_cast<func::CallOp>(op))
    return call.emitError()
           << "pw.jvp cannot pass through " << call.getCalleeAttr()
           << ", which has a " << customVjpAttrName;
  return refuseOp(op);
}

} // namespace

LogicalResult appendForward(func::FuncOp function, ArrayRef<int64_t> wrt) {
  DenseSet<Value> active = findActiveValues(function, wrt);
  ShapeClasses shapes(function);
  Operation *terminator = function.front().getTerminator();
  auto ops = llvm::to_vector(
      llvm::make_pointer_range(function.front().without_terminator()));
  OpBuilder builder(terminator);
  DenseMap<Value, Value> tangents;
  for (int64_t position : wrt) {
    Expr argument(builder, function.getLoc(), function.getArgument(position));
    tangents[argument] = appendSeed(function, argument);
  }

  for (Operation *op : ops) {
    if (llvm::none_of(op->getResults(),
                      [&](Value v) { return active.contains(v); }))
      continue;
    SmallVector<Value> inputs;
    for (OpOperand &use : op->getOpOperands())
      inputs.push_back(carriesDerivative(use) ? tangents.lookup(use.get())
                                              : nullptr);
    FailureOr<Expr> tangent = push(op, builder, inputs, shapes);
    if (failed(tangent))
      return failure();
    tangents[op->getResult(0)] = *tangent;
  }

  for (Value result : llvm::to_vector(terminator->getOperands())) {
    Expr primal(builder, function.getLoc(), result);
    if (isFloatTensor(result.getType()))
      appendDerivative(function, primal, primal.with(tangents.lookup(result)));
  }
  return success();
}

} // namespace pw
