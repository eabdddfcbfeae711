// Reverse mode: carries cotangents from the results back to the arguments.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/ShapeClasses.h"
#include "passes/Autodiff/SliceTerms.h"

using namespace mlir;

namespace pw {
namespace {

class ReverseSweep {
public:
  ReverseSweep(func::FuncOp function, DenseSet<Value> active,
               OpBuilder &builder, Deriver &deriver)
      : active(std::move(active)), shapes(function), deriver(deriver),
        builder(builder) {}

  Expr at(Value value) { return {builder, value.getLoc(), value}; }

  /// Adds a term that has the shape of `like`, to which `primal` was broadcast.
  void add(Value primal, const Masked &term, Value like = {}) {
    if (term.value)
      terms[primal][shapes.getLeader(like ? like : primal)] += term;
  }

  /// Terms of one shape were added first, so each shape costs one reduction.
  Masked gather(Value primal) {
    Masked sum;
    for (auto [like, term] : terms.lookup(primal)) {
      if (!shapes.areSame(like, primal))
        term = unexpand(term, primal);
      sum += term;
    }
    if (Masked term = scattered.lookup(primal); term.value)
      sum += term;
    if (auto found = slices.find(primal); found != slices.end())
      found->second.addTo(sum, at(primal), deriver.symbols);
    return sum;
  }

  LogicalResult visit(Operation *op) {
    if (llvm::none_of(op->getResults(),
                      [&](Value v) { return active.contains(v); }))
      return success();
    if (auto call = dyn_cast<func::CallOp>(op))
      return visitCall(call);
    if (auto control = dyn_cast<ControlOpInterface>(op))
      return visitControl(control);
    if (!isa<PointwiseOpInterface, StructuralOpInterface, tensor::CastOp>(op))
      return refuseOp(op);
    Masked incoming = gather(op->getResult(0));
    // Not every operand of a loop reaches the results that are active.
    if (!incoming.value)
      return success();
    auto slice = dyn_cast<WindowOpInterface>(op);
    if (auto window = slice ? slice.getWindow() : std::nullopt) {
      slices[op->getOperand(0)].add(*window, incoming);
      return success();
    }
    if (isa<GatherOp>(op)) {
      addScattered(op->getOperand(0), pullBack(op->getOpOperand(0), incoming));
      return success();
    }
    for (OpOperand &use : op->getOpOperands())
      if (carriesDerivative(use) && active.contains(use.get()))
        add(use.get(), pullBack(use, incoming),
            isa<PointwiseOpInterface>(op) ? op->getResult(0) : Value());
    return success();
  }

  Swept swept;

private:
  /// The gathers of one table scatter into one sum, and not each into zeros.
  void addScattered(Value table, const Masked &term) {
    Masked &sum = scattered[table];
    auto scatter = Value(term.value).getDefiningOp<ScatterAddOp>();
    if (!sum.value || !scatter) {
      sum += term;
      return;
    }
    scatter.getXMutable().assign(sum.cleared());
    sum = describeSum(term.value, sum, term);
  }

  /// Makes a mask that only the indices decide cost no more than they do. Whole
  /// rows are picked, so one element of each will do.
  static void narrowRowMask(Masked &term, IndexingOpInterface op,
                            unsigned operand, const Masked &incoming) {
    IndexedAxes axes(op);
    term.isLocal |= operand == 0 && !axes.own;
    if (!term.mask || incoming.mask || !axes.trailing ||
        !isa<GatherOp, ScatterAddOp>(op))
      return;
    Expr at = term.value;
    auto fillRows = [&]<typename Op>(Value like) {
      Shape shape = at.with(like).shape();
      std::fill(shape.end() - axes.trailing, shape.end(), at.index(1));
      return Value(at.construct<Op>(shape, at.getBuilder().getF32Type()));
    };
    bool isGather = isa<GatherOp>(op);
    SmallVector<Value> operands;
    if (isGather)
      operands.push_back(fillRows.operator()<ZerosOp>(op->getOperand(0)));
    operands.push_back(fillRows.operator()<OnesOp>(op->getResult(0)));
    llvm::append_range(operands, op.getIndices());
    StringRef transposed = isGather ? ScatterAddOp::getOperationName()
                                    : GatherOp::getOperationName();
    term.mask = at.build(transposed, operands, op->getAttrs()).apply<NeOp>(0.0);
  }

  /// Sums a term down to the shape of `primal`. A mask that is constant along
  /// the summed axes stays as it is.
  static Masked unexpand(const Masked &term, Value primal) {
    Masked sum = mapLinear(
        term, [&](ArrayRef<Expr> x) { return x[0].apply<UnexpandOp>(primal); });
    if (!term.mask || !sum.mask)
      return sum;
    ArrayRef<int64_t> own = term.mask.getType().getShape(),
                      target = cast<ShapedType>(primal.getType()).getShape();
    if (own.size() <= target.size() &&
        llvm::all_of(llvm::zip(llvm::reverse(own), llvm::reverse(target)),
                     [](auto sizes) {
                       auto [size, kept] = sizes;
                       return size == 1 ||
                              (size == kept && ShapedType::isStatic(size));
                     }))
      sum.mask = term.mask;
    return sum;
  }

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
    Masked term =
        mapLinear(incoming, transpose, rule ? LinearMap(reach) : nullptr,
                  omits(op, operand));
    // Inside a product, 0 times NaN stays NaN. So what an extremum or a slice
    // left out costs it nothing, unless a later rule needs the mask.
    if (isa<ContractOp>(op) && term.isLocal && term.mask && term.mask.getRank())
      term.isCleared = true;
    if (auto indexing = dyn_cast<IndexingOpInterface>(op))
      narrowRowMask(term, indexing, operand, incoming);
    return term.gated(op, operand);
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

  LogicalResult visitControl(ControlOpInterface op) {
    auto cotangents = llvm::map_to_vector(op->getResults(), [&](Value result) {
      return active.contains(result) ? gather(result) : Masked();
    });
    FailureOr<Passed> passed =
        pullThrough(op, cotangents, active, builder, deriver);
    if (failed(passed))
      return failure();
    for (auto &[operand, gradient] : passed->derivatives)
      add(operand, gradient);
    if (!passed->results.empty())
      swept.successors.emplace_back(op, passed->results);
    return success();
  }

  DenseSet<Value> active;
  ShapeClasses shapes;
  DenseMap<Value, llvm::SmallMapVector<Value, Masked, 1>> terms;
  DenseMap<Value, SliceTerms> slices;
  DenseMap<Value, Masked> scattered;
  Deriver &deriver;
  OpBuilder &builder;
};

} // namespace

FailureOr<Swept> sweepReverse(func::FuncOp function, ValueRange wrt,
                              ArrayRef<Masked> cotangents, OpBuilder &builder,
                              Deriver &deriver) {
  Block &body = function.front();
  DenseSet<Value> active = findActiveValues(body, wrt, deriver.symbols);
  if (prepareLoops(body, active, deriver.symbols))
    active = findActiveValues(body, wrt, deriver.symbols);
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  ReverseSweep sweep(function, std::move(active), builder, deriver);
  for (auto [result, cotangent] :
       llvm::zip(body.getTerminator()->getOperands(), cotangents))
    sweep.add(result, cotangent);
  for (Operation *op : llvm::reverse(ops))
    if (failed(sweep.visit(op)))
      return failure();
  for (Value source : wrt)
    sweep.swept.derivatives.push_back(sweep.gather(source));
  return std::move(sweep.swept);
}

LogicalResult appendReverse(func::FuncOp function, ArrayRef<int64_t> wrt,
                            Deriver &deriver, MakeSeed makeSeed) {
  Operation *end = function.front().getTerminator();
  OpBuilder builder(end);
  auto at = [&](Value value) { return Expr(builder, value.getLoc(), value); };
  auto cotangents = llvm::map_to_vector(end->getOperands(), [&](Value result) {
    return isFloatTensor(result.getType()) ? makeSeed(at(result)) : Masked();
  });
  auto sources = llvm::map_to_vector(wrt, [&](int64_t position) {
    return Value(function.getArgument(position));
  });
  FailureOr<Swept> swept =
      sweepReverse(function, sources, cotangents, builder, deriver);
  if (failed(swept))
    return failure();
  for (auto [source, gradient] : llvm::zip(sources, swept->derivatives))
    appendDerivative(function, at(source), gradient.cleared());
  swept->replaceLoops(builder);
  return success();
}

} // namespace pw
