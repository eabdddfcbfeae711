// The order of the passes.

#ifndef PW_PASSES_PIPELINES_PIPELINES_H
#define PW_PASSES_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "passes/Pipelines/Backend.h"
#include "passes/Pipelines/CpuTarget.h"

namespace pw {

/// The form that a module has after part of the pipeline. For a GPU, Vector has
/// the launches, and LLVM has NVVM beside the host's code.
enum class Stage : uint8_t { Pw, Linalg, Kernel, Vector, LLVM };

/// Which run-time sizes of broadcast `?` axes the code serves.
enum class Forms : uint8_t { Equal, Stretched, Both };

/// The GPU to compile for where none is named and none is present.
constexpr llvm::StringLiteral defaultGpu = "h100";

struct PipelineOptions {
  bool fastMath = false;
  Forms forms = Forms::Both;
  Backend backend = Backend::Cpu;
  /// The GPU to compile for: one of Target::getGpuNames. If it is empty, a
  /// Compilation chooses.
  llvm::StringRef device = {};
  /// Whether long chunks ask the runtime if they should stop.
  bool isInterruptible = true;
};

/// Refuses a name that no known GPU has.
llvm::Error checkGpuName(llvm::StringRef name);

/// The machine that runs the kernels.
kernel::Target describeTarget(const CpuTarget &host, PipelineOptions options);

/// Adds the passes that lead to `stage` from the one before it.
void addStage(mlir::OpPassManager &manager, Stage stage,
              const CpuTarget &target, PipelineOptions options);

/// From pw to upstream's dialects on tensors. With `keepsBits`, the elementary
/// functions are pw's own arithmetic, not ops of the math dialect.
void addUpstreamPipeline(mlir::OpPassManager &manager, bool keepsBits);

void registerDialects(mlir::DialectRegistry &registry);
/// Makes pw's passes and pipelines known by name.
void registerPasses();

} // namespace pw

#endif // PW_PASSES_PIPELINES_PIPELINES_H
