// Finds values that must have the same shape, although their types have `?`.

#ifndef PW_PASSES_AUTODIFF_SHAPECLASSES_H
#define PW_PASSES_AUTODIFF_SHAPECLASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace pw {

class ShapeClasses {
public:
  explicit ShapeClasses(mlir::func::FuncOp function);

  /// The earliest value that is known to have the shape of `value`.
  mlir::Value getLeader(mlir::Value value) const;
  bool areSame(mlir::Value a, mlir::Value b) const {
    return getLeader(a) == getLeader(b);
  }

private:
  /// A shape is named by the sorted shapes that broadcast to it.
  using Sources = std::vector<const void *>;
  /// `op` gives the value, if it is one of the function's.
  Sources findSources(mlir::Value value, mlir::Operation *op) const;
  void classify(mlir::Value value, mlir::Operation *op);

  std::map<Sources, mlir::Value> leaders;
  llvm::DenseMap<mlir::Value, const std::pair<const Sources, mlir::Value> *>
      classes;
};

} // namespace pw

#endif // PW_PASSES_AUTODIFF_SHAPECLASSES_H
