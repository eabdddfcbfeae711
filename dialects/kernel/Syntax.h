// The parts of the kernel dialect's syntax that ODS cannot describe.

#ifndef PW_DIALECTS_KERNEL_SYNTAX_H
#define PW_DIALECTS_KERNEL_SYNTAX_H

#include "dialects/kernel/Ops.h"

namespace pw::kernel {

using ParsedOperands =
    llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>;

/// A position reads `[offset] [stride, ...]`.
mlir::ParseResult parseLinear(mlir::OpAsmParser &parser, ParsedOperands &values,
                              mlir::DenseI64ArrayAttr &known);
void printLinear(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                 mlir::OperandRange values, llvm::ArrayRef<int64_t> known);

/// A kernel's sizes read `[size, ...] tile(%extent, ...)`.
mlir::ParseResult parseExtents(mlir::OpAsmParser &parser,
                               ParsedOperands &values,
                               mlir::DenseI64ArrayAttr &known);
void printExtents(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                  mlir::OperandRange values, llvm::ArrayRef<int64_t> known);

/// A list of combiners reads `(add, max)`.
mlir::ParseResult parseCombiners(mlir::OpAsmParser &parser,
                                 mlir::DenseI32ArrayAttr &combiners);
void printCombiners(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                    llvm::ArrayRef<int32_t> list);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_SYNTAX_H
