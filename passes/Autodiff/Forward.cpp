// Forward mode: carries a tangent beside each active value.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/ShapeClasses.h"

using namespace mlir;

namespace pw {
namespace {

class ForwardSweep {
public:
  ForwardSweep(func::FuncOp function, ArrayRef<int64_t> wrt, Deriver &deriver)
      : active(findActiveValues(function, wrt)), shapes(function),
        deriver(deriver), builder(function.front().getTerminator()) {}

  Expr at(Value value) { return {builder, value.getLoc(), value}; }

  LogicalResult visit(Operation *op) {
    if (llvm::none_of(op->getResults(),
                      [&](Value v) { return active.contains(v); }))
      return success();
    if (auto call = dyn_cast<func::CallOp>(op))
      return visitCall(call);
    SmallVector<Masked> inputs;
    for (OpOperand &use : op->getOpOperands())
      inputs.push_back(carriesDerivative(use) ? tangents.lookup(use.get())
                                              : Masked());
    Masked &tangent = tangents[op->getResult(0)];
    if (auto pointwise = dyn_cast<PointwiseOpInterface>(op))
      tangent = pushPointwise(pointwise, inputs);
    else if (auto structural = dyn_cast<StructuralOpInterface>(op))
      tangent = pushStructural(structural, inputs);
    else if (isa<tensor::CastOp>(op))
      tangent = inputs.front();
    else
      return refuseOp(op);
    return success();
  }

  DenseMap<Value, Masked> tangents;

private:
  /// Whether the op only picks among tangents that are whole, so that it can be
  /// applied to them and leave no mask.
  static bool picksWholeTangents(Operation *op, ArrayRef<Masked> inputs) {
    return isa<GateOpInterface>(op) && !anyHasMask(inputs) &&
           llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
             return !carriesDerivative(use) ||
                    inputs[use.getOperandNumber()].value;
           });
  }

  Masked pushPointwise(PointwiseOpInterface op, ArrayRef<Masked> inputs) {
    if (picksWholeTangents(op, inputs))
      return {pushForwardLinear(
          op, builder, llvm::map_to_vector(inputs, [](const Masked &tangent) {
            return Value(tangent.value);
          }))};
    Expr result = at(op->getResult(0));
    Masked sum;
    bool isFullSize = false;
    for (auto [use, tangent] : llvm::zip(op->getOpOperands(), inputs)) {
      if (!tangent.value)
        continue;
      sum += tangent.chain(op, use.getOperandNumber(), result.getElementType());
      isFullSize |= shapes.areSame(use.get(), result);
    }
    if (!isFullSize)
      sum.value = sum.value.apply<ExpandOp>(result);
    return sum;
  }

  Masked pushStructural(StructuralOpInterface op,
                        MutableArrayRef<Masked> inputs) {
    for (auto [operand, tangent] : llvm::enumerate(inputs))
      tangent = tangent.gated(op, operand);
    auto push = [&](ArrayRef<Expr> values) {
      return op.pushForward(builder, SmallVector<Value>(values));
    };
    auto rule = dyn_cast<ReachOpInterface>(*op);
    if (!rule)
      return mapLinear(inputs, push);
    return mapLinear(inputs, push, [&](ArrayRef<Expr> weights) {
      return rule.reachForward(builder, SmallVector<Value>(weights));
    });
  }

  LogicalResult visitCall(func::CallOp call) {
    func::FuncOp rule = deriver.getForwardRule(call);
    if (!rule)
      return failure();
    SmallVector<Value> arguments = getFloats(call.getOperands()),
                       results = getFloats(call.getResults());
    auto seeds = llvm::map_to_vector<2>(
        arguments, [&](Value argument) { return tangents.lookup(argument); });
    for (auto [result, tangent] :
         llvm::zip(results, applyCustomRule(builder, call, rule, seeds,
                                            arguments, results)))
      tangents[result] = tangent;
    return success();
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  Deriver &deriver;
  OpBuilder builder;
};

} // namespace

LogicalResult appendForward(func::FuncOp function, ArrayRef<int64_t> wrt,
                            Deriver &deriver, MakeSeed makeSeed) {
  Block &body = function.front();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  ForwardSweep sweep(function, wrt, deriver);
  for (int64_t position : wrt) {
    Value argument = function.getArgument(position);
    sweep.tangents[argument] = makeSeed(sweep.at(argument));
  }
  for (Operation *op : ops)
    if (failed(sweep.visit(op)))
      return failure();
  for (Value result : getFloats(body.getTerminator()->getOperands()))
    appendDerivative(function, sweep.at(result),
                     sweep.tangents.lookup(result).cleared());
  return success();
}

} // namespace pw
