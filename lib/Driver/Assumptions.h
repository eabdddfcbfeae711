// What a piece of code may assume of its arguments, beyond their types.

#ifndef PW_LIB_DRIVER_ASSUMPTIONS_H
#define PW_LIB_DRIVER_ASSUMPTIONS_H

#include "lib/Driver/Signature.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/Pipelines/Backend.h"

namespace pw {

class Assumptions {
public:
  /// Any sizes, in row-major order.
  Assumptions() = default;
  /// Takes the strides that change a schedule: 0, 1 and a short one. With
  /// `specializes`, also the sizes that do: 0, 1, a short last axis, a huge
  /// one, and on a GPU one that may be the narrow side of a chain of products.
  /// All others stay symbolic, so a new size is no new compile.
  Assumptions(const Signature &signature, llvm::ArrayRef<View> inputs,
              bool specializes, Backend backend);

  bool operator==(const Assumptions &) const = default;
  void applyTo(mlir::func::FuncOp function, const Signature &signature) const;

private:
  /// For each argument: its sizes, whether it is strided, and then any strides.
  /// -1 stands for any value.
  llvm::SmallVector<int64_t, 48> words;
};

} // namespace pw

#endif // PW_LIB_DRIVER_ASSUMPTIONS_H
