#include "dialects/pw/Expr.h"

#include "dialects/pw/Ops.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;

namespace pw {

Expr Expr::build(StringRef name, ArrayRef<Value> operands,
                 ArrayRef<NamedAttribute> attributes, Type stated) const {
  Operation *op =
      builder->create(location, builder->getStringAttr(name), operands,
                      stated ? stated : value.getType(), attributes);
  // A clash keeps the placeholder type, and the verifier reports it.
  if (!stated) {
    ShapeSolver solver(op->getContext());
    if (Type type = inferResultType(op, solver))
      op->getResult(0).setType(type);
  }
  SmallVector<Value, 1> folded;
  if (failed(builder->tryFold(op, folded)) || folded.empty())
    return with(op->getResult(0));
  op->erase();
  return with(folded.front());
}

Expr Expr::construct(StringRef name, const Shape &shape, Type element,
                     ArrayRef<Value> operands,
                     ArrayRef<NamedAttribute> attributes) const {
  SmallVector<Value> all(operands);
  for (Size size : shape)
    if (!knownSize(size))
      all.push_back(mlir::cast<Value>(size));
  return build(name, all, attributes, getTensorType(shape, element));
}

Expr Expr::constant(double number) const {
  Type element = getElementType();
  Attribute scalar;
  if (isa<FloatType>(element))
    scalar = builder->getFloatAttr(element, number);
  else
    scalar = builder->getIntegerAttr(element, static_cast<int64_t>(number));
  auto type = RankedTensorType::get({}, element);
  return with(ConstantOp::create(*builder, location, type,
                                 mlir::cast<DenseIntOrFPElementsAttr>(
                                     DenseElementsAttr::get(type, scalar))));
}

Expr Expr::zeros() const {
  return construct<ZerosOp>(shape(), getElementType());
}

Expr Expr::cast(Type element) const {
  return build(CastOp::getOperationName(), value, {}, getType().clone(element));
}

Expr Expr::widen() const {
  return isHalf(getType()) ? cast(getComputeType(getElementType())) : *this;
}

Expr Expr::retype(Type type) const {
  if (type == value.getType())
    return *this;
  return with(tensor::CastOp::create(*builder, location, type, value));
}

Expr Expr::reshape(const Shape &shape) const {
  return construct<ReshapeOp>(shape, getElementType(), value);
}

Expr Expr::transpose(ArrayRef<int64_t> permutation) const {
  return build(TransposeOp::getOperationName(), value,
               {{"permutation", builder->getDenseI64ArrayAttr(permutation)}});
}

Expr Expr::sum(ArrayRef<int64_t> axes, bool keepDims) const {
  return along<SumOp>(axes, keepDims);
}

Expr Expr::along(StringRef name, ArrayRef<int64_t> axes, bool keepDims) const {
  NamedAttrList attributes;
  attributes.append("axes", builder->getDenseI64ArrayAttr(axes));
  if (keepDims)
    attributes.append("keep_dims", builder->getUnitAttr());
  return build(name, value, attributes);
}

Expr Expr::insertAxes(ArrayRef<int64_t> axes) const {
  if (axes.empty())
    return *this;
  Shape sizes = shape();
  SmallVector<int64_t> sorted = wrapAxes(axes, getRank() + axes.size());
  llvm::sort(sorted);
  for (int64_t axis : sorted)
    sizes.insert(sizes.begin() + axis, index(1));
  return reshape(sizes);
}

Expr Expr::expand(const Shape &shape) const {
  return apply<ExpandOp>(construct<ZerosOp>(shape, getElementType()));
}

Expr Expr::slice(int64_t axis, Size start, Size length) const {
  NamedAttribute along("axis", builder->getI64IntegerAttr(axis));
  auto from = knownSize(start), count = knownSize(length);
  if (!from || !count)
    return build(DynamicSliceOp::getOperationName(),
                 {value, indexValue(start), indexValue(length)}, along);
  if (*from == 0 && *count == getType().getDimSize(axis))
    return *this;
  return build(SliceOp::getOperationName(), value,
               {along,
                {"start", builder->getI64IntegerAttr(*from)},
                {"stop", builder->getI64IntegerAttr(*from + *count)}});
}

Expr Expr::concat(ArrayRef<Value> parts, int64_t axis) const {
  if (parts.size() == 1)
    return with(parts.front());
  return build(ConcatOp::getOperationName(), parts,
               {{"axis", builder->getI64IntegerAttr(axis)}});
}

Value Expr::indexValue(Size size) const {
  return getValueOrCreateConstantIndexOp(*builder, location, size);
}

Size Expr::size(int64_t axis) const {
  return tensor::getMixedSize(*builder, location, value, axis);
}

Shape Expr::shape() const {
  return tensor::getMixedSizes(*builder, location, value);
}

Partial::Partial(Operation *op, unsigned operand, Expr seed)
    : operand(operand), seed(seed.getBuilder(), op->getLoc(), seed),
      result(this->seed.with(op->getResult(0))) {
  for (Value input : op->getOperands())
    inputs.push_back(result.with(input));
}

Expr operator-(Expr x) { return x.apply<NegOp>(); }
Expr invert(Expr x) { return x.apply<NotOp>(); }
Expr operator&(Expr a, Expr b) { return a.apply<AndOp>(b); }
Expr operator|(Expr a, Expr b) { return a.apply<OrOp>(b); }
Expr operator+(Expr a, Expr b) { return a.apply<AddOp>(b); }
Expr operator-(Expr a, Expr b) { return a.apply<SubOp>(b); }
Expr operator*(Expr a, Expr b) { return a.apply<MulOp>(b); }
Expr operator/(Expr a, Expr b) { return a.apply<DivOp>(b); }
Expr operator<(Expr a, Expr b) { return a.apply<LtOp>(b); }
Expr operator<=(Expr a, Expr b) { return a.apply<LeOp>(b); }
Expr operator>(Expr a, Expr b) { return a.apply<GtOp>(b); }
Expr operator>=(Expr a, Expr b) { return a.apply<GeOp>(b); }

Expr where(Expr condition, Expr x) {
  return x.with(condition).apply<SelectOp>(x, x.constant(0));
}

Expr unless(Expr condition, Expr x) {
  return x.with(condition).apply<SelectOp>(x.constant(0), x);
}

} // namespace pw
