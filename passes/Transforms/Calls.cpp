#include "passes/Transforms/Calls.h"

#include "dialects/pw/BodyAttr.h"
#include "dialects/pw/Ops.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pw {
namespace {

/// A derivative sweeps a body a few times, and so each body within it.
constexpr int64_t maxLoopDepth = 32;

LogicalResult checkBody(func::FuncOp function) {
  if (function.getBody().hasOneBlock())
    return success();
  return function.emitError()
         << "@" << function.getName() << " needs a body of exactly one block";
}

InFlightDiagnostic refuseSize(func::FuncOp function) {
  return function.emitError() << "@" << function.getName() << " has more than "
                              << maxOps << " ops once its calls are inlined";
}

bool isUnusedCall(Operation &op) {
  return isa<func::CallOp>(op) && op.getNumResults() && op.use_empty();
}

/// Measures each function once, so the order of the functions does not matter.
class CallChecker {
public:
  explicit CallChecker(ModuleOp module) : symbols(module) {}

  struct Extent {
    int64_t ops = 0, depth = 0, nesting = 0, loops = 0;

    void add(const Extent &other) {
      ops += other.ops;
      depth = std::max(depth, other.depth);
      nesting = std::max(nesting, other.nesting);
      loops = std::max(loops, other.loops);
    }
  };

  FailureOr<Extent> measure(func::FuncOp function) {
    if (auto known = extents.find(function); known != extents.end())
      return known->second;
    if (failed(checkBody(function)))
      return failure();
    active.insert(function);
    Extent extent;
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front()))) {
      FailureOr<Extent> called = measureCall(&op);
      if (failed(called))
        return failure();
      // A derivative often stands beside an unused call of its function, which
      // would double the count at each order.
      if (isUnusedCall(op)) {
        op.erase();
        continue;
      }
      extent.ops += !op.hasTrait<OpTrait::IsTerminator>();
      extent.add(*called);
      if (extent.ops > maxOps)
        return refuseSize(function);
    }
    active.erase(function);
    return extents[function] = extent;
  }

private:
  FailureOr<Extent> measureCall(Operation *op) {
    if (auto transform = dyn_cast<TransformOpInterface>(op))
      return measureCall(op, transform.getCalleeAttr());
    if (auto call = dyn_cast<func::CallOp>(op))
      return measureCall(op, call.getCalleeAttr());
    Extent all;
    if (auto control = dyn_cast<ControlOpInterface>(op)) {
      for (FlatSymbolRefAttr name : control.getBodies()) {
        FailureOr<Extent> body = measureCall(op, name);
        if (failed(body))
          return failure();
        all.add(*body);
      }
      if (++all.loops > maxLoopDepth)
        return op->emitError() << "loops and branches nest more than "
                               << maxLoopDepth << " deep";
    }
    return all;
  }

  FailureOr<Extent> measureCall(Operation *op, FlatSymbolRefAttr name) {
    auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
    if (active.contains(callee))
      return op->emitError() << name << " calls itself; pw has no recursion";
    if (std::ssize(active) + extents.lookup(callee).depth > maxCallDepth)
      return op->emitError()
             << "calls nest more than " << maxCallDepth << " deep";
    FailureOr<Extent> extent = measure(callee);
    if (failed(extent))
      return failure();
    ++extent->depth;
    if (isa<TransformOpInterface>(op) && ++extent->nesting > maxNesting)
      return refuseNesting(op);
    return extent;
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
  DenseMap<Operation *, Extent> extents;
};

} // namespace

LogicalResult checkSize(func::FuncOp function) {
  if (llvm::hasNItemsOrMore(function.front().without_terminator(), maxOps + 1))
    return refuseSize(function);
  return success();
}

InFlightDiagnostic refuseNesting(Operation *op) {
  return op->emitError() << "pw.vmap and derivatives nest more than "
                         << maxNesting << " deep";
}

LogicalResult prepareCalls(ModuleOp module) {
  CallChecker checker(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isDeclaration() && failed(checker.measure(function)))
      return failure();
  return success();
}

OwningOpRef<func::FuncOp> startFunction(OpBuilder &builder, func::FuncOp like,
                                        TypeRange inputs) {
  auto function = func::FuncOp::create(like.getLoc(), like.getName(),
                                       builder.getFunctionType(inputs, {}));
  function.setPrivate();
  if (like->hasAttr(bodyAttrName))
    function->setAttr(bodyAttrName, builder.getUnitAttr());
  builder.setInsertionPointToEnd(function.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder, like.getLoc()));
  return function;
}

ValueRange callWithCasts(OpBuilder &builder, Location location,
                         func::FuncOp callee, ValueRange operands) {
  return func::CallOp::create(
             builder, location, callee,
             retype(builder, location, operands, callee.getArgumentTypes()))
      .getResults();
}

SmallVector<Value> cloneBody(OpBuilder &builder, Location location,
                             func::FuncOp callee, ValueRange operands) {
  Block &body = callee.front();
  IRMapping mapping;
  mapping.map(body.getArguments(),
              retype(builder, location, operands, body.getArgumentTypes()));
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value result) { return mapping.lookup(result); });
}

void inlineCall(Operation *call, func::FuncOp callee) {
  OpBuilder builder(call);
  call->replaceAllUsesWith(
      retype(builder, call->getLoc(),
             cloneBody(builder, call->getLoc(), callee, call->getOperands()),
             call->getResultTypes()));
  call->erase();
}

SmallVector<Value> retype(OpBuilder &builder, Location location,
                          ValueRange values, TypeRange types) {
  SmallVector<Value> result;
  for (auto [value, type] : llvm::zip_equal(values, types))
    result.push_back(Expr(builder, location, value).retype(type));
  return result;
}

LogicalResult
inlineCalls(func::FuncOp function,
            function_ref<FailureOr<func::FuncOp>(Operation *)> getCallee) {
  Block &body = function.front();
  int64_t count = 0;
  for (Operation *op = &body.front(); op != body.getTerminator();) {
    FailureOr<func::FuncOp> callee = getCallee(op);
    if (failed(callee))
      return failure();
    if (!*callee) {
      if (++count > maxOps)
        return refuseSize(function);
      op = op->getNextNode();
      continue;
    }
    if (failed(checkBody(*callee)))
      return failure();
    Operation *done = op->getPrevNode();
    inlineCall(op, *callee);
    op = done ? done->getNextNode() : &body.front();
  }
  return success();
}

} // namespace pw
