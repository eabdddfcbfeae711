// Forward mode: carries a tangent beside each active value.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/ShapeClasses.h"

using namespace mlir;

namespace pw {
namespace {

class ForwardSweep {
public:
  ForwardSweep(func::FuncOp function, ArrayRef<Seed> seeds, OpBuilder &builder,
               Deriver &deriver)
      : tangents(seeds.begin(), seeds.end()),
        active(findActiveValues(function.front(),
                                llvm::to_vector(llvm::make_first_range(seeds)),
                                deriver.symbols)),
        shapes(function), deriver(deriver), builder(builder) {}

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
    // Not every result of a loop depends on the operands that are active.
    if (llvm::none_of(inputs, [](const Masked &x) { return bool(x.value); }) &&
        !op->getNumRegions())
      return success();
    if (auto control = dyn_cast<ControlOpInterface>(op))
      return visitControl(control, inputs);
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
  Swept swept;

private:
  /// Whether the op only picks among tangents that are whole, so that it can be
  /// applied to them and leave no mask.
  static bool picksWholeTangents(Operation *op, ArrayRef<Masked> inputs) {
    return isa<GateOpInterface>(op) && !anyHasMask(inputs) &&
           !anyHasGaps(inputs) &&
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

  LogicalResult visitControl(ControlOpInterface op, ArrayRef<Masked> inputs) {
    FailureOr<Passed> passed = pushThrough(op, inputs, builder, deriver);
    if (failed(passed))
      return failure();
    tangents.insert_range(passed->derivatives);
    swept.successors.emplace_back(op, passed->results);
    return success();
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  Deriver &deriver;
  OpBuilder &builder;
};

} // namespace

FailureOr<Swept> sweepForward(func::FuncOp function, ArrayRef<Seed> seeds,
                              OpBuilder &builder, Deriver &deriver) {
  Block &body = function.front();
  ForwardSweep sweep(function, seeds, builder, deriver);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(body.without_terminator())))
    if (failed(sweep.visit(op)))
      return failure();
  for (Value result : body.getTerminator()->getOperands())
    sweep.swept.derivatives.push_back(sweep.tangents.lookup(result));
  return std::move(sweep.swept);
}

LogicalResult appendForward(func::FuncOp function, ArrayRef<int64_t> wrt,
                            Deriver &deriver, MakeSeed makeSeed) {
  Operation *end = function.front().getTerminator();
  OpBuilder builder(end);
  auto at = [&](Value value) { return Expr(builder, value.getLoc(), value); };
  // A seed's own ops use its primal only for its shape, so they are not active.
  auto seeds = llvm::map_to_vector(wrt, [&](int64_t position) {
    Value argument = function.getArgument(position);
    return Seed(argument, makeSeed(at(argument)));
  });
  FailureOr<Swept> swept = sweepForward(function, seeds, builder, deriver);
  if (failed(swept))
    return failure();
  for (auto [result, tangent] :
       llvm::zip(llvm::to_vector(end->getOperands()), swept->derivatives))
    if (isFloatTensor(result.getType()))
      appendDerivative(function, at(result), tangent.cleared());
  swept->replaceLoops(builder);
  return success();
}

} // namespace pw
