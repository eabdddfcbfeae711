#include "passes/Target/CostModel.h"

#include "dialects/kernel/ChainOps.h"
#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

constexpr int64_t elementBytes = sizeof(float);

int64_t CostModel::getLoadCost(Level level) const {
  return std::array{target.deviceLoadCost, target.blockLoadCost,
                    int64_t{0}}[static_cast<size_t>(level)];
}

int64_t CostModel::getStoreCost(Level level) const {
  return std::array{target.deviceStoreCost, target.blockStoreCost,
                    int64_t{0}}[static_cast<size_t>(level)];
}

double CostModel::getProductCost(double terms) const {
  // Each term is a multiplication and an addition. The tile is cleared, written
  // and read.
  return 2 * terms + static_cast<double>(2 * getStoreCost(Level::block) +
                                         getLoadCost(Level::block));
}

double CostModel::getLineAccessCost() const {
  double mean =
      static_cast<double>(target.blockLoadCost + target.blockStoreCost) / 2;
  // An instruction takes at least a cycle, however few elements a line has.
  return mean *
         static_cast<double>(
             std::min(getLineElements(), target.instructionsPerCycle)) /
         static_cast<double>(target.instructionsPerCycle);
}

int64_t CostModel::getProductCallCycles() const {
  // The runtime chooses a micro-kernel and sets up its panels. On a GPU, the
  // product is a launch too.
  constexpr int64_t setupCycles = 100;
  return setupCycles + target.smallLaunchCycles;
}

int64_t CostModel::getCapacity(Level level) const {
  return target.getBytes(level) / elementBytes;
}

int64_t CostModel::getLineElements() const {
  return target.lineBytes / elementBytes;
}

int64_t CostModel::getSmallVolume() const {
  // Half of the cache is for what the kernel reads, and half for what it
  // writes.
  return target.l1Bytes / 2 / elementBytes;
}

int64_t CostModel::getMaxStridedRow() const {
  // The row gets one of the cache's ways.
  constexpr int64_t ways = 8;
  return target.l1Bytes / ways / target.lineBytes;
}

double CostModel::getStateBytes() const {
  // A GPU thread has the state in its registers. A core has it in a small part
  // of its cache, beside what the steps read and store.
  constexpr double shareOfCache = 1.0 / 1024;
  return target.loopLevel == Level::thread
             ? static_cast<double>(target.threadBytes)
             : static_cast<double>(target.blockBytes) * shareOfCache;
}

double CostModel::getLaunchGain(double cycles) const {
  return cycles -
         std::min(cycles + static_cast<double>(target.smallLaunchCycles),
                  static_cast<double>(target.launchCycles));
}

bool CostModel::hasEnoughRows(std::optional<int64_t> rows,
                              std::optional<int64_t> length) const {
  constexpr int64_t minRows = 4, elementBytes = 4;
  if (rows && target.loopLevel == Level::thread) {
    // Three in four multiprocessors can draw all the memory's bandwidth. With
    // fewer, a block must finish its row in the time of a few more launches.
    constexpr int64_t shortRow = 16 << 10, lengthPerRow = 1 << 10;
    return 4 * std::min(*rows, target.processors) >= 3 * target.processors ||
           (*rows >= minRows && length.value_or(INT64_MAX) <=
                                    std::max(shortRow, *rows * lengthPerRow));
  }
  return !rows || *rows >= target.processors ||
         (*rows >= minRows &&
          length.value_or(0) <=
              target.getBytes(target.runtimeLevel) / elementBytes);
}

double CostModel::getTimeInBlocks(LoopWork work, double blocks) const {
  // Blocks that are resident together wait for memory at the same time.
  double waves = std::ceil(blocks / static_cast<double>(target.wantedBlocks)),
         busy = std::min(blocks, static_cast<double>(target.processors));
  return waves * work.kernels * static_cast<double>(target.blockLaunchCycles) +
         work.cost / (busy * static_cast<double>(target.blockThreads));
}

bool CostModel::prefersBlocks(LoopWork work, double blocks) const {
  double saved = work.kernels * static_cast<double>(target.launchCycles) -
                 getTimeInBlocks({work.kernels, 0}, blocks),
         lost = getTimeInBlocks({0, work.cost}, blocks) -
                getTimeInBlocks({0, work.cost},
                                static_cast<double>(target.processors));
  return std::isfinite(work.cost) && saved > 2 * lost;
}

Level CostModel::findFinestLevel(Operation *op) const {
  // A loop that may never end must be able to ask whether to stop.
  auto needsRuntime = [](Operation *inner) -> WalkResult {
    auto loop = dyn_cast<LoopOp>(inner);
    return failure(loop ? mayNeverEnd(loop)
                        : isa<linalg::ContractionOpInterface, ChainOp, DotOp,
                              MatmulOp, ParallelOp>(inner));
  };
  return op->walk(needsRuntime).wasInterrupted() ? target.runtimeLevel
                                                 : target.loopLevel;
}

} // namespace pw
