#include "dialects/kernel/Syntax.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

namespace pw::kernel {

ParseResult parseLinear(OpAsmParser &parser,
                        SmallVectorImpl<OpAsmParser::UnresolvedOperand> &values,
                        DenseI64ArrayAttr &known) {
  DenseI64ArrayAttr offset, strides;
  SMLoc start = parser.getCurrentLocation();
  if (parseDynamicIndexList(parser, values, offset) ||
      parseDynamicIndexList(parser, values, strides))
    return failure();
  if (offset.size() != 1)
    return parser.emitError(start, "expected one offset");
  SmallVector<int64_t> terms(offset.asArrayRef());
  llvm::append_range(terms, strides.asArrayRef());
  known = parser.getBuilder().getDenseI64ArrayAttr(terms);
  return success();
}

void printLinear(OpAsmPrinter &printer, Operation *op, OperandRange values,
                 ArrayRef<int64_t> known) {
  size_t inOffset = ShapedType::isDynamic(known.front());
  printDynamicIndexList(printer, op, values.take_front(inOffset),
                        known.take_front());
  printer << ' ';
  printDynamicIndexList(printer, op, values.drop_front(inOffset),
                        known.drop_front());
}

ParseResult
parseExtents(OpAsmParser &parser,
             SmallVectorImpl<OpAsmParser::UnresolvedOperand> &values,
             DenseI64ArrayAttr &known) {
  if (parseDynamicIndexList(parser, values, known))
    return failure();
  if (failed(parser.parseOptionalKeyword("tile")))
    return success();
  return parser.parseOperandList(values, AsmParser::Delimiter::Paren);
}

void printExtents(OpAsmPrinter &printer, Operation *op, OperandRange values,
                  ArrayRef<int64_t> known) {
  size_t inSizes = llvm::count(known, ShapedType::kDynamic);
  printDynamicIndexList(printer, op, values.take_front(inSizes), known);
  if (values.size() > inSizes)
    printer << " tile(" << values.drop_front(inSizes) << ')';
}

ParseResult parseCombiners(OpAsmParser &parser, DenseI32ArrayAttr &combiners) {
  SmallVector<int32_t> list;
  auto parseOne = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name))
      return failure();
    std::optional<Combiner> combiner = symbolizeCombiner(name);
    if (!combiner)
      return parser.emitError(parser.getNameLoc(), "unknown combiner ") << name;
    list.push_back(static_cast<int32_t>(*combiner));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne))
    return failure();
  combiners = parser.getBuilder().getDenseI32ArrayAttr(list);
  return success();
}

void printCombiners(OpAsmPrinter &printer, Operation *,
                    ArrayRef<int32_t> list) {
  printer << '(';
  llvm::interleaveComma(list, printer, [&](int32_t combiner) {
    printer << stringifyCombiner(static_cast<Combiner>(combiner));
  });
  printer << ')';
}

} // namespace pw::kernel
