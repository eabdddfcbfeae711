// Builds calls of the runtime's functions, which include/pw/abi.h declares.

#ifndef PW_DIALECTS_KERNEL_RUNTIMECALLS_H
#define PW_DIALECTS_KERNEL_RUNTIMECALLS_H

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pw::kernel {

/// The address of an element, as an index. Pointers travel as integers.
inline mlir::Value getAddress(mlir::OpBuilder &builder, mlir::Location location,
                              mlir::Value buffer, Size position) {
  Sizes sizes(builder, location);
  mlir::Value base = mlir::memref::ExtractAlignedPointerAsIndexOp::create(
      builder, location, buffer);
  Size width = sizes.constant(getByteWidth(buffer.getType()));
  return sizes.value(sizes.add(base, sizes.multiply(position, width)));
}

/// The public functions. Each must take the scratch and the threads, and return
/// the scratch's size.
inline mlir::FailureOr<llvm::SmallVector<mlir::func::FuncOp>>
getPlannedFunctions(mlir::ModuleOp module) {
  llvm::SmallVector<mlir::func::FuncOp> functions;
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    llvm::ArrayRef<mlir::Type> arguments = function.getArgumentTypes();
    if (arguments.size() < 2 || !arguments.back().isIndex() ||
        !function.getNumResults())
      return function.emitOpError("needs --pw-cpu-plan-scratch first");
    functions.push_back(function);
  }
  return functions;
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

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_RUNTIMECALLS_H
