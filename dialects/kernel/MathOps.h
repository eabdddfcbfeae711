// What the ops of MathOps.td need. Ops.h includes it.

#ifndef PW_DIALECTS_KERNEL_MATHOPS_H
#define PW_DIALECTS_KERNEL_MATHOPS_H

#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

namespace pw::kernel {

/// Its cases are in Functions.h, so that a new one rebuilds few files.
enum class Function : uint32_t; // NOLINT(performance-enum-size)

/// The function of the pw op of this name.
std::optional<Function> symbolizeFunction(llvm::StringRef name);

mlir::ParseResult parseFunction(mlir::OpAsmParser &parser,
                                mlir::IntegerAttr &number);
void printFunction(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                   mlir::IntegerAttr number);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_MATHOPS_H
