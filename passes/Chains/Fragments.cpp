#include "passes/Chains/Fragments.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/ThreadCode.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

Fragments::Key Fragments::getKey(Value value, Spot spot) {
  Axes axes = traits.of(value).axes;
  return {value, hasAxis(axes, traits.axes.row) ? spot.row : 0,
          axes >= axisBit(traits.axes.column) ? spot.across : 0};
}

Value Fragments::get(Value value, Spot spot) {
  if (!traits.isInside(value))
    return value;
  Key key = getKey(value, spot);
  spot = {std::get<1>(key), std::get<2>(key)};
  if (provide && !known.contains(key))
    provide(*this, value, spot);
  if (Value result = known.lookup(key))
    return result;
  Value result = compute(cast<OpResult>(value), spot);
  return known[key] = result;
}

Value Fragments::compute(OpResult result, Spot spot) {
  Operation *op = result.getOwner();
  if (isa<TileMaskOp>(op))
    return isInterior ? arith::ConstantIntOp::create(builder, 1, 1)
                      : get(op->getOperand(0), spot);
  if (Value value = computeOnIndex(op, spot))
    return value;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand, spot); });
  builder.setLoc(op->getLoc());
  if (auto load = dyn_cast<LoadOp>(op))
    return memref::LoadOp::create(builder, load.getBuffer(),
                                  locate(load.getPosition(), spot));
  if (auto gather = dyn_cast<GatherOp>(op))
    return memref::LoadOp::create(
        builder, gather.getBuffer(),
        Value(arith::AddIOp::create(
            builder, locate(gather.getPosition(), spot),
            arith::IndexCastOp::create(builder, builder.getIndexType(),
                                       operands.front()))));

  SmallVector<Value> results;
  if (auto rarely = dyn_cast<RarelyOp>(op)) {
    ValueRange rest = ValueRange(operands).drop_front();
    results = gpu::choose(
        builder, operands.front(),
        [&]() -> SmallVector<Value> {
          return func::CallOp::create(builder, rarely.getCallee(),
                                      op->getResultTypes(),
                                      rest.drop_back(op->getNumResults()))
              .getResults();
        },
        [&]() -> SmallVector<Value> {
          return rest.take_back(op->getNumResults());
        });
  } else {
    results = cloneOrFold(builder, op, operands);
  }
  for (auto [old, fresh] : llvm::zip(op->getResults(), results))
    define(old, spot, fresh);
  return results[result.getResultNumber()];
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

/// The largest magnitude of an index, if that fits 32 bits.
std::optional<int64_t> Fragments::findBound(IndexOp index) {
  ArrayRef<int64_t> terms = index.getStaticTerms();
  double bound = std::abs(static_cast<double>(terms.front()));
  for (auto [axis, stride, size] :
       llvm::enumerate(terms.drop_front(), chain.getStaticSizes()))
    bound += std::abs(static_cast<double>(stride)) *
             static_cast<double>((ShapedType::isStatic(size) ? size
                                  : axis < traits.axes.row   ? INT32_MAX
                                                             : maxSide) +
                                 panelWidth);
  return bound < INT32_MAX ? std::optional(static_cast<int64_t>(bound))
                           : std::nullopt;
}

/// An i32 if the index has a bound, and else an i64.
Value Fragments::evaluate(IndexOp index, Word row, Word other) {
  Linear position = index.getPosition();
  Size ofRow = position.strides[traits.axes.row];
  Size ofOther = position.strides[position.variesAlong(traits.axes.narrow)
                                      ? traits.axes.narrow
                                      : traits.axes.column];
  Sizes at(builder, builder.getLoc());
  Size start = locateBatch(position);
  if (findBound(index))
    return Word(builder, at.value(start)) +
           row * Word(builder, at.value(ofRow)) +
           other * Word(builder, at.value(ofOther));
  return arith::IndexCastOp::create(
      builder, builder.getI64Type(),
      at.value(at.add(start, at.add(at.multiply(row.toIndex(), ofRow),
                                    at.multiply(other.toIndex(), ofOther)))));
}

/// The points of a thread are a constant apart. So an index is computed once,
/// and a test or a conversion of it takes one instruction for each point.
Value Fragments::computeOnIndex(Operation *op, Spot spot) {
  auto index = isa<arith::CmpIOp, arith::SIToFPOp>(op)
                   ? op->getOperand(0).getDefiningOp<IndexOp>()
                   : dyn_cast<IndexOp>(op);
  if (!index)
    return nullptr;
  std::optional<int64_t> bound = findBound(index);
  if (!bound)
    return index == op ? evaluate(index, rows.first + spot.getRowOffset(),
                                  across.first + spot.getOffsetAcross())
                       : nullptr;
  // Without the offset, so that tests against several bounds share it.
  Value &first = known[{index, -1, -1}];
  ArrayRef<int64_t> strides = index.getStaticTerms().drop_front();
  int64_t offset = index.getStaticTerms().front();
  if (!first)
    first = Word(builder, evaluate(index, rows.first, across.first)) - offset;
  offset += strides[traits.axes.row] * spot.getRowOffset() +
            (strides[traits.axes.column] + strides[traits.axes.narrow]) *
                spot.getOffsetAcross();
  if (index == op)
    return builder.createOrFold<arith::ExtSIOp>(index.getType(),
                                                Word(builder, first) + offset);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return isZeroInteger(compare.getRhs()) &&
                   compare.getPredicate() < arith::CmpIPredicate::ult
               ? builder.createOrFold<arith::CmpIOp>(
                     compare.getPredicate(), first, Word(builder, -offset))
               : nullptr;
  Type type = op->getResult(0).getType();
  if (!type.isF32() || *bound >= 1 << 24)
    return arith::SIToFPOp::create(builder, type,
                                   Word(builder, first) + offset);
  return arith::AddFOp::create(
      builder, arith::SIToFPOp::create(builder, type, first),
      arith::ConstantOp::create(
          builder, builder.getF32FloatAttr(static_cast<float>(offset))));
}

Fragments Fragments::moveTo(Word row, Word other) const {
  Fragments moved(chain, traits, builder, batch, {rows.axis, row, rows.size, 0},
                  {across.axis, other, across.size, 0});
  for (auto [key, value] : known)
    if (traits.of(std::get<0>(key)).axes < axisBit(traits.axes.row))
      moved.known[key] = value;
  return moved;
}

void Fragments::measureBound(LoadOp bound, Word top, Word lane) {
  Word one(builder, moveTo(top + lane, lane).get(bound)),
      other(builder, moveTo(top + lane + keptRows / 2, lane).get(bound));
  bounds[bound] = {
      combineLanes(builder, Combiner::min, one.min(other), keptRows / 2),
      combineLanes(builder, Combiner::max, one.max(other), keptRows / 2)};
}

Interval Fragments::getRange(Value value, Interval ofRows, Interval ofColumns) {
  auto getLeaf = [&](Operation *op) {
    auto index = dyn_cast<IndexOp>(op);
    if (!index)
      return bounds.at(op);
    auto findEnd = [&](bool isHigh) -> Value {
      auto pick = [&](unsigned axis, Interval range) {
        return Word(builder, (index.getStaticTerms()[axis + 1] > 0) == isHigh
                                 ? range.high
                                 : range.low);
      };
      Value end = evaluate(index, pick(traits.axes.row, ofRows),
                           pick(traits.axes.column, ofColumns));
      return end.getType() == index.getType()
                 ? end
                 : arith::ExtSIOp::create(builder, index.getType(), end);
    };
    return Interval{findEnd(false), findEnd(true)};
  };
  return RangeWriter(builder, traits, getLeaf,
                     [&](Value uniform) { return get(uniform); })
      .get(value);
}

Size Fragments::locateBatch(const Linear &position) {
  Sizes at(builder, builder.getLoc());
  Size index = position.offset;
  for (auto [own, stride] : llvm::zip(batch, position.strides))
    index = at.add(index, at.multiply(own, stride));
  return index;
}

Value Fragments::exists(const Side &side, int64_t offset) {
  return offset < side.safeOffsets ? arith::ConstantIntOp::create(builder, 1, 1)
                                   : side.first + offset < side.size;
}

Value Fragments::locate(const Linear &position, Spot spot) {
  Sizes at(builder, builder.getLoc());
  Size index = locateBatch(position), constant = at.constant(0);
  for (auto [side, offset] : {std::pair(rows, spot.getRowOffset()),
                              std::pair(across, spot.getOffsetAcross())}) {
    if (!position.variesAlong(side.axis))
      continue;
    Size stride = position.strides[side.axis];
    bool isSafe = offset < side.safeOffsets;
    index = at.add(
        index, at.multiply((isSafe ? side.first
                                   : (side.first + offset).min(side.size - 1))
                               .toIndex(),
                           stride));
    constant =
        at.add(constant, at.multiply(at.constant(isSafe ? offset : 0), stride));
  }
  return builder.createOrFold<arith::AddIOp>(at.value(index),
                                             at.value(constant));
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

void Fragments::store(StoreOp op, int count) {
  Linear position = op.getPosition();
  Type element = op.getValue().getType();
  int64_t pairBytes = 2 * getByteWidth(element);
  for (int row : {0, 1}) {
    auto values = llvm::map_to_vector(llvm::seq(count), [&](int number) {
      return get(op.getValue(), {row, number});
    });
    builder.setLoc(op.getLoc());
    auto storeOne = [&](Spot spot) {
      gpu::writeIf(builder, exists(across, spot.getOffsetAcross()), [&] {
        memref::StoreOp::create(builder, values[spot.across], op.getBuffer(),
                                locate(position, spot));
      });
    };
    auto storeEach = [&] {
      for (int number : llvm::seq(count))
        storeOne({row, number});
    };
    auto storePairs = [&] {
      for (int number = 0; number < count; number += 2)
        gpu::writeIf(
            builder, exists(across, Spot{row, number + 1}.getOffsetAcross()),
            [&] {
              gpu::storePacked(
                  builder,
                  gpu::pack(builder, ArrayRef(values).slice(number, 2)),
                  op.getBuffer(), locate(position, {row, number}));
            },
            [&] { storeOne({row, number}); });
    };
    gpu::writeIf(builder, exists(rows, Spot{row}.getRowOffset()), [&] {
      if (count == 1 || !isOneInteger(position.strides[across.axis]))
        return storeEach();
      Value address = getAddress(builder, op.getLoc(), op.getBuffer(),
                                 locate(position, {row, 0}));
      gpu::writeIf(builder, Word(builder, address) % pairBytes < 1, storePairs,
                   storeEach);
    });
  }
}

} // namespace pw::chains
