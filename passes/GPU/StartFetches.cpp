// A call ends by reading the record of bad indices. If the copy is queued as
// soon as the record is final, the host returns while the later kernels run,
// and the device never stands idle between two calls.

#include "passes/GPU/Passes.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSTARTFETCHESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// The last op of the block that uses the buffer or a view of it, before `end`.
Operation *findLastUse(Value buffer, Operation *end) {
  Operation *last = nullptr;
  auto note = [&](Operation *op) {
    if (op && op->isBeforeInBlock(end) && (!last || last->isBeforeInBlock(op)))
      last = op;
  };
  for (Operation *user : buffer.getUsers()) {
    note(end->getBlock()->findAncestorOpInBlock(*user));
    for (Value view : user->getResults())
      if (isa<MemRefType>(view.getType()))
        note(findLastUse(view, end));
  }
  return last;
}

bool queuesWork(Operation &op) {
  return op
      .walk([](Operation *inner) {
        return isa<mlir::gpu::LaunchOp, MatmulOp>(inner)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// The operands of a fetch are the launcher, two addresses and the bytes.
void startEarly(func::CallOp fetch, func::FuncOp function,
                SymbolTable &symbols) {
  if (fetch.getCallee() != "pwrt_fetch" || fetch.getNumOperands() != 4 ||
      fetch->getParentOfType<LoopLikeOpInterface>())
    return;
  auto address = fetch.getOperand(2)
                     .getDefiningOp<memref::ExtractAlignedPointerAsIndexOp>();
  std::optional<int64_t> bytes = getConstantIntValue(fetch.getOperand(3));
  Operation *end = function.front().findAncestorOpInBlock(*fetch);
  if (!address || !bytes || !end)
    return;
  Operation *last = findLastUse(address.getSource(), end);
  auto started = dyn_cast_or_null<func::CallOp>(
      last && last->hasOneUse() ? *last->user_begin() : nullptr);
  if (started && started.getCallee() == "pwrt_start_fetch")
    return;
  if (!last || std::none_of(std::next(last->getIterator()), end->getIterator(),
                            queuesWork))
    return;
  OpBuilder builder(last->getNextNode());
  callRuntime(
      builder, fetch.getLoc(), symbols, "pwrt_start_fetch",
      {function.getArguments().back(), builder.clone(*address)->getResult(0),
       arith::ConstantIndexOp::create(builder, fetch.getLoc(), *bytes)});
}

struct GpuStartFetches : impl::GpuStartFetchesPassBase<GpuStartFetches> {
  void runOnOperation() override {
    auto functions = getPlannedFunctions(getOperation());
    if (failed(functions))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : *functions)
      function.walk(
          [&](func::CallOp call) { startEarly(call, function, symbols); });
  }
};

} // namespace
} // namespace pw
