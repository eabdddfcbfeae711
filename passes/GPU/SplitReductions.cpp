// Blocks cannot wait for each other. So where several share a reduction, each
// stores its own partial result, and a second kernel merges those in order.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scheduler.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITREDUCTIONSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// Returns the merges, which have no layouts yet.
SmallVector<FusedOp> splitReductions(FusedOp fused, const gpu::Layout &layout,
                                     Sizes &sizes) {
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
  return merges.getKernels();
}

FusedOp getNextKernel(FusedOp fused) {
  Operation *next = fused->getNextNode();
  while (next && (isa<memref::AllocOp>(next) || isMemoryEffectFree(next)) &&
         !isa<FusedOp>(next))
    next = next->getNextNode();
  return dyn_cast_or_null<FusedOp>(next);
}

/// A merge has the axes of its totals behind one of its own.
Linear getPositionInMerge(Linear position, Sizes &sizes) {
  position.strides.insert(position.strides.begin(), sizes.constant(0));
  return position;
}

/// The merge's only store to a buffer, or null.
StoreOp findStore(FusedOp merge, Value buffer) {
  auto stores =
      llvm::filter_to_vector(merge.getOps<StoreOp>(), [&](StoreOp store) {
        return store.getBuffer() == buffer;
      });
  return stores.size() == 1 ? stores.front() : nullptr;
}

/// Whether `next` computes each of its results from one point's totals alone.
bool isEpilogue(FusedOp merge, FusedOp next, Sizes &sizes) {
  if (!llvm::equal(llvm::drop_begin(merge.getSizes()), next.getSizes()) ||
      next.getOps<LoadOp>().empty())
    return false;
  return llvm::all_of(*next.getBody(), [&](Operation &op) {
    if (auto load = dyn_cast<LoadOp>(op)) {
      StoreOp store = findStore(merge, load.getBuffer());
      return store && store.getPosition() ==
                          getPositionInMerge(load.getPosition(), sizes);
    }
    if (auto store = dyn_cast<StoreOp>(op))
      return llvm::none_of(store.getBuffer().getUsers(), [&](Operation *user) {
        return merge->isAncestor(user);
      });
    return isa<arith::ArithDialect>(op.getDialect());
  });
}

/// Lets a merge round or scale its totals, in place of the kernel after it.
void fuseEpilogue(FusedOp merge, Sizes &sizes) {
  FusedOp next = getNextKernel(merge);
  if (!next || !isEpilogue(merge, next, sizes))
    return;
  merge->moveBefore(next);
  auto builder = OpBuilder::atBlockEnd(merge.getBody());
  IRMapping mapping;
  for (Operation &op : *next.getBody())
    if (auto load = dyn_cast<LoadOp>(op))
      mapping.map(load.getResult(),
                  findStore(merge, load.getBuffer()).getValue());
    else if (auto store = dyn_cast<StoreOp>(op))
      createAccess<StoreOp>(
          builder, op.getLoc(), getPositionInMerge(store.getPosition(), sizes),
          mapping.lookupOrDefault(store.getValue()), store.getBuffer());
    else
      builder.clone(op, mapping);
  next.erase();
  for (StoreOp store : llvm::to_vector(merge.getOps<StoreOp>()))
    if (auto temporary = store.getBuffer().getDefiningOp<memref::AllocOp>();
        temporary && temporary->hasOneUse()) {
      store.erase();
      temporary.erase();
    }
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
    SmallVector<FusedOp> merges;
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      gpu::Layout layout(fused);
      if (failed(gpu::checkScheduled(fused, layout)))
        return signalPassFailure();
      merges.append(splitReductions(fused, layout, sizes));
    }
    for (FusedOp merge : merges) {
      fuseEpilogue(merge, sizes);
      // The partial results are a merge's row, so it needs no merge itself.
      gpu::Scheduler(merge).finish(sizes);
    }
  }
};

} // namespace
} // namespace pw
