// A kernel's `#kernel.schedule`, in the form that passes compute with.

#ifndef PW_DIALECTS_KERNEL_SCHEDULE_H
#define PW_DIALECTS_KERNEL_SCHEDULE_H

#include "dialects/kernel/Split.h"

namespace pw::kernel {

/// The longest row that a product's tile can have whole: some dozens of them
/// must stay in cache together.
constexpr int64_t maxProductRow = 8192;
/// No GPU's shared memory has room for a longer row.
constexpr int64_t maxSharedRow = 1 << 20;

/// `count` neighbouring positions of an axis, run side by side.
struct Jam {
  int64_t axis = 0, count = 1;
};

/// Schedule.td describes the parts. One that is not decided yet is empty.
struct Schedule {
  std::optional<Axes> row = {};
  std::optional<Shape> tile = {};
  std::optional<Jam> jam = {};
  std::optional<int64_t> lanes = {}, vectors = {};
  std::optional<bool> held = {};
  /// These are 0 or false where they do not apply.
  int64_t shared = 0;
  bool skewed = false, prefetch = false;
  int64_t resident = 0;
  llvm::SmallVector<Split, 3> layout = {};
};

Schedule getSchedule(FusedOp kernel);
void setSchedule(FusedOp kernel, const Schedule &schedule);

/// The most that a chunk can have of each axis.
Shape getChunkBounds(FusedOp kernel, const Schedule &schedule);

/// Checks the schedule against the kernel's axes, and the row that it needs.
mlir::LogicalResult verifySchedule(FusedOp kernel, Axes neededRow);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_SCHEDULE_H
