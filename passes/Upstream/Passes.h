// Passes between pw and upstream's dialects.

#ifndef PW_PASSES_UPSTREAM_PASSES_H
#define PW_PASSES_UPSTREAM_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Upstream/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_UPSTREAM_PASSES_H
