// The pass that starts the part of a pipeline that depends on the machine.

#ifndef PW_PASSES_PIPELINES_PASSES_H
#define PW_PASSES_PIPELINES_PASSES_H

#include "dialects/kernel/Target.h"
#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Pipelines/Passes.h.inc"

/// For a machine that its name alone does not describe.
std::unique_ptr<mlir::Pass> createDescribeTargetPass(kernel::Target machine);

} // namespace pw

#endif // PW_PASSES_PIPELINES_PASSES_H
