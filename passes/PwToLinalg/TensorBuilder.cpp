#include "passes/PwToLinalg/TensorBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/PwToLinalg/ScalarMeaning.h"

using namespace mlir;
using mlir::utils::IteratorType;
using pw::kernel::Combiner;

namespace pw::conversion {

Value TensorBuilder::empty(const Shape &shape, Type element) {
  return tensor::EmptyOp::create(builder, shape, element);
}

Value TensorBuilder::filled(const Shape &shape, TypedAttr value) {
  Value scalar = arith::ConstantOp::create(builder, value);
  return linalg::FillOp::create(builder, scalar, empty(shape, value.getType()))
      .getResult(0);
}

Value TensorBuilder::materialize(const Tensor &x) {
  return x.splat ? map(x, x.shape, x.getElementType(), copyScalar).value
                 : x.value;
}

Tensor TensorBuilder::constant(Attribute value, const Shape &shape) {
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    return {{}, shape, splat.getSplatValue<TypedAttr>()};
  return {arith::ConstantOp::create(builder, cast<TypedAttr>(value)), shape};
}

Tensor TensorBuilder::view(const Tensor &x, const Shape &shape) {
  if (x.splat || (x.shape == shape && !isa<BlockArgument>(x.value)))
    return {x.value, shape, x.splat};
  RankedTensorType type = getTensorType(shape, x.getElementType());
  if (type == x.value.getType() && type.hasStaticShape())
    return {x.value, shape};
  return {kernel::ViewOp::create(builder, type, x.value,
                                 decomposeMixedValues(shape).second),
          shape};
}

Tensor TensorBuilder::extract(const Tensor &x, const Shape &offsets,
                              const Shape &shape, const Shape &strides) {
  // A slice that starts at the end is empty, which upstream's op cannot be.
  bool startsAtEnd = llvm::any_of(llvm::zip(offsets, x.shape), [](auto axis) {
    return getConstantIntValue(std::get<0>(axis)).value_or(-1) >=
           getConstantIntValue(std::get<1>(axis)).value_or(INT64_MAX);
  });
  if (x.splat || isEmpty(x.shape) || startsAtEnd)
    return {
        {}, shape, x.splat ? x.splat : builder.getZeroAttr(x.getElementType())};
  return {
      tensor::ExtractSliceOp::create(builder, x.value, offsets, shape, strides),
      shape};
}

Tensor TensorBuilder::transpose(const Tensor &x,
                                ArrayRef<int64_t> permutation) {
  Shape shape =
      llvm::map_to_vector(permutation, [&](int64_t a) { return x.shape[a]; });
  if (x.splat || llvm::is_sorted(permutation))
    return {x.value, shape, x.splat};
  AffineMap map = inversePermutation(
      AffineMap::getPermutationMap(permutation, builder.getContext()));
  return generic(x.value, {map}, shape, x.getElementType(), copyScalar);
}

Tensor TensorBuilder::stretchUnknown(const Tensor &x, ArrayRef<Size> to) {
  Size zero = sizes.constant(0), one = sizes.constant(1);
  Shape shape = x.shape, strides(shape.size(), one);
  for (auto [size, stride, target] :
       llvm::zip(shape, strides, to.take_back(shape.size()))) {
    if (size == target || size == one)
      continue;
    stride = sizes.select(sizes.compare(arith::CmpIPredicate::eq, size, one),
                          zero, one);
    size = target;
  }
  return shape == x.shape
             ? x
             : extract(x, Shape(shape.size(), zero), shape, strides);
}

Tensor TensorBuilder::generic(ValueRange inputs, SmallVector<AffineMap> maps,
                              const Shape &shape, Type element,
                              ScalarBody body) {
  maps.push_back(builder.getMultiDimIdentityMap(shape.size()));
  Value init = empty(shape, element);
  auto op = linalg::GenericOp::create(
      builder, init.getType(), inputs, init, maps,
      SmallVector<IteratorType>(shape.size(), IteratorType::parallel),
      [&](OpBuilder &nested, Location loc, ValueRange scalars) {
        ImplicitLocOpBuilder inner(loc, nested);
        linalg::YieldOp::create(inner, body(inner, scalars.drop_back()));
      });
  return {op.getResult(0), shape};
}

Tensor TensorBuilder::map(ArrayRef<Tensor> operands, const Shape &shape,
                          Type element, ScalarBody body) {
  // An operand that turns out to be empty becomes a splat.
  auto stretched = llvm::map_to_vector(operands, [&](const Tensor &x) {
    return x.splat ? x : stretchUnknown(x, shape);
  });
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const Tensor &x : stretched) {
    if (x.splat)
      continue;
    SmallVector<AffineExpr> indices;
    unsigned axis = shape.size() - x.shape.size();
    for (Size size : x.shape) {
      indices.push_back(size == shape[axis] ? builder.getAffineDimExpr(axis)
                                            : builder.getAffineConstantExpr(0));
      ++axis;
    }
    inputs.push_back(x.value);
    maps.push_back(
        AffineMap::get(shape.size(), 0, indices, builder.getContext()));
  }
  return generic(inputs, maps, shape, element,
                 [&](ImplicitLocOpBuilder &b, ValueRange loaded) {
                   SmallVector<Value> scalars;
                   auto next = loaded.begin();
                   for (const Tensor &operand : stretched)
                     scalars.push_back(
                         operand.splat
                             ? arith::ConstantOp::create(b, operand.splat)
                             : *next++);
                   return body(b, scalars);
                 });
}

Tensor TensorBuilder::convertTo(const Tensor &x, Type element) {
  if (x.getElementType() == element)
    return x;
  return map(x, x.shape, element,
             [&](ImplicitLocOpBuilder &b, ValueRange scalars) {
               return convertScalar(b, scalars[0], element);
             });
}

Tensor TensorBuilder::widen(const Tensor &x) {
  return convertTo(x, getComputeType(x.getElementType()));
}

Tensor TensorBuilder::reduce(const Tensor &operand, ArrayRef<int64_t> axes,
                             Combiner combiner) {
  Tensor x = widen(operand);
  Shape shape;
  SmallVector<AffineExpr> kept;
  SmallVector<IteratorType> iterators;
  for (auto [axis, size] : llvm::enumerate(x.shape)) {
    bool isReduced = llvm::is_contained(axes, static_cast<int64_t>(axis));
    iterators.push_back(isReduced ? IteratorType::reduction
                                  : IteratorType::parallel);
    if (isReduced)
      continue;
    shape.push_back(size);
    kept.push_back(builder.getAffineDimExpr(axis));
  }
  if (llvm::all_of(axes,
                   [&](int64_t axis) { return knownSize(x.shape[axis]) == 1; }))
    return view(x, shape);
  Value input = materialize(x);
  Value init = filled(shape, kernel::getIdentity(combiner, x.getElementType()));
  auto op = linalg::GenericOp::create(
      builder, init.getType(), input, init,
      ArrayRef{builder.getMultiDimIdentityMap(x.shape.size()),
               AffineMap::get(x.shape.size(), 0, kept, builder.getContext())},
      iterators, [&](OpBuilder &b, Location loc, ValueRange scalars) {
        linalg::YieldOp::create(
            b, loc, kernel::combine(b, loc, combiner, scalars[1], scalars[0]));
      });
  return {op.getResult(0), shape};
}

} // namespace pw::conversion
