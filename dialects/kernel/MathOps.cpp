#include "dialects/Elements.h"
#include "dialects/kernel/Functions.h"
#include "dialects/kernel/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// The elements that a function takes and gives.
enum class Signature : uint8_t {
  /// All f32, or all f64.
  floats,
  /// The same, or all i32, or all i64.
  numbers,
  /// From i64s to a float of any width.
  draw,
  /// From i64s to an i64.
  shuffle,
};

struct Definition {
  Function function;
  StringLiteral name;
  size_t arity;
  int64_t cost;
  Signature signature;
};

constexpr std::array definitions{
#define GET_FUNCTION_DEFINITIONS
#include "dialects/Functions.h.inc"
};

const Definition *findDefinition(Function function) {
  const auto *found =
      std::ranges::find(definitions, function, &Definition::function);
  return found == definitions.end() ? nullptr : found;
}

bool isComputeFloat(Type element) { return element.isF32() || element.isF64(); }

/// Elementwise alone would allow tensors, and scalars beside vectors.
LogicalResult verifyLanes(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  auto isRow = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return vector && vector.getRank() == 1 && !vector.isScalable();
  };
  if (llvm::none_of(types, llvm::IsaPred<ShapedType>) ||
      llvm::all_of(types, isRow))
    return success();
  return op->emitOpError("needs all scalars, or all vectors of one axis");
}

SmallVector<Type> getElements(TypeRange types) {
  return llvm::map_to_vector(
      types, [](Type type) { return getElementTypeOrSelf(type); });
}

/// What the signature asks for, if these elements do not fit it.
std::optional<StringRef> findMisfit(Signature signature,
                                    ArrayRef<Type> operands, Type result) {
  auto unless = [](bool fits, StringRef wanted) {
    return fits ? std::nullopt : std::optional(wanted);
  };
  bool isUniform = llvm::all_equal(operands);
  bool keepsType = isUniform && operands.front() == result;
  bool takesIndices = isUniform && operands.front().isSignlessInteger(64);
  switch (signature) {
  case Signature::floats:
    return unless(keepsType && isComputeFloat(result),
                  "operands and a result that are all f32 or all f64");
  case Signature::numbers:
    return unless(keepsType && isElement(result) && !isHalf(result) &&
                      !result.isInteger(1),
                  "operands and a result that are all f32, f64, i32 or i64");
  case Signature::draw:
    return unless(takesIndices && isElement(result) && result.isFloat(),
                  "i64 operands and a float result");
  case Signature::shuffle:
    return unless(takesIndices && keepsType, "i64 operands and an i64 result");
  }
  llvm_unreachable("unknown signature");
}

} // namespace

std::optional<Function> symbolizeFunction(StringRef name) {
  const auto *found = llvm::find_if(
      definitions, [&](const Definition &known) { return known.name == name; });
  return found == definitions.end() ? std::nullopt
                                    : std::optional(found->function);
}

ParseResult parseFunction(OpAsmParser &parser, IntegerAttr &number) {
  std::string name;
  if (parser.parseKeywordOrString(&name))
    return failure();
  std::optional<Function> function = symbolizeFunction(name);
  if (!function)
    return parser.emitError(parser.getNameLoc(), "unknown function ") << name;
  number =
      parser.getBuilder().getI32IntegerAttr(static_cast<int32_t>(*function));
  return success();
}

void printFunction(OpAsmPrinter &printer, Operation *, IntegerAttr number) {
  printer << findDefinition(static_cast<Function>(number.getInt()))->name;
}

LogicalResult MathOp::verify() {
  const Definition *definition = findDefinition(getFunction());
  if (!definition)
    return emitOpError("knows no function of number ")
           << getFunctionAttr().getInt();
  if (getInputs().size() != definition->arity)
    return emitOpError() << "needs " << definition->arity << " operands for "
                         << definition->name;
  if (auto wanted =
          findMisfit(definition->signature, getElements(getOperandTypes()),
                     getElementTypeOrSelf(getType())))
    return emitOpError() << "needs " << *wanted << " for " << definition->name;
  return verifyLanes(*this);
}

int64_t getCost(Function function) { return findDefinition(function)->cost; }

int64_t MathOp::getCost() { return kernel::getCost(getFunction()); }

LogicalResult Avx512Op::verify() {
  size_t arity = getInstruction() == Instruction::scale ? 2 : 1;
  if (getInputs().size() != arity)
    return emitOpError() << "needs " << arity << " operands for "
                         << stringifyInstruction(getInstruction());
  if (!isComputeFloat(getElementTypeOrSelf(getType())))
    return emitOpError("needs f32 or f64");
  // Lowering halves or doubles a vector until it fills a register.
  auto vector = dyn_cast<VectorType>(getType());
  if (vector && !llvm::isPowerOf2_64(vector.getNumElements()))
    return emitOpError("needs a number of lanes that is a power of two");
  return verifyLanes(*this);
}

LogicalResult RarelyOp::verify() {
  if (!getElementTypeOrSelf(getCondition()).isSignlessInteger(1))
    return emitOpError("needs a condition of i1");
  if (getUsual().empty() || getUsual().getTypes() != getResultTypes())
    return emitOpError("needs a usual value of the type of each result");
  return verifyLanes(*this);
}

LogicalResult RarelyOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  auto type =
      FunctionType::get(getContext(), getElements(getInputs().getTypes()),
                        getElements(getResultTypes()));
  if (!callee || callee.getFunctionType() != type)
    return emitOpError() << "needs " << getCalleeAttr()
                         << " to be a function of type " << type;
  return success();
}

} // namespace pw::kernel
