// The ops of the tensor dialect.

#include "passes/Upstream/Importer.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pw::upstream {
namespace {

/// Indices must have one rank, and those from outside a domain have none.
SmallVector<Value> withOneRank(ArrayRef<Expr> indices) {
  int64_t rank = 0;
  for (Expr index : indices)
    rank = std::max(rank, index.getRank());
  return llvm::map_to_vector(indices, [&](Expr index) -> Value {
    return index.insertAxes(llvm::to_vector(llvm::seq(rank - index.getRank())));
  });
}

Expr scatter(Expr whole, Expr part, ArrayRef<Expr> indices, int64_t axis) {
  SmallVector<Value> operands{whole, part};
  operands.append(withOneRank(indices));
  return whole.build(ScatterOp::getOperationName(), operands,
                     {{"axis", whole.getBuilder().getI64IntegerAttr(axis)}});
}

} // namespace

Importer::Domain Importer::makeDomain(const Shape &shape) const {
  Domain points{shape, {}, {}};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    points.positions.push_back(iota(shape, axis));
  return points;
}

Expr Importer::pick(Expr table, Exprs indices) const {
  if (indices.empty())
    return table;
  SmallVector<Value> operands{table};
  for (Expr &index : indices)
    index = wrap(index);
  operands.append(withOneRank(indices));
  NamedAttrList attributes;
  // A branch that is not taken may have any index.
  if (domain && domain->mask)
    attributes.append("drops", scope.builder->getUnitAttr());
  return table.build(GatherOp::getOperationName(), operands, attributes);
}

FailureOr<Expr> Importer::generate(mlir::Region &body, const Shape &shape) {
  llvm::SaveAndRestore inside(domain, std::optional(makeDomain(shape)));
  FailureOr<Exprs> element = importBody(body.front(), domain->positions);
  if (failed(element))
    return failure();
  return element->front().expand(shape);
}

FailureOr<Importer::Region>
Importer::getRegion(OffsetSizeAndStrideOpInterface op) {
  FailureOr<Shape> shape = getShape(op, op.getMixedSizes());
  if (failed(shape))
    return failure();
  for (OpFoldResult offset : op.getMixedOffsets())
    if (Size start = findSize(offset);
        start && knownSize(start).value_or(0) < 0)
      return refuse(op) << "an offset is negative";
  return Region{op.getMixedOffsets(), op.getMixedStrides(), *shape};
}

Expr Importer::listIndices(const Region &region, int64_t axis) const {
  return iota({region.shape[axis]}, 0) * get(region.strides[axis]) +
         get(region.offsets[axis]);
}

Expr Importer::extractRegion(Expr whole, const Region &region) const {
  Expr part = whole;
  for (int64_t axis = 0; axis < whole.getRank(); ++axis) {
    Size start = findSize(region.offsets[axis]), length = region.shape[axis];
    int64_t step = getConstantIntValue(region.strides[axis]).value_or(0);
    NamedAttribute along("axis", scope.builder->getI64IntegerAttr(axis));
    if (start && step == 1) {
      part = part.slice(axis, start, length);
    } else if (start && step > 1 && knownSize(length) > 0) {
      Size span = part.index((*knownSize(length) - 1) * step + 1);
      part = part.build(
          SubsampleOp::getOperationName(), {part.slice(axis, start, span)},
          {along, {"step", scope.builder->getI64IntegerAttr(step)}});
    } else {
      part = part.build(GatherOp::getOperationName(),
                        {part, listIndices(region, axis)}, along);
    }
  }
  return part;
}

/// `whole` and `part` have the same sizes before `axis`.
Expr Importer::insertRegion(Expr whole, Expr part, const Region &region,
                            int64_t axis) const {
  if (axis == whole.getRank())
    return part;
  Size start = findSize(region.offsets[axis]), length = region.shape[axis];
  if (!start || !isOneInteger(region.strides[axis])) {
    // The later axes ride along, as far as the part has all of them.
    int64_t end = whole.getRank();
    while (end > axis + 1 && isZeroInteger(region.offsets[end - 1]) &&
           isOneInteger(region.strides[end - 1]) &&
           knownSize(region.shape[end - 1]) ==
               whole.getType().getDimSize(end - 1))
      --end;
    Exprs indices;
    for (int64_t own = axis; own < end; ++own) {
      Shape line(end - axis, whole.index(1));
      line[own - axis] = region.shape[own];
      indices.push_back(listIndices(region, own).reshape(line));
    }
    return scatter(whole, part, indices, axis);
  }
  Size stop = whole.combine<arith::AddIOp>(start, length),
       rest = whole.combine<arith::SubIOp>(whole.size(axis), stop);
  SmallVector<Value> parts;
  if (knownSize(start) != 0)
    parts.push_back(whole.slice(axis, whole.index(0), start));
  parts.push_back(
      insertRegion(whole.slice(axis, start, length), part, region, axis + 1));
  if (knownSize(rest) != 0)
    parts.push_back(whole.slice(axis, stop, rest));
  return whole.concat(parts, axis);
}

FailureOr<Expr> Importer::importPad(tensor::PadOp op) {
  Expr x = get(op.getSource());
  FailureOr<Shape> low = getShape(op, op.getMixedLowPad());
  FailureOr<Shape> high =
      failed(low) ? low : getShape(op, op.getMixedHighPad());
  if (failed(high))
    return failure();
  Shape shape = x.shape();
  for (auto [size, before, after] : llvm::zip(shape, *low, *high))
    size =
        x.combine<arith::AddIOp>(x.combine<arith::AddIOp>(size, before), after);
  FailureOr<Expr> border = generate(op.getRegion(), shape);
  if (failed(border))
    return failure();
  return insertRegion(
      *border, x,
      {op.getMixedLowPad(), Shape(shape.size(), x.index(1)), x.shape()});
}

FailureOr<Expr> Importer::importReshape(tensor::ReshapeOp op) {
  auto list = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  DenseIntElementsAttr known;
  matchPattern(op.getShape(), m_Constant(&known));
  SmallVector<OpFoldResult> indices;
  for (auto [axis, size] : llvm::enumerate(op.getResultType().getShape())) {
    if (ShapedType::isStatic(size))
      indices.push_back(scope.builder->getIndexAttr(size));
    else if (known)
      indices.push_back(scope.builder->getIndexAttr(
          known.getValues<APInt>()[axis].getSExtValue()));
    else
      indices.push_back(list ? list.getOperand(axis) : op.getShape());
  }
  FailureOr<Shape> shape = getShape(op, indices);
  if (failed(shape))
    return failure();
  return get(op.getSource()).reshape(*shape);
}

FailureOr<Expr> Importer::importTensorOp(Operation *op) {
  using Result = FailureOr<Expr>;
  RankedTensorType type = convertType(op->getResult(0).getType());
  auto withShape = [&](ValueRange dynamic,
                       function_ref<Result(const Shape &)> build) -> Result {
    FailureOr<Shape> shape = getShape(
        op, getMixedValues(type.getShape(), dynamic, op->getContext()));
    return failed(shape) ? Result(failure()) : build(*shape);
  };
  auto zeros = [&](const Shape &shape) {
    return wrap({}).construct<ZerosOp>(shape, type.getElementType());
  };
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](tensor::CastOp cast) { return get(cast.getSource()); })
      .Case([&](tensor::EmptyOp empty) {
        return withShape(empty.getDynamicSizes(), zeros);
      })
      .Case([&](tensor::SplatOp splat) {
        return withShape(splat.getDynamicSizes(), [&](const Shape &shape) {
          return get(splat.getInput()).expand(shape);
        });
      })
      .Case([&](tensor::GenerateOp each) {
        return withShape(each.getDynamicExtents(), [&](const Shape &shape) {
          return generate(each.getBody(), shape);
        });
      })
      .Case([&](tensor::FromElementsOp list) {
        return withShape({}, [&](const Shape &shape) {
          SmallVector<Value> parts;
          for (Expr element : getAll(list.getElements()))
            parts.push_back(element.insertAxes(0));
          return parts.empty() ? zeros(shape)
                               : wrap(parts[0]).concat(parts, 0).reshape(shape);
        });
      })
      .Case([&](tensor::ConcatOp join) {
        Exprs parts = getAll(join.getInputs());
        return parts[0].concat(SmallVector<Value>(ArrayRef(parts)),
                               static_cast<int64_t>(join.getDim()));
      })
      .Case([&](tensor::CollapseShapeOp merge) {
        Expr x = get(merge.getSrc());
        Shape shape;
        for (const ReassociationIndices &group :
             merge.getReassociationIndices()) {
          shape.push_back(x.index(1));
          for (int64_t axis : group)
            shape.back() = x.combine<arith::MulIOp>(shape.back(), x.size(axis));
        }
        return x.reshape(shape);
      })
      .Case([&](tensor::ExpandShapeOp split) -> Result {
        FailureOr<Shape> shape = getShape(op, split.getMixedOutputShape());
        if (failed(shape))
          return failure();
        return get(split.getSrc()).reshape(*shape);
      })
      .Case([&](tensor::ReshapeOp reshape) { return importReshape(reshape); })
      .Case([&](tensor::PadOp pad) { return importPad(pad); })
      .Case([&](tensor::ExtractOp read) {
        return pick(get(read.getTensor()), getAll(read.getIndices()));
      })
      .Case([&](tensor::InsertOp write) {
        Expr element = get(write.getScalar());
        return write.getIndices().empty()
                   ? element
                   : scatter(get(write.getDest()), element,
                             getAll(write.getIndices()), 0);
      })
      .Case([&](tensor::ExtractSliceOp slice) -> Result {
        FailureOr<Region> region = getRegion(slice);
        if (failed(region))
          return failure();
        Expr part = extractRegion(get(slice.getSource()), *region);
        Shape shape;
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [axis, size] : llvm::enumerate(region->shape))
          if (!dropped[axis])
            shape.push_back(size);
        return dropped.any() ? part.reshape(shape) : part;
      })
      .Case([&](tensor::InsertSliceOp slice) -> Result {
        FailureOr<Region> region = getRegion(slice);
        if (failed(region))
          return failure();
        return insertRegion(get(slice.getDest()),
                            get(slice.getSource()).reshape(region->shape),
                            *region);
      })
      .Default(Result(Expr()));
}

} // namespace pw::upstream
