// Decides whether the host or the device's threads run each loop.

#include "passes/GPU/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/LoopKernels.h"
#include "passes/Lowering/LoopWork.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUPLACELOOPSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// The instructions that one thread runs in the time of a launch.
constexpr double launchCost = 1500;

/// A thread cannot call cuBLAS, and nothing can interrupt it.
bool needsHost(LoopOp loop) {
  auto visit = [](Operation *op) -> WalkResult {
    auto inner = dyn_cast<LoopOp>(op);
    return failure(inner ? mayNeverEnd(inner)
                         : isa<MatmulOp, DotOp, ParallelOp>(op));
  };
  return loop->walk(visit).wasInterrupted();
}

/// Whether one thread finishes a step before its kernels would be launched.
bool isSmall(LoopOp loop) {
  double spare = 0;
  loop.getBody()->walk([&](Operation *op) {
    if (auto inner = dyn_cast<LoopOp>(op); inner && inner.getIndependent())
      spare -= launchCost *
               static_cast<double>(
                   getConstantIntValue(inner.getSteps()).value_or(INT64_MAX));
    if (auto fused = dyn_cast<FusedOp>(op))
      spare += launchCost -
               static_cast<double>(
                   getVolume(fused.getSizes()).value_or(INT64_MAX) - 1) *
                   static_cast<double>(getCostPerPoint(fused));
  });
  return spare >= 0;
}

void place(Block &block, Sizes &sizes) {
  for (LoopOp loop : llvm::to_vector(block.getOps<LoopOp>())) {
    if (needsHost(loop) || !(loop.getIndependent() || isSmall(loop))) {
      addNote(
          loop,
          loop.getFlag()
              ? "runs on the host, which waits for its condition at each step"
              : "runs on the host, which launches its kernels in turn");
      place(*loop.getBody(), sizes);
    } else if (loop.getIndependent()) {
      shareOut(loop, sizes);
    } else {
      confine(loop, sizes);
    }
  }
}

struct GpuPlaceLoops : impl::GpuPlaceLoopsPassBase<GpuPlaceLoops> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() || function.getOps<LoopOp>().empty())
      return markAllAnalysesPreserved();
    Sizes sizes(function);
    if (failed(checkLoops(function, sizes)))
      return signalPassFailure();
    place(function.front(), sizes);
  }
};

} // namespace
} // namespace pw
