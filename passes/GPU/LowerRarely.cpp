// A launch that is written before its functions are expanded, or that copies a
// kernel's ops as they are, still has their rare cases as ops.

#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadCode.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_GPULOWERRARELYPASS
#include "passes/GPU/Passes.h.inc"

namespace {

struct GpuLowerRarely : impl::GpuLowerRarelyPassBase<GpuLowerRarely> {
  void runOnOperation() override {
    getOperation().walk([](kernel::RarelyOp rarely) {
      if (!rarely->getParentOfType<mlir::gpu::LaunchOp>())
        return;
      ImplicitLocOpBuilder builder(rarely.getLoc(), rarely);
      rarely.replaceAllUsesWith(gpu::choose(
          builder, rarely.getCondition(),
          [&]() -> gpu::Values {
            return func::CallOp::create(builder, rarely.getCallee(),
                                        rarely.getResultTypes(),
                                        rarely.getInputs())
                .getResults();
          },
          [&]() -> gpu::Values { return rarely.getUsual(); }));
      rarely.erase();
    });
  }
};

} // namespace
} // namespace pw
