// Passes that turn linalg ops into kernels, for any target.

#ifndef PW_PASSES_FUSION_PASSES_H
#define PW_PASSES_FUSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Fusion/Passes.h.inc"

/// Attaches FusibleOpInterface to the ops that these passes and the tiler read.
void registerFusionModels(mlir::DialectRegistry &registry);

} // namespace pw

#endif // PW_PASSES_FUSION_PASSES_H
