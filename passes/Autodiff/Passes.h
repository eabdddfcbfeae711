// The pass that writes derivatives.

#ifndef PW_PASSES_AUTODIFF_PASSES_H
#define PW_PASSES_AUTODIFF_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Autodiff/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_AUTODIFF_PASSES_H
