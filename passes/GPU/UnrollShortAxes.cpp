// With 3 colours or 10 classes on the last axis, a thread would have one
// element in flight, many threads none, and each element its share of the
// shuffles. Unrolled, the axis is a record: Records.h moves those in contiguous
// runs.

#include "passes/GPU/Passes.h"
#include "passes/GPU/Records.h"

#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/Replicate.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUUNROLLSHORTAXESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// A thread keeps a few values for each element of its row.
constexpr int64_t maxLength = 24;
/// A body with more ops takes more time to compile than it saves.
constexpr int64_t maxUnrolledOps = 1500;
/// The fewest threads that a block of records has.
constexpr int64_t minThreads = 4 * gpu::warpSize;

bool shouldUnroll(FusedOp fused, const Target &target) {
  if (fused.getRank() < 2 || !isUnscheduled(fused) ||
      llvm::any_of(*fused.getBody(), llvm::IsaPred<DotOp, ScatterOp>) ||
      gpu::hasSerialRow(fused))
    return false;
  Shape shape = fused.getSizes();
  int64_t last = fused.getRank() - 1, length = fused.getStaticSizes()[last];
  if (length < 2 || length > maxLength ||
      length * getCostPerPoint(fused) > maxUnrolledOps ||
      getVolume(shape[last - 1]).value_or(INT64_MAX) < 2 * gpu::warpSize ||
      getVolume(ArrayRef(shape).drop_back()).value_or(INT64_MAX) <
          target.processors * minThreads)
    return false;
  int64_t tileBytes = 0, widest = 0;
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    if (!getBuffer(access) || !position.variesAlong(last))
      continue;
    if (isa<GatherOp>(access))
      return false;
    if (!position.variesAlong(last - 1))
      continue;
    if (!isOneInteger(position.strides[last]) ||
        !isConstantIntValue(position.strides[last - 1], length) ||
        !getConstantIntValue(position.offset))
      return false;
    int64_t width = getByteWidth(getBuffer(access).getType());
    widest = std::max(widest, width);
    tileBytes += (length | 1) * width;
  }
  return length * widest % gpu::maxVectorBytes &&
         tileBytes * minThreads <= gpu::maxTileBytes;
}

struct GpuUnrollShortAxes
    : impl::GpuUnrollShortAxesPassBase<GpuUnrollShortAxes> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    Target target = Target::of(getOperation());
    // The kernels of a loop may yet go to a block or a thread.
    for (FusedOp fused : getOperation().getOps<FusedOp>()) {
      if (!shouldUnroll(fused, target))
        continue;
      if (failed(checkWhole(fused, sizes)))
        return signalPassFailure();
      unrollLastAxis(fused, sizes);
    }
  }
};

} // namespace
} // namespace pw
