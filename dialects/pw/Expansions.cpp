#include "dialects/pw/Expansions.h"

#include "dialects/pw/Ops.h"

namespace pw {

std::optional<kernel::Function> findExpansion(mlir::Operation *op) {
  static const llvm::DenseMap<mlir::TypeID, kernel::Function> functions{
#define GET_FUNCTIONS_OF_OPS
#include "dialects/Functions.h.inc"
  };
  auto found = functions.find(op->getName().getTypeID());
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

int64_t getElementCost(mlir::Operation *op) {
  std::optional<kernel::Function> function = findExpansion(op);
  return function ? kernel::getCost(*function) : 1;
}

} // namespace pw
