// The time that a recurrence takes on a GPU, in cycles. It is a rough model for
// choosing among levels and layouts, before any code of threads exists.

#ifndef PW_PASSES_TARGET_LOOPTIME_H
#define PW_PASSES_TARGET_LOOPTIME_H

#include "dialects/kernel/Target.h"

namespace pw {

/// The registers of a multiprocessor, on every supported GPU.
constexpr int64_t processorRegisters = 1 << 16;

/// The bytes of a matrix that a block can keep in registers: half of them.
constexpr int64_t getRegisterRoom() { return processorRegisters * 4 / 2; }

/// All that some loops over the same lanes do.
struct Recurrence {
  /// The steps, and the further exchanges among a lane's elements: reductions
  /// and products. On the host, each of those is a launch.
  double steps = 0, exchanges = 0, products = 0;
  /// The instructions of pointwise work, and the multiply-adds of products.
  double cost = 0, multiplyAdds = 0;
  /// The elements of the largest tensor of a step.
  double points = 0;

  // In bytes.
  /// The largest carry, and the stacks that an inner loop makes for the next.
  double state = 0, tape = 0;
  /// The operands of products that each lane reads whole: the most of one loop,
  /// and those of all steps together.
  double weights = 0, weightReads = 0;
  /// The sums across lanes, of which each block or thread has its own.
  double partials = 0;
};

/// If the host launches kernels for each step.
double getTimeOnHost(const Recurrence &work, const kernel::Target &target);
/// If each of that many threads takes its lanes through all steps.
double getTimeInThreads(const Recurrence &work, double threads,
                        const kernel::Target &target);
/// The same for blocks; infinite if the state does not fit them.
double getTimeInBlocks(const Recurrence &work, double blocks,
                       const kernel::Target &target);

/// One step of a stencil on a grid of `points`.
struct StencilWork {
  double points;
  // For each point.
  double instructions;
  /// What the step moves: of the grids that a tile would hold, and of others.
  double fieldBytes, streamBytes;
  double kernels;
  /// What a tile holds of a point, loads before its steps, and stores after.
  double heldBytes = 0, loadedBytes = 0, storedBytes = 0;
};

double getStepTimeOnHost(const StencilWork &work, const kernel::Target &target);
/// If each of the tiles takes `span` steps at a time, on `window` points.
double getStepTimeInTiles(const StencilWork &work, double tiles, double window,
                          double span, const kernel::Target &target);

/// What one thread does in one run of a kernel of its block.
class ThreadWork {
public:
  /// That many instructions in a chain, on each of `copies` elements.
  void compute(double instructions, double copies);
  /// Loads or stores that each take `passes` through the load and store unit.
  void access(double count, double passes);
  /// Combines `words` across threads, `times` times: by that many rounds of
  /// shuffles, and then across `warps`.
  void reduce(double times, double words, int rounds, int warps);
  /// The times that the thread waits for a load, or for the block.
  void wait(double forShared, double forGlobal, double forBarrier);

  /// If `warps` that do the same share the multiprocessor.
  double getCycles(int64_t warps) const;

private:
  double issued = 0, passes = 0, latency = 0;
};

} // namespace pw

#endif // PW_PASSES_TARGET_LOOPTIME_H
