// The order of the passes.

#ifndef PW_PASSES_PIPELINES_PIPELINES_H
#define PW_PASSES_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "passes/Pipelines/CpuTarget.h"

namespace pw {

/// The form that a module has after part of the pipeline.
enum class Stage : uint8_t { Pw, Linalg, Kernel, Vector, LLVM };

/// Which run-time sizes of broadcast `?` axes the code serves.
enum class Forms : uint8_t { Equal, Stretched, Both };

struct PipelineOptions {
  bool fastMath = false;
  Forms forms = Forms::Both;
};

/// Adds the passes that lead to `stage` from the one before it.
void addStage(mlir::OpPassManager &manager, Stage stage,
              const CpuTarget &target, PipelineOptions options);

void registerDialects(mlir::DialectRegistry &registry);
/// Makes pw's passes and `--pw-cpu-pipeline` known by name.
void registerPasses();

} // namespace pw

#endif // PW_PASSES_PIPELINES_PIPELINES_H
