#include "passes/GPU/Assembly.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace pw::gpu {

static std::string getConstraint(Type type) {
  return type.isF64() ? "d" : type.isF32() ? "f" : "r";
}

static Value writeStatement(ImplicitLocOpBuilder &builder, StringRef text,
                            StringRef inputs, Type result,
                            ValueRange operands) {
  return LLVM::InlineAsmOp::create(builder, result, operands, text,
                                   "=" + getConstraint(result) + inputs.str(),
                                   false, false, LLVM::TailCallKind::None, {},
                                   {})
      .getRes();
}

Value writeInstruction(ImplicitLocOpBuilder &builder, const Twine &opcode,
                       Type result, ValueRange operands) {
  std::string text = (opcode + " $0").str(), inputs;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    text += ", $" + std::to_string(number + 1);
    inputs += "," + getConstraint(operand.getType());
  }
  return writeStatement(builder, text + ";", inputs, result, operands);
}

void hideFromLLVM(OpOperand &operand) {
  ImplicitLocOpBuilder builder(operand.getOwner()->getLoc(),
                               operand.getOwner());
  operand.set(writeStatement(builder, "", ",0", operand.get().getType(),
                             operand.get()));
}

} // namespace pw::gpu
