// Runs a program op by op. It shares no code with the lowering, shape rules
// included, so that tests can hold one against the other.

#ifndef PW_LIB_REFERENCE_INTERPRETER_H
#define PW_LIB_REFERENCE_INTERPRETER_H

#include "lib/IO/IO.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pw::reference {

class History;

/// The function must have no derivative ops and no recursion. A failure has
/// been reported as a diagnostic.
mlir::FailureOr<std::vector<Tensor>> interpret(mlir::func::FuncOp function,
                                               llvm::ArrayRef<Tensor> inputs,
                                               History *history = nullptr);

/// Nothing for a type that is no tensor of pw's.
std::optional<TensorType> toTensorType(mlir::Type type);

} // namespace pw::reference

#endif // PW_LIB_REFERENCE_INTERPRETER_H
