#include "passes/Target/CostModel.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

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

double CostModel::getLaunchGain(double cycles) const {
  return cycles -
         std::min(cycles + static_cast<double>(target.smallLaunchCycles),
                  static_cast<double>(target.launchCycles));
}

Level CostModel::findFinestLevel(Operation *op) const {
  // A loop that may never end must be able to ask whether to stop.
  auto needsRuntime = [](Operation *inner) -> WalkResult {
    auto loop = dyn_cast<LoopOp>(inner);
    return failure(loop ? mayNeverEnd(loop)
                        : isa<linalg::ContractionOpInterface, DotOp, MatmulOp,
                              ParallelOp>(inner));
  };
  return op->walk(needsRuntime).wasInterrupted() ? target.runtimeLevel
                                                 : target.loopLevel;
}

} // namespace pw
