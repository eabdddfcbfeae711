// Reverse mode: carries cotangents from the results back to the arguments.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/ShapeClasses.h"
#include "passes/Autodiff/SliceTerms.h"

using namespace mlir;

namespace pw {
namespace {

class ReverseSweep {
public:
  ReverseSweep(func::FuncOp function, ArrayRef<int64_t> wrt, Deriver &deriver)
      : active(findActiveValues(function, wrt)), shapes(function),
        deriver(deriver), builder(function.front().getTerminator()) {}

  Expr at(Value value) { return {builder, value.getLoc(), value}; }

  /// Adds a term that has the shape of `like`, to which `primal` was broadcast.
  void add(Value primal, const Masked &term, Value like = {}) {
    terms[primal][shapes.getLeader(like ? like : primal)] += term;
  }

  /// Terms of one shape were added first, so each shape costs one reduction.
  Masked gather(Value primal) {
    Masked sum;
    for (auto [like, term] : terms.lookup(primal)) {
      if (!shapes.areSame(like, primal))
        term = mapLinear(term, [&](ArrayRef<Expr> x) {
          return x[0].apply<UnexpandOp>(primal);
        });
      sum += term;
    }
    if (auto found = slices.find(primal); found != slices.end())
      found->second.addTo(sum, at(primal));
    return sum;
  }

  Expr total(Value primal) { return gather(primal).cleared(); }

  LogicalResult visit(Operation *op) {
    if (llvm::none_of(op->getResults(),
                      [&](Value v) { return active.contains(v); }))
      return success();
    if (auto call = dyn_cast<func::CallOp>(op))
      return visitCall(call);
    if (!isa<PointwiseOpInterface, StructuralOpInterface, tensor::CastOp>(op))
      return refuseOp(op);
    Masked incoming = gather(op->getResult(0));
    auto slice = dyn_cast<WindowOpInterface>(op);
    if (auto window = slice ? slice.getWindow() : std::nullopt) {
      slices[op->getOperand(0)].add(*window, incoming);
      return success();
    }
    for (OpOperand &use : op->getOpOperands())
      if (carriesDerivative(use) && active.contains(use.get()))
        add(use.get(), pullBack(use, incoming),
            isa<PointwiseOpInterface>(op) ? op->getResult(0) : Value());
    return success();
  }

private:
  Masked pullBack(OpOperand &use, const Masked &incoming) {
    Operation *op = use.getOwner();
    if (auto pointwise = dyn_cast<PointwiseOpInterface>(op))
      return incoming.chain(pointwise, use.getOperandNumber(),
                            at(use.get()).getElementType());
    auto structural = dyn_cast<StructuralOpInterface>(op);
    if (!structural)
      return incoming;
    unsigned operand = use.getOperandNumber();
    auto transpose = [&](ArrayRef<Expr> seed) {
      return structural.pullBack({op, operand, seed[0]});
    };
    auto rule = dyn_cast<ReachOpInterface>(op);
    auto reach = [&](ArrayRef<Expr> weights) {
      return rule.reachBack({op, operand, weights[0]});
    };
    return mapLinear(incoming, transpose, rule ? LinearMap(reach) : nullptr)
        .gated(op, operand);
  }

  LogicalResult visitCall(func::CallOp call) {
    func::FuncOp rule = deriver.getReverseRule(call);
    if (!rule)
      return failure();
    SmallVector<Value> arguments = getFloats(call.getOperands()),
                       results = getFloats(call.getResults());
    auto cotangents = llvm::map_to_vector<2>(
        results, [&](Value result) { return gather(result); });
    for (auto [argument, gradient] :
         llvm::zip(arguments, applyCustomRule(builder, call, rule, cotangents,
                                              results, arguments)))
      add(argument, gradient);
    return success();
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  DenseMap<Value, llvm::SmallMapVector<Value, Masked, 1>> terms;
  DenseMap<Value, SliceTerms> slices;
  Deriver &deriver;
  OpBuilder builder;
};

} // namespace

LogicalResult appendReverse(func::FuncOp function, ArrayRef<int64_t> wrt,
                            Deriver &deriver, MakeSeed makeSeed) {
  Block &body = function.front();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  ReverseSweep sweep(function, wrt, deriver);
  for (Value result : getFloats(body.getTerminator()->getOperands()))
    sweep.add(result, makeSeed(sweep.at(result)));
  for (Operation *op : llvm::reverse(ops))
    if (failed(sweep.visit(op)))
      return failure();
  for (int64_t position : wrt) {
    Value argument = function.getArgument(position);
    appendDerivative(function, sweep.at(argument), sweep.total(argument));
  }
  return success();
}

} // namespace pw
