// Chooses a kernel's layout, from its shape and the facts of the target.
//
// It takes two steps. The first chooses the inner and outer axes, and what a
// thread keeps in registers. That settles which reductions the kernel can
// serve. The second counts the threads, iterations and blocks. For a softmax
// over [4096, 64] they give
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

#include "passes/GPU/Layout.h"
#include "passes/Target/CostModel.h"

namespace pw::gpu {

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

  /// The most threads that can share a row.
  int64_t getMaxRowThreads() const;

  Layout layout;

private:
  Axes findUsefulRow() const;
  int64_t chooseLanes(int64_t cost) const;
  int64_t chooseMapVectors(int64_t cost) const;
  void fitRow(int64_t cost);
  void chooseOuterAxes();
  bool leavesThreadsIdle(int64_t elementsPerThread) const;
  bool reducesAlong(Axes axes) const;
  void chooseThreads(Size vectors, Size outerPoints, kernel::Sizes &sizes);
  void chooseIterations(Size needed, Size otherBlocks, kernel::Sizes &sizes);
  int64_t getMaxThreads() const;

  mutable kernel::FusedOp fused;
  kernel::Schedule given;
  kernel::Target target;
  /// The usual threads of a block; in a loop, the threads that are there.
  int64_t blockThreads;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCHEDULER_H
