// Builds the linalg form of each pw op, from the shapes that the solver found.

#ifndef PW_PASSES_PWTOLINALG_CONVERTER_H
#define PW_PASSES_PWTOLINALG_CONVERTER_H

#include "passes/PwToLinalg/SizeSolver.h"

namespace pw {

/// Builds the linalg ops for `ops` before the last of them, the function's
/// return, and makes it return their results.
void convertToLinalg(llvm::ArrayRef<mlir::Operation *> ops, SizeSolver &solver,
                     kernel::Sizes &sizes);

} // namespace pw

#endif // PW_PASSES_PWTOLINALG_CONVERTER_H
