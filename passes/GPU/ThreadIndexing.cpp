// A thread's gathers and scatters. Where one index picks a whole row, they are
// plain loads and stores behind an offset, and so move vectors.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/ThreadBody.h"

#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::gpu {

Value ThreadBody::locate(AccessOpInterface access, Value at, int64_t copy) {
  return arith::AddIOp::create(
      builder, points.locate(access.getPosition(), copy),
      arith::IndexCastOp::create(builder, builder.getIndexType(),
                                 getCopy(at, copy)));
}

bool ThreadBody::picksRow(AccessOpInterface access, Value at) const {
  return grid.inner.axes && !(variation.of(at) & grid.inner.axes) &&
         (getAxes(access.getPosition()) & grid.inner.axes) == grid.inner.axes;
}

Transfer ThreadBody::getRow(AccessOpInterface access, Value at) {
  Linear position = access.getPosition();
  position.offset =
      Sizes(builder, builder.getLoc())
          .add(position.offset, builder.createOrFold<arith::IndexCastOp>(
                                    builder.getIndexType(), getCopy(at, 0)));
  return {getBuffer(access), position};
}

void ThreadBody::gatherRows(SmallVectorImpl<Operation *> &ops) {
  llvm::MapVector<Axes, SmallVector<GatherOp>> groups;
  llvm::erase_if(ops, [&](Operation *op) {
    auto gather = dyn_cast<GatherOp>(op);
    if (!gather || !picksRow(gather, gather.getAt()))
      return false;
    bool isOuter = variation.of(op) & grid.outer.axes;
    groups[grid.inner.axes | (isOuter ? grid.outer.axes : 0)].push_back(gather);
    return true;
  });
  for (auto &[axes, gathers] : groups) {
    auto rows = llvm::map_to_vector(gathers, [&](GatherOp gather) {
      return getRow(gather, gather.getAt());
    });
    ThreadAccess(points).load(rows, axes);
    for (auto [gather, row] : llvm::zip(gathers, rows))
      written[gather] = row.values;
  }
}

void ThreadBody::addAtomically(ScatterOp op, Value value, Value writes,
                               int64_t copy) {
  Combiner combiner = op.getCombiner();
  Value none = arith::ConstantOp::create(
      builder, getIdentity(combiner, value.getType()));
  auto busy = op->getAttrOfType<IntegerAttr>(busyAttrName);
  if (!busy || grid.level == Level::thread) {
    Value changes =
        arith::CmpIOp::create(builder, CmpIPredicate::ne, value, none);
    return writeIf(builder, both(builder, writes, changes), [&] {
      memref::AtomicRMWOp::create(builder, getAtomicKind(combiner), value,
                                  op.getBuffer(), locate(op, op.getAt(), copy));
    });
  }
  ThreadGroup meeting = toAxes(op.getOver()) & grid.inner.axes
                            ? grid.getInnerThreads()
                            : grid.getOuterThreads();
  if (writes)
    value = arith::SelectOp::create(builder, writes, value, none);
  AtomicOp::create(builder, combiner, value, op.getBuffer(),
                   locate(op, op.getAt(), copy), op.getCount(), busy.getInt(),
                   getConstantIntValue(meeting.stride).value_or(warpSize));
}

void ThreadBody::scatter(ScatterOp op, Value condition) {
  compute({op.getValue(), op.getAt()});
  Combiner combiner = op.getCombiner();
  Value table = op.getBuffer();
  Axes axes = variation.of(op) | grid.outer.axes;
  auto update = [&](Value old, Value term) {
    if (old.getType() != term.getType())
      term = arith::ExtFOp::create(builder, old.getType(), term);
    return combine(builder, op.getLoc(), combiner, old, term);
  };
  auto hasPlace = [&](int64_t copy) -> Value {
    if (!op->hasAttr(exclusiveAttrName))
      return condition;
    return both(builder, condition,
                arith::CmpIOp::create(
                    builder, CmpIPredicate::ne, getCopy(op.getAt(), copy),
                    arith::ConstantIntOp::create(builder, nowhere, 64)));
  };

  if (!isAtomic(op) && picksRow(op, op.getAt())) {
    Value writes = both(builder, hasPlace(0), points.exists(grid.outer.axes));
    return writeIf(builder, writes, [&] {
      Transfer row = getRow(op, op.getAt());
      Values terms = get(op.getValue(), true);
      if (combiner != Combiner::set) {
        ThreadAccess(points).load(row, grid.inner.axes);
        for (auto [old, term] : llvm::zip(row.values, terms))
          term = update(old, term);
      }
      row.values = terms;
      ThreadAccess(points).store(row, nullptr);
    });
  }

  // If one copy does for all, it must be one that exists whenever another does.
  bool isEach = getDistinctAxes(op, variation) & grid.inner.axes ||
                (axes & grid.inner.axes && grid.isSkewed);
  for (int64_t copy : llvm::seq(isEach ? grid.countRegisters() : 1)) {
    Value value = getCopy(op.getValue(), copy),
          writes = both(builder, hasPlace(copy), points.exists(axes, copy));
    if (isAtomic(op)) {
      addAtomically(op, value, writes, copy);
      continue;
    }
    writeIf(builder, writes, [&] {
      Value index = locate(op, op.getAt(), copy);
      if (combiner != Combiner::set)
        value = update(memref::LoadOp::create(builder, table, index), value);
      memref::StoreOp::create(builder, value, table, index);
    });
  }
}

} // namespace pw::gpu
