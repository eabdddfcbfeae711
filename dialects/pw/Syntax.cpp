// The short syntax that the ops share:
//
//   pw.name %operand, ... attribute value ... : operand types [-> result type]
//
// The last operand type stands for any that follow, and the result type is
// inferred. An op with no tensor operands gives its result type after the
// colon.

#include "dialects/pw/Ops.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Regex.h"

#include <cstring>

using namespace mlir;

namespace pw {
namespace {

bool takesNoTensor(OperationName name) {
  return llvm::is_contained({TypeID::get<ZerosOp>(), TypeID::get<OnesOp>(),
                             TypeID::get<EyeOp>(), TypeID::get<IotaOp>(),
                             TypeID::get<FromSizeOp>()},
                            name.getTypeID());
}

/// Parses a list of integers, an integer, a string, or nothing for a unit.
ParseResult parseAttributeValue(OpAsmParser &parser, Attribute &value) {
  Builder &builder = parser.getBuilder();
  int64_t number = 0;
  std::string text;
  if (succeeded(parser.parseOptionalLSquare())) {
    SmallVector<int64_t> list;
    if (failed(parser.parseOptionalRSquare()) &&
        (parser.parseCommaSeparatedList(
             [&] { return parser.parseInteger(list.emplace_back()); }) ||
         parser.parseRSquare()))
      return failure();
    value = builder.getDenseI64ArrayAttr(list);
  } else if (auto parsed = parser.parseOptionalInteger(number);
             parsed.has_value()) {
    value = builder.getI64IntegerAttr(number);
    return *parsed;
  } else if (succeeded(parser.parseOptionalString(&text))) {
    value = builder.getStringAttr(text);
  } else {
    value = builder.getUnitAttr();
  }
  return success();
}

ParseResult parseAttributes(OpAsmParser &parser, OperationState &state) {
  SMLoc start = parser.getCurrentLocation();
  StringRef name;
  for (SMLoc at = start; succeeded(parser.parseOptionalKeyword(&name));
       at = parser.getCurrentLocation()) {
    if (!llvm::is_contained(state.name.getAttributeNames(), name))
      return parser.emitError(at)
             << "'" << state.name << "' has no attribute '" << name << "'";
    Attribute value;
    if (parseAttributeValue(parser, value))
      return failure();
    state.addAttribute(name, value);
  }
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  if (auto twice = state.attributes.findDuplicate())
    return parser.emitError(start)
           << "attribute " << twice->getName() << " is given twice";
  return state.name.verifyInherentAttrs(state.attributes, [&] {
    return parser.emitError(start) << "'" << state.name << "' op ";
  });
}

ParseResult inferResult(OperationState &state, OperandVerifier verify) {
  // Rules are methods of an op, so ask one that has a placeholder type.
  state.addTypes(
      RankedTensorType::get({}, Float32Type::get(state.getContext())));
  OwningOpRef<Operation *> draft = Operation::create(state);
  if (failed(verify(*draft)))
    return failure();
  ShapeSolver solver(state.getContext());
  state.types.front() = inferResultType(*draft, solver);
  if (const auto &error = solver.getError())
    return draft.get()->emitOpError(*error);
  return success();
}

/// To MLIR a float needs a dot, so `1e-5` is an integer, a name, a sign and
/// another integer.
OptionalParseResult parseFloatWithoutDot(OpAsmParser &parser,
                                         Attribute &value) {
  static const llvm::Regex number("^-?[0-9]+[eE][-+]?[0-9]+$");
  SMLoc start = parser.getCurrentLocation();
  StringRef text(start.getPointer(),
                 std::strspn(start.getPointer(), "0123456789eE+-"));
  if (!number.match(text))
    return std::nullopt;
  APInt digits;
  StringRef exponent;
  FloatType type;
  if (parser.parseInteger(digits) || parser.parseKeyword(&exponent))
    return failure();
  if (exponent.size() == 1) {
    (void)parser.parseOptionalPlus();
    if (parser.parseInteger(digits))
      return failure();
  }
  if (parser.parseColonType(type))
    return failure();
  // Through f64, as MLIR reads the same number with a dot.
  value = FloatAttr::get(
      type, APFloat(APFloat::IEEEdouble(), text).convertToDouble());
  return success();
}

} // namespace

ParseResult parseShortForm(OpAsmParser &parser, OperationState &state,
                           OperandVerifier verify) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  if (parser.parseOperandList(operands) || parseAttributes(parser, state) ||
      parser.parseColonTypeList(types))
    return failure();
  if (takesNoTensor(state.name))
    state.addTypes(std::exchange(types, {}));
  else if (parser.parseOptionalArrowTypeList(state.types))
    return failure();

  bool statesResult = state.name.hasTrait<StatesResult>();
  while (types.size() < operands.size())
    types.push_back(statesResult ? parser.getBuilder().getIndexType()
                                 : Type(types.back()));
  if (parser.resolveOperands(operands, types, start, state.operands))
    return failure();
  if (!state.types.empty())
    return success();
  if (statesResult || state.name.getTypeID() == TypeID::get<CastOp>())
    return parser.emitError(start)
           << "'" << state.name << "' needs its result type, after '->'";
  return inferResult(state, verify);
}

void printShortForm(OpAsmPrinter &printer, Operation *op) {
  if (op->getNumOperands())
    printer << ' ' << op->getOperands();
  for (StringAttr name : op->getName().getAttributeNames()) {
    Attribute value = op->getAttr(name);
    if (!value)
      continue;
    printer << ' ' << name.getValue();
    if (auto list = dyn_cast<DenseI64ArrayAttr>(value))
      printer << " [" << list.asArrayRef() << ']';
    else if (auto number = dyn_cast<IntegerAttr>(value))
      printer << ' ' << number.getInt();
    else if (isa<StringAttr>(value))
      printer << ' ' << value;
  }
  printer.printOptionalAttrDict(llvm::to_vector(op->getDiscardableAttrs()));

  Type result = op->getResult(0).getType();
  if (takesNoTensor(op->getName())) {
    printer << " : " << result;
    return;
  }
  bool statesResult = op->hasTrait<StatesResult>();
  SmallVector<Type> types(op->getOperandTypes());
  if (statesResult || llvm::all_equal(types))
    types.resize(1);
  printer << " : " << types;
  ShapeSolver solver(op->getContext());
  if (statesResult || isa<CastOp>(op) || inferResultType(op, solver) != result)
    printer << " -> " << result;
}

ParseResult ConstantOp::parse(OpAsmParser &parser, OperationState &state) {
  SMLoc start = parser.getCurrentLocation();
  Attribute value;
  OptionalParseResult parsed = parseFloatWithoutDot(parser, value);
  if ((parsed.has_value() ? *parsed : parser.parseAttribute(value)) ||
      parser.parseOptionalAttrDict(state.attributes))
    return failure();
  if (isa<FloatAttr, IntegerAttr>(value))
    value = DenseElementsAttr::get(
        RankedTensorType::get({}, cast<TypedAttr>(value).getType()), value);
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!elements)
    return parser.emitError(start)
           << "expected a number or a dense tensor, but found " << value;
  state.getOrAddProperties<Properties>().value = elements;
  state.addTypes(elements.getType());
  return success();
}

void ConstantOp::print(OpAsmPrinter &printer) {
  printer << ' '
          << (getType().getRank() ? getValue()
                                  : getValue().getSplatValue<Attribute>());
  printer.printOptionalAttrDict((*this)->getAttrs(), {"value"});
}

} // namespace pw
