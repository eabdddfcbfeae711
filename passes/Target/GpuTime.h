// Turns counts of a GPU kernel's work into time. lib/Estimate takes the counts
// from generated code. A scheduler can compare its choices with rough ones, and
// leave out what they do not change.

#ifndef PW_PASSES_TARGET_GPUTIME_H
#define PW_PASSES_TARGET_GPUTIME_H

#include "dialects/kernel/Target.h"

namespace pw::gpu {

constexpr int64_t warpLanes = 32, sectorBytes = 32, cacheLineBytes = 128;

/// The cycles until a load's value arrives from each level of memory.
constexpr double l1Cycles = 32, l2Cycles = 280, memoryCycles = 900;

/// Instructions of whole warps, by the unit that runs them.
struct Instructions {
  /// All of them.
  double issued = 0;
  /// Comparisons, selects, extremes and integer logic, at half the rate.
  double logic = 0;
  /// Approximate functions and most conversions, at an eighth of it.
  double special = 0;
  double f64 = 0;
  /// Cycles of the first-level cache: one for a shuffle, for each line of an
  /// access to global memory, and for each pass over the banks of shared
  /// memory.
  double access = 0;
  /// Multiply-adds on halves in the tensor cores.
  double tensor = 0;

  void add(const Instructions &other, double times = 1);
};

/// What one launch does. The counts are of the whole grid.
struct KernelWork {
  double blocks = 1;
  int64_t threads = warpLanes, registers = 32, sharedBytes = 0;
  Instructions instructions = {};
  /// What moves to and from main memory, and what passes through L2.
  double memoryBytes = 0, cacheBytes = 0;
  /// The part of the latter that is copied while threads do other work.
  double asyncBytes = 0;
  /// Barriers keep a block's warps in step, so that they all wait at once.
  bool hasBarriers = false;
  /// The sectors that warps update by atomics, of which a line counts at least
  /// two, and the most such updates that any one line gets.
  double atomicSectors = 0, atomicsOnOneLine = 0;
  /// What a block takes if nothing else runs, on average and at most: its
  /// instructions, and the waits for loads that it does not overlap.
  double blockCycles = 0, longestCycles = 0;
  /// What nothing overlaps: the first fetch of the code, and what one block
  /// does after all the others have ended.
  double serialCycles = 0;
};

/// A call of cuBLAS. The factors have `width` bytes.
struct ProductWork {
  int64_t width = 4, batch = 1, rows = 1, columns = 1, terms = 1;
  /// What it moves to and from main memory.
  double memoryBytes = 0;
};

enum class Bound : uint8_t {
  Launch,
  Latency,
  Memory,
  Cache,
  Atomics,
  Issue,
  Logic,
  Special,
  F64,
  Access,
  Tensor
};
/// Such as "main memory".
llvm::StringRef describe(Bound bound);

/// How long work keeps the device, and what contributes most to that.
struct Time {
  double microseconds = 0;
  Bound bound = Bound::Launch;
};

class TimeModel {
public:
  explicit TimeModel(kernel::Target target);

  Time getTime(const KernelWork &work) const;
  Time getTime(const ProductWork &work) const;

  /// The most registers that a thread can have in a block of that size.
  static int64_t getMaxRegisters(int64_t threads);
  /// How many of its blocks fit a multiprocessor. It is at least 1.
  int64_t getResidentBlocks(const KernelWork &work) const;
  /// What resident blocks leave of a multiprocessor's memory for its cache.
  double getL1Bytes(const KernelWork &work) const;
  /// The share of the data that has left L2, once that many bytes have passed.
  double getMissShare(double bytes) const;

  /// The microseconds that the host takes to queue a kernel, and that the
  /// device idles between two.
  static constexpr double launchTime = 3.2, gapTime = 1;

  kernel::Target target;

private:
  double getCyclesPerMicrosecond() const;
  double getMemoryTime(double bytes) const;
};

} // namespace pw::gpu

#endif // PW_PASSES_TARGET_GPUTIME_H
