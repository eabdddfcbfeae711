#include "passes/PwToLinalg/Indexing.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Target.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/PwToLinalg/ScalarMeaning.h"
#include "passes/PwToLinalg/SizeSolver.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using mlir::arith::CmpIPredicate;
using pw::kernel::Combiner;

namespace pw::conversion {
namespace {

/// Where a table has this many times the elements of its updates, three passes
/// over those cost less than widening the table and narrowing it again.
constexpr int64_t sparseRatio = 4;

Value asInteger(ImplicitLocOpBuilder &builder, Value size) {
  return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(), size);
}

Value selectScalar(ImplicitLocOpBuilder &builder, ValueRange s) {
  return arith::SelectOp::create(builder, s[0], s[1], s[2]);
}

} // namespace

Value IndexingBuilder::getFrame() {
  return sizes.insert([](OpBuilder &at, Location loc) -> Value {
    return kernel::FrameOp::create(at, loc);
  });
}

IndexingBuilder::Places IndexingBuilder::getRow(const Tensor &table,
                                                const Tensor &position) {
  return {IndexedAxes(std::ssize(table.shape)), {position}};
}

Tensor IndexingBuilder::readRow(const Tensor &table, const Tensor &position) {
  Shape shape(llvm::drop_begin(table.shape));
  if (table.splat || isEmpty(shape))
    return {{},
            shape,
            table.splat ? table.splat
                        : builder.getZeroAttr(table.getElementType())};
  return lookUp(table, getRow(table, position), shape);
}

Tensor IndexingBuilder::writeRow(const Tensor &table, const Tensor &row,
                                 const Tensor &position) {
  return combineInto(table, row, getRow(table, position), Combiner::set);
}

/// An index that is out of range becomes 0, so that element must exist.
void IndexingBuilder::requireElements(Operation *op, int64_t axis, Size size,
                                      const Shape &index) {
  Size zero = sizes.constant(0);
  Value hasElements = sizes.compare(CmpIPredicate::sgt, size, zero);
  Value hasNoIndex =
      sizes.compare(CmpIPredicate::eq, sizes.product(index), zero);
  sizes.insert([&](OpBuilder &at, Location) {
    return kernel::RequireOp::create(
        at, op->getLoc(),
        at.createOrFold<arith::OrIOp>(op->getLoc(), hasElements, hasNoIndex),
        formatPlace(op) + "cannot index axis " + std::to_string(axis) +
            ": it is empty",
        ValueRange());
  });
}

void IndexingBuilder::checkEmptyScatter(IndexingOpInterface op,
                                        const Shape &table,
                                        const Shape &updates) {
  IndexedAxes axes(op);
  for (int64_t axis : llvm::seq(axes.axis, axes.axis + axes.count))
    if (!op.getDrops() && knownSize(table[axis]) == 0 && !isEmpty(updates))
      requireElements(op, axis, table[axis], updates);
}

IndexingBuilder::Places IndexingBuilder::findPlaces(IndexingOpInterface op,
                                                    ArrayRef<Tensor> in) {
  Places places{IndexedAxes(op)};
  Type i64 = builder.getI64Type(), i1 = builder.getI1Type();
  int64_t axis = places.axes.axis;
  for (const Tensor &given : in.take_back(places.axes.count)) {
    if (!knownSize(in[0].shape[axis]))
      requireElements(op, axis, in[0].shape[axis], given.shape);
    Value size = sizes.value(in[0].shape[axis]);
    std::string message = formatPlace(op) +
                          "index {} is out of range for axis " +
                          std::to_string(axis++) + " of size {}";
    Shape aligned = places.axes.align(given.shape, sizes.constant(1));
    Tensor index = convertTo(given, i64);
    if (!op.getDrops()) {
      Value frame = getFrame();
      index = map(index, index.shape, i64,
                  [&](ImplicitLocOpBuilder &b, ValueRange s) -> Value {
                    return kernel::GuardOp::create(b, i64, s[0], size, frame,
                                                   message);
                  });
      places.indices.push_back(view(index, aligned));
      continue;
    }
    Tensor zero{{}, {}, builder.getI64IntegerAttr(0)};
    index = map({index, zero}, index.shape, i64,
                [&](ImplicitLocOpBuilder &b, ValueRange s) {
                  Value isNegative =
                      arith::CmpIOp::create(b, CmpIPredicate::slt, s[0], s[1]);
                  return selectScalar(
                      b, {isNegative,
                          arith::AddIOp::create(b, s[0], asInteger(b, size)),
                          s[0]});
                });
    Tensor isInside =
        map(index, index.shape, i1,
            [&](ImplicitLocOpBuilder &b, ValueRange s) -> Value {
              return arith::CmpIOp::create(b, CmpIPredicate::ult, s[0],
                                           asInteger(b, size));
            });
    places.indices.push_back(view(
        map({isInside, index, zero}, index.shape, i64, selectScalar), aligned));
    places.areInside.push_back(view(isInside, aligned));
  }
  return places;
}

Tensor IndexingBuilder::keepInside(const Places &places, Tensor x,
                                   const Tensor &elsewhere) {
  for (const Tensor &isInside : places.areInside)
    x = map({isInside, x, elsewhere}, x.shape, x.getElementType(),
            selectScalar);
  return x;
}

Tensor IndexingBuilder::lookUp(const Tensor &table, const Places &places,
                               const Shape &shape) {
  Value source = materialize(table);
  return map(places.indices, shape, table.getElementType(),
             [&](ImplicitLocOpBuilder &b, ValueRange picked) -> Value {
               SmallVector<Value> position;
               for (int64_t loop : llvm::seq(places.axes.axis))
                 position.push_back(linalg::IndexOp::create(b, loop));
               for (Value index : picked)
                 position.push_back(
                     arith::IndexCastOp::create(b, b.getIndexType(), index));
               for (int64_t loop = std::ssize(shape) - places.axes.trailing;
                    loop < std::ssize(shape); ++loop)
                 position.push_back(linalg::IndexOp::create(b, loop));
               return tensor::ExtractOp::create(b, source, position);
             });
}

Tensor IndexingBuilder::gather(Operation *op, ArrayRef<Tensor> in,
                               const Shape &shape) {
  Places places = findPlaces(cast<IndexingOpInterface>(op), in);
  Tensor table = in[0],
         zero{{}, {}, builder.getZeroAttr(table.getElementType())};
  // With no index to check, it does not matter which element is picked.
  if (table.splat && !places.areInside.empty())
    return keepInside(places, {{}, shape, table.splat}, zero);
  // Every index is then out of range, and must still be reported.
  if (isEmpty(table.shape)) {
    table = {{}, table.shape, zero.splat};
    llvm::replace(table.shape, sizes.constant(0), sizes.constant(1));
  }
  return keepInside(places, lookUp(table, places, shape), zero);
}

Tensor IndexingBuilder::combineInto(const Tensor &base, const Tensor &updates,
                                    const Places &places, Combiner combiner) {
  const IndexedAxes &axes = places.axes;
  // With one update for each row of a constant, no table needs to be stored.
  if (base.splat && axes.count == 1 && axes.own == 1 &&
      isOneInteger(updates.shape[axes.axis]) &&
      base.getElementType() == updates.getElementType())
    return map(
        {base, updates, places.indices.front()}, base.shape,
        base.getElementType(), [&](ImplicitLocOpBuilder &b, ValueRange s) {
          Value isHit = arith::CmpIOp::create(
              b, CmpIPredicate::eq, s[2],
              asInteger(b, linalg::IndexOp::create(b, axes.axis)));
          return selectScalar(
              b, {isHit,
                  combiner == Combiner::set
                      ? s[1]
                      : kernel::combine(b, b.getLoc(), combiner, s[0], s[1]),
                  s[0]});
        });
  auto dims = llvm::to_vector(llvm::seq(axes.axis));
  dims.append(axes.count, -1);
  llvm::append_range(dims, llvm::seq(axes.axis + axes.own,
                                     axes.axis + axes.own + axes.trailing));
  auto indices = llvm::map_to_vector(places.indices, [&](const Tensor &index) {
    return map(index, updates.shape, builder.getI64Type(), copyScalar).value;
  });
  Value start = materialize(base);
  return {kernel::ScatteredOp::create(builder, start.getType(), combiner,
                                      materialize(updates), start, indices,
                                      ValueRange(), dims),
          base.shape};
}

/// Any number of f32 terms may meet in one place, so their total is an f64. A
/// GPU's passes keep wide totals of their own, in whichever way costs least.
Tensor IndexingBuilder::addAccurately(const Tensor &base, const Tensor &updates,
                                      const Places &places) {
  using kernel::getVolume;
  ArrayRef<Size> terms =
      ArrayRef(updates.shape).slice(places.axes.axis, places.axes.own);
  bool isGpu =
      kernel::Target::of(builder.getBlock()->getParentOp()).loopLevel ==
      kernel::Level::thread;
  if (!base.getElementType().isF32() || isGpu ||
      getVolume(terms).value_or(INT64_MAX) <= maxSumTerms)
    return combineInto(base, updates, places, Combiner::add);
  Type f64 = builder.getF64Type();
  if (getVolume(updates.shape).value_or(INT64_MAX) >
      getVolume(base.shape).value_or(0) / sparseRatio)
    return combineInto(convertTo(base, f64), updates, places, Combiner::add);
  // Only the places that are updated get a wide total; the rest is never
  // touched.
  Tensor starts = base.splat ? Tensor{{}, updates.shape, base.splat}
                             : lookUp(base, places, updates.shape);
  Tensor totals = combineInto({empty(base.shape, f64), base.shape},
                              convertTo(starts, f64), places, Combiner::set);
  totals = combineInto(totals, updates, places, Combiner::add);
  return combineInto(
      base,
      convertTo(lookUp(totals, places, updates.shape), base.getElementType()),
      places, Combiner::set);
}

/// No value leaves an element as it is, so dropped writes go to a spare one.
Tensor IndexingBuilder::setInside(const Tensor &base, const Tensor &updates,
                                  Places places) {
  int64_t axis = places.axes.axis;
  Value size = sizes.value(base.shape[axis]);
  Tensor spare = map(
      {}, {}, builder.getI64Type(),
      [&](ImplicitLocOpBuilder &b, ValueRange) { return asInteger(b, size); });
  Tensor &first = places.indices.front();
  first = keepInside(
      places, map(first, updates.shape, builder.getI64Type(), copyScalar),
      spare);

  Shape edge = base.shape, longer = base.shape;
  edge[axis] = sizes.constant(1);
  longer[axis] = sizes.add(longer[axis], edge[axis]);
  Type element = base.getElementType();
  SmallVector<Value> parts{
      materialize(base), materialize({{}, edge, builder.getZeroAttr(element)})};
  Tensor padded{tensor::ConcatOp::create(
                    builder, getTensorType(longer, element), axis, parts),
                longer};
  return extract(combineInto(padded, updates, places, Combiner::set),
                 Shape(edge.size(), sizes.constant(0)), base.shape,
                 Shape(edge.size(), sizes.constant(1)));
}

Tensor IndexingBuilder::replaceOnce(const Tensor &base, const Tensor &updates,
                                    const Places &places, Combiner combiner) {
  Tensor old = lookUp(base, places, updates.shape), next = updates;
  if (combiner != Combiner::set)
    next = convertTo(map({widen(old), widen(updates)}, updates.shape,
                         getComputeType(base.getElementType()),
                         [&](ImplicitLocOpBuilder &b, ValueRange s) {
                           return kernel::combine(b, b.getLoc(), combiner, s[0],
                                                  s[1]);
                         }),
                     base.getElementType());
  return combineInto(base, keepInside(places, next, old), places,
                     Combiner::set);
}

Tensor IndexingBuilder::scatter(Operation *op, ArrayRef<Tensor> in,
                                Combiner combiner) {
  if (isEmpty(in[1].shape))
    return in[0];
  Places places = findPlaces(cast<IndexingOpInterface>(op), in);
  // The ways below copy the whole table, but one index meets no other.
  if (!places.axes.own &&
      (combiner == Combiner::set ? !places.areInside.empty()
                                 : isHalf(in[0].getElementType())))
    return replaceOnce(in[0], in[1], places, combiner);
  if (combiner == Combiner::set)
    return places.areInside.empty()
               ? combineInto(in[0], in[1], places, combiner)
               : setInside(in[0], in[1], places);
  Tensor base = widen(in[0]), updates = widen(in[1]);
  // One sum goes on from another's wide total, so a kernel can do both.
  if (Value wide = wideTotals.lookup(in[0].value);
      wide && combiner == Combiner::add && op->getOperand(0).hasOneUse())
    base.value = wide;
  updates = keepInside(
      places, updates,
      {{}, {}, kernel::getExactIdentity(combiner, updates.getElementType())});
  Tensor total = combiner == Combiner::add
                     ? addAccurately(base, updates, places)
                     : combineInto(base, updates, places, combiner);
  Tensor result = convertTo(total, in[0].getElementType());
  if (result.getElementType().isF32() && total.getElementType().isF64())
    wideTotals[result.value] = total.value;
  return result;
}

Tensor IndexingBuilder::scan(ArrayRef<Tensor> in, int64_t axis,
                             Combiner combiner) {
  const Tensor &x = in.back();
  if (knownSize(x.shape[axis]) == 1)
    return x;
  Value source = materialize(widen(x)), factors;
  // The first step has no total to scale, not even by ∞.
  if (in.size() > 1)
    factors =
        map(widen(in[0]), x.shape, getElementTypeOrSelf(source),
            [&](ImplicitLocOpBuilder &b, ValueRange s) {
              Value step = asInteger(b, linalg::IndexOp::create(b, axis));
              Value isFirst =
                  arith::CmpIOp::create(b, CmpIPredicate::eq, step,
                                        arith::ConstantIntOp::create(b, 0, 64));
              return selectScalar(b, {isFirst,
                                      arith::ConstantOp::create(
                                          b, b.getZeroAttr(s[0].getType())),
                                      s[0]});
            })
            .value;
  return convertTo({kernel::ScannedOp::create(builder, source.getType(),
                                              combiner, source, factors, axis),
                    x.shape},
                   x.getElementType());
}

} // namespace pw::conversion
