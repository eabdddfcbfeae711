#include "passes/Transforms/Calls.h"

#include "dialects/pw/Ops.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pw {
namespace {

LogicalResult checkBody(func::FuncOp function) {
  if (function.getBody().hasOneBlock())
    return success();
  return function.emitError()
         << "@" << function.getName() << " needs a body of exactly one block";
}

class CallChecker {
public:
  explicit CallChecker(ModuleOp module) : symbols(module) {}

  struct Extent {
    int64_t ops = 0, depth = 0;
  };

  FailureOr<Extent> measure(func::FuncOp function) {
    if (auto known = extents.find(function); known != extents.end())
      return known->second;
    if (failed(checkBody(function)))
      return failure();
    active.insert(function);
    Extent extent;
    for (Operation &op : function.front()) {
      FailureOr<Extent> called = measureCall(&op);
      if (failed(called))
        return failure();
      extent.ops += 1 + called->ops;
      extent.depth = std::max(extent.depth, called->depth);
      if (extent.ops > maxOps)
        return refuseSize(function);
    }
    active.erase(function);
    ++extent.depth;
    return extents[function] = extent;
  }

private:
  FailureOr<Extent> measureCall(Operation *op) {
    if (!isa<func::CallOp, VjpOp, GradOp, JvpOp>(op))
      return Extent();
    auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
    if (active.contains(callee))
      return op->emitError() << name << " calls itself; pw has no recursion";
    if (active.size() + extents.lookup(callee).depth >= maxCallDepth)
      return op->emitError()
             << "calls nest more than " << maxCallDepth << " deep";
    return measure(callee);
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
  DenseMap<Operation *, Extent> extents;
};

} // namespace

InFlightDiagnostic refuseSize(func::FuncOp function) {
  return function.emitError() << "@" << function.getName() << " has more than "
                              << maxOps << " ops once its calls are inlined";
}

LogicalResult checkCalls(ModuleOp module) {
  CallChecker checker(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isDeclaration() && failed(checker.measure(function)))
      return failure();
  return success();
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
  int64_t count = 0;
  for (Operation *op = &function.front().front(); op;) {
    FailureOr<func::FuncOp> callee = getCallee(op);
    if (failed(callee))
      return failure();
    if (++count > maxOps)
      return refuseSize(function);
    if (*callee) {
      if (failed(checkBody(*callee)))
        return failure();
      OpBuilder builder(op->getContext());
      builder.setInsertionPointAfter(op);
      Block &body = callee->front();
      IRMapping mapping;
      mapping.map(body.getArguments(),
                  retype(builder, op->getLoc(), op->getOperands(),
                         body.getArgumentTypes()));
      for (Operation &inner : body.without_terminator())
        builder.clone(inner, mapping);
      auto results = llvm::map_to_vector(
          body.getTerminator()->getOperands(),
          [&](Value result) { return mapping.lookup(result); });
      op->replaceAllUsesWith(
          retype(builder, op->getLoc(), results, op->getResultTypes()));
    }
    Operation *done = std::exchange(op, op->getNextNode());
    if (*callee)
      done->erase();
  }
  return success();
}

} // namespace pw
