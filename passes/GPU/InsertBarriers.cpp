// The kernels of a block-level loop run in turn on the same threads. A barrier
// separates any two ops that touch memory, even if they name different buffers,
// because temporaries later come to share their places.

#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUINSERTBARRIERSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

void insertBarrier(Operation *before) {
  OpBuilder builder(before);
  mlir::gpu::BarrierOp::create(builder, before->getLoc());
}

/// Every thread has the same value, so one of them is enough.
void leaveToFirstThread(memref::StoreOp store) {
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  Sizes at(builder, store.getLoc());
  Value isFirst = at.compare(
      arith::CmpIPredicate::eq,
      gpu::getThreadNumber(gpu::findLaunch(store), builder), at.constant(0));
  store->moveBefore(scf::IfOp::create(builder, isFirst, false).thenYield());
}

/// `isPending` says whether threads have touched memory since the last barrier.
/// Returns the same for the end of the block.
bool separateAccesses(Block &block, bool isPending) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (isa<mlir::gpu::BarrierOp>(op))
      isPending = false;
    if (isa<mlir::gpu::BarrierOp, memref::AllocOp, memref::AllocaOp>(op) ||
        isMemoryEffectFree(&op))
      continue;
    if (std::exchange(isPending, true))
      insertBarrier(&op);
    if (auto store = dyn_cast<memref::StoreOp>(op))
      leaveToFirstThread(store);
    if (auto loop = dyn_cast<LoopOp>(op)) {
      // Every thread reads the flag before each step, and after the last.
      isPending = loop.getFlag() != nullptr;
      if (separateAccesses(*loop.getBody(), isPending))
        insertBarrier(loop.getBody()->getTerminator());
    }
  }
  return isPending;
}

struct GpuInsertBarriers : impl::GpuInsertBarriersPassBase<GpuInsertBarriers> {
  void runOnOperation() override {
    for (ParallelOp loop : gpu::getBlockLoops(getOperation()))
      separateAccesses(*loop.getBody(), false);
  }
};

} // namespace
} // namespace pw
