// The one analysis that decides how a kernel runs on a CPU. The passes read its
// decisions from the kernel's schedule, where a user may have put others.

#ifndef PW_PASSES_CPU_SCHEDULER_H
#define PW_PASSES_CPU_SCHEDULER_H

#include "dialects/kernel/Schedule.h"
#include "passes/Target/CostModel.h"
#include "passes/Target/SumError.h"

namespace pw::cpu {

/// A loop body that costs more than this is cut into several loops, since
/// LLVM's time grows faster than a loop's length.
constexpr int64_t maxLoopCost = 1600;
/// Up to this stride, whole vectors are read and shuffled. Beyond it, nearly
/// all of what they hold would be thrown away.
constexpr int64_t maxShuffledStride = 32;
/// Reducing a short row is a chain of latency, so this many run side by side.
constexpr int64_t shortRowsAtOnce = 4;

/// Whether `row` is the last axis, and too short to hide its own latency.
bool hasShortRows(kernel::FusedOp fused, kernel::Axes row);
/// Whether the reduction adds vectors into memory: it keeps the last axis.
bool isColumnReduction(kernel::ReduceOp reduce, unsigned rank);
/// The axes along which an access is contiguous, if it is far from that along
/// the last.
kernel::Axes getTransposedAxes(kernel::AccessOpInterface access);

/// Each method gives a part of the schedule, and decides it if it is open.
class Scheduler {
public:
  Scheduler(kernel::FusedOp fused, const CostModel &costs)
      : schedule(kernel::getSchedule(fused)), fused(fused), costs(costs) {}

  /// Reductions over exactly the row need no partial sums. Once chunks are
  /// cut, or if none will be, any reduction that is left is over the row.
  kernel::Axes decideRow(bool willBeCut);
  kernel::Shape decideTile(kernel::Sizes &sizes);
  int64_t decideLanes();
  /// The row must be decided.
  kernel::Jam decideJam();

  void record() { kernel::setSchedule(fused, schedule); }

  kernel::Schedule schedule;

private:
  bool prefersRow(kernel::ReduceOp reduce);
  kernel::Jam chooseJam(int64_t lanes);

  kernel::FusedOp fused;
  const CostModel &costs;
};

} // namespace pw::cpu

#endif // PW_PASSES_CPU_SCHEDULER_H
