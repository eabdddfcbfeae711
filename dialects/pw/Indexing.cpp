// Gather and the scatters: their shapes, derivatives and batches. A gather and
// a scattered sum are each other's transposes.

#include "dialects/pw/Ops.h"
#include "dialects/pw/ShapeChecks.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pw {
namespace {

int64_t getRank(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getRank();
}

Shape scatteredShape(IndexingOpInterface op, ShapeSolver &solver) {
  const Shape picked = inferPickedShape(op, solver),
              updates = solver.shapeOf(op->getOperand(1));
  auto describe = [&] {
    return Clash{"needs updates of shape {0}, but has {1}", {picked, updates}};
  };
  if (picked.size() != updates.size())
    return solver.fail(describe());
  for (auto [a, b] : llvm::zip(picked, updates))
    solver.equal(a, b, describe);
  return solver.shapeOf(op->getOperand(0));
}

/// `Other` on `data`, with the indices and attributes of `op`.
template <typename Other>
Expr alike(IndexingOpInterface op, ArrayRef<Expr> data,
           ArrayRef<NamedAttribute> changed = {}) {
  SmallVector<Value> operands(data);
  llvm::append_range(operands, op.getIndices());
  NamedAttrList attributes(op->getAttrs());
  for (NamedAttribute attribute : changed)
    attributes.set(attribute.getName(), attribute.getValue());
  return data.front().build(Other::getOperationName(), operands, attributes);
}

Expr zerosLike(Expr shaped, Expr typed) {
  return typed.construct<ZerosOp>(shaped.shape(), typed.getElementType());
}

/// Whether each update is the last for its place. The updates' numbers are
/// scattered, but only once for each index, not for the axes that ride along.
Expr findLastWrites(ScatterOp op, Expr at) {
  IndexedAxes axes(op);
  Type i64 = at.getBuilder().getI64Type();
  Shape x = at.with(op.getX()).shape(),
        updates = at.with(op.getUpdates()).shape();
  Shape places(ArrayRef(x).take_front(axes.batch)), writes = places;
  llvm::append_range(places, ArrayRef(x).slice(axes.axis, axes.count));
  llvm::append_range(writes, ArrayRef(updates).slice(axes.axis, axes.own));

  Expr numbers = at.construct<OnesOp>(writes, i64);
  for (int64_t axis = axes.batch; axis < std::ssize(writes); ++axis) {
    Expr length =
        numbers.construct<FromSizeOp>({}, i64, at.indexValue(writes[axis]));
    numbers = numbers * length +
              at.construct<IotaOp>(
                  writes, i64, {},
                  {{"axis", at.getBuilder().getI64IntegerAttr(axis)}});
  }
  NamedAttribute first("axis", at.getBuilder().getI64IntegerAttr(axes.batch));
  Expr last = alike<ScatterMaxOp>(
      op, {at.construct<ZerosOp>(places, i64), numbers}, first);
  Expr isLast = alike<GatherOp>(op, last, first).apply<EqOp>(numbers);
  return isLast.reshape(axes.align(writes, at.index(1)));
}

/// Which elements of `x` and of the updates equal the result, and how many do
/// at each place.
struct Winners {
  Winners(IndexingOpInterface op, Expr wide) {
    auto hits = [](Expr x, Expr best) {
      return x.apply<EqOp>(best) | x.apply<IsNanOp>();
    };
    Expr result = wide.with(op->getResult(0));
    inX = hits(wide.with(op->getOperand(0)), result);
    inUpdates = hits(wide.with(op->getOperand(1)), alike<GatherOp>(op, result));
    count = alike<ScatterAddOp>(op, {inX.cast(wide.getElementType()),
                                     inUpdates.cast(wide.getElementType())});
  }

  Expr inX, inUpdates, count;
};

Expr pullBackExtremum(IndexingOpInterface op, const Partial &p) {
  Expr wide = p.seed.widen();
  Winners winners(op, wide);
  Expr share = wide / winners.count;
  return (p.operand == 0 ? where(winners.inX, share)
                         : where(winners.inUpdates, alike<GatherOp>(op, share)))
      .cast(p.seed.getElementType());
}

Expr pushForwardExtremum(IndexingOpInterface op, OpBuilder &builder,
                         ValueRange tangents) {
  Expr given(builder, op->getLoc(), tangents[0] ? tangents[0] : tangents[1]),
      wide = given.widen();
  Winners winners(op, wide);
  auto winning = [&](Expr wins, Value tangent) {
    return tangent ? where(wins, wide.with(tangent).widen())
                   : zerosLike(wins, wide);
  };
  Expr ofX = winning(winners.inX, tangents[0]);
  Expr total =
      alike<ScatterAddOp>(op, {ofX, winning(winners.inUpdates, tangents[1])});
  return (total / winners.count).cast(given.getElementType());
}

bool hasMappedIndex(const Batch &b, unsigned data) {
  return llvm::is_contained(ArrayRef(b.isMapped).drop_front(data), true);
}

/// The batch becomes the first axis of the data, which the indices share if
/// they must.
Expr batchWithData(const Batch &b, unsigned data) {
  IndexedAxes axes(cast<IndexingOpInterface>(b.op));
  bool isShared = axes.batch || hasMappedIndex(b, data);
  SmallVector<Value> operands;
  for (auto [position, input] : llvm::enumerate(b.inputs))
    operands.push_back(position < data ? b.mapped(position)
                       : isShared && !b.isMapped[position]
                           ? input.insertAxes({0})
                           : input);
  Builder builder(b.op);
  return b.rebuild(
      operands, {{"axis", builder.getI64IntegerAttr(axes.axis + 1)},
                 {"batch", builder.getI64IntegerAttr(axes.batch + isShared)}});
}

Expr moveAxis(Expr x, int64_t from, int64_t to) {
  auto order = llvm::to_vector(llvm::seq(x.getRank()));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return from == to ? x : x.transpose(order);
}

} // namespace

IndexedAxes::IndexedAxes(IndexingOpInterface op)
    : axis(wrapAxis(op.getAxis(), getRank(op->getOperand(0)))),
      batch(op.getBatch()), count(op.getIndices().size()),
      own(getRank(op.getIndices().front()) - batch),
      trailing(getRank(op->getOperand(0)) - axis - count) {}

Shape IndexedAxes::align(const Shape &index, Size one) const {
  Shape shape = index;
  shape.insert(shape.begin() + batch, axis - batch, one);
  shape.append(trailing, one);
  return shape;
}

Shape inferPickedShape(IndexingOpInterface op, ShapeSolver &solver) {
  const Shape x = solver.shapeOf(op->getOperand(0));
  if (op.getIndices().empty())
    return solver.fail("needs at least one index");
  if (!checkAxis(solver, op.getAxis(), x.size()))
    return {};
  if (op.getBatch() >
      static_cast<uint64_t>(std::min(wrapAxis(op.getAxis(), x.size()),
                                     getRank(op.getIndices().front()))))
    return solver.fail(
        "needs a batch from 0 up to its axis, and to the rank of its indices");
  IndexedAxes axes(op);
  if (axes.trailing < 0)
    return solver.fail(
        Clash{llvm::formatv("has {0} indices for the axes from {1} on of {{0}",
                            axes.count, axes.axis),
              {x}});

  Shape joint = solver.shapeOf(op.getIndices().front());
  for (Value index : op.getIndices().drop_front()) {
    const Shape before = joint, next = solver.shapeOf(index);
    if (next.size() != before.size())
      return solver.fail(Clash{"needs indices of one rank, but has {0} and {1}",
                               {before, next}});
    for (size_t axis = 0; axis < next.size(); ++axis)
      joint[axis] = solver.broadcast(before[axis], next[axis], [&] {
        return Clash{onAxis("cannot broadcast indices {0} with {1}", axis),
                     {before, next}};
      });
  }
  for (int64_t axis = 0; axis < axes.batch; ++axis)
    solver.stretch(joint[axis], x[axis], [&] {
      return Clash{
          onAxis("cannot share the batch of indices {0} with {1}", axis),
          {joint, x}};
    });
  Shape shape(ArrayRef(x).take_front(axes.axis));
  llvm::append_range(shape, ArrayRef(joint).drop_front(axes.batch));
  llvm::append_range(shape, ArrayRef(x).take_back(axes.trailing));
  return shape;
}

Shape GatherOp::inferShape(ShapeSolver &s) {
  return inferPickedShape(*this, s);
}
Shape ScatterOp::inferShape(ShapeSolver &s) { return scatteredShape(*this, s); }
Shape ScatterAddOp::inferShape(ShapeSolver &s) {
  return scatteredShape(*this, s);
}
Shape ScatterMaxOp::inferShape(ShapeSolver &s) {
  return scatteredShape(*this, s);
}
Shape ScatterMinOp::inferShape(ShapeSolver &s) {
  return scatteredShape(*this, s);
}

Expr GatherOp::pullBack(const Partial &p) {
  return alike<ScatterAddOp>(*this, {zerosLike(p.inputs[0], p.seed), p.seed});
}

Expr ScatterAddOp::pullBack(const Partial &p) {
  return p.operand == 0 ? p.seed : alike<GatherOp>(*this, p.seed);
}

Expr ScatterOp::pullBack(const Partial &p) {
  if (p.operand == 0)
    return alike<ScatterOp>(*this, {p.seed, zerosLike(p.inputs[1], p.seed)});
  Expr picked = alike<GatherOp>(*this, p.seed);
  return IndexedAxes(*this).own ? where(findLastWrites(*this, p.seed), picked)
                                : picked;
}

bool ScatterAddOp::omits(unsigned operand) {
  return operand == 1 && getDrops();
}

bool ScatterOp::omits(unsigned operand) {
  return operand == 0 || getDrops() || IndexedAxes(*this).own;
}

Expr ScatterMaxOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p);
}
Expr ScatterMinOp::pullBack(const Partial &p) {
  return pullBackExtremum(*this, p);
}

Expr ScatterMaxOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, builder, tangents);
}

Expr ScatterMinOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  return pushForwardExtremum(*this, builder, tangents);
}

/// A table that all examples share stays one table, and so does its gradient.
Expr GatherOp::batch(const Batch &b) {
  if (b.isMapped[0])
    return batchWithData(b, 1);
  IndexedAxes axes(*this);
  SmallVector<Value> operands{b.inputs[0]};
  for (auto [index, isMapped] :
       llvm::drop_begin(llvm::zip(b.inputs, b.isMapped)))
    operands.push_back(isMapped ? moveAxis(index, 0, axes.batch)
                                : index.insertAxes(axes.batch));
  return moveAxis(b.rebuild(operands), axes.axis, 0);
}

Expr ScatterOp::batch(const Batch &b) { return batchWithData(b, 2); }
Expr ScatterAddOp::batch(const Batch &b) { return batchWithData(b, 2); }
Expr ScatterMaxOp::batch(const Batch &b) { return batchWithData(b, 2); }
Expr ScatterMinOp::batch(const Batch &b) { return batchWithData(b, 2); }

} // namespace pw
