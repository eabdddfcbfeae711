// Splits a vjp into a forward and a backward function. A minimum cut over bytes
// chooses what the forward keeps; the backward recomputes the rest.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Autodiff/MinCut.h"
#include "passes/Autodiff/ShapeClasses.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pw {
namespace {

/// Makes each `like` operand depend on sizes alone, which are cheap to keep.
void detachShapes(func::FuncOp function) {
  ShapeClasses shapes(function);
  function.walk([&](Operation *op) {
    if (!op->hasTrait<TakesLike>())
      return;
    OpBuilder builder(op);
    Expr like(builder, op->getLoc(), shapes.getLeader(op->getOperand(1)));
    op->setOperand(1, like.zeros());
  });
  cleanUp(function);
}

class Splitter {
public:
  Splitter(func::FuncOp joint, func::FuncOp primal, SplitOptions options)
      : joint(joint), primal(primal), options(options),
        arguments(ValueRange(joint.getArguments())
                      .take_front(primal.getNumArguments())),
        cotangents(
            ValueRange(joint.getArguments()).drop_front(arguments.size())),
        results(joint.front().getTerminator()->getOperands().take_front(
            primal.getNumResults())),
        gradients(joint.front().getTerminator()->getOperands().drop_front(
            results.size())) {}

  std::pair<func::FuncOp, func::FuncOp> run() {
    SmallVector<std::optional<int64_t>> hosted = matchCotangents();
    detachShapes(joint);
    DenseSet<Operation *> middles =
        findMiddles(joint.front(), CostModel(primal));
    kept = chooseKept(joint.front(), arguments, gradients,
                      {.isFree = [](Value) { return false; },
                       .weigh = [&](Value value) { return weigh(value); },
                       .isRepeatable =
                           [&](Operation *op) {
                             return options.keepArguments ||
                                    middles.contains(op) ||
                                    isCheapToRecompute(op);
                           }});
    func::FuncOp forward = writeForward();
    func::FuncOp backward =
        writeBackward(forward.getResultTypes().drop_front(results.size()));
    for (auto [number, gradient] : llvm::enumerate(hosted))
      if (gradient && options.inPlaceCotangents)
        backward.setArgAttr(kept.size() + number, inPlaceAttrName,
                            Builder(backward).getI64IntegerAttr(*gradient));
    return {forward, backward};
  }

private:
  int64_t weigh(Value value) const {
    auto argument = dyn_cast<BlockArgument>(value);
    if (options.keepArguments && !argument)
      return FlowGraph::unbounded;
    return weighKept(value, argument
                                ? !func::FuncOp(primal).getArgAttr(
                                      argument.getArgNumber(), inPlaceAttrName)
                                : llvm::is_contained(results, value));
  }

  /// Clones what `wanted` needs, beyond the values that `mapping` has.
  SmallVector<Value> cloneSlice(OpBuilder &builder, IRMapping &mapping,
                                ValueRange wanted) {
    DenseSet<Value> needed(wanted.begin(), wanted.end());
    SmallVector<Operation *> ops;
    for (Operation &op : llvm::reverse(joint.front())) {
      if (llvm::none_of(op.getResults(), [&](Value result) {
            return needed.contains(result) && !mapping.contains(result);
          }))
        continue;
      ops.push_back(&op);
      needed.insert_range(op.getOperands());
    }
    for (Operation *op : llvm::reverse(ops))
      builder.clone(*op, mapping);
    return llvm::map_to_vector(wanted,
                               [&](Value v) { return mapping.lookup(v); });
  }

  func::FuncOp start(StringRef suffix, TypeRange inputs, OpBuilder &builder) {
    auto function =
        func::FuncOp::create(primal.getLoc(), (primal.getName() + suffix).str(),
                             builder.getFunctionType(inputs, {}));
    builder.setInsertionPointToEnd(function.addEntryBlock());
    return function;
  }

  static void finish(func::FuncOp function, OpBuilder &builder,
                     ValueRange outputs) {
    func::ReturnOp::create(builder, function.getLoc(), outputs);
    function.setType(
        builder.getFunctionType(function.getArgumentTypes(), outputs));
  }

  func::FuncOp writeForward() {
    OpBuilder builder(joint.getContext());
    func::FuncOp forward = start("_forward", arguments, builder);
    IRMapping mapping;
    mapping.map(arguments, forward.getArguments());
    SmallVector<Value> wanted(results);
    wanted.append(kept);
    SmallVector<Value> outputs = cloneSlice(builder, mapping, wanted);
    // A size travels as the first axis of a tensor without elements.
    for (Value &output : outputs)
      if (output.getType().isIndex())
        output =
            ZerosOp::create(builder, output.getLoc(),
                            RankedTensorType::get({ShapedType::kDynamic, 0},
                                                  builder.getF32Type()),
                            output);
    finish(forward, builder, outputs);
    if (ArrayAttr attributes = primal.getArgAttrsAttr())
      forward.setArgAttrsAttr(attributes);
    return forward;
  }

  func::FuncOp writeBackward(TypeRange keptTypes) {
    OpBuilder builder(joint.getContext());
    SmallVector<Type> inputs(keptTypes);
    llvm::append_range(inputs, cotangents.getTypes());
    func::FuncOp backward = start("_backward", inputs, builder);
    IRMapping mapping;
    for (auto [value, argument] : llvm::zip(kept, backward.getArguments()))
      mapping.map(value, value.getType().isIndex()
                             ? tensor::DimOp::create(builder, value.getLoc(),
                                                     argument, 0)
                             : Value(argument));
    mapping.map(cotangents, backward.getArguments().drop_front(kept.size()));
    finish(backward, builder, cloneSlice(builder, mapping, gradients));
    return backward;
  }

  /// For each cotangent, a gradient that is sure to have its shape and type.
  SmallVector<std::optional<int64_t>> matchCotangents() const {
    ShapeClasses shapes(joint);
    SmallVector<Value> unclaimed(gradients);
    SmallVector<std::optional<int64_t>> matches;
    for (Value result : results) {
      if (!isFloatTensor(result.getType()))
        continue;
      auto *match = llvm::find_if(unclaimed, [&](Value gradient) {
        return gradient && gradient.getType() == result.getType() &&
               shapes.areSame(gradient, result);
      });
      matches.push_back(match == unclaimed.end()
                            ? std::nullopt
                            : std::optional(match - unclaimed.begin()));
      if (match != unclaimed.end())
        *match = nullptr;
    }
    return matches;
  }

  func::FuncOp joint, primal;
  SplitOptions options;
  ValueRange arguments, cotangents, results, gradients;
  SmallVector<Value> kept;
};

} // namespace

std::pair<func::FuncOp, func::FuncOp>
splitJoint(func::FuncOp joint, func::FuncOp primal, SplitOptions options) {
  return Splitter(joint, primal, options).run();
}

} // namespace pw
