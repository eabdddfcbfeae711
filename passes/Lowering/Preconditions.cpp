#include "passes/Lowering/Preconditions.h"

#include "dialects/kernel/Schedule.h"

using namespace mlir;

namespace pw::kernel {

LogicalResult checkBounded(Operation *op, ArrayRef<Size> list, Sizes &sizes) {
  auto isBounded = [&](Size size) {
    return sizes.isInPrologue(size) ||
           (isa<LoopOp, ParallelOp>(
                cast<Value>(size).getParentBlock()->getParentOp()) &&
            sizes.getBound(size));
  };
  if (llvm::all_of(list, isBounded))
    return success();
  return op->emitOpError("needs sizes that are arguments, or computed by the "
                         "function's leading arithmetic");
}

LogicalResult checkWhole(FusedOp kernel, Sizes &sizes) {
  if (failed(checkBounded(kernel, getAsOpFoldResult(kernel.getDynamicSizes()),
                          sizes)))
    return failure();
  for (Operation &op : *kernel.getBody()) {
    if (isa<SweepOp, AccumulateOp>(op))
      return op.emitOpError("belongs to a kernel that is scheduled already");
    if (!isa<AccessOpInterface, DotOp>(op))
      continue;
    Shape terms;
    for (Value operand :
         op.getOperands().drop_front(isa<StoreOp, ScatterOp>(op)))
      if (operand.getType().isIndex())
        terms.push_back(operand);
    // An offset needs no bound.
    if (auto access = dyn_cast<AccessOpInterface>(op))
      if (auto *offset = llvm::find(terms, access.getPosition().offset);
          offset != terms.end())
        terms.erase(offset);
    if (failed(checkBounded(&op, terms, sizes)))
      return failure();
  }
  return success();
}

LogicalResult checkStraight(func::FuncOp function) {
  if (function.getBody().hasOneBlock() &&
      isa<func::ReturnOp>(function.front().back()))
    return success();
  return function.emitOpError("must be one block that ends in a return");
}

FailureOr<SmallVector<func::FuncOp>> getPlannedFunctions(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    ArrayRef<Type> arguments = function.getArgumentTypes();
    auto areIndices = [](ArrayRef<Type> types) {
      return llvm::all_of(types, llvm::IsaPred<IndexType>);
    };
    if (arguments.size() < 2 || !areIndices(arguments.take_back(2)) ||
        !function.getNumResults() || !areIndices(function.getResultTypes()))
      return function.emitOpError("needs --pw-plan-scratch first");
    if (failed(checkStraight(function)))
      return failure();
    functions.push_back(function);
  }
  return functions;
}

} // namespace pw::kernel
