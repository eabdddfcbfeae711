#include "passes/Autodiff/Deriver.h"

#include "passes/Transforms/Bodies.h"
#include "passes/Transforms/Calls.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pw {

Deriver::Deriver(ModuleOp module) : symbols(module) {
  llvm::append_range(pending, module.getOps<func::FuncOp>());
}

LogicalResult Deriver::replaceOps(function_ref<bool(Transform)> isChosen) {
  for (; !pending.empty(); pending.pop_front()) {
    SmallVector<TransformOpInterface> ops;
    pending.front().walk([&](TransformOpInterface op) {
      if (isChosen(op.getTransform()))
        ops.push_back(op);
    });
    for (TransformOpInterface op : ops) {
      func::FuncOp function = resolve(op);
      if (!function)
        return failure();
      OpBuilder builder(op);
      op->replaceAllUsesWith(retype(
          builder, op.getLoc(),
          callWithCasts(builder, op.getLoc(), function, op->getOperands()),
          op->getResultTypes()));
      op->erase();
    }
  }
  return success();
}

func::FuncOp Deriver::resolve(TransformOpInterface op) {
  auto primal = symbols.lookup<func::FuncOp>(op.getCalleeAttr().getAttr());
  auto vmap = dyn_cast<VmapOp>(*op);
  int64_t size = vmap ? vmap.getBatchSize() : 0;
  return writeOnce(
      op, primal, op->getName().stripDialect(), op.getPositions(), size, [&] {
        if (!vmap)
          return differentiate(primal, op.getTransform(), op.getPositions());
        Draft flat = copyFlat(primal);
        return flat ? applyToBatch(*flat, op.getPositions(), size, *this)
                    : nullptr;
      });
}

func::FuncOp Deriver::writeOnce(Operation *user, func::FuncOp source,
                                StringRef suffix, ArrayRef<int64_t> positions,
                                int64_t size, function_ref<Draft()> write) {
  Builder builder(source);
  Key key{source, suffix, builder.getDenseI64ArrayAttr(positions),
          builder.getI64IntegerAttr(size)};
  if (func::FuncOp known = written.lookup(key))
    return known;
  // prepareCalls has measured all but what custom rules add.
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (nesting > maxNesting) {
    refuseNesting(user);
    return nullptr;
  }
  Draft function = write();
  if (!function)
    return nullptr;
  function->setName((source.getName() + "_" + suffix).str());
  symbols.insert(*function, std::next(source->getIterator()));
  return written[key] = function.release();
}

Draft Deriver::differentiate(func::FuncOp primal, Transform transform,
                             ArrayRef<int64_t> wrt) {
  Draft function = copyFlat(primal);
  if (!function)
    return nullptr;
  auto makeSeed = [&](Expr value) {
    return Masked{transform == Transform::grad ? value.constant(1)
                                               : appendSeed(*function, value)};
  };
  LogicalResult result = success();
  if (transform == Transform::jacrev || transform == Transform::jacfwd)
    result =
        appendJacobian(*function, wrt, *this, transform == Transform::jacfwd);
  else if (transform == Transform::jvp)
    result = appendForward(*function, wrt, *this, makeSeed);
  else
    result = appendReverse(*function, wrt, *this, makeSeed);
  if (failed(result) || failed(checkSize(*function)))
    return nullptr;
  cleanUp(*function);
  return function;
}

Draft Deriver::copyFlat(func::FuncOp primal, bool keepsRule) {
  OpBuilder builder(primal.getContext());
  Draft function = startFunction(builder, primal, primal.getArgumentTypes());
  auto call = func::CallOp::create(builder, primal.getLoc(), primal,
                                   function->getArguments());
  setResults(*function, call.getResults());
  if (!keepsRule)
    inlineCall(call, primal);
  return succeeded(flatten(*function)) ? std::move(function) : nullptr;
}

LogicalResult Deriver::flatten(func::FuncOp function) {
  auto getInlinable = [&](Operation *op) -> FailureOr<func::FuncOp> {
    if (auto transform = dyn_cast<TransformOpInterface>(op)) {
      if (func::FuncOp callee = resolve(transform))
        return callee;
      return failure();
    }
    auto call = dyn_cast<func::CallOp>(op);
    return call && !hasCustomRule(getCallee(call)) ? getCallee(call) : nullptr;
  };
  if (failed(inlineCalls(function, getInlinable)) ||
      failed(rewriteBodies(function, symbols,
                           [&](func::FuncOp body) { return flatten(body); })))
    return failure();
  decomposeOps(function, true);
  cleanUp(function);
  return success();
}

func::FuncOp Deriver::getCallee(func::CallOp call) const {
  return symbols.lookup<func::FuncOp>(call.getCalleeAttr().getAttr());
}

} // namespace pw
