// A loop below the device level becomes one launch, with a block or a thread
// for each of its chunks.

#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::gpu::LaunchOp;

namespace pw {

#define GEN_PASS_DEF_GPUFORMLAUNCHESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// Small blocks spread the few threads of a thread-level loop over many
/// multiprocessors.
constexpr int64_t smallBlockThreads = 64;

/// Leaves the builder in the launch's body.
LaunchOp startLaunch(Size blocks, int64_t threads,
                     ImplicitLocOpBuilder &builder) {
  Sizes host(builder, builder.getLoc());
  Value one = host.value(host.constant(1));
  auto launch = LaunchOp::create(builder, host.value(blocks), one, one,
                                 host.value(host.constant(threads)), one, one);
  launch->setAttr(maxThreadsAttrName, builder.getI64IntegerAttr(threads));
  builder.setInsertionPointToEnd(&launch.getBody().front());
  builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
  return launch;
}

/// Nothing runs two chunks, so a chunk's number is also that of its scratch.
void moveBody(ParallelOp loop, Operation *before, Value chunk) {
  IRRewriter(loop.getContext())
      .inlineBlockBefore(loop.getBody(), before, {chunk, chunk});
  loop.erase();
}

void giveBlocks(ParallelOp loop) {
  // Most of its kernels have one block. LLVM would hoist a load out of such a
  // loop, and so out of the branch that leaves an element to one thread.
  IRRewriter rewriter(loop.getContext());
  loop.walk([&](scf::ForOp blocks) {
    std::ignore = blocks.promoteIfSingleIteration(rewriter);
  });
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  LaunchOp launch =
      startLaunch(loop.getChunks(), gpu::countThreads(loop), builder);
  if (Attribute blocks = loop->getAttr(minBlocksAttrName))
    launch->setAttr(minBlocksAttrName, blocks);
  // The address of a block's scratch is an index too, and needs all 64 bits.
  if (loop->hasAttr(narrowAttrName) &&
      !loop.walk([](BufferOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    launch->setAttr(narrowAttrName, builder.getUnitAttr());
  moveBody(loop, &*builder.getInsertionPoint(), launch.getBlockIds().x);
}

void giveThreads(ParallelOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Sizes host(builder, builder.getLoc());
  Size chunks = getAsOpFoldResult(loop.getChunks());
  int64_t threads = isOneInteger(chunks) ? 1 : smallBlockThreads;
  LaunchOp launch = startLaunch(host.ceilDivide(chunks, host.constant(threads)),
                                threads, builder);
  // LLVM makes registers only of the stack slots at a function's start.
  for (auto slot : llvm::to_vector(loop.getOps<memref::AllocaOp>()))
    if (slot->getOperands().empty())
      slot->moveBefore(builder.getBlock(), builder.getInsertionPoint());
  Sizes at(builder, builder.getLoc());
  Value chunk =
      at.value(at.add(at.multiply(launch.getBlockIds().x, at.constant(threads)),
                      launch.getThreadIds().x));
  auto exists = scf::IfOp::create(
      builder, at.compare(arith::CmpIPredicate::slt, chunk, chunks), false);
  moveBody(loop, exists.thenYield(), chunk);
}

void declareSharedArrays(LaunchOp launch) {
  SmallVector<int64_t> alignments;
  if (auto stated =
          launch->getAttrOfType<DenseI64ArrayAttr>(sharedAlignmentsAttrName))
    llvm::append_range(alignments, stated.asArrayRef());
  alignments.resize(launch.getNumWorkgroupAttributions());
  for (memref::AllocaOp array : gpu::getSharedArrays(launch)) {
    alignments.push_back(
        static_cast<int64_t>(array.getAlignment().value_or(0)));
    array.replaceAllUsesWith(
        launch.addWorkgroupAttribution(array.getType(), array.getLoc()));
    array.erase();
  }
  if (llvm::any_of(alignments, [](int64_t bytes) { return bytes; }))
    launch->setAttr(sharedAlignmentsAttrName,
                    DenseI64ArrayAttr::get(launch.getContext(), alignments));
}

struct GpuFormLaunches : impl::GpuFormLaunchesPassBase<GpuFormLaunches> {
  void runOnOperation() override {
    SmallVector<ParallelOp> loops;
    getOperation().walk([&](ParallelOp loop) {
      if (!gpu::findLaunch(loop))
        loops.push_back(loop);
    });
    for (ParallelOp loop : loops)
      (getStatedLevel(loop) == Level::thread ? giveThreads : giveBlocks)(loop);
    getOperation().walk(declareSharedArrays);
  }
};

} // namespace
} // namespace pw
