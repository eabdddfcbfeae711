// What pw's pointwise ops cost.

#ifndef PW_PASSES_TRANSFORMS_COSTS_H
#define PW_PASSES_TRANSFORMS_COSTS_H

#include "dialects/kernel/Functions.h"
#include "mlir/IR/Operation.h"

namespace pw {

/// About how many simple instructions one element takes.
inline int64_t getElementCost(mlir::Operation *op) {
  auto function = kernel::symbolizeFunction(op->getName().stripDialect());
  return function ? kernel::getCost(*function) : 1;
}

} // namespace pw

#endif // PW_PASSES_TRANSFORMS_COSTS_H
