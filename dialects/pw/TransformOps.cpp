// Checks that a derivative op, a pw.vmap or a custom rule fits its function.

#include "dialects/pw/Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw {
namespace {

SmallVector<Type> floatsOf(TypeRange types) {
  return llvm::filter_to_vector(types, isFloatTensor);
}

SmallVector<Type> join(TypeRange first, TypeRange second) {
  SmallVector<Type> types(first);
  llvm::append_range(types, second);
  return types;
}

LogicalResult verifyType(TransformOpInterface op, TypeRange inputs,
                         TypeRange results) {
  if (areCompatible(op->getOperandTypes(), inputs) &&
      areCompatible(op->getResultTypes(), results))
    return success();
  MLIRContext *context = op.getContext();
  return op.emitOpError() << "of " << op.getCalleeAttr() << " must have type "
                          << FunctionType::get(context, inputs, results)
                          << ", but has "
                          << FunctionType::get(context, op->getOperandTypes(),
                                               op->getResultTypes());
}

SmallVector<Type> getBlockTypes(TypeRange results, TypeRange varied,
                                bool isForward) {
  SmallVector<Type> blocks;
  for (Type type : results) {
    auto result = cast<RankedTensorType>(type);
    for (Type argument : varied) {
      auto block = cast<ShapedType>(prependSizes(result.getShape(), argument));
      blocks.push_back(isForward ? block.clone(result.getElementType())
                                 : block);
    }
  }
  return blocks;
}

LogicalResult verifyDerivative(TransformOpInterface op, func::FuncOp callee) {
  if (failed(verifyWrt(callee, op.getPositions(),
                       [&] { return op.emitOpError(); })))
    return failure();
  ArrayRef<Type> arguments = callee.getArgumentTypes();
  ArrayRef<Type> results = callee.getResultTypes();
  SmallVector<Type> varied, floats = floatsOf(results);
  for (int64_t position : op.getPositions())
    varied.push_back(arguments[position]);

  Transform transform = op.getTransform();
  if (transform == Transform::vjp)
    return verifyType(op, join(arguments, floats), join(results, varied));
  if (transform == Transform::jvp)
    return verifyType(op, join(arguments, varied), join(results, floats));
  if (transform != Transform::grad)
    return verifyType(
        op, arguments,
        join(results,
             getBlockTypes(floats, varied, transform == Transform::jacfwd)));
  if (results.size() != 1 || floats.size() != 1 ||
      cast<RankedTensorType>(floats.front()).getRank() != 0)
    return op.emitOpError()
           << "needs a function that returns one float scalar, but "
           << op.getCalleeAttr() << " returns (" << results << "); use pw.vjp";
  return verifyType(op, arguments, join(results, varied));
}

LogicalResult verifyPositions(func::FuncOp function, StringRef name,
                              ArrayRef<int64_t> positions,
                              function_ref<InFlightDiagnostic()> emitError) {
  llvm::SmallDenseSet<int64_t> seen;
  for (int64_t position : positions) {
    if (position < 0 || position >= function.getNumArguments())
      return emitError() << name << " names argument " << position << ", but @"
                         << function.getName() << " has "
                         << function.getNumArguments();
    if (!seen.insert(position).second)
      return emitError() << name << " names argument " << position << " twice";
  }
  return success();
}

LogicalResult verifyVmap(VmapOp op, func::FuncOp callee) {
  if (failed(verifyPositions(callee, "over", op.getOver(),
                             [&] { return op.emitOpError(); })))
    return failure();
  if (op.getOver().empty())
    return op.emitOpError("needs at least one argument in over");
  int64_t size = op.getBatchSize();
  SmallVector<Type> inputs(callee.getArgumentTypes()), results;
  for (int64_t position : op.getOver())
    inputs[position] = prependSizes(size, inputs[position]);
  for (Type result : callee.getResultTypes())
    results.push_back(prependSizes(size, result));
  return verifyType(op, inputs, results);
}

LogicalResult verifyTransform(TransformOpInterface op,
                              SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (!callee)
    return op.emitOpError()
           << "names " << op.getCalleeAttr() << ", which is not a function";
  auto vmap = dyn_cast<VmapOp>(*op);
  return vmap ? verifyVmap(vmap, callee) : verifyDerivative(op, callee);
}

} // namespace

LogicalResult verifyWrt(func::FuncOp function, ArrayRef<int64_t> wrt,
                        function_ref<InFlightDiagnostic()> emitError) {
  if (failed(verifyPositions(function, "wrt", wrt, emitError)))
    return failure();
  for (int64_t position : wrt)
    if (Type type = function.getArgumentTypes()[position]; !isFloatTensor(type))
      return emitError() << "wrt names argument " << position << " of type "
                         << type << ", but only float tensors have derivatives";
  return success();
}

Type prependSizes(ArrayRef<int64_t> sizes, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type;
  SmallVector<int64_t> shape(sizes);
  llvm::append_range(shape, tensor.getShape());
  return tensor.clone(shape);
}

bool areCompatible(TypeRange found, TypeRange expected) {
  return llvm::equal(found, expected, [](Type a, Type b) {
    return isa<RankedTensorType>(a) && isa<RankedTensorType>(b) &&
           getElementTypeOrSelf(a) == getElementTypeOrSelf(b) &&
           succeeded(verifyCompatibleShape(a, b));
  });
}

bool hasCustomRule(func::FuncOp function) {
  return function->hasAttr(customVjpAttrName) ||
         function->hasAttr(customJvpAttrName);
}

LogicalResult verifyCustomRule(func::FuncOp function,
                               NamedAttribute attribute) {
  auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue());
  auto rule = name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
                         function->getParentOp(), name)
                   : nullptr;
  if (!rule)
    return function.emitError()
           << attribute.getName().getValue() << " is " << attribute.getValue()
           << ", which is not a function";
  SmallVector<Type> seeds = floatsOf(function.getResultTypes()),
                    derivatives = floatsOf(function.getArgumentTypes());
  if (attribute.getName() == customJvpAttrName)
    std::swap(seeds, derivatives);
  auto expected =
      FunctionType::get(function.getContext(),
                        join(function.getArgumentTypes(), seeds), derivatives);
  if (areCompatible(rule.getArgumentTypes(), expected.getInputs()) &&
      areCompatible(rule.getResultTypes(), expected.getResults()))
    return success();
  return function.emitError()
         << "custom rule " << name << " must have type " << expected
         << ", but has " << rule.getFunctionType();
}

int64_t VmapOp::getBatchSize() {
  for (auto [position, type] : llvm::enumerate(getOperandTypes())) {
    ArrayRef<int64_t> shape = cast<RankedTensorType>(type).getShape();
    if (llvm::is_contained(getOver(), static_cast<int64_t>(position)) &&
        !shape.empty() && ShapedType::isStatic(shape.front()))
      return shape.front();
  }
  return ShapedType::kDynamic;
}

LogicalResult VjpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

LogicalResult JvpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

LogicalResult JacrevOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

LogicalResult JacfwdOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

LogicalResult VmapOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyTransform(*this, symbols);
}

} // namespace pw
