#include "passes/GPU/Passes.h"

#include "dialects/kernel/GpuOps.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_GPULOWERAPPROXPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// As assembly, which LLVM cannot fold to other bits than the hardware gives.
LogicalResult lower(kernel::ApproxOp op) {
  StringRef function = op.getFunction();
  bool isWide = op.getType().isF64();
  if (isWide &&
      (op.getSubnormals() || (function != "rcp" && function != "rsqrt")))
    return op.emitOpError("has no such instruction in f64");
  bool flushes = !op.getSubnormals() && function != "tanh";
  OpBuilder builder(op);
  op.replaceAllUsesWith(LLVM::InlineAsmOp::create(
                            builder, op.getLoc(), op.getType(), op.getInput(),
                            llvm::formatv("{0}.approx{1}.{2} $0, $1;", function,
                                          flushes ? ".ftz" : "", op.getType())
                                .str(),
                            isWide ? "=d,d" : "=f,f", false, false,
                            LLVM::TailCallKind::None, {}, {})
                            .getRes());
  op.erase();
  return success();
}

struct GpuLowerApprox : impl::GpuLowerApproxPassBase<GpuLowerApprox> {
  void runOnOperation() override {
    getOperation().walk([&](kernel::ApproxOp op) {
      if (failed(lower(op)))
        signalPassFailure();
    });
  }
};

} // namespace
} // namespace pw
