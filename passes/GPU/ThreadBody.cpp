#include "passes/GPU/ThreadBody.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Kernels.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

static arith::AtomicRMWKind getAtomicKind(Combiner combiner) {
  if (combiner == Combiner::add)
    return arith::AtomicRMWKind::addi;
  return combiner == Combiner::max ? arith::AtomicRMWKind::maxs
                                   : arith::AtomicRMWKind::mins;
}

ThreadBody::ThreadBody(FusedOp fused, const Grid &grid, RunningTotals &running,
                       ImplicitLocOpBuilder &builder)
    : variation(fused), fused(fused), grid(grid), running(running),
      builder(builder), point(fused.getRank(), builder.getIndexAttr(0)) {}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

void ThreadBody::decode(Axes axes, Size number, Shape &into, int64_t lanes) {
  Sizes at = sizes();
  SmallVector<int64_t> list = toList(axes);
  for (int64_t axis : llvm::reverse(list)) {
    Size grain = at.constant(std::exchange(lanes, 1)), position = number;
    if (axis != list.front()) {
      Size count =
          at.max(at.ceilDivide(grid.shape[axis], grain), at.constant(1));
      position = at.modulo(number, count);
      number = at.divide(number, count);
    }
    into[axis] = at.multiply(position, grain);
  }
}

Value ThreadBody::isBelow(Size position, Size end) {
  return sizes().compare(arith::CmpIPredicate::slt, position, end);
}

Value ThreadBody::both(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return builder.createOrFold<arith::AndIOp>(a, b);
}

void ThreadBody::moveAlong(Axes axes, Size number) {
  decode(axes, number, point, 1);
}

void ThreadBody::moveAlongOuter(Size number) {
  moveAlong(grid.outer.axes, number);
  outerExists = isBelow(number, grid.outerPoints);
}

void ThreadBody::moveAlongInner(Size first) {
  Sizes at = sizes();
  ownVectors.assign(grid.inner.vectors, {point, {}});
  for (auto [number, own] : llvm::enumerate(ownVectors)) {
    Size position =
        at.add(first, at.multiply(grid.inner.threads,
                                  at.constant(static_cast<int64_t>(number))));
    decode(grid.inner.axes, position, own.point, grid.inner.lanes);
    own.exists.assign(grid.inner.lanes, isBelow(position, grid.innerVectors));
    if (grid.inner.lanes == 1 ||
        at.divideExactly(grid.shape.back(), at.constant(grid.inner.lanes)))
      continue;
    for (int64_t lane = 1; lane < grid.inner.lanes; ++lane)
      own.exists[lane] = both(
          own.exists[0], isBelow(at.add(own.point.back(), at.constant(lane)),
                                 grid.shape.back()));
  }
}

void ThreadBody::leave(Axes axes) {
  for (Operation &op : *fused.getBody())
    if (variation.of(&op) & axes)
      for (Value result : op.getResults())
        written.erase(result);
}

Value ThreadBody::exists(Axes axes, int64_t copy) {
  // Without outer axes, the threads that only fill up the block have no point.
  bool needsOuter = (axes & grid.outer.axes) || !grid.outer.axes;
  return both(
      needsOuter ? outerExists : nullptr,
      axes & grid.inner.axes
          ? ownVectors[copy / grid.inner.lanes].exists[copy % grid.inner.lanes]
          : nullptr);
}

Value ThreadBody::locate(const Linear &position, int64_t copy) {
  Sizes at = sizes();
  Size index = position.offset;
  for (int64_t axis : toList(getAxes(position)))
    index = at.add(
        index, at.multiply(hasAxis(grid.inner.axes, axis)
                               ? ownVectors[copy / grid.inner.lanes].point[axis]
                               : point[axis],
                           position.strides[axis]));
  if (int64_t lane = copy % grid.inner.lanes)
    index =
        at.add(index, at.multiply(at.constant(lane), position.strides.back()));
  return at.value(index);
}

Value ThreadBody::locate(AccessOpInterface access, Value at, int64_t copy) {
  return arith::AddIOp::create(
      builder, locate(access.getPosition(), copy),
      arith::IndexCastOp::create(builder, builder.getIndexType(),
                                 getCopy(at, copy)));
}

ThreadBody::Values ThreadBody::choose(Value condition, TypeRange types,
                                      function_ref<Values()> then,
                                      function_ref<Values()> otherwise) {
  if (!condition || isOneInteger(condition))
    return then();
  auto branch = scf::IfOp::create(builder, types, condition, true, true);
  OpBuilder::InsertionGuard guard(builder);
  for (auto [block, write] : {std::pair(branch.thenBlock(), then),
                              std::pair(branch.elseBlock(), otherwise)}) {
    builder.setInsertionPointToEnd(block);
    scf::YieldOp::create(builder, write ? write() : Values());
  }
  return branch.getResults();
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

bool ThreadBody::canUseVectors(Value buffer, const Linear &position) {
  auto mayBeAligned = [&](Size size) {
    return getConstantIntValue(size).value_or(0) % grid.inner.lanes == 0;
  };
  return grid.inner.lanes > 1 && isOneInteger(position.strides.back()) &&
         grid.inner.lanes * getByteWidth(buffer.getType()) <= maxVectorBytes &&
         mayBeAligned(position.offset) &&
         llvm::all_of(ArrayRef(position.strides).drop_back(), mayBeAligned);
}

/// The same for every thread. Both outcomes give a thread the same elements, so
/// an address never changes the order of a sum.
Value ThreadBody::isAligned(Value buffer, const Linear &position) {
  Sizes at = sizes();
  auto divides = [&](int64_t divisor, Size size) {
    return at.compare(arith::CmpIPredicate::eq,
                      at.modulo(size, at.constant(divisor)), at.constant(0));
  };
  Value aligned =
      divides(grid.inner.lanes * getByteWidth(buffer.getType()),
              getAddress(builder, builder.getLoc(), buffer, position.offset));
  for (Size stride : ArrayRef(position.strides).drop_back())
    aligned = both(aligned, divides(grid.inner.lanes, stride));
  return aligned;
}

ThreadBody::Values ThreadBody::loadIf(Value condition, ArrayRef<LoadOp> loads,
                                      int64_t copy) {
  auto forEach = [&](auto write) -> Values {
    return llvm::map_to_vector(
        loads, [&](LoadOp load) -> Value { return write(load); });
  };
  return choose(
      condition,
      llvm::map_to_vector(loads, [](LoadOp load) { return load.getType(); }),
      [&] {
        return forEach([&](LoadOp load) {
          return memref::LoadOp::create(builder, load.getLoc(),
                                        load.getBuffer(),
                                        locate(load.getPosition(), copy));
        });
      },
      [&] {
        return forEach([&](LoadOp load) {
          return arith::ConstantOp::create(builder,
                                           builder.getZeroAttr(load.getType()));
        });
      });
}

/// Returns the first lane of every load, then the second, and so on.
ThreadBody::Values ThreadBody::loadLanes(ArrayRef<LoadOp> loads,
                                         int64_t first) {
  Values values;
  for (int64_t copy = first; copy < first + grid.inner.lanes; ++copy)
    values.append(loadIf(exists(variation.of(&*LoadOp(loads.front())), copy),
                         loads, copy));
  return values;
}

ThreadBody::Values ThreadBody::loadVectors(ArrayRef<LoadOp> loads,
                                           int64_t first) {
  Values vectors, values;
  for (LoadOp load : loads)
    vectors.push_back(vector::LoadOp::create(
        builder, load.getLoc(),
        VectorType::get(grid.inner.lanes, load.getType()), load.getBuffer(),
        locate(load.getPosition(), first), false,
        llvm::MaybeAlign(grid.inner.lanes * getByteWidth(load.getType()))));
  for (int64_t lane = 0; lane < grid.inner.lanes; ++lane)
    for (Value vector : vectors)
      values.push_back(vector::ExtractOp::create(builder, vector, lane));
  return values;
}

/// The loads share their branches, so they must vary alike along `axes`.
void ThreadBody::writeLoads(ArrayRef<LoadOp> loads, Axes axes) {
  auto record = [&](ArrayRef<LoadOp> group, ValueRange values) {
    for (auto [number, value] : llvm::enumerate(values))
      written[LoadOp(group[number % group.size()])].push_back(value);
  };
  if (!(axes & grid.inner.axes))
    return record(loads, loadIf(exists(axes), loads, 0));

  SmallVector<LoadOp> wide, narrow;
  Value aligned;
  for (LoadOp load : loads) {
    bool isWide = canUseVectors(load.getBuffer(), load.getPosition());
    (isWide ? wide : narrow).push_back(load);
    if (isWide)
      aligned = both(aligned, isAligned(load.getBuffer(), load.getPosition()));
  }
  SmallVector<Type> types;
  for (int64_t lane = 0; lane < grid.inner.lanes; ++lane)
    for (LoadOp load : wide)
      types.push_back(load.getType());
  for (int64_t number = 0; number < grid.inner.vectors; ++number) {
    int64_t first = number * grid.inner.lanes;
    if (!wide.empty())
      record(wide,
             choose(
                 both(aligned, exists(axes, first + grid.inner.lanes - 1)),
                 types, [&] { return loadVectors(wide, first); },
                 [&] { return loadLanes(wide, first); }));
    if (!narrow.empty())
      record(narrow, loadLanes(narrow, first));
  }
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Value ThreadBody::getCopy(Value value, int64_t copy) const {
  auto found = written.find(value);
  if (found == written.end())
    return value;
  return found->second[found->second.size() == 1 ? 0 : copy];
}

SmallVector<Value> ThreadBody::get(Value value, bool perCopy) const {
  return llvm::map_to_vector(
      llvm::seq(perCopy ? grid.countRegisters() : 1),
      [&](int64_t copy) { return getCopy(value, copy); });
}

void ThreadBody::writeOp(Operation *op) {
  if (auto sum = dyn_cast<RunningOp>(op)) {
    Values results = running.advance(sum, get(sum.getValue(), true),
                                     get(sum.getFactor(), true));
    written[sum] = results;
    return;
  }
  Axes axes = variation.of(op);
  for (int64_t copy :
       llvm::seq(axes & grid.inner.axes ? grid.countRegisters() : 1)) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return getCopy(value, copy); });
    Values results;
    if (auto index = dyn_cast<IndexOp>(op)) {
      results = {arith::IndexCastOp::create(builder, builder.getI64Type(),
                                            locate(index.getPosition(), copy))};
    } else if (auto gather = dyn_cast<GatherOp>(op)) {
      results = choose(
          exists(axes, copy), gather.getType(),
          [&]() -> Values {
            return {memref::LoadOp::create(
                builder, op->getLoc(), gather.getBuffer(),
                locate(gather, gather.getAt(), copy))};
          },
          [&]() -> Values {
            return {arith::ConstantOp::create(
                builder, builder.getZeroAttr(gather.getType()))};
          });
    } else if (auto rarely = dyn_cast<RarelyOp>(op)) {
      ValueRange rest = ValueRange(operands).drop_front();
      results = choose(
          both(operands.front(), exists(axes, copy)), op->getResultTypes(),
          [&]() -> Values {
            return func::CallOp::create(builder, op->getLoc(),
                                        rarely.getCallee(),
                                        op->getResultTypes(),
                                        rest.drop_back(op->getNumResults()))
                .getResults();
          },
          [&]() -> Values { return rest.take_back(op->getNumResults()); });
    } else {
      Operation *clone = builder.clone(*op);
      clone->setOperands(operands);
      results = clone->getResults();
    }
    for (auto [old, result] : llvm::zip(op->getResults(), results))
      written[old].push_back(result);
  }
}

void ThreadBody::compute(ValueRange values,
                         function_ref<bool(Operation *)> isWanted) {
  llvm::SetVector<Operation *> cone;
  auto need = [&](ValueRange operands) {
    for (Value value : operands)
      if (value.getParentBlock() == fused.getBody() && !written.contains(value))
        cone.insert(value.getDefiningOp());
  };
  need(values);
  for (size_t i = 0; i < cone.size(); ++i)
    need(cone[i]->getOperands());
  auto ops = llvm::filter_to_vector(
      cone, [&](Operation *op) { return !isWanted || isWanted(op); });
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

  llvm::MapVector<Axes, SmallVector<LoadOp>> loads;
  for (Operation *op : ops) {
    Axes axes = 0;
    for (Axes group : {grid.inner.axes, grid.outer.axes})
      axes |= variation.of(op) & group ? group : 0;
    if (auto load = dyn_cast<LoadOp>(op))
      loads[axes].push_back(load);
  }
  for (auto &[axes, group] : loads)
    writeLoads(group, axes);
  for (Operation *op : ops)
    if (!isa<LoadOp>(op))
      writeOp(op);
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

void ThreadBody::storeIf(Value condition, ArrayRef<const Write *> writes,
                         int64_t copy) {
  choose(condition, {},
         [&] {
           for (const Write *write : writes)
             memref::StoreOp::create(builder, write->values[copy],
                                     write->buffer,
                                     locate(write->position, copy));
           return Values();
         },
         {});
}

void ThreadBody::storeVector(const Write &write, int64_t first) {
  Type element = write.values.front().getType();
  Value vector = arith::ConstantOp::create(
      builder, builder.getZeroAttr(VectorType::get(grid.inner.lanes, element)));
  for (int64_t lane = 0; lane < grid.inner.lanes; ++lane)
    vector = vector::InsertOp::create(builder, write.values[first + lane],
                                      vector, lane);
  vector::StoreOp::create(
      builder, vector, write.buffer, locate(write.position, first), false,
      llvm::MaybeAlign(grid.inner.lanes * getByteWidth(element)));
}

void ThreadBody::store(ArrayRef<Write> writes, Value condition) {
  if (writes.empty())
    return;
  if (!(getAxes(writes.front().position) & grid.inner.axes))
    return storeIf(condition, llvm::to_vector(llvm::make_pointer_range(writes)),
                   0);
  SmallVector<const Write *> wide, narrow;
  Value aligned;
  for (const Write &write : writes) {
    bool isWide = canUseVectors(write.buffer, write.position);
    (isWide ? wide : narrow).push_back(&write);
    if (isWide)
      aligned = both(aligned, isAligned(write.buffer, write.position));
  }
  for (auto [number, own] : llvm::enumerate(ownVectors)) {
    int64_t first = static_cast<int64_t>(number) * grid.inner.lanes;
    auto storeLanes = [&](ArrayRef<const Write *> group) {
      for (int64_t lane = 0; lane < grid.inner.lanes && !group.empty(); ++lane)
        storeIf(both(condition, own.exists[lane]), group, first + lane);
      return Values();
    };
    if (!wide.empty())
      choose(
          both(aligned, both(condition, own.exists.back())), {},
          [&] {
            for (const Write *write : wide)
              storeVector(*write, first);
            return Values();
          },
          [&] { return storeLanes(wide); });
    storeLanes(narrow);
  }
}

void ThreadBody::scatter(ScatterOp op, Value condition) {
  compute({op.getValue(), op.getAt()});
  Combiner combiner = op.getCombiner();
  Value table = op.getBuffer();
  Axes axes = variation.of(op);
  for (int64_t copy :
       llvm::seq(axes & grid.inner.axes ? grid.countRegisters() : 1)) {
    Value value = getCopy(op.getValue(), copy),
          writes = both(condition, exists(axes | grid.outer.axes, copy));
    if (isAtomic(op))
      writes = both(writes,
                    arith::CmpIOp::create(
                        builder, arith::CmpIPredicate::ne, value,
                        arith::ConstantOp::create(
                            builder, getIdentity(combiner, value.getType()))));
    auto write = [&] {
      Value index = locate(op, op.getAt(), copy);
      if (isAtomic(op)) {
        memref::AtomicRMWOp::create(builder, getAtomicKind(combiner), value,
                                    table, index);
        return Values();
      }
      if (combiner != Combiner::set) {
        Value old = memref::LoadOp::create(builder, table, index);
        if (old.getType() != value.getType())
          value = arith::ExtFOp::create(builder, old.getType(), value);
        value = combine(builder, op.getLoc(), combiner, old, value);
      }
      memref::StoreOp::create(builder, value, table, index);
      return Values();
    };
    choose(writes, {}, write, {});
  }
}

} // namespace pw::gpu
