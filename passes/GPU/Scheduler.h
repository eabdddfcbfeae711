// Chooses a kernel's layout, from its shape and the facts of the target.
//
// It takes two steps. The first chooses the inner and outer axes, and what a
// thread keeps in registers or shared memory. That settles which reductions the
// kernel can serve. The second counts the threads, iterations and blocks. For a
// softmax over [4096, 64] they give
//
//   row = [1], lanes = 4, vectors = 1, held = true
//
//   row = [1], held = true, layout = [<axes = [0], blocks = 256, threads = 16>,
//                                     <axes = [1], blocks = 1, threads = 16,
//                                     lanes = 4>]
//
// Counts that depend on `?` sizes become arithmetic that the host runs. None
// depends on an address or on the device at hand, so every run gives the same
// bits.

#ifndef PW_PASSES_GPU_SCHEDULER_H
#define PW_PASSES_GPU_SCHEDULER_H

#include "passes/GPU/Footprint.h"
#include "passes/GPU/Layout.h"
#include "passes/Target/CostModel.h"

namespace pw::gpu {

/// What the last block of a launch reads in less time than a further launch
/// takes. One multiprocessor gets about 64 bytes from L2 in a cycle.
constexpr int64_t maxTailBytes = 128 << 10;

/// Refuses a function whose module does not describe a GPU.
mlir::LogicalResult checkTargetIsGpu(mlir::func::FuncOp function);

class Scheduler {
public:
  /// Takes the first step, as far as the kernel's schedule leaves it open.
  explicit Scheduler(kernel::FusedOp fused);

  /// Refuses choices that were made by hand, and that threads cannot run.
  mlir::LogicalResult check() const { return layout.check(fused); }
  /// Writes the first step's choices into the schedule of `kernel`.
  void recordChoices(kernel::FusedOp kernel) const;
  /// Takes the second step, and writes the whole layout.
  void finish(kernel::Sizes &sizes);

  /// A way to keep a row of unknown length, and the most vectors that it takes.
  struct Form {
    Layout layout;
    int64_t maxVectors;
  };
  /// Those that beat reading the row for each stage, from the shortest rows on.
  llvm::SmallVector<Form> listForms() const;

  Layout layout;

private:
  /// What a thread's unrolled body may cost, and what is too cheap to keep
  /// enough loads in flight with only one vector.
  static constexpr int64_t maxUnrolledCost = 4000, cheapCost = 256;
  /// The scalars or vectors that a thread of a cheap map takes at once. They
  /// keep enough bytes in flight to cover the memory's latency.
  static constexpr int64_t cheapScalars = 4, cheapVectors = 2;
  /// What a thread should ask for at once, where it then waits for a reduction.
  static constexpr int64_t wantedRowBytes = 32;
  /// While one block waits for its row, another must have work.
  static constexpr int64_t minResident = 2;

  static int64_t roundUpToPowerOfTwo(int64_t count) {
    return static_cast<int64_t>(
        llvm::PowerOf2Ceil(std::max<int64_t>(count, 1)));
  }

  // Scheduler.cpp has the first step, and SchedulerRows.cpp its part on rows.
  Axes findUsefulRow() const;
  Axes findInnerAxes() const;
  int64_t getWidestElement() const;
  void chooseLanes();
  int64_t chooseMapVectors() const;
  int64_t countUsualVectors() const;
  int64_t countMostVectors() const;
  int64_t findHoldingThreads(int64_t vectors) const;
  bool canShareRow() const;
  int64_t countSharedRoom(int64_t resident, bool withColumns) const;
  int64_t chooseSharedLength(int64_t length, bool fitsRegisters) const;
  void shareRow(Layout &shared, int64_t length) const;
  void fitRow();
  void chooseOuterAxes();

  // SchedulerCounts.cpp has the second.
  Size chooseLikedThreads(Size outerPoints, kernel::Sizes &sizes) const;
  int64_t chooseColumnThreads() const;
  void chooseThreads(Size vectors, Size outerPoints, kernel::Sizes &sizes);
  void chooseSharingThreads(kernel::Sizes &sizes);
  void chooseResidency();
  void chooseInnerIterations(Size needed, Size otherBlocks,
                             kernel::Sizes &sizes);
  void chooseOuterIterations(Size needed, Size otherBlocks,
                             kernel::Sizes &sizes);

  bool hasTransposedAccess() const;
  bool leavesThreadsIdle(int64_t elementsPerThread) const;
  /// Whether the kernel's time is that of a few trips to memory.
  bool isSmall() const;
  bool reducesAlong(Axes axes) const;
  /// Whether nothing of a row is needed again, so that it need not be kept.
  bool isOneSweep() const;
  int64_t getMaxThreads() const;
  int64_t getMaxRowThreads() const;
  /// The blocks that a multiprocessor's registers and shared memory can have.
  int64_t countResident(int64_t threads, int64_t registers,
                        int64_t sharedBytes = 0) const;

  mutable kernel::FusedOp fused;
  kernel::Schedule given;
  kernel::Target target;
  /// The usual threads of a block; in a loop, the threads that are there.
  int64_t blockThreads;
  Footprint footprint;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCHEDULER_H
