// Makes dialects, passes and the pipeline known by name.

#include "passes/Pipelines/Pipelines.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"
#include "passes/Autodiff/Passes.h"
#include "passes/CPU/Passes.h"
#include "passes/Fusion/Passes.h"
#include "passes/Math/Passes.h"
#include "passes/PwToLinalg/Passes.h"
#include "passes/Transforms/Passes.h"

using namespace mlir;

namespace pw {
namespace {

struct CpuPipelineOptions : PassPipelineOptions<CpuPipelineOptions> {
  Option<std::string> cpu{*this, "cpu",
                          llvm::cl::desc("The processor to compile for"),
                          llvm::cl::init("native")};
  Option<bool> fastMath{*this, "fast-math",
                        llvm::cl::desc("Allow results to change for speed")};
};

LogicalResult
addCpuPipeline(OpPassManager &manager, StringRef text,
               function_ref<LogicalResult(const Twine &)> report) {
  CpuPipelineOptions options;
  if (failed(options.parseFromString(text)))
    return failure();
  llvm::Expected<CpuTarget> target = CpuTarget::create(options.cpu);
  if (!target)
    return report(toString(target.takeError()));
  for (Stage stage :
       {Stage::Pw, Stage::Linalg, Stage::Kernel, Stage::Vector, Stage::LLVM})
    addStage(manager, stage, *target, {options.fastMath});
  return success();
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<PwDialect, kernel::KernelDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
              scf::SCFDialect, tensor::TensorDialect, vector::VectorDialect>();
  func::registerInlinerExtension(registry);
}

void registerPasses() {
  mlir::registerTransformsPasses();
  pw::registerTransformsPasses();
  registerAutodiffPasses();
  registerPwToLinalgPasses();
  registerFusionPasses();
  registerMathPasses();
  registerCPUPasses();
  registerPassPipeline(
      "pw-cpu-pipeline", "Compiles pw to the LLVM dialect for a CPU",
      addCpuPipeline,
      [](function_ref<void(const mlir::detail::PassOptions &)> show) {
        show(CpuPipelineOptions());
      });
}

} // namespace pw
