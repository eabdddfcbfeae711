#include "passes/GPU/LayerWriter.h"

#include "mlir/IR/Matchers.h"
#include "passes/GPU/Grid.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

SmallVector<Place> listPlaces(const Layer &layer, Axes axes, Place start) {
  start.resize(layer.shorts.size());
  SmallVector<Place> places{start};
  for (auto [number, local] : llvm::enumerate(layer.shorts))
    if (hasAxis(axes, local.axis))
      for (Place &place : std::exchange(places, {}))
        for (place[number] = 0; place[number] < local.size; ++place[number])
          places.push_back(place);
  return places;
}

int64_t countFeatures(const Layer &layer, Axes axes) {
  return hasAxis(axes, layer.features.axis) ? layer.features.size : 1;
}

RowPlace locate(const Layer &layer, Value buffer, const Linear &position,
                const Place &place, Sizes &sizes) {
  auto getStride = [&](const LocalAxis &local, int64_t steps) {
    return sizes.multiply(position.strides[local.axis],
                          sizes.constant(steps * local.scale));
  };
  int64_t features = countFeatures(layer, getAxes(position));
  RowPlace row{buffer, position.offset, getStride(layer.points, 1),
               getStride(layer.features, features > 1), features};
  for (auto [local, index] : llvm::zip(layer.shorts, place))
    row.offset = sizes.add(row.offset, getStride(local, index));
  return row;
}

bool isOverPoints(const Layer &layer, ReduceOp sum) {
  return sum && hasAxis(toAxes(sum.getOver()), layer.points.axis);
}

void LayerWriter::store(StoreOp op, bool isKept) {
  Linear position = op.getPosition();
  for (const Place &place : listPlaces(layer, getAxes(position))) {
    RowPlace to = locate(layer, op.getBuffer(), position, place, host);
    Values row;
    for (int64_t point : llvm::seq(points))
      for (int64_t own : llvm::seq(countOwnFeatures(to.features)))
        row.push_back(get(op.getValue(), place, point, own));
    rows.store(to, row, isKept);
  }
}

Value LayerWriter::combineTerms(ReduceOp sum, const Place &result,
                                int64_t point, int64_t own) {
  Axes over = toAxes(sum.getOver());
  bool takesPoints = isOverPoints(layer, sum);
  int64_t features = countFeatures(layer, over);
  Value identity = arith::ConstantOp::create(
      builder, getIdentity(sum.getCombiner(), sum.getType()));
  Values terms;
  for (const Place &place : listPlaces(layer, over, result))
    for (int64_t i : llvm::seq(takesPoints ? points : 1))
      for (int64_t j : llvm::seq(countOwnFeatures(features))) {
        Value term = get(sum.getValue(), place, takesPoints ? i : point,
                         features > 1 ? j : own);
        if (Value counts =
                both(builder, takesPoints ? rows.hasPoint(i) : nullptr,
                     rows.hasFeature(j, features)))
          term = arith::SelectOp::create(builder, counts, term, identity);
        terms.push_back(term);
      }
  auto add = [&](Value a, Value b) {
    return fold(combine(builder, sum.getLoc(), sum.getCombiner(), a, b)
                    .getDefiningOp());
  };
  for (size_t i = 0; i + 1 < terms.size(); i += 2)
    terms.push_back(add(terms[i], terms[i + 1]));
  return takesPoints ? terms.back() : add(identity, terms.back());
}

LayerWriter::Key LayerWriter::getKey(Value value, const Place &place,
                                     int64_t point, int64_t own) {
  Axes axes = variation.of(value);
  int64_t number = 0;
  for (auto [local, index] : llvm::zip(layer.shorts, place))
    number = number * local.size + (hasAxis(axes, local.axis) ? index : 0);
  return {value, number, hasAxis(axes, layer.points.axis) ? point : 0,
          hasAxis(axes, layer.features.axis) ? own : 0};
}

void LayerWriter::define(Value value, const Place &place, const Values &row) {
  int64_t each = std::ssize(row) / points;
  for (int64_t i = 0; i < std::ssize(row); ++i)
    known[getKey(value, place, i / each, i % each)] = row[i];
}

/// The masks of derivatives are often constants here.
Value LayerWriter::fold(Operation *op) {
  Values results;
  if (failed(builder.tryFold(op, results)) || results.empty())
    return op->getResult(0);
  op->erase();
  return results.front();
}

Value LayerWriter::get(Value value, const Place &place, int64_t point,
                       int64_t own) {
  if (value.getParentBlock() != fused.getBody())
    return value;
  Key key = getKey(value, place, point, own);
  if (Value found = known.lookup(key))
    return found;
  Operation *op = value.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op)) {
    define(load, place,
           rows.load(locate(layer, load.getBuffer(), load.getPosition(), place,
                            host)));
  } else if (auto dot = dyn_cast<DotOp>(op)) {
    multiply(dot);
  } else if (auto sum = dyn_cast<ReduceOp>(op)) {
    reduce(sum, place);
  } else if (auto index = dyn_cast<IndexOp>(op)) {
    known[key] = writeIndex(index, place, point, own);
  } else {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value x) { return get(x, place, point, own); });
    Operation *clone = builder.clone(*op);
    clone->setOperands(operands);
    Value result =
        op->getNumResults() == 1
            ? fold(clone)
            : clone->getResult(cast<OpResult>(value).getResultNumber());
    known[key] = result;
  }
  return known.at(key);
}

Value LayerWriter::writeIndex(IndexOp index, const Place &place, int64_t point,
                              int64_t own) {
  RowPlace row = locate(layer, nullptr, index.getPosition(), place, host);
  Sizes at(builder, builder.getLoc());
  Size start =
      at.add(row.offset, at.multiply(rows.getPoint(point), row.length));
  Size position = at.add(
      start, at.multiply(rows.getFeature(own, row.features), row.stride));
  return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                  at.value(position));
}

/// All places at once, so that they share the loads of the weights.
void LayerWriter::multiply(DotOp dot) {
  auto fiber = dot.getLhs().getDefiningOp<FiberOp>();
  Weights weights(dot);
  SmallVector<Place> places = listPlaces(layer, variation.of(&*dot));
  auto factors = llvm::map_to_vector(places, [&](const Place &place) {
    RowPlace row =
        locate(layer, fiber.getBuffer(), fiber.getPosition(), place, host);
    row.features = weights.terms;
    row.stride = getAsOpFoldResult(fiber.getStep());
    return rows.load(row);
  });
  for (auto [place, row] : llvm::zip(places, rows.multiply(factors, weights)))
    define(dot, place, row);
}

void LayerWriter::reduce(ReduceOp sum, const Place &place) {
  int64_t each = countOwnFeatures(countFeatures(layer, toAxes(sum.getPer())));
  Values row;
  for (int64_t point : llvm::seq(points))
    for (int64_t own : llvm::seq(each))
      row.push_back(combineTerms(sum, place, point, own));
  if (countFeatures(layer, toAxes(sum.getOver())) > 1) {
    bool isUniform = llvm::all_of(
        row, [](Value total) { return matchPattern(total, m_Constant()); });
    for (int64_t lanes = 1; isUniform && lanes < warpSize; lanes *= 2)
      for (Value &total : row)
        total =
            fold(combine(builder, sum.getLoc(), sum.getCombiner(), total, total)
                     .getDefiningOp());
    if (!isUniform)
      row = createAllReduce(
          builder, SmallVector<Combiner>(row.size(), sum.getCombiner()), row,
          {host.constant(1), host.constant(warpSize)}, false);
  }
  define(sum, place, row);
}

} // namespace pw::gpu
