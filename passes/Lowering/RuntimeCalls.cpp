#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;

namespace pw::kernel {

Value getAddress(OpBuilder &builder, Location location, Value buffer,
                 Size position) {
  Sizes sizes(builder, location);
  Value base =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, location, buffer);
  Size width = sizes.constant(getByteWidth(buffer.getType()));
  return sizes.value(sizes.add(base, sizes.multiply(position, width)));
}

FailureOr<SmallVector<func::FuncOp>> getPlannedFunctions(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    ArrayRef<Type> arguments = function.getArgumentTypes();
    if (arguments.size() < 2 || !arguments.back().isIndex() ||
        !function.getNumResults())
      return function.emitOpError("needs --pw-cpu-plan-scratch first");
    functions.push_back(function);
  }
  return functions;
}

void callRuntime(OpBuilder &builder, Location location, SymbolTable &symbols,
                 StringRef name, ValueRange operands) {
  auto function = symbols.lookup<func::FuncOp>(name);
  if (!function) {
    function = func::FuncOp::create(location, name,
                                    builder.getFunctionType(operands, {}));
    function.setPrivate();
    symbols.insert(function);
  }
  func::CallOp::create(builder, location, function, operands);
}

} // namespace pw::kernel
