#include "passes/Fusion/Graph.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw::fusion {
namespace {

bool isCopy(linalg::GenericOp op) {
  return op.getNumDpsInputs() == 1 && op.getBody()->getTerminator()->getOperand(
                                          0) == op.getBody()->getArgument(0);
}

Linear zeroIndex(unsigned rank, Sizes &sizes) {
  return {sizes.constant(0), Shape(rank, sizes.constant(0))};
}

/// sum += factor · index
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

Shape getResultShape(kernel::LoopOp loop, unsigned slot, Sizes &sizes) {
  size_t carried = loop.getCarries().size();
  if (slot < carried)
    return getShape(loop.getCarries()[slot], sizes);
  Shape shape = getShape(loop.getSlabs()[slot - carried].get(), sizes);
  Size &joined = shape[loop.getDims()[slot - carried]];
  joined = sizes.multiply(joined, loop.getSteps());
  return shape;
}

/// The point in a view's source, if each of its dimensions is a run of the
/// view's.
std::optional<Point> mergeDimensions(const Point &point,
                                     ArrayRef<Size> viewShape,
                                     ArrayRef<Size> sourceShape, unsigned rank,
                                     Sizes &sizes) {
  Point merged(sourceShape.size(), zeroIndex(rank, sizes));
  size_t outermost =
      llvm::find_if_not(sourceShape, isOneInteger) - sourceShape.begin();
  size_t next = viewShape.size();
  for (size_t dim = sourceShape.size(); dim-- > outermost;) {
    Size rest = sourceShape[dim], stride = sizes.constant(1);
    // The outermost takes all that is left, since the totals are equal.
    while (next && (dim == outermost || !isOneInteger(rest))) {
      --next;
      if (dim != outermost)
        rest = sizes.divideExactly(rest, viewShape[next]);
      if (!rest)
        return std::nullopt;
      addScaled(merged[dim], point[next], stride, sizes);
      stride = sizes.multiply(stride, viewShape[next]);
    }
  }
  return merged;
}

} // namespace

NodeKind classify(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_nonnull<tensor::ExtractSliceOp, kernel::StridedOp,
                      kernel::ViewOp>(op))
    return NodeKind::Layout;
  if (isa_and_nonnull<linalg::MatmulOp, linalg::BatchMatmulOp>(op))
    return NodeKind::Product;
  if (isa_and_nonnull<kernel::ScatteredOp>(op))
    return NodeKind::Scatter;
  if (isa_and_nonnull<kernel::ScannedOp>(op))
    return NodeKind::Scan;
  if (isa_and_nonnull<kernel::LoopOp>(op))
    return NodeKind::Loop;
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  if (!generic)
    return NodeKind::Memory;
  if (generic.getNumReductionLoops())
    return NodeKind::Reduction;
  return isCopy(generic) ? NodeKind::Layout : NodeKind::Map;
}

Shape getShape(Value tensor, Sizes &sizes) {
  ArrayRef<int64_t> known = cast<RankedTensorType>(tensor.getType()).getShape();
  if (ShapedType::isStaticShape(known))
    return getAsIndexOpFoldResult(tensor.getContext(), known);
  Operation *op = tensor.getDefiningOp();
  if (auto view = dyn_cast_or_null<kernel::ViewOp>(op))
    return normalize(
        getMixedValues(known, view.getSizes(), tensor.getContext()));
  if (auto strided = dyn_cast_or_null<kernel::StridedOp>(op))
    return normalize(getAsOpFoldResult(strided.getSizes()));
  if (auto scatter = dyn_cast_or_null<kernel::ScatteredOp>(op))
    return getShape(scatter.getBase(), sizes);
  if (auto scan = dyn_cast_or_null<kernel::ScannedOp>(op))
    return getShape(scan.getSource(), sizes);
  if (auto loop = dyn_cast_or_null<kernel::LoopOp>(op))
    return getResultShape(loop, cast<OpResult>(tensor).getResultNumber() - 1,
                          sizes);
  if (auto loop =
          dyn_cast<kernel::LoopOp>(tensor.getParentBlock()->getParentOp());
      loop && !op)
    return getResultShape(loop, cast<BlockArgument>(tensor).getArgNumber() - 1,
                          sizes);
  if (auto empty = dyn_cast_or_null<tensor::EmptyOp>(op))
    return normalize(empty.getMixedSizes());
  if (auto slice = dyn_cast_or_null<tensor::ExtractSliceOp>(op))
    return normalize(slice.getMixedSizes());
  if (auto structured = dyn_cast_or_null<DestinationStyleOpInterface>(op))
    return getShape(structured.getDpsInits()[0], sizes);
  if (auto concat = dyn_cast_or_null<tensor::ConcatOp>(op)) {
    Shape shape = getShape(concat.getInputs()[0], sizes);
    Size &joined = shape[concat.getDim()];
    for (Value part : concat.getInputs().drop_front())
      joined = sizes.add(joined, getShape(part, sizes)[concat.getDim()]);
    if (ShapedType::isStatic(known[concat.getDim()]))
      joined = sizes.constant(known[concat.getDim()]);
    return shape;
  }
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

int64_t getBodyCost(linalg::GenericOp op) {
  int64_t cost = 0;
  for (Operation &inner : *op.getBody())
    cost += kernel::getCost(&inner);
  return cost;
}

int64_t getConeCost(Value tensor, int64_t limit,
                    const DenseSet<Value> &stored) {
  int64_t cost = 0;
  llvm::SmallSetVector<Value, 16> cone;
  cone.insert(tensor);
  for (size_t i = 0; i < cone.size() && cost < limit; ++i) {
    Value next = cone[i];
    NodeKind kind = stored.contains(next) ? NodeKind::Memory : classify(next);
    if (kind == NodeKind::Layout) {
      cone.insert(next.getDefiningOp()->getOperand(0));
    } else if (kind == NodeKind::Map) {
      auto op = next.getDefiningOp<linalg::GenericOp>();
      cost += getBodyCost(op);
      cone.insert_range(op.getInputs());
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
  Point point(shape.size(), zeroIndex(rank, sizes));
  for (auto [index, size] : llvm::zip(point, shape))
    if (!isOneInteger(size))
      index.strides[axes.consume_front()] = sizes.constant(1);
  return point;
}

Point applyMap(AffineMap map, const Point &loops, unsigned rank, Sizes &sizes) {
  Point point;
  for (AffineExpr result : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    point.push_back(dim ? loops[dim.getPosition()] : zeroIndex(rank, sizes));
  }
  return point;
}

Linear locate(const Point &point, const Linear &layout, unsigned rank,
              Sizes &sizes) {
  Linear position = zeroIndex(rank, sizes);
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
  auto &[tensor, point, isFlat] = element;
  while (!isFlat && classify(tensor) == NodeKind::Layout) {
    Operation *op = tensor.getDefiningOp();
    Value source = op->getOperand(0);
    if (auto copy = dyn_cast<linalg::GenericOp>(op)) {
      point = applyMap(copy.getIndexingMapsArray()[0], point, rank, sizes);
    } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
      for (auto [index, offset, stride] :
           llvm::zip(point, normalize(slice.getMixedOffsets()),
                     slice.getMixedStrides()))
        index = locate({index}, {offset, {stride}}, rank, sizes);
    } else if (auto strided = dyn_cast<kernel::StridedOp>(op)) {
      Linear layout{sizes.constant(0),
                    normalize(getAsOpFoldResult(strided.getStrides()))};
      point = {locate(point, layout, rank, sizes)};
      isFlat = true;
    } else {
      Shape shape = getShape(tensor, sizes);
      std::optional<Point> merged;
      source = skipViews(source);
      if (!isa<BlockArgument>(source))
        merged =
            mergeDimensions(point, shape, getShape(source, sizes), rank, sizes);
      isFlat = !merged;
      point = merged ? *merged
                     : Point{locate(point, getContiguousLayout(shape, sizes),
                                    rank, sizes)};
      while (isFlat && source.getDefiningOp<kernel::ViewOp>())
        source = source.getDefiningOp()->getOperand(0);
    }
    tensor = source;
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
