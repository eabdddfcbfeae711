#include "passes/Lowering/LoopWork.h"

#include "dialects/kernel/GpuOps.h"
#include "passes/Lowering/Preconditions.h"

using namespace mlir;

namespace pw::kernel {
namespace {

constexpr int64_t maxEstimate = int64_t{1} << 30;
/// The cycles that any kernel takes: even the smallest is a chain of a few
/// instructions.
constexpr int64_t cyclesPerKernel = 8;
/// The cycles that the host needs to queue a kernel on a device.
constexpr int64_t cyclesPerLaunch = 10'000;
/// The number of steps that is assumed for a loop whose end depends on its
/// data.
constexpr int64_t guessedSteps = 256;

} // namespace

Size estimateStep(LoopOp loop, Sizes &sizes) {
  Size work = sizes.constant(1), limit = sizes.constant(maxEstimate);
  for (Operation &op : *loop.getBody()) {
    if (auto inner = dyn_cast<LoopOp>(op))
      work = sizes.add(work, sizes.min(estimateLoop(inner, sizes), limit));
    else if (auto kernel = dyn_cast<ParallelOp>(op))
      work = sizes.add(sizes.add(work, sizes.constant(cyclesPerKernel)),
                       sizes.getBound(sizes.min(kernel.getWork(), limit)));
    else if (op.getNumRegions() || isa<MatmulOp>(op))
      work = sizes.add(work, sizes.constant(cyclesPerLaunch));
  }
  return sizes.min(work, limit);
}

Size estimateLoop(LoopOp loop, Sizes &sizes) {
  return sizes.multiply(
      estimateStep(loop, sizes),
      sizes.getBound(sizes.min(
          loop.getSteps(),
          sizes.constant(loop.getFlag() ? guessedSteps : maxEstimate))));
}

LogicalResult checkLoops(func::FuncOp function, Sizes &sizes) {
  WalkResult walk = function.walk([&](LoopOp loop) -> WalkResult {
    if (!loop.getTensors().empty())
      return loop.emitOpError("needs --pw-fuse first");
    return checkBounded(loop, Size(loop.getSteps()), sizes);
  });
  return failure(walk.wasInterrupted());
}

} // namespace pw::kernel
