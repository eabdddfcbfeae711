#include "dialects/kernel/Ops.h"

#include "dialects/kernel/Syntax.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/kernel/Dialect.cpp.inc"
#include "dialects/kernel/Enums.cpp.inc"
#include "dialects/kernel/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/Ops.cpp.inc"

namespace pw::kernel {

void KernelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/Ops.cpp.inc"
      >();
  registerAttributes();
  registerChainOps();
  registerGpuOps();
}

void FusedOp::build(OpBuilder &builder, OperationState &state,
                    ArrayRef<OpFoldResult> sizes) {
  auto [known, values] = decomposeMixedValues(sizes);
  state.addOperands(values);
  state.getOrAddProperties<Properties>().static_sizes =
      builder.getDenseI64ArrayAttr(known);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {
      static_cast<int32_t>(values.size()), 0};
  state.addRegion()->emplaceBlock();
}

MutableOperandRange FusedOp::getDynamicTile() {
  unsigned inSizes = llvm::count(getStaticSizes(), ShapedType::kDynamic);
  return getDynamicSizesMutable().slice(inSizes,
                                        getDynamicSizes().size() - inSizes);
}

Shape FusedOp::getSizes() {
  return normalize(getMixedValues(
      getStaticSizes(), getDynamicSizes().drop_back(getDynamicTile().size()),
      getContext()));
}

void FusedOp::setSizes(ArrayRef<OpFoldResult> sizes) {
  auto [known, values] = decomposeMixedValues(sizes);
  llvm::append_range(values, getDynamicTile().getAsOperandRange());
  setStaticSizes(known);
  getDynamicSizesMutable().assign(values);
}

Linear unpackLinear(ArrayRef<int64_t> known, ValueRange values,
                    MLIRContext *context) {
  Shape terms;
  auto next = values.begin();
  for (int64_t term : known)
    terms.push_back(ShapedType::isDynamic(term)
                        ? getAsOpFoldResult(*next++)
                        : getAsIndexOpFoldResult(context, term));
  return {terms.front(), Shape(llvm::drop_begin(terms))};
}

std::pair<SmallVector<int64_t>, SmallVector<Value>>
packLinear(const Linear &position) {
  Shape terms{position.offset};
  terms.append(position.strides);
  return decomposeMixedValues(terms);
}

Value getBuffer(AccessOpInterface access) {
  return TypeSwitch<Operation *, Value>(access)
      .Case<LoadOp, StoreOp, AccumulateOp, FiberOp, GatherOp, ScatterOp>(
          [](auto op) { return op.getBuffer(); })
      .Default(Value());
}

MemRefType getBufferType(Type element) {
  return MemRefType::get(ShapedType::kDynamic, element);
}

Value allocate(OpBuilder &builder, Location location, Type element,
               Value count) {
  return memref::AllocOp::create(builder, location, getBufferType(element),
                                 count);
}

int64_t getByteWidth(Type element) {
  element = getElementTypeOrSelf(element);
  return element.isIndex() ? 8 : (element.getIntOrFloatBitWidth() + 7) / 8;
}

TypedAttr getIdentity(Combiner combiner, Type element) {
  if (combiner == Combiner::add)
    return Builder(element.getContext()).getZeroAttr(element);
  if (combiner == Combiner::mul)
    return Builder(element.getContext()).getOneAttr(element);
  bool lowest = combiner == Combiner::max;
  if (auto type = dyn_cast<FloatType>(element))
    return FloatAttr::get(type,
                          APFloat::getInf(type.getFloatSemantics(), lowest));
  unsigned width = element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element, lowest ? APInt::getSignedMinValue(width)
                                          : APInt::getSignedMaxValue(width));
}

TypedAttr getExactIdentity(Combiner combiner, Type element) {
  if (combiner == Combiner::add && element.isFloat())
    return FloatAttr::get(element, -0.0);
  return getIdentity(combiner, element);
}

bool canCombine(Type term, Type total) {
  if (term != total)
    return term.isF32() && total.isF64();
  return term.isF32() || term.isF64() || term.isSignlessInteger(32) ||
         term.isSignlessInteger(64);
}

Value combine(OpBuilder &builder, Location location, Combiner combiner, Value a,
              Value b) {
  auto build = [&]<typename FloatOp, typename IntegerOp>() -> Value {
    if (getElementTypeOrSelf(a).isFloat())
      return FloatOp::create(builder, location, a, b);
    return IntegerOp::create(builder, location, a, b);
  };
  if (combiner == Combiner::add)
    return build.operator()<arith::AddFOp, arith::AddIOp>();
  if (combiner == Combiner::set)
    return b;
  if (combiner == Combiner::mul)
    return build.operator()<arith::MulFOp, arith::MulIOp>();
  if (combiner == Combiner::max)
    return build.operator()<arith::MaximumFOp, arith::MaxSIOp>();
  return build.operator()<arith::MinimumFOp, arith::MinSIOp>();
}

std::optional<Combiner> matchCombiner(Operation *op) {
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return Combiner::add;
  if (isa<arith::MaximumFOp, arith::MaxSIOp>(op))
    return Combiner::max;
  if (isa<arith::MinimumFOp, arith::MinSIOp>(op))
    return Combiner::min;
  return std::nullopt;
}

void addNote(Operation *kernel, const Twine &note) {
  SmallVector<Attribute> notes;
  if (auto earlier = kernel->getAttrOfType<ArrayAttr>(notesAttrName))
    llvm::append_range(notes, earlier);
  notes.push_back(StringAttr::get(kernel->getContext(), note));
  kernel->setAttr(notesAttrName, ArrayAttr::get(kernel->getContext(), notes));
}

} // namespace pw::kernel
