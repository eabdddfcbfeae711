#include "passes/GPU/ThreadBody.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/Footprint.h"
#include "passes/GPU/Kernels.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

ThreadBody::ThreadBody(FusedOp fused, ThreadPoints &points)
    : variation(fused), running(fused, points.grid, points.builder),
      sharedRow(fused, points), records(fused, points), fused(fused),
      points(points), grid(points.grid), builder(points.builder) {}

void ThreadBody::leave(Axes axes) {
  for (Operation &op : *fused.getBody())
    if (variation.of(&op) & axes)
      for (Value result : op.getResults())
        written.erase(result);
}

void ThreadBody::writeLoads(ArrayRef<LoadOp> loads) {
  llvm::MapVector<Axes, SmallVector<LoadOp>> groups;
  SmallVector<LoadOp> fields;
  for (LoadOp load : loads) {
    Axes axes = 0;
    for (Axes split : {grid.inner.axes, grid.outer.axes})
      axes |= variation.of(&*load) & split ? split : 0;
    if (Value array = sharedRow.find(load))
      written[load] = sharedRow.read(array, grid.all);
    else
      (records.moves(load) ? fields : groups[axes]).push_back(load);
  }
  for (auto &[axes, group] : groups) {
    auto transfers = llvm::map_to_vector(group, [](LoadOp load) {
      return Transfer{load.getBuffer(), load.getPosition()};
    });
    ThreadAccess(points).load(transfers, axes);
    for (auto [load, transfer] : llvm::zip(group, transfers))
      written[load] = transfer.values;
  }
  records.load(fields, [&](Value field, Values values) {
    written[field] = std::move(values);
  });
}

Value ThreadBody::getCopy(Value value, int64_t copy) const {
  auto found = written.find(value);
  if (found == written.end())
    return value;
  return found->second[found->second.size() == 1 ? 0 : copy];
}

Values ThreadBody::get(Value value, bool perCopy) const {
  return llvm::map_to_vector(
      llvm::seq(perCopy ? grid.countRegisters() : 1),
      [&](int64_t copy) { return getCopy(value, copy); });
}

/// Where a position is compared with a number that is the same for all copies,
/// such as a label, the one of the operands that is the number.
static OpOperand *findComparedNumber(Operation *op, const Variation &variation,
                                     Axes inner) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare || compare.getPredicate() >= arith::CmpIPredicate::ult)
    return nullptr;
  for (OpOperand &use : op->getOpOperands())
    if (Value other = op->getOperand(1 - use.getOperandNumber());
        other.getDefiningOp<IndexOp>() && (variation.of(other) & inner) &&
        !(variation.of(use.get()) & inner))
      return &use;
  return nullptr;
}

/// Positions lie well inside 32 bits, so a number outside can be clamped.
static void narrowComparison(MutableArrayRef<Value> operands, unsigned number,
                             ImplicitLocOpBuilder &builder) {
  Value &wide = operands[number];
  wide = arith::MaxSIOp::create(
      builder, wide, arith::ConstantIntOp::create(builder, INT32_MIN, 64));
  wide = arith::MinSIOp::create(
      builder, wide, arith::ConstantIntOp::create(builder, INT32_MAX, 64));
  for (Value &operand : operands)
    operand = arith::TruncIOp::create(builder, builder.getI32Type(), operand);
}

void ThreadBody::writeOp(Operation *op, int64_t begin, int64_t end) {
  if (auto sum = dyn_cast<RunningOp>(op)) {
    Values results = running.advance(sum, get(sum.getValue(), true),
                                     get(sum.getFactor(), true));
    written[sum] = results;
    return;
  }
  Axes axes = variation.of(op);
  OpOperand *number = findComparedNumber(op, variation, grid.inner.axes);
  bool isNarrowed = number && hasNarrowIndices(fused);
  for (int64_t copy : llvm::seq(begin, end)) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return getCopy(value, copy); });
    Values results;
    if (auto index = dyn_cast<IndexOp>(op)) {
      results = {
          arith::IndexCastOp::create(builder, builder.getI64Type(),
                                     points.locate(index.getPosition(), copy))};
    } else if (auto gather = dyn_cast<GatherOp>(op)) {
      results = {loadIf(builder, points.exists(axes, copy), gather.getBuffer(),
                        [&] { return locate(gather, gather.getAt(), copy); })};
    } else if (auto rarely = dyn_cast<RarelyOp>(op)) {
      ValueRange rest = ValueRange(operands).drop_front();
      results = choose(
          builder, both(builder, operands.front(), points.exists(axes, copy)),
          [&]() -> Values {
            return func::CallOp::create(builder, op->getLoc(),
                                        rarely.getCallee(),
                                        op->getResultTypes(),
                                        rest.drop_back(op->getNumResults()))
                .getResults();
          },
          [&]() -> Values { return rest.take_back(op->getNumResults()); });
    } else {
      if (isNarrowed)
        narrowComparison(operands, number->getOperandNumber(), builder);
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

  SmallVector<LoadOp> loads;
  for (Operation *op : ops)
    if (auto load = dyn_cast<LoadOp>(op))
      loads.push_back(load);
  writeLoads(loads);
  llvm::erase_if(ops, llvm::IsaPred<LoadOp>);
  auto isInner = [&](Operation *op) {
    return (variation.of(op) & grid.inner.axes) != 0;
  };
  for (Operation *op : ops)
    if (!isInner(op))
      writeOp(op, 0, 1);
  gatherRows(ops);
  // `ptxas` moves nothing across a branch, such as that of a division. So the
  // order here decides how many points have their values alive together.
  int64_t copies = grid.countRegisters(),
          together = llvm::any_of(ops, llvm::IsaPred<RunningOp, GatherOp>)
                         ? copies
                         : interleavedPoints;
  for (int64_t begin = 0; begin < copies; begin += together)
    for (Operation *op : llvm::make_filter_range(ops, isInner))
      writeOp(op, begin, std::min(begin + together, copies));
}

SmallVector<Transfer> ThreadBody::prepare(ArrayRef<StoreOp> stores) {
  compute(llvm::map_to_vector(
      stores, [](StoreOp store) -> Value { return store.getValue(); }));
  return llvm::map_to_vector(stores, [&](StoreOp store) {
    return Transfer{
        store.getBuffer(), store.getPosition(),
        get(store.getValue(), variation.of(store) & grid.inner.axes)};
  });
}

void ThreadBody::storeInner(ArrayRef<StoreOp> stores) {
  SmallVector<Transfer> direct;
  for (auto [store, transfer] : llvm::zip(stores, prepare(stores)))
    if (!records.moves(store))
      direct.push_back(transfer);
  ThreadAccess(points).store(direct, points.exists(grid.outer.axes));
  records.store([&](Value value) { return get(value, true); });
}

} // namespace pw::gpu
