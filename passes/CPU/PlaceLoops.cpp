// Decides which threads run each loop.

#include "passes/CPU/Passes.h"

#include "passes/Lowering/LoopKernels.h"
#include "passes/Lowering/LoopWork.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_PLACELOOPSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// The runtime gives no second thread to a kernel of fewer cycles.
constexpr int64_t minSharedWork = 12'000;

class LoopPlacer {
public:
  explicit LoopPlacer(Sizes &sizes) : sizes(sizes) {}

  void visit(Block &block) {
    for (LoopOp loop : llvm::to_vector(block.getOps<LoopOp>())) {
      if (loop.getIndependent()) {
        shareOut(loop, sizes);
      } else if (llvm::none_of(*loop.getBody(), [&](Operation &op) {
                   return wantsThreads(&op);
                 })) {
        confine(loop, sizes);
      } else {
        addNote(loop, "runs its kernels in turn, each on all threads");
        visit(*loop.getBody());
      }
    }
  }

private:
  bool wantsThreads(Operation *op) {
    auto isWorthSharing = [](Size pieces, Size work) {
      return getConstantIntValue(pieces).value_or(2) > 1 &&
             getConstantIntValue(work).value_or(minSharedWork) >= minSharedWork;
    };
    if (auto kernel = dyn_cast<ParallelOp>(op))
      return isWorthSharing(kernel.getChunks(), kernel.getWork());
    auto loop = dyn_cast<LoopOp>(op);
    if (loop && loop.getIndependent())
      return isWorthSharing(loop.getSteps(), estimateLoop(loop, sizes));
    return loop && llvm::any_of(*loop.getBody(), [&](Operation &inner) {
             return wantsThreads(&inner);
           });
  }

  Sizes &sizes;
};

struct PlaceLoops : impl::PlaceLoopsPassBase<PlaceLoops> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() || function.getOps<LoopOp>().empty())
      return markAllAnalysesPreserved();
    Sizes sizes(function);
    if (failed(checkLoops(function, sizes)))
      return signalPassFailure();
    LoopPlacer(sizes).visit(function.front());
  }
};

} // namespace
} // namespace pw
