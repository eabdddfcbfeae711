// Blocks cannot wait for each other. So where several share a reduction, each
// stores its own partial result, and a second kernel merges those in order.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scheduler.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITREDUCTIONSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

void splitReductions(FusedOp fused, const gpu::Layout &layout, Sizes &sizes) {
  Shape shape = fused.getSizes();
  Merges merges(shape, sizes);
  for (ReduceOp reduce : llvm::to_vector(fused.getOps<ReduceOp>())) {
    if (!gpu::needsMerge(reduce, layout, sizes))
      continue;
    Axes per = toAxes(reduce.getPer());
    Size count = layout.countSharingBlocks(reduce, sizes),
         stride = sizes.product(pick(shape, per));
    Value buffer = gpu::allocateFor(fused, reduce.getType(),
                                    sizes.multiply(count, stride), sizes);
    merges.add(reduce, {buffer, count, stride}, fused);
    for (Operation *store : llvm::to_vector(reduce->getUsers()))
      store->erase();
    auto builder = OpBuilder::atBlockEnd(fused.getBody());
    createAccess<StoreOp>(builder, reduce.getLoc(),
                          getPackedPosition(shape, per, sizes),
                          reduce.getResult(), buffer)
        .setPartial(true);
  }
  // The partial results are a merge's row, so it needs no merge itself.
  for (FusedOp merge : merges.getKernels())
    gpu::Scheduler(merge).finish(sizes);
}

struct GpuSplitReductions
    : impl::GpuSplitReductionsPassBase<GpuSplitReductions> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels) || failed(gpu::checkTargetIsGpu(getOperation())))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      gpu::Layout layout(fused);
      if (failed(gpu::checkScheduled(fused, layout)))
        return signalPassFailure();
      splitReductions(fused, layout, sizes);
    }
  }
};

} // namespace
} // namespace pw
