// Checks that a derivative op, or a custom rule, fits its function.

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

bool areCompatible(TypeRange found, TypeRange expected) {
  return llvm::equal(found, expected, [](Type a, Type b) {
    return isa<RankedTensorType>(a) && isa<RankedTensorType>(b) &&
           getElementTypeOrSelf(a) == getElementTypeOrSelf(b) &&
           succeeded(verifyCompatibleShape(a, b));
  });
}

template <typename Op>
LogicalResult verifyDerivative(Op op, SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (!callee)
    return op.emitOpError()
           << "names " << op.getCalleeAttr() << ", which is not a function";
  if (failed(verifyWrt(callee, op.getWrt(), [&] { return op.emitOpError(); })))
    return failure();
  ArrayRef<Type> arguments = callee.getArgumentTypes();
  ArrayRef<Type> results = callee.getResultTypes();
  SmallVector<Type> varied, seeds = floatsOf(results);
  for (int64_t position : op.getWrt())
    varied.push_back(arguments[position]);

  if constexpr (std::is_same_v<Op, JvpOp>)
    std::swap(varied, seeds);
  if constexpr (std::is_same_v<Op, GradOp>) {
    if (results.size() != 1 || seeds.size() != 1 ||
        cast<RankedTensorType>(seeds.front()).getRank() != 0)
      return op.emitOpError()
             << "needs a function that returns one float scalar, but "
             << op.getCalleeAttr() << " returns (" << results
             << "); use pw.vjp";
    seeds.clear();
  }
  auto expected = FunctionType::get(op.getContext(), join(arguments, seeds),
                                    join(results, varied));
  if (areCompatible(op.getOperandTypes(), expected.getInputs()) &&
      areCompatible(op.getResultTypes(), expected.getResults()))
    return success();
  return op.emitOpError() << "of " << op.getCalleeAttr() << " must have type "
                          << expected << ", but has "
                          << FunctionType::get(op.getContext(),
                                               op.getOperandTypes(),
                                               op.getResultTypes());
}

} // namespace

LogicalResult verifyWrt(func::FuncOp function, ArrayRef<int64_t> wrt,
                        function_ref<InFlightDiagnostic()> emitError) {
  ArrayRef<Type> arguments = function.getArgumentTypes();
  llvm::SmallDenseSet<int64_t> seen;
  for (int64_t position : wrt) {
    if (position < 0 || position >= static_cast<int64_t>(arguments.size()))
      return emitError() << "wrt names argument " << position << ", but @"
                         << function.getName() << " has " << arguments.size();
    if (!isFloatTensor(arguments[position]))
      return emitError() << "wrt names argument " << position << " of type "
                         << arguments[position]
                         << ", but only float tensors have derivatives";
    if (!seen.insert(position).second)
      return emitError() << "wrt names argument " << position << " twice";
  }
  return success();
}

LogicalResult verifyCustomRule(func::FuncOp function, Attribute value) {
  auto name = dyn_cast<FlatSymbolRefAttr>(value);
  auto rule = name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
                         function->getParentOp(), name)
                   : nullptr;
  if (!rule)
    return function.emitError() << customVjpAttrName << " is " << value
                                << ", which is not a function";
  auto expected = FunctionType::get(
      function.getContext(),
      join(function.getArgumentTypes(), floatsOf(function.getResultTypes())),
      floatsOf(function.getArgumentTypes()));
  if (areCompatible(rule.getArgumentTypes(), expected.getInputs()) &&
      areCompatible(rule.getResultTypes(), expected.getResults()))
    return success();
  return function.emitError()
         << "custom rule " << name << " must have type " << expected
         << ", but has " << rule.getFunctionType();
}

LogicalResult VjpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyDerivative(*this, symbols);
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyDerivative(*this, symbols);
}

LogicalResult JvpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyDerivative(*this, symbols);
}

} // namespace pw
