#include "dialects/kernel/ChainOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/kernel/ChainOps.cpp.inc"

namespace pw::kernel {
namespace {

/// The axes along which the parts of an operand vary; nothing if they are not
/// one or three fibers that vary alike.
std::optional<Axes> findAxes(ValueRange parts, Type element) {
  if (parts.size() != 1 && (parts.size() != 3 || !element.isBF16()))
    return std::nullopt;
  llvm::SmallSetVector<Axes, 2> all;
  for (Value part : parts) {
    auto fiber = part.getDefiningOp<FiberOp>();
    if (!fiber || !isOneInteger(fiber.getStep()))
      return std::nullopt;
    all.insert(getAxes(fiber.getPosition()));
  }
  return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
}

} // namespace

void KernelDialect::registerChainOps() {
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/ChainOps.cpp.inc"
      >();
}

void ChainOp::build(OpBuilder &builder, OperationState &state,
                    ArrayRef<OpFoldResult> sizes, ValueRange inputs,
                    TypeRange tensors, ArrayRef<Attribute> axes) {
  auto [known, values] = decomposeMixedValues(sizes);
  state.addOperands(values);
  state.addOperands(inputs);
  state.addTypes(tensors);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.static_sizes = builder.getDenseI64ArrayAttr(known);
  properties.result_axes = builder.getArrayAttr(axes);
  properties.operandSegmentSizes = {static_cast<int32_t>(values.size()),
                                    static_cast<int32_t>(inputs.size())};
  state.addRegion();
}

Shape ChainOp::getSizes() {
  return normalize(
      getMixedValues(getStaticSizes(), getDynamicSizes(), getContext()));
}

LogicalResult ChainOp::verifyRegions() {
  size_t rank = getStaticSizes().size();
  auto hasStrides = [&](AccessOpInterface access) {
    return access.getPosition().strides.size() == rank;
  };
  if (rank < 4 || rank > maxAxes ||
      !llvm::all_of(getOps<AccessOpInterface>(), hasStrides))
    return emitOpError(
        "needs at least four axes, and a stride for each in every access");
  auto yield = dyn_cast<ChainYieldOp>(getBody()->back());
  auto fits = [&](Value tensor, Value element, Attribute list) {
    ArrayRef<int64_t> axes = cast<DenseI64ArrayAttr>(list);
    return getElementTypeOrSelf(tensor) == element.getType() &&
           cast<ShapedType>(tensor.getType()).getRank() == std::ssize(axes) &&
           llvm::all_of(axes, [&](int64_t axis) {
             return axis >= 0 && std::cmp_less(axis, rank);
           });
  };
  if (!yield || getBody()->getNumArguments() != getInputs().size() ||
      !llvm::all_equal({getTensors().size(), yield.getValues().size(),
                        getResultAxes().size()}) ||
      !llvm::all_of(llvm::zip(getTensors(), yield.getValues(), getResultAxes()),
                    [&](auto result) { return std::apply(fits, result); }))
    return emitOpError("needs a buffer for each input, and an element and axes "
                       "for each result");
  return success();
}

LogicalResult TileDotOp::verify() {
  ChainAxes axes = getParentOp().getAxes();
  Axes both = axisBit(axes.row) | axisBit(axes.column);
  std::optional<Axes> lhs = findAxes(getLhs(), getElement()),
                      rhs = findAxes(getRhs(), getElement());
  if (!lhs || !rhs || !llvm::has_single_bit(*lhs & both) ||
      ((*lhs ^ *rhs) & both) != both)
    return emitOpError("needs contiguous fibers of a row and of a column: one "
                       "each, or three of bf16");
  return success();
}

LogicalResult TileProductOp::verify() {
  std::optional<Axes> axes = findAxes(getFibers(), getElement());
  if (!axes || hasAxis(*axes, getParentOp().getAxes().row))
    return emitOpError(
        "needs contiguous fibers of a column: one, or three of bf16");
  return success();
}

LogicalResult TileReduceOp::verify() {
  if (getFactor() && getCombiner() != Combiner::add)
    return emitOpError("can scale only a sum");
  return verifyCommutes(*this, getCombiner());
}

} // namespace pw::kernel
