// Reverse mode: carries cotangents from the results back to the arguments.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/Masked.h"
#include "passes/Autodiff/ShapeClasses.h"
#include "passes/Autodiff/SliceTerms.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

/// The rows or columns of a product's operand that anything chosen reaches.
Expr findReached(OpOperand &use, const Masked &incoming) {
  Expr weights = incoming.getWeights();
  bool isLeft = use.getOperandNumber() == 0;
  if (isa<MvOp>(use.getOwner()) && isLeft)
    return weights
        .reshape({weights.size(0), weights.getBuilder().getIndexAttr(1)})
        .apply<NeOp>(0.0);
  return weights.sum({isLeft || weights.getRank() == 1 ? -1 : -2}, true)
      .apply<NeOp>(0.0);
}

/// NaN where anything is chosen. Unlike a weight, it shows what it reaches
/// through a rule even where a slope is 0 or terms cancel.
Expr markChosen(const Masked &cotangent) {
  Expr marks = cotangent.value.constant(NAN).apply<ExpandOp>(cotangent.value);
  return Masked{marks, cotangent.mask}.cleared();
}

class ReverseSweep {
public:
  ReverseSweep(func::FuncOp function, ArrayRef<int64_t> wrt,
               SymbolTable &symbols)
      : active(findActiveValues(function, wrt)), shapes(function),
        symbols(symbols), builder(function.front().getTerminator()) {}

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
    if (auto call = dyn_cast<func::CallOp>(op)) {
      applyCustomRule(call);
      return success();
    }
    if (!isa<PointwiseOpInterface, StructuralOpInterface, tensor::CastOp>(op))
      return refuseOp(op);
    Masked incoming = gather(op->getResult(0));
    if (auto slice = dyn_cast<SliceOp>(op);
        slice && slices[slice.getX()].add(slice, incoming))
      return success();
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
    auto transpose = [&](ArrayRef<Expr> seed) {
      return structural.pullBack({op, use.getOperandNumber(), seed[0]});
    };
    if (isa<MmOp, MvOp, BmmOp>(op))
      return {transpose(incoming.cleared()),
              incoming.mask ? findReached(use, incoming) : Expr()};
    return mapLinear(incoming, transpose);
  }

  void applyCustomRule(func::CallOp call) {
    auto name = symbols.lookup(call.getCallee())
                    ->getAttrOfType<FlatSymbolRefAttr>(customVjpAttrName);
    auto rule = symbols.lookup<func::FuncOp>(name.getAttr());
    auto results = llvm::filter_to_vector(
        call.getResults(), [](Value x) { return isFloatTensor(x.getType()); });
    auto cotangents = llvm::map_to_vector<2>(
        results, [&](Value result) { return gather(result); });
    auto callRule = [&](function_ref<Expr(const Masked &)> getSeed) {
      SmallVector<Value> operands(call.getOperands());
      for (auto [result, cotangent] : llvm::zip(results, cotangents))
        operands.push_back(cotangent.value ? getSeed(cotangent)
                                           : at(result).zeros());
      return func::CallOp::create(
          builder, call.getLoc(), rule,
          retype(builder, call.getLoc(), operands, rule.getArgumentTypes()));
    };
    func::CallOp gradients = callRule(std::mem_fn(&Masked::cleared)), probes;
    if (anyHasMask(cotangents))
      probes = callRule(markChosen);
    unsigned next = 0;
    for (Value argument : call.getOperands()) {
      if (!isFloatTensor(argument.getType()))
        continue;
      Expr gradient = at(gradients.getResult(next)).apply<ConformOp>(argument),
           reached;
      if (probes)
        reached = at(probes.getResult(next)).apply<IsNanOp>() |
                  gradient.apply<NeOp>(0.0);
      add(argument, {gradient, reached, true});
      ++next;
    }
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  DenseMap<Value, llvm::SmallMapVector<Value, Masked, 1>> terms;
  DenseMap<Value, SliceTerms> slices;
  SymbolTable &symbols;
  OpBuilder builder;
};

} // namespace

LogicalResult appendReverse(func::FuncOp function, ArrayRef<int64_t> wrt,
                            SymbolTable &symbols, bool seedWithOne) {
  Block &body = function.front();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  ReverseSweep sweep(function, wrt, symbols);
  for (Value result : body.getTerminator()->getOperands())
    if (isFloatTensor(result.getType()))
      sweep.add(result, {seedWithOne ? sweep.at(result).constant(1)
                                     : appendSeed(function, sweep.at(result))});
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
