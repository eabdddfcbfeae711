// What each pointwise op does to one element.

#ifndef PW_PASSES_PWTOLINALG_SCALARMEANING_H
#define PW_PASSES_PWTOLINALG_SCALARMEANING_H

#include "dialects/Elements.h"
#include "mlir/IR/Builders.h"

namespace pw {

/// One element of the pointwise `op`, from one element of each operand.
mlir::Value buildScalarMeaning(mlir::ImplicitLocOpBuilder &builder,
                               mlir::Operation *op, mlir::ValueRange operands);

/// Converts a scalar as pw.cast does.
mlir::Value convertScalar(mlir::ImplicitLocOpBuilder &builder,
                          mlir::Value value, mlir::Type type);

} // namespace pw

#endif // PW_PASSES_PWTOLINALG_SCALARMEANING_H
