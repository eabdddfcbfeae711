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

void ThreadBody::addDirectly(ScatterOp op, ArrayRef<Value> exist) {
  TypedAttr none = getIdentity(op.getCombiner(), op.getValue().getType());
  // As in the check of an index, a flag may say which points have a term.
  auto select = op.getValue().getDefiningOp<arith::SelectOp>();
  bool isFlagged = select && getConstantIntValue(select.getFalseValue()) ==
                                 cast<IntegerAttr>(none).getInt();
  Value term = isFlagged ? select.getTrueValue() : op.getValue(), any;
  auto copies = llvm::seq(std::ssize(exist));
  Values writes = llvm::map_to_vector(copies, [&](int64_t copy) {
    Value hasTerm = isFlagged
                        ? getCopy(select.getCondition(), copy)
                        : arith::CmpIOp::create(
                              builder, CmpIPredicate::ne, getCopy(term, copy),
                              arith::ConstantOp::create(builder, none));
    return both(builder, exist[copy], hasTerm);
  });
  for (Value own : writes)
    any = any ? arith::OrIOp::create(builder, any, own) : own;
  writeIf(builder, writes.size() > 1 ? any : nullptr, [&] {
    for (int64_t copy : copies)
      writeIf(builder, writes[copy], [&] {
        memref::AtomicRMWOp::create(builder, getAtomicKind(op.getCombiner()),
                                    getCopy(term, copy), op.getBuffer(),
                                    locate(op, op.getAt(), copy));
      });
  });
}

void ThreadBody::addAtomically(ScatterOp op, Value condition) {
  Combiner combiner = op.getCombiner();
  Axes axes = variation.of(op) | grid.outer.axes;
  // If one copy does for all, it must be one that exists whenever another does.
  bool isEach = getDistinctAxes(op, variation) & grid.inner.axes ||
                (axes & grid.inner.axes && grid.isSkewed),
       meetsInRow = toAxes(op.getOver()) & grid.inner.axes;
  int64_t copies = isEach ? grid.countRegisters() : 1;
  Values exist = llvm::map_to_vector(llvm::seq(copies), [&](int64_t copy) {
    return both(builder, condition, points.exists(axes, copy));
  });
  auto busy = op->getAttrOfType<IntegerAttr>(busyAttrName);
  if (!busy || grid.level == Level::thread)
    return addDirectly(op, exist);

  Value none = arith::ConstantOp::create(
      builder, getIdentity(combiner, op.getValue().getType()));
  Values terms, indices;
  for (auto [copy, exists] : llvm::zip(llvm::seq(copies), exist)) {
    Value term = getCopy(op.getValue(), copy);
    terms.push_back(
        exists ? arith::SelectOp::create(builder, exists, term, none) : term);
    indices.push_back(locate(op, op.getAt(), copy));
  }
  ThreadGroup meeting =
      meetsInRow ? grid.getInnerThreads() : grid.getOuterThreads();
  bool hasRow = !meetsInRow && isOneInteger(grid.inner.threads) &&
                isOneInteger(op.getPosition().strides.back()) &&
                !grid.isStrided();
  int64_t together = hasRow ? copies : 1;
  for (int64_t first = 0; first < copies; first += together)
    AtomicOp::create(builder, combiner, op.getBuffer(),
                     ArrayRef(indices).slice(first, together),
                     ArrayRef(terms).slice(first, together), op.getCount(),
                     busy.getInt(),
                     getConstantIntValue(meeting.stride).value_or(warpSize),
                     getVolume(fused.getSizes()).value_or(0));
}

Value ThreadBody::hasPlace(ScatterOp op, int64_t copy) {
  if (!op->hasAttr(exclusiveAttrName))
    return nullptr;
  return arith::CmpIOp::create(
      builder, CmpIPredicate::ne, getCopy(op.getAt(), copy),
      arith::ConstantIntOp::create(builder, nowhere, 64));
}

void ThreadBody::loadOld(ArrayRef<ScatterOp> ops) {
  SmallVector<Transfer> rows;
  SmallVector<ScatterOp> owners;
  for (ScatterOp op : ops) {
    if (picksRow(op, op.getAt())) {
      rows.push_back(getRow(op, op.getAt()));
      rows.back().wanted = hasPlace(op, 0);
      owners.push_back(op);
      continue;
    }
    Axes axes = variation.of(op) | grid.outer.axes;
    for (int64_t copy :
         llvm::seq(axes & grid.inner.axes ? grid.countRegisters() : 1))
      oldValues[op].push_back(loadIf(
          builder, both(builder, hasPlace(op, copy), points.exists(axes, copy)),
          op.getBuffer(), [&] { return locate(op, op.getAt(), copy); }));
  }
  ThreadAccess(points).load(rows, grid.inner.axes | grid.outer.axes);
  for (auto [op, row] : llvm::zip(owners, rows))
    oldValues[op] = row.values;
}

/// No later load could pass the store of an update, and each would wait for
/// memory in turn. But exclusive scatters do not meet, so several can load
/// first.
Values ThreadBody::takeOld(ScatterOp op) {
  constexpr size_t maxAhead = 8;
  if (!oldValues.contains(op)) {
    SmallVector<ScatterOp> batch{op};
    for (ScatterOp next : fused.getOps<ScatterOp>())
      if (batch.size() < maxAhead && op->isBeforeInBlock(next) &&
          op->hasAttr(exclusiveAttrName) && next->hasAttr(exclusiveAttrName) &&
          next.getBuffer() == op.getBuffer() &&
          next.getCombiner() == op.getCombiner() &&
          variation.of(next) == variation.of(op) &&
          (variation.of(op) & grid.inner.axes) &&
          written.contains(next.getAt()))
        batch.push_back(next);
    loadOld(batch);
  }
  Values old = oldValues[op];
  oldValues.erase(op);
  return old;
}

void ThreadBody::scatter(ScatterOp op, Value condition) {
  compute({op.getValue(), op.getAt()});
  if (isAtomic(op))
    return addAtomically(op, condition);
  Axes axes = variation.of(op) | grid.outer.axes;
  Values terms = get(op.getValue(), axes & grid.inner.axes);
  auto update = [&](Value old, Value term) {
    if (old.getType() != term.getType())
      term = arith::ExtFOp::create(builder, old.getType(), term);
    return combine(builder, op.getLoc(), op.getCombiner(), old, term);
  };
  // In a loop on one thread, a copy may need what the one before has written.
  bool isRow = picksRow(op, op.getAt()),
       updates = op.getCombiner() != Combiner::set,
       isInTurn = !isRow && !op->hasAttr(exclusiveAttrName);
  if (updates && !isInTurn)
    for (auto [term, old] : llvm::zip(terms, takeOld(op)))
      term = update(old, term);

  if (isRow) {
    Transfer row = getRow(op, op.getAt());
    row.values = terms;
    return ThreadAccess(points).store(
        row, both(builder, both(builder, condition, hasPlace(op, 0)),
                  points.exists(grid.outer.axes)));
  }
  for (auto [number, term] : llvm::enumerate(terms)) {
    auto copy = static_cast<int64_t>(number);
    Value writes = both(builder, both(builder, condition, hasPlace(op, copy)),
                        points.exists(axes, copy));
    writeIf(builder, writes, [&] {
      Value index = locate(op, op.getAt(), copy);
      if (updates && isInTurn)
        term = update(memref::LoadOp::create(builder, op.getBuffer(), index),
                      term);
      memref::StoreOp::create(builder, term, op.getBuffer(), index);
    });
  }
}

} // namespace pw::gpu
