#include "passes/Pipelines/Pipelines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Passes.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Blocks/Passes.h"
#include "passes/CPU/Passes.h"
#include "passes/Chains/Passes.h"
#include "passes/Fusion/Passes.h"
#include "passes/GPU/Passes.h"
#include "passes/Loops/Passes.h"
#include "passes/Lowering/Passes.h"
#include "passes/Math/Passes.h"
#include "passes/Pipelines/Passes.h"
#include "passes/PwToLinalg/Passes.h"
#include "passes/Transforms/Passes.h"
#include "passes/Upstream/Passes.h"

using namespace mlir;

namespace pw {
namespace {

void addPwStage(OpPassManager &manager) {
  manager.addPass(createFromUpstreamPass());
  // Before inlining, which loses the custom rules.
  manager.addPass(createAutodiffPass());
  manager.addPass(createVmapPass());
  manager.addPass(createInlinePass());
  manager.addNestedPass<func::FuncOp>(createDecomposePass());
  // A function that is both called and differentiated runs once.
  manager.addPass(createCSEPass());
}

void addGpuStage(OpPassManager &manager, Stage stage, bool fastMath) {
  auto perFunction = [&](std::unique_ptr<Pass> pass) {
    manager.addNestedPass<func::FuncOp>(std::move(pass));
  };
  if (stage == Stage::Vector) {
    perFunction(createGpuTileStepsPass());
    perFunction(createGpuShareCarriesPass());
    perFunction(createGpuInlineProductsPass());
    perFunction(createGpuNarrowTemporariesPass());
    perFunction(createGpuJoinLayersPass());
    perFunction(createGpuSplitProductsPass());
    manager.addPass(createExpandMathPass({.fast = fastMath, .isGpu = true}));
    perFunction(createSplitRunningPass());
    perFunction(createGpuUnrollShortAxesPass());
    // Without its product, a kernel may have axes to merge.
    perFunction(createSimplifyAxesPass());
    perFunction(createPlaceLoopsPass());
    perFunction(createLowerChainsPass());
    perFunction(createGpuSweepPairsPass());
    perFunction(createGpuLowerRarelyPass());
    manager.addPass(createGpuLowerGuardsPass());
    perFunction(createGpuSplitScattersPass());
    perFunction(createGpuStageLoadsPass());
    perFunction(createGpuScheduleBlocksPass());
    perFunction(createGpuSplitKernelsPass());
    perFunction(createGpuSchedulePass());
    perFunction(createGpuSplitReductionsPass());
    perFunction(createGpuJoinKernelsPass());
    perFunction(createGpuInsertBarriersPass());
    perFunction(createGpuDistributeBlocksPass());
    perFunction(createGpuUnrollStepsPass());
    perFunction(createGpuDistributePass());
    // Before tails, which must see what a block has kept in its caches.
    perFunction(createGpuLowerAtomicsPass());
    manager.addPass(createGpuAppendTailsPass());
    perFunction(createGpuLowerSortsPass());
    perFunction(createGpuLowerReductionsPass());
    perFunction(createGpuUseSharedMemoryPass());
    return;
  }
  // The host's side is a CPU function whose kernels are calls of the runtime.
  perFunction(createPlanScratchPass());
  manager.addPass(createLowerLoopsPass());
  perFunction(createGpuFormLaunchesPass());
  manager.addPass(createGpuStartFetchesPass());
  manager.addPass(createGpuOutlinePass());
  manager.addPass(createGpuMergeKernelsPass());
  manager.addPass(createOutlinePass());
  manager.addPass(createCSEPass());
  manager.addPass(createGpuSpeculatePass());
  manager.addPass(createGpuPairHalvesPass());
  manager.addPass(createGpuSelectInstructionsPass());
  manager.addPass(createGpuToNVVMPass());
  manager.addPass(createToLLVMPass());
}

} // namespace

llvm::Error checkGpuName(StringRef name) {
  if (kernel::Target::findGpu(name))
    return llvm::Error::success();
  return llvm::createStringError(
      "there is no GPU named '" + name + "'; the GPUs are " +
      llvm::join(kernel::Target::getGpuNames(), ", "));
}

kernel::Target describeTarget(const CpuTarget &host, PipelineOptions options) {
  return options.backend == Backend::Cpu
             ? host.describe()
             : kernel::Target::findGpu(options.device).value();
}

void addStage(OpPassManager &manager, Stage stage, const CpuTarget &target,
              PipelineOptions options) {
  if (options.backend != Backend::Cpu && stage >= Stage::Vector)
    return addGpuStage(manager, stage, options.fastMath);
  auto perFunction = [&](std::unique_ptr<Pass> pass) {
    manager.addNestedPass<func::FuncOp>(std::move(pass));
  };
  switch (stage) {
  case Stage::Pw:
    addPwStage(manager);
    break;
  case Stage::Linalg:
    manager.addPass(createDescribeTargetPass(describeTarget(target, options)));
    manager.addPass(createSplitLoopsPass());
    perFunction(createWorkOnTablesPass());
    perFunction(createUnrollSmallTensorsPass());
    manager.addPass(createPwToLinalgPass(
        {options.forms != Forms::Stretched, options.forms != Forms::Equal}));
    break;
  case Stage::Kernel:
    perFunction(createFormChainsPass());
    perFunction(createUnrollShortSidesPass());
    perFunction(createCutBlocksPass());
    perFunction(createUpdateInPlacePass());
    perFunction(createSplitAxesPass());
    if (options.backend != Backend::Cpu)
      perFunction(createGuardBordersPass());
    perFunction(createSinkConcatPass());
    manager.addPass(createFusePass());
    if (options.backend != Backend::Cpu) {
      perFunction(createMarkMasksPass());
      perFunction(createRelaxChainsPass());
    }
    perFunction(createSimplifyScalarsPass({options.fastMath}));
    perFunction(createSimplifyAxesPass());
    break;
  case Stage::Vector:
    // On scalars, so that a function's steps are hoisted, kept and costed one
    // by one, and the copies of a vector are interleaved step by step.
    manager.addPass(createExpandMathPass({target.hasFma(), target.hasRounding(),
                                          target.hasF16(), target.hasAvx512(),
                                          options.fastMath}));
    perFunction(createOverlapStepsPass());
    perFunction(createSplitRunningPass());
    perFunction(createSplitProductsPass());
    perFunction(createUnrollShortAxesPass());
    perFunction(createSimplifyAxesPass());
    perFunction(createUnrollShortTablesPass());
    perFunction(createSchedulePass());
    manager.addPass(createTilePass());
    perFunction(createJamRowsPass());
    perFunction(createStageRowsPass());
    perFunction(createVectorizePass());
    perFunction(createPlaceLoopsPass());
    break;
  case Stage::LLVM:
    perFunction(createPlanScratchPass());
    manager.addPass(createLowerLoopsPass());
    if (options.isInterruptible)
      manager.addPass(createInsertPollsPass());
    manager.addPass(createOutlinePass());
    // First whole kernels, so that the code that launches them is alike too.
    manager.addPass(createMergeFunctionsPass());
    manager.addPass(createSplitFunctionsPass());
    manager.addPass(createMergeFunctionsPass());
    manager.addPass(createLowerGuardsPass());
    manager.addPass(createLowerVectorsPass({target.isX86()}));
    manager.addPass(createCSEPass());
    manager.addPass(createToLLVMPass());
    break;
  }
}

void addUpstreamPipeline(OpPassManager &manager, bool keepsBits) {
  addPwStage(manager);
  // The one form that is right for any sizes.
  manager.addPass(createPwToLinalgPass({false, true}));
  if (!keepsBits)
    manager.addPass(createUseMathDialectPass());
  manager.addPass(createExpandMathPass({true, true, true, false, false}));
  manager.addPass(createToUpstreamPass());
  manager.addPass(createCSEPass());
}

} // namespace pw
