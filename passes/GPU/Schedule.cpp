// Gives each kernel a complete layout. Scheduler.h has the rules.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scheduler.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSCHEDULEPASS
#include "passes/GPU/Passes.h.inc"

namespace {

struct GpuSchedule : impl::GpuSchedulePassBase<GpuSchedule> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels) || failed(gpu::checkTargetIsGpu(getOperation())))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      gpu::Scheduler scheduler(fused);
      if (failed(scheduler.check()))
        return signalPassFailure();
      scheduler.finish(sizes);
    }
  }
};

} // namespace
} // namespace pw
