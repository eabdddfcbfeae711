// The ops that pick elements by index, or run along an axis in order.

#include "lib/Reference/Array.h"

#include "dialects/pw/Ops.h"
#include "lib/IO/Status.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace llvm;

namespace pw::reference {
namespace {

enum class Kind : uint8_t { Set, Add, Multiply, Max, Min };

Number combine(Kind kind, Number total, Number next, Element element) {
  auto bits = [](Number x) {
    return static_cast<uint64_t>(static_cast<int64_t>(x));
  };
  if (kind == Kind::Add)
    return isFloat(element) ? total + next
                            : static_cast<int64_t>(bits(total) + bits(next));
  // Partial products overflow as they do in the type that they are taken in.
  if (kind == Kind::Multiply && element == Element::f64)
    return static_cast<double>(total) * static_cast<double>(next);
  if (kind == Kind::Multiply && isFloat(element))
    return static_cast<float>(total) * static_cast<float>(next);
  if (kind == Kind::Multiply)
    return static_cast<int64_t>(bits(total) * bits(next));
  Number direction = kind == Kind::Max ? 1 : -1;
  bool wins = kind == Kind::Set || std::isnan(next) ||
              direction * next > direction * total ||
              (next == total && !std::signbit(direction * next));
  return wins ? next : total;
}

int64_t flatten(const Index &index, const Index &shape) {
  int64_t position = 0;
  for (auto [i, size] : zip_equal(index, shape))
    position = position * size + i;
  return position;
}

Result fromNumbers(const TensorType &type, ArrayRef<Number> numbers) {
  return generate(type, [&](const Index &) { return numbers.consume_front(); });
}

std::vector<Number> toNumbers(const Tensor &x) {
  std::vector<Number> numbers;
  for (int64_t position : seq(x.type.getCount()))
    numbers.push_back(readFlat(x, position));
  return numbers;
}

/// The elements that an op picks: their shape, and where each is in the tensor,
/// or -1 if it is dropped.
struct Picks {
  Index shape;
  std::vector<int64_t> positions;
};

Expected<Picks> findPicks(const Call &call) {
  auto op = cast<IndexingOpInterface>(call.op);
  const Index &x = call.tensors[0].type.shape;
  ArrayRef<Tensor> indices =
      ArrayRef(call.tensors).take_back(op.getIndices().size());
  auto axis = wrapAxis(op.getAxis(), std::ssize(x)),
       batch = static_cast<int64_t>(op.getBatch()),
       behind = axis + std::ssize(indices);
  Index joint;
  for (const Tensor &index : indices)
    if (Error error = broadcastShapes(joint, index.type.shape).moveInto(joint))
      return error;
  if (Error error = checkStretches({joint.begin(), joint.begin() + batch},
                                   {x.begin(), x.begin() + batch}))
    return error;
  Picks picks{{x.begin(), x.begin() + axis}, {}};
  picks.shape.insert(picks.shape.end(), joint.begin() + batch, joint.end());
  auto rest = std::ssize(picks.shape);
  picks.shape.insert(picks.shape.end(), x.begin() + behind, x.end());

  std::optional<std::pair<int64_t, int64_t>> leastBad;
  forEachIndex(picks.shape, [&](const Index &at) {
    Index inIndices(at.begin(), at.begin() + batch),
        inX(at.begin(), at.begin() + axis);
    inIndices.insert(inIndices.end(), at.begin() + axis, at.begin() + rest);
    bool isInside = true;
    for (const Tensor &index : indices) {
      auto given = static_cast<int64_t>(read(index, inIndices)),
           size = x[inX.size()];
      std::pair bad(std::ssize(inX), given);
      if (given < -size || given >= size) {
        isInside = false;
        leastBad = std::min(leastBad.value_or(bad), bad);
      }
      inX.push_back(given < 0 ? given + size : given);
    }
    inX.insert(inX.end(), at.begin() + rest, at.end());
    picks.positions.push_back(isInside ? flatten(inX, x) : -1);
  });
  if (leastBad && !op.getDrops())
    return makeBadIndexError(leastBad->second, leastBad->first,
                             x[leastBad->first]);
  return picks;
}

Result gather(const Call &call) {
  Expected<Picks> picks = findPicks(call);
  if (!picks)
    return picks.takeError();
  const Tensor &x = call.tensors[0];
  ArrayRef<int64_t> positions = picks->positions;
  return generate({x.type.element, picks->shape}, [&](const Index &) -> Number {
    int64_t position = positions.consume_front();
    return position < 0 ? 0 : readFlat(x, position);
  });
}

Result scatter(const Call &call, Kind kind) {
  Expected<Picks> picks = findPicks(call);
  if (!picks)
    return picks.takeError();
  const Tensor &x = call.tensors[0], &updates = call.tensors[1];
  if (picks->shape != updates.type.shape)
    return makeError("needs updates of shape {0}, but has {1}",
                     formatShape(picks->shape),
                     formatShape(updates.type.shape));
  std::vector<Number> totals = toNumbers(x);
  for (auto [update, position] :
       zip_equal(toNumbers(updates), picks->positions))
    if (position >= 0)
      totals[position] =
          combine(kind, totals[position], update, x.type.element);
  return fromNumbers(x.type, totals);
}

/// Replaces each element of `x` but a row's first with `advance` of the one
/// before it, itself and its position.
template <typename Op>
Result runAlong(Op op, const Tensor &x,
                function_ref<Number(Number, Number, int64_t)> advance) {
  const Index &shape = x.type.shape;
  int64_t axis = wrapAxis(op.getAxis(), std::ssize(shape)),
          step = op.getReverse() ? -1 : 1;
  std::vector<Number> totals = toNumbers(x);
  forEachIndex(shape, [&](Index at) {
    if (at[axis] == 0)
      return;
    at[axis] = step > 0 ? at[axis] : shape[axis] - 1 - at[axis];
    int64_t here = flatten(at, shape);
    at[axis] -= step;
    totals[here] = advance(totals[flatten(at, shape)], totals[here], here);
  });
  return fromNumbers(x.type, totals);
}

template <typename Op>
Result accumulate(Op op, const Tensor &x, Kind kind) {
  return runAlong(op, x, [&](Number total, Number next, int64_t) {
    return combine(kind, total, next, x.type.element);
  });
}

Result recur(RecurrenceOp op, const Tensor &a, const Tensor &b) {
  if (a.type.shape != b.type.shape)
    return makeError("needs operands of one shape, but has {0} and {1}",
                     formatShape(a.type.shape), formatShape(b.type.shape));
  return runAlong(op, b, [&](Number total, Number next, int64_t position) {
    Number factor = readFlat(a, position);
    return factor == 0 ? next : factor * total + next;
  });
}

/// Gives `visit` each element of `x` in row-major order, with the result that
/// it belongs to.
Result fold(const Tensor &x, ArrayRef<int64_t> written, bool keepDims,
            Element element, Number start,
            function_ref<void(Number &total, Index &at)> visit) {
  Index kept = x.type.shape, dropped = kept;
  SmallVector<int64_t> axes = wrapAxes(written, std::ssize(kept));
  for (int64_t axis : axes)
    kept[axis] = 1, dropped[axis] = -1;
  llvm::erase(dropped, -1);
  TensorType type{element, keepDims ? kept : dropped};
  std::vector<Number> totals(type.getCount(), start);
  forEachIndex(x.type.shape, [&](Index at) {
    Index corner = at;
    for (int64_t axis : axes)
      corner[axis] = 0;
    visit(totals[flatten(corner, kept)], at);
  });
  return fromNumbers(type, totals);
}

template <typename Op>
Result findFirst(Op op, const Tensor &x, Number direction) {
  int64_t axis = wrapAxis(op.getAxis(), std::ssize(x.type.shape));
  if (x.type.shape[axis] == 0)
    return makeError("has no value: an axis of {0} is empty",
                     formatShape(x.type.shape));
  return fold(x, axis, op.getKeepDims(), Element::i64, 0,
              [&](Number &found, Index &at) {
                Number next = read(x, at);
                int64_t position =
                    std::exchange(at[axis], static_cast<int64_t>(found));
                Number best = read(x, at);
                if (!std::isnan(best) &&
                    (std::isnan(next) || direction * next > direction * best))
                  found = position;
              });
}

} // namespace

Result evaluateIndexing(const Call &call) {
  ArrayRef<Tensor> x = call.tensors;
  return TypeSwitch<mlir::Operation *, Result>(call.op)
      .Case([&](GatherOp) { return gather(call); })
      .Case([&](ScatterOp) { return scatter(call, Kind::Set); })
      .Case([&](ScatterAddOp) { return scatter(call, Kind::Add); })
      .Case([&](ScatterMaxOp) { return scatter(call, Kind::Max); })
      .Case([&](ScatterMinOp) { return scatter(call, Kind::Min); })
      .Case([&](CumSumOp op) { return accumulate(op, x[0], Kind::Add); })
      .Case([&](CumProdOp op) { return accumulate(op, x[0], Kind::Multiply); })
      .Case([&](CumMaxOp op) { return accumulate(op, x[0], Kind::Max); })
      .Case([&](CumMinOp op) { return accumulate(op, x[0], Kind::Min); })
      .Case([&](RecurrenceOp op) { return recur(op, x[0], x[1]); })
      .Case([&](ProdOp op) {
        Element element = x[0].type.element;
        return fold(x[0], op.getAxes(), op.getKeepDims(), element, 1,
                    [&](Number &total, Index &at) {
                      total = combine(Kind::Multiply, total, read(x[0], at),
                                      element);
                    });
      })
      .Case([&](ArgMaxOp op) { return findFirst(op, x[0], 1); })
      .Case([&](ArgMinOp op) { return findFirst(op, x[0], -1); })
      .Default(
          [](mlir::Operation *) { return makeError("cannot be interpreted"); });
}

} // namespace pw::reference
