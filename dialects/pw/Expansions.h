// Which function of kernel.math computes a pw op.

#ifndef PW_DIALECTS_PW_EXPANSIONS_H
#define PW_DIALECTS_PW_EXPANSIONS_H

#include "dialects/kernel/Functions.h"

namespace pw {

/// Nothing for an op whose definition has no Pw_Expands.
std::optional<kernel::Function> findExpansion(mlir::Operation *op);

/// About how many simple instructions one element of a pointwise op takes.
int64_t getElementCost(mlir::Operation *op);

} // namespace pw

#endif // PW_DIALECTS_PW_EXPANSIONS_H
