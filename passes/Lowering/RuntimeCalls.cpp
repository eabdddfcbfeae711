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
