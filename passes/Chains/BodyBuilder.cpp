#include "passes/Chains/BodyBuilder.h"

#include "mlir/IR/TypeUtilities.h"
#include "passes/Chains/Parts.h"
#include "passes/Chains/Tiling.h"
#include "passes/Fusion/Buffers.h"
#include "passes/Fusion/Indexing.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using linalg::GenericOp;

/// Work along the rows alone, or along the columns alone, that costs less than
/// this needs no kernel of its own.
constexpr int64_t maxSideCost = 64;

ChainOp startChain(OpBuilder &builder, Location loc, const Shape &extents) {
  auto chain = ChainOp::create(builder, loc, extents);
  chain.getRegion().emplaceBlock();
  return chain;
}

/// Whether the fibers are contiguous, and not known to start inside a chunk.
bool suitsCopies(const Linear &position) {
  return isOneInteger(position.strides.back()) &&
         llvm::all_of(ArrayRef(position.strides).drop_back(), [](Size stride) {
           return getConstantIntValue(stride).value_or(0) % chunkHalves == 0;
         });
}

/// Whether the tensor holds an earlier chain's reduction of each row.
bool isRowTotal(Value tensor) {
  auto chain = tensor.getDefiningOp<ChainOp>();
  return chain &&
         toAxes(chain.getAxesOf(cast<OpResult>(tensor).getResultNumber())) <
             axisBit(chain.getAxes().column);
}

} // namespace

BodyBuilder::BodyBuilder(const Shape &extents, const Middle &middle,
                         TailBuilder &tensors, Sizes &sizes)
    : chain(startChain(tensors.builder, middle.tensors.front().getLoc(),
                       extents)),
      scalars(chain, middle.isRelaxed), extents(extents), middle(middle),
      tensors(tensors), sizes(sizes) {}

void BodyBuilder::define(const Element &element, Value value) {
  auto &elements = known[element.tensor];
  elements.insert(elements.begin(),
                  {getPosition(element, extents.size(), sizes), value});
}

Value BodyBuilder::get(Element element) {
  while (!element.isFlat && !middle.originals.contains(element.tensor) &&
         fusion::isLayout(element.tensor))
    element = stepBack(element, extents, sizes);
  element.tensor = middle.originals.lookup_or(element.tensor, element.tensor);
  Linear position = getPosition(element, extents.size(), sizes);
  for (auto &[place, value] : known[element.tensor])
    if (place == position)
      return value;
  Value value;
  if (shouldCompute(element))
    value = fusion::isProduct(element.tensor) ? computeDot(element)
                                              : computeMap(element);
  else if (!middle.tensors.contains(element.tensor))
    value = load(element);
  known[element.tensor].emplace_back(position, value);
  return value;
}

Value BodyBuilder::getTerm(const Sink &sink) {
  extents.back() = sink.extents.back();
  Value term = get(sink.source);
  if (!term || sink.kind == Sink::Kind::reduction ||
      sink.kind == Sink::Kind::store)
    return term;
  // A product rounds it itself.
  if (sink.kind == Sink::Kind::product ? Encoding(sink.op).parts == 1
                                       : middle.isRelaxed) {
    Value half = term;
    if (auto widening = term.getDefiningOp<arith::ExtFOp>())
      half = widening.getIn();
    if (auto rounding = half.getDefiningOp<arith::TruncFOp>();
        rounding && rounding.getIn().getType().isF32())
      return rounding.getIn();
  }
  return term.getType().isF32()
             ? term
             : scalars.make<arith::ExtFOp>(scalars.builder.getF32Type(), term);
}

bool BodyBuilder::shouldCompute(const Element &element) {
  Value tensor = element.tensor;
  if (element.isFlat || middle.tensors.contains(tensor))
    return !element.isFlat;
  auto op = tensor.getDefiningOp<GenericOp>();
  if (!op || !fusion::isPointwise(tensor))
    return false;
  ChainAxes axes = chain.getAxes();
  Axes along = fusion::getAxes(element.point);
  if (hasAxis(along, axes.row) && hasAxis(along, axes.column))
    return fusion::getConeCost(tensor, 16 * maxSideCost) < 16 * maxSideCost;
  return op.getBody()->getOps<GuardOp>().empty() &&
         (absorbed.contains(tensor) ||
          fusion::getConeCost(tensor, maxSideCost) < maxSideCost);
}

Value BodyBuilder::getBuffer(Value tensor) {
  if (inputs.insert(tensor))
    chain.getBody()->addArgument(
        getBufferType(fusion::getStorageType(getElementTypeOrSelf(tensor))),
        tensor.getLoc());
  return chain.getBody()->getArgument(llvm::find(inputs, tensor) -
                                      inputs.begin());
}

Value BodyBuilder::load(const Element &element) {
  Value value = scalars.access<LoadOp>(
      getPosition(element, extents.size(), sizes), getBuffer(element.tensor));
  if (isRowTotal(element.tensor))
    scalars.traits.markInexact(value);
  return fusion::fromStorage(scalars.builder, value,
                             getElementTypeOrSelf(element.tensor));
}

Value BodyBuilder::computeDot(const Element &element) {
  auto product = element.tensor.getDefiningOp<linalg::LinalgOp>();
  ChainAxes axes = chain.getAxes();
  Axes both = axisBit(axes.row) | axisBit(axes.column);
  Point loops = element.point;
  loops.append(
      fusion::spanAxes(sizes.constant(2), axes.narrow, axes.rank, sizes));
  std::array<Element, 2> operands;
  for (auto [operand, input, map] : llvm::zip(operands, product.getDpsInputs(),
                                              product.getIndexingMapsArray()))
    operand = {input, fusion::applyMap(map, loops, axes.rank, sizes)};
  int64_t width =
      cast<ShapedType>(operands[0].tensor.getType()).getShape().back();
  Encoding encoding(product);
  auto fibers = llvm::map_to_vector(operands, [&](const Element &operand) {
    return getFibers(operand, width, encoding);
  });
  // An operand may be a broadcast, which is the same for all rows or columns.
  Axes lhs = scalars.traits.of(fibers[0].front()).axes & both,
       rhs = scalars.traits.of(fibers[1].front()).axes & both;
  if (!llvm::has_single_bit(lhs) || !llvm::has_single_bit(rhs) || lhs == rhs)
    return nullptr;
  scalars.builder.setLoc(product.getLoc());
  Value dot = scalars.make<TileDotOp>(
      scalars.builder.getF32Type(), ValueRange(fibers[0]),
      ValueRange(fibers[1]), static_cast<uint64_t>(width), encoding.half,
      middle.isRelaxed);
  factors[dot] = operands;
  return dot;
}

Value BodyBuilder::computeMap(const Element &element) {
  auto op = element.tensor.getDefiningOp<GenericOp>();
  IRMapping values;
  for (auto [argument, input, map] :
       llvm::zip(op.getRegionInputArgs(), op.getInputs(),
                 op.getIndexingMapsArray())) {
    Value value = get(
        {input, fusion::applyMap(map, element.point, extents.size(), sizes)});
    if (!value)
      return nullptr;
    values.map(argument, value);
  }
  scalars.builder.setLoc(op.getLoc());
  for (Operation &inner : op.getBody()->without_terminator()) {
    auto operands =
        llvm::map_to_vector(inner.getOperands(), [&](Value operand) {
          return values.lookupOrDefault(operand);
        });
    Value result;
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      result = scalars.make<arith::IndexCastOp>(
          index.getType(),
          scalars.access<IndexOp>(element.point[index.getDim()]));
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
      result = gather(extract, element.point, values);
    } else if (isa<GuardOp>(inner)) {
      unchecked.insert(element.tensor);
      result = clampIndex(operands[0], operands[1]);
    } else {
      result = scalars.apply(&inner, operands);
    }
    values.map(inner.getResult(0), result);
  }
  return values.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
}

/// What a kernel.guard gives.
Value BodyBuilder::clampIndex(Value index, Value size) {
  Value zero = scalars.make<arith::ConstantIntOp>(int64_t{0}, 64),
        count = scalars.make<arith::IndexCastOp>(index.getType(), size);
  index = scalars.make<arith::SelectOp>(
      scalars.make<arith::CmpIOp>(arith::CmpIPredicate::slt, index, zero),
      scalars.make<arith::AddIOp>(index, count), index);
  return scalars.make<arith::SelectOp>(
      scalars.make<arith::CmpIOp>(arith::CmpIPredicate::ult, index, count),
      index, zero);
}

Value BodyBuilder::gather(tensor::ExtractOp extract, const Point &point,
                          const IRMapping &values) {
  unsigned rank = extents.size();
  fusion::Lookup lookup(extract, point, rank, sizes);
  unsigned all = rank + lookup.data.size();
  Element table =
      fusion::skipLayout({extract.getTensor(), lookup.point}, all, sizes);
  Linear position = getPosition(table, all, sizes);
  Value at =
      fusion::writeOffset(scalars.builder, fusion::getIndices(lookup, values),
                          ArrayRef(position.strides).drop_front(rank), sizes);
  position.strides.truncate(rank);
  Value buffer = getBuffer(table.tensor);
  return fusion::fromStorage(
      scalars.builder,
      scalars.access<GatherOp>(position, getElementTypeOrSelf(buffer), at,
                               buffer),
      extract.getType());
}

SmallVector<Value, 3> BodyBuilder::getFibers(Element operand, int64_t width,
                                             Encoding encoding) {
  ChainAxes axes = chain.getAxes();
  Shape own = extents;
  own.back() = sizes.constant(width);
  auto findNarrow = [&](const Element &element) {
    return llvm::find_if(element.point, [&](const Linear &index) {
      return isOneInteger(index.strides[axes.narrow]);
    });
  };
  // The earliest form of the operand is the one that other products share.
  Element source = operand;
  while (!source.isFlat &&
         (fusion::isLayout(source.tensor) || isWidened(source.tensor))) {
    auto widening = isWidened(source.tensor)
                        ? source.tensor.getDefiningOp<GenericOp>()
                        : nullptr;
    source = widening
                 ? Element{widening.getInputs()[0],
                           fusion::applyMap(widening.getIndexingMapsArray()[0],
                                            source.point, axes.rank, sizes)}
                 : stepBack(source, own, sizes);
    if (!source.isFlat && findNarrow(source) != source.point.end())
      operand = source;
  }
  SmallVector<Value, 3> parts{source.tensor};
  if (encoding.parts > 1 ||
      getElementTypeOrSelf(source.tensor) != encoding.half ||
      !suitsCopies(getPosition(source, axes.rank, sizes))) {
    int64_t dim = findNarrow(operand) - operand.point.begin();
    parts = pack(operand.tensor, dim, encoding);
    source = {parts.front(), operand.point};
    std::rotate(source.point.begin() + dim, source.point.begin() + dim + 1,
                source.point.end());
  }
  Linear position = getPosition(source, axes.rank, sizes);
  position.strides.back() = sizes.constant(0);
  return llvm::map_to_vector<3>(parts, [&](Value part) {
    return scalars.access<FiberOp>(
        position,
        RankedTensorType::get(ShapedType::kDynamic,
                              scalars.builder.getI16Type()),
        getBuffer(part), sizes.value(sizes.constant(1)));
  });
}

SmallVector<Value, 3> BodyBuilder::pack(Value tensor, int64_t dim,
                                        Encoding encoding) {
  SmallVector<Value, 3> &parts = tensors.packed[{tensor, dim, encoding.parts}];
  if (!parts.empty())
    return parts;
  conversion::Tensor x = tensors.wrap(tensor);
  auto order = llvm::to_vector(llvm::seq(std::ssize(x.shape)));
  std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
  x = tensors.transpose(x, order);
  for (int64_t number : llvm::seq(encoding.parts))
    parts.push_back(
        tensors
            .map(tensors.widen(x), x.shape, encoding.half,
                 [&](ImplicitLocOpBuilder &at, ValueRange in) -> Value {
                   if (encoding.parts == 1)
                     return arith::TruncFOp::create(at, encoding.half, in[0]);
                   Value upper = arith::ShRUIOp::create(
                       at, splitInThree(at, in[0])[number],
                       arith::ConstantIntOp::create(at, 16, 32));
                   return arith::BitcastOp::create(
                       at, encoding.half,
                       arith::TruncIOp::create(at, at.getI16Type(), upper));
                 })
            .value);
  // Each row then starts on a chunk. Nothing reads the padding.
  if (int64_t rest =
          getConstantIntValue(x.shape.back()).value_or(0) % chunkHalves) {
    x.shape.back() = sizes.constant(chunkHalves - rest);
    for (Value &part : parts)
      part = tensor::ConcatOp::create(
          tensors.builder, std::ssize(x.shape) - 1,
          ValueRange{
              part,
              tensors.materialize(
                  {{}, x.shape, tensors.builder.getZeroAttr(encoding.half)})});
  }
  return parts;
}

} // namespace pw::chains
