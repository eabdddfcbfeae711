// A kernel that one block finishes in less time than a launch takes needs no
// launch of its own. A run of such kernels becomes the body of one block: the
// last block to finish the kernel before them if that has few, and otherwise a
// block by itself.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scheduler.h"

#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Notes.h"
#include "passes/Target/GpuTime.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUJOINKERNELSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// A kernel that needs no more registers than this leaves any other as it is.
constexpr int64_t fewRegisters = 64;

/// Whether it is worth asking how long one block would take.
bool isTiny(FusedOp fused, const Target &target, Sizes &sizes) {
  Layout layout(fused);
  if (layout.sharedRow ||
      llvm::any_of(fused.getOps<StoreOp>(), std::mem_fn(&StoreOp::getPartial)))
    return false;
  std::optional<int64_t> points = getVolume(fused.getSizes());
  if (!points)
    return getVolume({layout.batch.blocks, layout.outer.blocks,
                      layout.inner.blocks}) == 1 &&
           fused.getOps<RunningOp>().empty();
  return points <= maxTailBytes &&
         getConstantIntValue(countTraffic(fused, sizes)) <= 2 * maxTailBytes &&
         *points * getCostPerPoint(fused) <=
             target.launchCycles * target.f32Lanes;
}

int64_t countRegisters(FusedOp fused) {
  Layout layout(fused);
  return Footprint(fused, layout.inner.axes)
      .countRegisters(layout.countRegisters(), layout.loopsInner());
}

/// The microseconds of a kernel of known sizes, whose operands are in L2.
double estimateTime(FusedOp fused, const Target &target, Sizes &sizes) {
  Layout layout(fused);
  auto count = [](ArrayRef<Size> factors) {
    return static_cast<double>(getVolume(factors).value_or(INT32_MAX));
  };
  double blocks =
      count({layout.batch.blocks, layout.outer.blocks, layout.inner.blocks});
  KernelWork work{.blocks = layout.level == Level::device ? blocks : 1,
                  .threads =
                      getVolume({layout.outer.threads, layout.inner.threads})
                          .value_or(warpSize)};
  work.instructions.issued = count(fused.getSizes()) *
                             static_cast<double>(getCostPerPoint(fused)) /
                             warpSize;
  work.cacheBytes = count(countTraffic(fused, sizes));
  // Each iteration waits for its loads, and about as long for its reductions.
  work.blockCycles = 2 * l2Cycles * blocks / std::max(work.blocks, 1.0) *
                     count({layout.outer.iterations, layout.inner.iterations});
  return TimeModel(target).getTime(work).microseconds;
}

class Joiner {
public:
  Joiner(Block &block, Sizes &sizes)
      : block(block), sizes(sizes), target(Target::of(block.getParentOp())) {}

  void run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (auto fused = dyn_cast<FusedOp>(op)) {
        visit(fused);
      } else if (!isa<memref::AllocOp>(op) && !isMemoryEffectFree(op)) {
        close();
        previous = nullptr;
      }
    }
    close();
  }

private:
  void visit(FusedOp fused) {
    if (previous && isTiny(fused, target, sizes)) {
      if (tail || (canHost(previous) && open(true, fused)) ||
          (isTiny(previous, target, sizes) && open(false, fused))) {
        if (add(fused))
          return;
      }
    }
    close();
    previous = fused;
  }

  /// Every block of the kernel waits for a counter at its end. That is lost
  /// among few blocks, but would slow a stream of short ones.
  bool canHost(FusedOp fused) const {
    Layout layout(fused);
    int64_t blocks = getVolume({layout.batch.blocks, layout.outer.blocks,
                                layout.inner.blocks})
                         .value_or(0);
    // In a kernel with a fence, `ptxas` makes every atomic ask for a reply.
    auto isBusy = [](ScatterOp op) { return op->hasAttr(busyAttrName); };
    if (blocks > target.processors &&
        llvm::any_of(fused.getOps<ScatterOp>(), isBusy))
      return false;
    return !layout.sharedRow && blocks > 0 &&
           blocks <= 2 * target.wantedBlocks + target.processors &&
           getVolume({layout.outer.threads, layout.inner.threads}) >=
               (blocks == 1 ? target.blockThreads : 2 * warpSize);
  }

  /// Starts a block behind `previous`, or one that also takes it. Returns false
  /// if `next` could not follow there.
  bool open(bool isHosted, FusedOp next) {
    Layout layout(previous);
    OpBuilder builder(next);
    Value one = sizes.value(sizes.constant(1));
    tail = ParallelOp::create(builder, next.getLoc(), one, one);
    Block *body = builder.createBlock(&tail.getRegion());
    for (int i = 0; i < 2; ++i)
      body->addArgument(one.getType(), next.getLoc());
    setLevel(tail, Level::block);
    tail->setAttr(loopingAttrName, builder.getUnitAttr());
    tail->setAttr(
        maxThreadsAttrName,
        builder.getI64IntegerAttr(
            isHosted ? getVolume({layout.outer.threads, layout.inner.threads})
                           .value_or(0)
                     : std::min(2 * target.blockThreads, maxBlockThreads)));
    if (isHosted)
      tail->setAttr(tailAttrName, builder.getUnitAttr());
    else
      addNote(tail, "runs these small kernels in turn, on one block");
    isNarrow = true;
    bool works = isHosted || copyIn(previous);
    if (FusedOp copy = works ? copyIn(next) : nullptr) {
      copy.erase();
      if (!isHosted)
        previous.erase();
      return true;
    }
    std::exchange(tail, nullptr).erase();
    return false;
  }

  /// A copy with a layout for the block, or null if that would be slow.
  FusedOp copyIn(FusedOp fused) {
    auto copy =
        cast<FusedOp>(OpBuilder::atBlockEnd(tail.getBody()).clone(*fused));
    copy->removeAttr(maxThreadsAttrName);
    setSchedule(copy, {});
    Scheduler(copy).finish(sizes);
    Layout layout(copy);
    bool isHosted = tail->hasAttr(tailAttrName);
    // The launches of a loop are replayed from a graph, and cost the host
    // little.
    double launch = isa<LoopOp>(block.getParentOp()) ? TimeModel::gapTime
                                                     : TimeModel::launchTime;
    bool isQuick = getVolume(fused.getSizes())
                       ? estimateTime(copy, target, sizes) <=
                             estimateTime(fused, target, sizes) + launch
                       : !isHosted;
    if (isQuick &&
        llvm::all_of(copy.getOps<ReduceOp>(),
                     [&](ReduceOp reduce) {
                       return layout.serves(reduce) &&
                              !needsMerge(reduce, layout, sizes);
                     }) &&
        (!isHosted || countRegisters(copy) <=
                          std::max(countRegisters(previous), fewRegisters))) {
      isNarrow &= hasNarrowIndices(copy);
      return copy;
    }
    copy.erase();
    return nullptr;
  }

  /// What the kernel needs may be defined just before it, so the block moves.
  bool add(FusedOp fused) {
    tail->moveBefore(fused);
    if (!copyIn(fused))
      return false;
    if (tail->hasAttr(tailAttrName))
      addNote(previous,
              "then runs a kernel " +
                  (fused.getRank() ? "over " + formatShape(fused.getSizes())
                                   : "on scalars") +
                  " in its last block");
    fused.erase();
    return true;
  }

  void close() {
    if (tail && tail->hasAttr(tailAttrName)) {
      previous->moveBefore(tail);
      if (isNarrow)
        tail->setAttr(narrowAttrName, UnitAttr::get(tail.getContext()));
    }
    tail = nullptr;
  }

  Block &block;
  Sizes &sizes;
  Target target;
  /// The last kernel that is in no block of this pass, or was before `open`.
  FusedOp previous;
  ParallelOp tail;
  bool isNarrow = true;
};

void join(Block &block, Sizes &sizes) {
  for (LoopOp loop : block.getOps<LoopOp>())
    join(*loop.getBody(), sizes);
  Joiner(block, sizes).run();
}

} // namespace
} // namespace gpu

namespace {

struct GpuJoinKernels : impl::GpuJoinKernelsPassBase<GpuJoinKernels> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels) || failed(gpu::checkTargetIsGpu(getOperation())))
      return signalPassFailure();
    for (FusedOp fused : *kernels)
      if (failed(gpu::checkScheduled(fused, gpu::Layout(fused))))
        return signalPassFailure();
    gpu::join(getOperation().front(), sizes);
  }
};

} // namespace
} // namespace pw
