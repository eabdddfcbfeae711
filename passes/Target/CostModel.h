// The one place that turns the facts of a target into decisions. Costs are in
// simple instructions on one element, and times are in cycles of one thread.

#ifndef PW_PASSES_TARGET_COSTMODEL_H
#define PW_PASSES_TARGET_COSTMODEL_H

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Target.h"

namespace pw {

using kernel::Level;

/// All that a loop does: the kernels that it runs, and the cost of their
/// points.
struct LoopWork {
  double kernels = 0, cost = 0;
};

class CostModel {
public:
  /// For the target of the module that is or holds `op`.
  explicit CostModel(mlir::Operation *op) : target(kernel::Target::of(op)) {}

  /// To move an element from or to the memory of a level.
  int64_t getLoadCost(Level level) const;
  int64_t getStoreCost(Level level) const;
  /// An element of a matrix product, which passes through a tile in cache.
  double getProductCost(double terms) const;

  /// To read or write a cache line of a block's memory. The unit is the time of
  /// one simple instruction on all f32 elements of a line.
  double getLineAccessCost() const;
  /// To start a matrix product of the runtime, in cycles.
  int64_t getProductCallCycles() const;

  // Sizes, in f32 elements. None depends on the width of the vectors, so that
  // the order of a sum does not either.

  int64_t getCapacity(Level level) const;
  int64_t getLineElements() const;
  /// The most elements of a kernel that stays in the first-level cache, and
  /// gains nothing from a second thread.
  int64_t getSmallVolume() const;
  /// The longest row that stays in the first-level cache from one sweep to the
  /// next, although each of its elements lies on a line of its own.
  int64_t getMaxStridedRow() const;

  /// About how many bytes of a loop's carries one thread takes through all the
  /// steps at a time.
  double getStateBytes() const;

  /// The policy for storing or recomputing. A value takes `cost` to compute,
  /// and is needed `reuses` more times. It is stored at `level` if the store
  /// and the loads cost less than computing it again each time.
  bool prefersStoring(double cost, double reuses, Level level) const {
    return cost * reuses > static_cast<double>(getStoreCost(level)) +
                               reuses * static_cast<double>(getLoadCost(level));
  }

  /// The time that a kernel saves by running on the whole device, if one thread
  /// would take `cycles`. It is negative where launching costs more.
  double getLaunchGain(double cycles) const;

  /// Whether a kernel may give each processor whole rows. With few rows some
  /// would idle, and a very long row gains nothing from the cache in return.
  bool hasEnoughRows(std::optional<int64_t> rows,
                     std::optional<int64_t> length) const;

  /// Whether a step at that level is run by several threads, as on a GPU's
  /// block.
  bool hasManyThreads(Level level) const {
    return level == Level::block && target.loopLevel == Level::thread;
  }
  /// The time that a loop takes, if it is cut into that many blocks of threads.
  double getTimeInBlocks(LoopWork work, double blocks) const;
  /// Whether that plainly beats a launch for each kernel: the launches that it
  /// saves are worth twice the time that it loses by leaving processors idle.
  bool prefersBlocks(LoopWork work, double blocks) const;

  /// The finest level that can run `op` and all that it holds.
  Level findFinestLevel(mlir::Operation *op) const;

  kernel::Target target;
};

/// Whether nothing but its condition ends the loop.
inline bool mayNeverEnd(kernel::LoopOp loop) {
  return mlir::getConstantIntValue(loop.getSteps()) == INT64_MAX;
}

} // namespace pw

#endif // PW_PASSES_TARGET_COSTMODEL_H
