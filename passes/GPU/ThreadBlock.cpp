#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "passes/GPU/Layout.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::gpu::LaunchOp;

namespace pw::gpu {

static int64_t getStatedThreads(Operation *launch, int64_t otherwise) {
  auto threads = launch->getAttrOfType<IntegerAttr>(maxThreadsAttrName);
  return threads ? std::clamp<int64_t>(threads.getInt(), 1, maxBlockThreads)
                 : otherwise;
}

Operation *findLaunch(Operation *op) {
  Operation *launch = nullptr;
  while ((op = op->getParentOp()))
    if (isa<LaunchOp, ParallelOp>(op))
      launch = op;
  return launch;
}

SmallVector<ParallelOp> getBlockLoops(func::FuncOp function) {
  SmallVector<ParallelOp> loops;
  function.walk([&](ParallelOp loop) {
    if (!findLaunch(loop) && getStatedLevel(loop) != Level::thread)
      loops.push_back(loop);
  });
  return loops;
}

/// Whole warps, so that they can shuffle.
int64_t countThreads(ParallelOp loop) {
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::max(getStatedThreads(loop, warpSize), warpSize)));
}

int64_t countThreadsAround(Operation *op) {
  Operation *launch = findLaunch(op);
  if (isa<LaunchOp>(launch))
    return getStatedThreads(launch, maxBlockThreads);
  return getLevelAround(op) == Level::thread
             ? 1
             : countThreads(cast<ParallelOp>(launch));
}

Size getThreadNumber(Operation *around, ImplicitLocOpBuilder &builder) {
  auto launch = dyn_cast<LaunchOp>(around);
  if (!launch)
    return mlir::gpu::ThreadIdOp::create(builder, mlir::gpu::Dimension::x)
        .getResult();
  Sizes sizes(builder, builder.getLoc());
  mlir::gpu::KernelDim3 ids = launch.getThreadIds();
  return sizes.add(
      ids.x, sizes.multiply(ids.y, getAsOpFoldResult(launch.getBlockSizeX())));
}

memref::AllocaOp addSharedArray(Operation *launch, Type element, int64_t count,
                                int64_t alignment) {
  auto builder = OpBuilder::atBlockBegin(&launch->getRegion(0).front());
  if (auto earlier = getSharedArrays(launch); !earlier.empty())
    builder.setInsertionPointAfter(earlier.back());
  return memref::AllocaOp::create(
      builder, launch->getLoc(),
      MemRefType::get(count, element, MemRefLayoutAttrInterface(),
                      builder.getAttr<mlir::gpu::AddressSpaceAttr>(
                          mlir::gpu::AddressSpace::Workgroup)),
      alignment ? builder.getI64IntegerAttr(alignment) : nullptr);
}

SmallVector<memref::AllocaOp> getSharedArrays(Operation *launch) {
  return llvm::filter_to_vector(
      launch->getRegion(0).front().getOps<memref::AllocaOp>(),
      [](memref::AllocaOp array) {
        return array.getType().hasStaticShape() &&
               mlir::gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
                   array.getType());
      });
}

} // namespace pw::gpu
