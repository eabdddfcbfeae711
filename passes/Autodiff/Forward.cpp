// Forward mode: carries a tangent beside each active value.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/Masked.h"
#include "passes/Autodiff/ShapeClasses.h"

using namespace mlir;

namespace pw {
namespace {

Masked pushPointwise(PointwiseOpInterface op, Expr result,
                     ArrayRef<Masked> tangents, const ShapeClasses &shapes) {
  Masked sum;
  bool isFullSize = false;
  for (auto [use, tangent] : llvm::zip(op->getOpOperands(), tangents)) {
    if (!tangent.value)
      continue;
    sum += tangent.chain(op, use.getOperandNumber(), result.getElementType());
    isFullSize |= shapes.areSame(use.get(), result);
  }
  if (isa<SelectOp>(op) &&
      llvm::all_of(tangents.drop_front(),
                   [](const Masked &t) { return t.value && !t.mask; }))
    sum = {result.with(op->getOperand(0))
               .apply<SelectOp>(tangents[1].value, tangents[2].value)};
  if (!isFullSize)
    sum.value = sum.value.apply<ExpandOp>(result);
  return sum;
}

Masked pushStructural(StructuralOpInterface op, OpBuilder &builder,
                      ArrayRef<Masked> tangents) {
  auto apply = [&](ArrayRef<Expr> values) {
    return op.pushForward(builder, SmallVector<Value>(values));
  };
  if (isa<MmOp, MvOp, BmmOp>(op))
    return {apply({tangents[0].cleared(), tangents[1].cleared()})};
  return mapLinear(tangents, apply);
}

FailureOr<Masked> push(Operation *op, OpBuilder &builder,
                       ArrayRef<Masked> tangents, const ShapeClasses &shapes) {
  if (auto pointwise = dyn_cast<PointwiseOpInterface>(op))
    return pushPointwise(pointwise, {builder, op->getLoc(), op->getResult(0)},
                         tangents, shapes);
  if (auto structural = dyn_cast<StructuralOpInterface>(op))
    return pushStructural(structural, builder, tangents);
  if (isa<tensor::CastOp>(op))
    return tangents.front();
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
  DenseMap<Value, Masked> tangents;
  for (int64_t position : wrt) {
    Expr argument(builder, function.getLoc(), function.getArgument(position));
    tangents[argument] = {appendSeed(function, argument)};
  }

  for (Operation *op : ops) {
    if (llvm::none_of(op->getResults(),
                      [&](Value v) { return active.contains(v); }))
      continue;
    SmallVector<Masked> inputs;
    for (OpOperand &use : op->getOpOperands())
      inputs.push_back(carriesDerivative(use) ? tangents.lookup(use.get())
                                              : Masked());
    FailureOr<Masked> tangent = push(op, builder, inputs, shapes);
    if (failed(tangent))
      return failure();
    tangents[op->getResult(0)] = *tangent;
  }

  for (Value result : llvm::to_vector(terminator->getOperands()))
    if (isFloatTensor(result.getType()))
      appendDerivative(function, {builder, function.getLoc(), result},
                       tangents.lookup(result).cleared());
  return success();
}

} // namespace pw
