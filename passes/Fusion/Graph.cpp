#include "passes/Fusion/Graph.h"

#include "mlir/IR/TypeUtilities.h"
#include "passes/Fusion/Fusible.h"

using namespace mlir;

namespace pw::fusion {

Linear getZeroIndex(unsigned rank, Sizes &sizes) {
  return {sizes.constant(0), Shape(rank, sizes.constant(0))};
}

void addScaled(Linear &sum, const Linear &index, Size factor, Sizes &sizes) {
  auto add = [&](Size &to, Size term) {
    if (isZeroInteger(term))
      return;
    term = sizes.multiply(term, factor);
    to = isZeroInteger(to) ? term : sizes.add(to, term);
  };
  add(sum.offset, index.offset);
  for (auto [to, term] : llvm::zip(sum.strides, index.strides))
    add(to, term);
}

Axes getAxes(const Point &point) {
  Axes axes = 0;
  for (const Linear &index : point)
    axes |= kernel::getAxes(index);
  return axes;
}

Shape getShape(Value tensor, Sizes &sizes) {
  ArrayRef<int64_t> known = cast<RankedTensorType>(tensor.getType()).getShape();
  if (ShapedType::isStaticShape(known))
    return getAsIndexOpFoldResult(tensor.getContext(), known);
  if (FusibleOpInterface op = getProducer(tensor))
    return op.getResultShape(cast<OpResult>(tensor).getResultNumber(), sizes);
  // A carry has the shape of the loop's result of the same number.
  if (auto carry = dyn_cast<BlockArgument>(tensor))
    if (auto loop = dyn_cast<kernel::LoopOp>(carry.getOwner()->getParentOp()))
      return cast<FusibleOpInterface>(*loop).getResultShape(
          carry.getArgNumber(), sizes);
  return sizes.insert([&](OpBuilder &builder, Location loc) {
    return tensor::getMixedSizes(builder, loc, tensor);
  });
}

Shape getLoopShape(linalg::GenericOp op, Sizes &sizes) {
  return getShape(
      op.getNumReductionLoops() ? op.getInputs()[0] : op.getResult(0), sizes);
}

Shape withoutUnits(ArrayRef<Size> shape) {
  return llvm::filter_to_vector(shape,
                                [](Size size) { return !isOneInteger(size); });
}

int64_t getConeCost(Value tensor, int64_t limit,
                    const DenseSet<Value> &stored) {
  int64_t cost = 0;
  llvm::SmallSetVector<Value, 16> cone;
  cone.insert(tensor);
  for (size_t i = 0; i < cone.size() && cost < limit; ++i) {
    FusibleOpInterface op =
        stored.contains(cone[i]) ? nullptr : getProducer(cone[i]);
    if (op && op.isLayout()) {
      cone.insert(op->getOperand(0));
    } else if (op && op.isPointwise()) {
      cost += op.getElementCost();
      for (Value operand : op->getOperands())
        if (!isDestination(operand))
          cone.insert(operand);
    } else {
      ++cost;
    }
  }
  return cost;
}

Value skipUnitViews(Value tensor, Sizes &sizes) {
  while (auto view = tensor.getDefiningOp<kernel::ViewOp>()) {
    if (isa<BlockArgument>(view.getSource()) ||
        withoutUnits(getShape(view, sizes)) !=
            withoutUnits(getShape(view.getSource(), sizes)))
      break;
    tensor = view.getSource();
  }
  return tensor;
}

Value skipViews(Value tensor) {
  while (
      isa_and_nonnull<kernel::ViewOp, tensor::CastOp>(tensor.getDefiningOp())) {
    Value source = tensor.getDefiningOp()->getOperand(0);
    // An argument's own type may not have its sizes.
    if (isa<BlockArgument>(source) && tensor.getDefiningOp<kernel::ViewOp>())
      break;
    tensor = source;
  }
  return tensor;
}

Point spanAxes(ArrayRef<Size> shape, ArrayRef<int64_t> axes, unsigned rank,
               Sizes &sizes) {
  Point point(shape.size(), getZeroIndex(rank, sizes));
  for (auto [index, size] : llvm::zip(point, shape))
    if (!isOneInteger(size))
      index.strides[axes.consume_front()] = sizes.constant(1);
  return point;
}

Point applyMap(AffineMap map, const Point &loops, unsigned rank, Sizes &sizes) {
  Point point;
  for (AffineExpr result : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    point.push_back(dim ? loops[dim.getPosition()] : getZeroIndex(rank, sizes));
  }
  return point;
}

Linear locate(const Point &point, const Linear &layout, unsigned rank,
              Sizes &sizes) {
  Linear position = getZeroIndex(rank, sizes);
  position.offset = layout.offset;
  for (auto [index, stride] : llvm::zip_equal(point, layout.strides))
    addScaled(position, index, stride, sizes);
  return position;
}

Linear getContiguousLayout(ArrayRef<Size> shape, Sizes &sizes) {
  return {sizes.constant(0), sizes.strides(shape)};
}

Linear getPosition(const Element &element, unsigned rank, Sizes &sizes) {
  if (element.isFlat)
    return element.point.front();
  return locate(element.point,
                getContiguousLayout(getShape(element.tensor, sizes), sizes),
                rank, sizes);
}

Element skipLayout(Element element, unsigned rank, Sizes &sizes) {
  while (!element.isFlat && isLayout(element.tensor)) {
    FusibleOpInterface op = getProducer(element.tensor);
    element = op.getSourceElement(std::move(element), rank, sizes);
  }
  return element;
}

Value mapTensors(ImplicitLocOpBuilder &builder, ValueRange inputs, Sizes &sizes,
                 function_ref<Value(OpBuilder &, Location, ValueRange)> body) {
  Shape shape = getShape(inputs[0], sizes);
  Value init =
      tensor::EmptyOp::create(builder, shape, getElementTypeOrSelf(inputs[0]));
  SmallVector<AffineMap> maps(inputs.size() + 1,
                              builder.getMultiDimIdentityMap(shape.size()));
  SmallVector<utils::IteratorType> iterators(shape.size(),
                                             utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             builder, init.getType(), inputs, init, maps, iterators,
             [&](OpBuilder &nested, Location loc, ValueRange scalars) {
               linalg::YieldOp::create(nested, loc,
                                       body(nested, loc, scalars.drop_back()));
             })
      .getResult(0);
}

Value copyTensor(ImplicitLocOpBuilder &builder, Value tensor, Sizes &sizes) {
  return mapTensors(
      builder, tensor, sizes,
      [](OpBuilder &, Location, ValueRange x) { return x.front(); });
}

Value rebuildGeneric(linalg::GenericOp op, ValueRange inputs,
                     ArrayRef<AffineMap> maps,
                     ArrayRef<utils::IteratorType> iterators,
                     const Shape &resultShape,
                     function_ref<Value(OpBuilder &, unsigned)> remapIndex) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value init = tensor::EmptyOp::create(builder, resultShape,
                                       getElementTypeOrSelf(op.getResult(0)));
  if (auto fill = op.getDpsInits()[0].getDefiningOp<linalg::FillOp>())
    init = linalg::FillOp::create(builder, fill.getInputs(), init).getResult(0);
  return linalg::GenericOp::create(
             builder, init.getType(), inputs, init, maps, iterators,
             [&](OpBuilder &nested, Location, ValueRange scalars) {
               IRMapping mapping;
               mapping.map(op.getBody()->getArguments(), scalars);
               for (Operation &inner : *op.getBody()) {
                 if (auto index = dyn_cast<linalg::IndexOp>(inner))
                   mapping.map(index.getResult(),
                               remapIndex(nested, index.getDim()));
                 else
                   nested.clone(inner, mapping);
               }
             })
      .getResult(0);
}

} // namespace pw::fusion
