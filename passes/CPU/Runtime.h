// Builds calls of the runtime's functions, which include/pw/abi.h declares.

#ifndef PW_PASSES_CPU_RUNTIME_H
#define PW_PASSES_CPU_RUNTIME_H

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pw::cpu {

/// The address of an element, as an index. Pointers travel as integers.
inline mlir::Value getAddress(mlir::OpBuilder &builder, mlir::Location location,
                              mlir::Value buffer, kernel::Size position) {
  kernel::Sizes sizes(builder, location);
  mlir::Value base = mlir::memref::ExtractAlignedPointerAsIndexOp::create(
      builder, location, buffer);
  kernel::Size width = sizes.constant(kernel::getByteWidth(buffer.getType()));
  return sizes.value(sizes.add(base, sizes.multiply(position, width)));
}

inline void callRuntime(mlir::OpBuilder &builder, mlir::Location location,
                        mlir::SymbolTable &symbols, llvm::StringRef name,
                        mlir::ValueRange operands) {
  auto function = symbols.lookup<mlir::func::FuncOp>(name);
  if (!function) {
    function = mlir::func::FuncOp::create(
        location, name, builder.getFunctionType(operands, {}));
    function.setPrivate();
    symbols.insert(function);
  }
  mlir::func::CallOp::create(builder, location, function, operands);
}

} // namespace pw::cpu

#endif // PW_PASSES_CPU_RUNTIME_H
