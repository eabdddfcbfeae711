// Reverse mode: carries cotangents from the results back to the arguments.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/ShapeClasses.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

/// A cotangent that is exactly 0 outside `mask`, where a select chose another
/// branch. Rules multiply through regardless and may make NaN there; the mask
/// clears it before anything is added. Without a select there is no mask.
struct Cotangent {
  Expr value = {}, mask = {};
  /// Whether `value` is 0 outside the mask already.
  bool isCleared = false;

  Expr cleared() const {
    return mask && !isCleared ? where(mask, value) : value;
  }
};

Cotangent operator+(const Cotangent &a, const Cotangent &b) {
  if (Value(a.mask) == Value(b.mask))
    return {a.value + b.value, a.mask, a.isCleared && b.isCleared};
  return {a.cleared() + b.cleared(),
          a.mask && b.mask ? a.mask | b.mask : Expr(), true};
}

/// Applies a linear map with no negative weights. The mask goes through it too,
/// to find the elements that anything chosen reaches.
Cotangent mapLinear(const Cotangent &from, function_ref<Expr(Expr)> map) {
  if (!from.mask)
    return {map(from.value)};
  Type f32 = from.value.getBuilder().getF32Type();
  Expr reach = map(from.mask.cast(f32).apply<ExpandOp>(from.value));
  return {map(from.cleared()), reach.apply<NeOp>(0.0), true};
}

class ReverseSweep {
public:
  ReverseSweep(func::FuncOp function, ArrayRef<int64_t> wrt,
               SymbolTable &symbols)
      : active(findActiveValues(function, wrt)), shapes(function),
        symbols(symbols), builder(function.front().getTerminator()) {}

  Expr at(Value value) { return {builder, value.getLoc(), value}; }

  /// Adds a term that has the shape of `like`, to which `primal` was broadcast.
  void add(Value primal, const Cotangent &term, Value like = {}) {
    Cotangent &sum = terms[primal][shapes.getLeader(like ? like : primal)];
    sum = sum.value ? sum + term : term;
  }

  /// Terms of one shape were added first, so each shape costs one reduction.
  Cotangent gather(Value primal) {
    Cotangent sum;
    for (auto [like, term] : terms.lookup(primal)) {
      if (!shapes.areSame(like, primal))
        term = mapLinear(term,
                         [&](Expr x) { return x.apply<UnexpandOp>(primal); });
      sum = sum.value ? sum + term : term;
    }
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
    Cotangent incoming = gather(op->getResult(0));
    for (OpOperand &use : op->getOpOperands())
      if (carriesDerivative(use) && active.contains(use.get()))
        add(use.get(), pullBack(use, incoming),
            isa<PointwiseOpInterface>(op) ? op->getResult(0) : Value());
    return success();
  }

private:
  Cotangent pullBack(OpOperand &use, const Cotangent &incoming) {
    Operation *op = use.getOwner();
    if (isa<PointwiseOpInterface>(op))
      return pullBackPointwise(use, incoming);
    auto structural = dyn_cast<StructuralOpInterface>(op);
    if (!structural)
      return incoming;
    auto transpose = [&](Expr seed) {
      return structural.pullBack({op, use.getOperandNumber(), seed});
    };
    if (isa<MmOp, MvOp, BmmOp>(op))
      return {transpose(incoming.cleared())};
    return mapLinear(incoming, transpose);
  }

  Cotangent pullBackPointwise(OpOperand &use, const Cotangent &incoming) {
    auto op = cast<PointwiseOpInterface>(use.getOwner());
    Partial partial(op, use.getOperandNumber(), incoming.value);
    Expr operand = partial.inputs[partial.operand];
    Cotangent term{partial.seed, incoming.mask};
    if (isa<SelectOp>(op)) {
      Expr chosen =
          partial.operand == 1 ? partial.inputs[0] : invert(partial.inputs[0]);
      term.mask = term.mask ? term.mask & chosen : chosen;
    } else {
      term.value = op.chain(partial).cast(operand.getElementType());
      term.isCleared =
          incoming.isCleared && Value(term.value) == Value(incoming.value);
    }
    return term;
  }

  void applyCustomRule(func::CallOp call) {
    auto name = symbols.lookup(call.getCallee())
                    ->getAttrOfType<FlatSymbolRefAttr>(customVjpAttrName);
    auto rule = symbols.lookup<func::FuncOp>(name.getAttr());
    SmallVector<Value> operands(call.getOperands());
    for (Value result : call.getResults()) {
      if (!isFloatTensor(result.getType()))
        continue;
      Expr cotangent = total(result);
      operands.push_back(cotangent ? cotangent : at(result).zeros());
    }
    auto gradients = func::CallOp::create(
        builder, call.getLoc(), rule,
        retype(builder, call.getLoc(), operands, rule.getArgumentTypes()));
    auto next = gradients.result_begin();
    for (Value argument : call.getOperands())
      if (isFloatTensor(argument.getType()))
        add(argument, {at(*next++).apply<ConformOp>(argument)});
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  DenseMap<Value, llvm::SmallMapVector<Value, Cotangent, 1>> terms;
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
