// Makes dialects, passes and pipelines known by name.

#include "passes/Pipelines/Pipelines.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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

struct Options : PassPipelineOptions<Options> {
  Option<std::string> cpu{*this, "cpu",
                          llvm::cl::desc("The processor to compile for"),
                          llvm::cl::init("native")};
  Option<bool> fastMath{*this, "fast-math",
                        llvm::cl::desc("Allow results to change for speed")};
};

struct GpuOptions : Options {
  Option<std::string> device{*this, "device",
                             llvm::cl::desc("The GPU to compile for"),
                             llvm::cl::init(defaultGpu.str())};
};

template <Backend For>
using OptionsFor = std::conditional_t<For == Backend::Cpu, Options, GpuOptions>;

template <Backend For>
void describeOptions(
    function_ref<void(const mlir::detail::PassOptions &)> show) {
  show(OptionsFor<For>());
}

struct UpstreamOptions : PassPipelineOptions<UpstreamOptions> {
  Option<bool> expandsMath{
      *this, "expand-math",
      llvm::cl::desc("Write elementary functions as pw's own arithmetic")};
};

template <Backend For>
LogicalResult addPipeline(OpPassManager &manager, StringRef text,
                          function_ref<LogicalResult(const Twine &)> report) {
  OptionsFor<For> options;
  if (failed(options.parseFromString(text)))
    return failure();
  llvm::Expected<CpuTarget> target = CpuTarget::create(options.cpu);
  if (!target)
    return report(toString(target.takeError()));
  PipelineOptions chosen{options.fastMath, Forms::Both, For};
  if constexpr (For != Backend::Cpu) {
    chosen.device = options.device.getValue();
    if (llvm::Error error = checkGpuName(chosen.device))
      return report(toString(std::move(error)));
  }
  for (Stage stage :
       {Stage::Pw, Stage::Linalg, Stage::Kernel, Stage::Vector, Stage::LLVM})
    addStage(manager, stage, *target, chosen);
  return success();
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<PwDialect, kernel::KernelDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              mlir::gpu::GPUDialect, LLVM::LLVMDialect, NVVM::NVVMDialect,
              math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
              tensor::TensorDialect, vector::VectorDialect>();
  func::registerInlinerExtension(registry);
  registerFusionModels(registry);
}

void registerPasses() {
  mlir::registerTransformsPasses();
  pw::registerTransformsPasses();
  registerUpstreamPasses();
  registerAutodiffPasses();
  registerLoopsPasses();
  registerPwToLinalgPasses();
  registerBlocksPasses();
  registerFusionPasses();
  registerMathPasses();
  registerCPUPasses();
  registerGPUPasses();
  registerChainsPasses();
  registerLoweringPasses();
  registerPipelinesPasses();
  registerPassPipeline(
      "pw-cpu-pipeline", "Compiles pw to the LLVM dialect for a CPU",
      addPipeline<Backend::Cpu>, describeOptions<Backend::Cpu>);
  registerPassPipeline(
      "pw-gpu-pipeline",
      "Compiles pw to NVVM kernels and the host code that launches them",
      addPipeline<Backend::Cuda>, describeOptions<Backend::Cuda>);
  PassPipelineRegistration<UpstreamOptions>(
      "pw-upstream-pipeline",
      "Rewrites pw as arith, math, tensor, linalg, scf and cf",
      [](OpPassManager &manager, const UpstreamOptions &options) {
        addUpstreamPipeline(manager, options.expandsMath);
      });
}

} // namespace pw
