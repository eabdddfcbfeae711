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

Value getMessageAddress(ImplicitLocOpBuilder &builder, SymbolTable &symbols,
                        StringRef text) {
  SmallVector<char> bytes(text.begin(), text.end());
  bytes.push_back(0);
  auto type =
      MemRefType::get(static_cast<int64_t>(bytes.size()), builder.getI8Type());
  auto data = DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(type.getShape(), builder.getI8Type()), bytes);
  OpBuilder outside(builder.getContext());
  StringAttr name = symbols.insert(memref::GlobalOp::create(
      outside, builder.getLoc(), "pw.message", outside.getStringAttr("private"),
      type, data, true, nullptr));
  return memref::ExtractAlignedPointerAsIndexOp::create(
      builder, memref::GetGlobalOp::create(builder, type, name));
}

ValueRange callRuntime(OpBuilder &builder, Location location,
                       SymbolTable &symbols, StringRef name,
                       ValueRange operands, TypeRange results) {
  auto function = symbols.lookup<func::FuncOp>(name);
  if (!function) {
    function = func::FuncOp::create(location, name,
                                    builder.getFunctionType(operands, results));
    function.setPrivate();
    symbols.insert(function);
  }
  return func::CallOp::create(builder, location, function, operands)
      .getResults();
}

} // namespace pw::kernel
