// The dialect's hooks: constants, inlining and the attributes of functions.

#include "dialects/pw/Ops.h"

#include "dialects/kernel/Target.h"
#include "dialects/pw/BodyAttr.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;

#include "dialects/pw/Dialect.cpp.inc"

namespace pw {
namespace {

struct InlinerRules : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

LogicalResult verifyInPlace(func::FuncOp function, unsigned argument,
                            Attribute value) {
  auto position = dyn_cast<IntegerAttr>(value);
  if (!position || position.getValue().uge(function.getNumResults()))
    return function.emitError()
           << inPlaceAttrName << " of argument " << argument << " is " << value
           << ", but must be the position of one of the "
           << function.getNumResults() << " results";
  uint64_t result = position.getValue().getZExtValue();
  Type from = function.getArgumentTypes()[argument];
  Type to = function.getResultTypes()[result];
  if (from != to)
    return function.emitError() << "result " << result << " has type " << to
                                << ", so it cannot be stored in argument "
                                << argument << " of type " << from;
  for (unsigned other = 0; other < argument; ++other)
    if (auto same =
            function.getArgAttrOfType<IntegerAttr>(other, inPlaceAttrName);
        same && same.getValue() == result)
      return function.emitError()
             << "arguments " << other << " and " << argument
             << " both claim result " << result;
  return success();
}

LogicalResult verifySizes(func::FuncOp function, unsigned argument,
                          Attribute value) {
  auto sizes = dyn_cast<DenseI64ArrayAttr>(value);
  auto type = dyn_cast<RankedTensorType>(function.getArgumentTypes()[argument]);
  if (sizes && type && sizes.size() == type.getRank())
    return success();
  return function.emitError() << sizesAttrName << " of argument " << argument
                              << " must have one size for each axis";
}

} // namespace

void PwDialect::initialize() {
  registerOps();
  addInterfaces<InlinerRules>();
}

Operation *PwDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location loc) {
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

LogicalResult PwDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attribute) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (function && (attribute.getName() == customVjpAttrName ||
                   attribute.getName() == customJvpAttrName))
    return verifyCustomRule(function, attribute);
  if (function && attribute.getName() == bodyAttrName &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  if (isa<ModuleOp>(op) && (attribute.getName() == kernel::targetAttrName ||
                            attribute.getName() == kernel::cacheBytesAttrName))
    return kernel::Target::verify(op, attribute);
  return op->emitError() << "unknown attribute " << attribute.getName()
                         << "; a function may have " << customVjpAttrName
                         << " or " << customJvpAttrName;
}

LogicalResult PwDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned argument,
                                                  NamedAttribute attribute) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (function && attribute.getName() == inPlaceAttrName)
    return verifyInPlace(function, argument, attribute.getValue());
  if (function && attribute.getName() == sizesAttrName)
    return verifySizes(function, argument, attribute.getValue());
  return op->emitError() << "unknown attribute " << attribute.getName()
                         << "; an argument may have " << inPlaceAttrName;
}

bool isFloatTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isa<FloatType>(tensor.getElementType());
}

bool isPwTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() > maxRank || tensor.getEncoding())
    return false;
  return isElement(tensor.getElementType());
}

bool usesOnlyShape(OpOperand &use) {
  Operation *op = use.getOwner();
  return isa<tensor::DimOp>(op) ||
         (op->hasTrait<TakesLike>() && use.getOperandNumber() == 1);
}

std::optional<APFloat> matchFloatSplat(Value value) {
  APFloat number(0.0);
  if (matchPattern(value, m_ConstantFloat(&number)))
    return number;
  return std::nullopt;
}

SmallVector<int64_t> wrapAxes(ArrayRef<int64_t> axes, int64_t rank) {
  SmallVector<int64_t> wrapped;
  for (int64_t axis : axes)
    wrapped.push_back(wrapAxis(axis, rank));
  return wrapped;
}

} // namespace pw
