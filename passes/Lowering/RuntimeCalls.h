// Builds calls of the runtime's functions, which include/pw/abi.h declares.

#ifndef PW_PASSES_LOWERING_RUNTIMECALLS_H
#define PW_PASSES_LOWERING_RUNTIMECALLS_H

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pw::kernel {

/// The address of an element, as an index. Pointers travel as integers.
mlir::Value getAddress(mlir::OpBuilder &builder, mlir::Location location,
                       mlir::Value buffer, Size position);

/// The address of a constant C string.
mlir::Value getMessageAddress(mlir::ImplicitLocOpBuilder &builder,
                              mlir::SymbolTable &symbols, llvm::StringRef text);

mlir::ValueRange callRuntime(mlir::OpBuilder &builder, mlir::Location location,
                             mlir::SymbolTable &symbols, llvm::StringRef name,
                             mlir::ValueRange operands,
                             mlir::TypeRange results = {});

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_RUNTIMECALLS_H
