// Finds the quickest layout for one kernel of a block-level loop.
//
// It tries the ways to divide the bits of a thread's number among the axes, and
// those that match the layouts that buffers already have. Each is priced by the
// instructions that it issues, its passes through the load and store unit, and
// the time that one thread waits.

#ifndef PW_PASSES_GPU_LOOPS_LAYOUTSEARCH_H
#define PW_PASSES_GPU_LOOPS_LAYOUTSEARCH_H

#include "passes/GPU/Loops/BlockLayout.h"
#include "passes/GPU/Loops/Temporaries.h"

namespace pw::gpu {

/// What the kernels so far have settled about a temporary.
struct Holding {
  /// False once it cannot be registers.
  bool isPossible = true;
  Lifetime lifetime;
  /// Which threads have its elements, once a kernel has said so.
  std::optional<Owners> owners = {};
  int64_t registers = 0;
  /// The cycles that those kernels would lose if it were in memory.
  double worth = 0;
};

/// The layouts of a block's kernels, for one number of threads.
struct BlockPlan {
  int64_t threads;
  /// The blocks that share a multiprocessor.
  int64_t resident;
  /// The registers that a thread can spend on temporaries.
  int64_t registerRoom;
  llvm::DenseMap<mlir::Value, Holding> holdings{};
  Arena registers = {};
};

class LayoutSearch {
public:
  explicit LayoutSearch(kernel::FusedOp fused);

  /// About the instructions of all its runs.
  double getWeight() const;

  /// Nothing if no layout suits the kernel. A quick search tries few.
  std::optional<BlockLayout> findBest(const BlockPlan &plan,
                                      bool isQuick) const;
  /// Records what the layout means for the kernel's temporaries.
  void commit(const BlockLayout &layout, BlockPlan &plan) const;
  /// The cycles of all its runs.
  double estimate(const BlockLayout &layout, const BlockPlan &plan) const;

  kernel::FusedOp fused;

private:
  using Visitor = llvm::function_ref<void(const BlockLayout &)>;

  void divideThreads(BlockLayout &layout, size_t axis, int64_t threads,
                     Visitor visit) const;
  void orderThreads(BlockLayout layout, bool isQuick, Visitor visit) const;
  BlockLayout matchOwners(size_t first, const BlockPlan &plan) const;
  void addLoops(BlockLayout layout, const BlockPlan &plan, Visitor visit) const;
  int64_t countRegisters(const BlockLayout &layout,
                         const BlockAccess &access) const;

  Dataflow dataflow;
  double runs;
  llvm::SmallVector<BlockAccess> accesses;
  /// For each of those.
  llvm::SmallVector<Memory> memories;
  /// The gathers and scatters, with a guess at their strides.
  llvm::SmallVector<BlockAccess> indexed;
  llvm::SmallVector<kernel::ReduceOp> reductions;
  /// The instructions of the ops that vary along each set of axes.
  llvm::SmallVector<std::pair<Axes, double>> instructions;
  /// The points that a thread should have in registers at most.
  int64_t maxCopies;
  /// Whether it is cheap enough to unroll whole, for a matrix in registers.
  bool mayUnroll;
  bool updatesInPlace;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_LAYOUTSEARCH_H
