#include "passes/CPU/Scheduler.h"

#include "dialects/kernel/Order.h"
#include "passes/CPU/Passes.h"
#include "passes/CPU/TileSizes.h"
#include "passes/Lowering/Preconditions.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/CPU/Passes.h.inc"

namespace cpu {
namespace {

/// A reduction with at most this many terms stays whole in one chunk, along any
/// axis. That costs less than clearing and merging partial results.
constexpr int64_t maxRowAcrossLanes = 16;
/// A kernel this small runs on one thread, so nothing is gained by cutting it.
constexpr int64_t singleThreadPoints = 4096;
/// Up to this length, a row has too few vectors to hide the latency of its
/// reductions.
constexpr int64_t maxShortRow = 128;
/// The highest cost of a body after unroll-and-jam. A larger one no longer fits
/// the registers or the cache of decoded instructions.
constexpr int64_t maxJammedCost = 1000;
/// Elements of 16 and 8 bits are computed in 32 bits, so a vector holds no more
/// of them than of f32.
constexpr int64_t minLaneBytes = 4;

} // namespace

bool hasShortRows(FusedOp fused, Axes row) {
  return fused.getRank() > 1 && row == axisBit(fused.getRank() - 1) &&
         getVolume(fused.getSizes().back()).value_or(INT64_MAX) <= maxShortRow;
}

bool isColumnReduction(ReduceOp reduce, unsigned rank) {
  return llvm::is_contained(reduce.getPer(), rank - 1);
}

Axes getTransposedAxes(AccessOpInterface access) {
  Shape strides = access.getPosition().strides;
  if (!getBuffer(access) || strides.empty() ||
      std::abs(getConstantIntValue(strides.back()).value_or(INT64_MAX)) <=
          maxShuffledStride)
    return 0;
  Axes axes = 0;
  for (auto [axis, stride] : llvm::enumerate(strides))
    if (isOneInteger(stride))
      axes |= axisBit(static_cast<int64_t>(axis));
  return axes;
}

bool Scheduler::prefersRow(ReduceOp reduce) {
  Shape shape = fused.getSizes();
  Axes all = firstAxes(shape.size()), over = toAxes(reduce.getOver());
  bool isLast = over == axisBit(fused.getRank() - 1);
  if ((schedule.tile &&
       !llvm::all_of(pick(*schedule.tile, over), isZeroInteger)) ||
      (schedule.jam && schedule.jam->count > 1 &&
       hasAxis(over, schedule.jam->axis)) ||
      (!isLast && !fused.getOps<DotOp>().empty()) || getOrderedAxes(fused))
    return false;
  if (!fused.getOps<DotOp>().empty() &&
      getVolume(shape.back()).value_or(0) > maxProductRow)
    return false;
  auto countAlong = [&](Axes axes) {
    return getVolume(pick(shape, axes)).value_or(INT64_MAX);
  };
  return countAlong(over) <= maxRowAcrossLanes ||
         countAlong(all) <= singleThreadPoints ||
         (isLast && costs.hasEnoughRows(getVolume(pick(shape, all & ~over)),
                                        getVolume(pick(shape, over))));
}

Axes Scheduler::decideRow(bool willBeCut) {
  if (schedule.row)
    return *schedule.row;
  schedule.row = Order(fused).getRow();
  for (ReduceOp reduce : fused.getOps<ReduceOp>())
    if (!*schedule.row && (!willBeCut || prefersRow(reduce)))
      schedule.row = toAxes(reduce.getOver());
  return *schedule.row;
}

Shape Scheduler::decideTile(Sizes &sizes) {
  Axes row = decideRow(true);
  if (!schedule.tile)
    schedule.tile = chooseTile(fused, row, costs, sizes);
  return *schedule.tile;
}

/// Chooses the lanes so that the widest element that is read or written along
/// the last axis fills a register. Indices do not count, because they are used
/// one lane at a time anyway.
int64_t Scheduler::decideLanes() {
  if (schedule.lanes)
    return *schedule.lanes;
  int64_t widest = minLaneBytes, widestInteger = 0;
  bool isIndexed = fused.walk([](GuardOp) { return WalkResult::interrupt(); })
                       .wasInterrupted();
  // The f64 totals of a loop do not halve the lanes of its f32 work.
  int64_t wideCost = 0;
  fused.walk([&](Operation *op) {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<Float64Type>))
      wideCost += getCost(op);
  });
  bool onlyKeepsTotals = isa<LoopOp>(fused->getParentOp()) &&
                         2 * wideCost < getCostPerPoint(fused);
  fused.walk([&](AccessOpInterface access) {
    if (isa<GatherOp, ScatterOp>(access)) {
      isIndexed = true;
      Value data =
          isa<GatherOp>(access) ? access->getResult(0) : access->getOperand(0);
      widest = std::max(widest, getByteWidth(data.getType()));
    } else if (isa<LoadOp, StoreOp, FiberOp>(access) && fused.getRank() &&
               access.getPosition().variesAlong(fused.getRank() - 1)) {
      Type element =
          cast<MemRefType>(getBuffer(access).getType()).getElementType();
      if (element.isF64() && onlyKeepsTotals)
        return;
      int64_t &width = element.isFloat() ? widest : widestInteger;
      width = std::max(width, getByteWidth(element));
    }
  });
  widest = std::max(widest, isIndexed ? 0 : widestInteger);
  return *(schedule.lanes = costs.target.vectorBits / 8 / widest);
}

/// Handling several rows at once pays in two cases. A transposed operand can
/// then be read as a square and shuffled, instead of gathered. And while the
/// reduction of one short row waits for a result, the other rows have work.
Jam Scheduler::chooseJam(int64_t lanes) {
  if (getOrderedAxes(fused))
    return {};
  int64_t last = static_cast<int64_t>(fused.getRank()) - 1,
          cost = getCostPerPoint(fused);
  Axes transposed = 0;
  for (LoadOp load : fused.getOps<LoadOp>())
    transposed |= getTransposedAxes(load) & ~*schedule.row;
  if (transposed && lanes * cost <= maxJammedCost)
    return {toList(transposed).front(), lanes};
  if (hasShortRows(fused, *schedule.row) &&
      shortRowsAtOnce * cost <= maxJammedCost)
    return {last - 1, shortRowsAtOnce};
  return {};
}

Jam Scheduler::decideJam() {
  if (schedule.jam)
    return *schedule.jam;
  Jam jam = chooseJam(decideLanes());
  if (jam.count > 1 &&
      getConstantIntValue(getChunkBounds(fused, schedule)[jam.axis])
              .value_or(jam.count) < jam.count)
    jam = {};
  return *(schedule.jam = jam);
}

} // namespace cpu

namespace {

struct ScheduleKernels : impl::SchedulePassBase<ScheduleKernels> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    Sizes sizes(function);
    CostModel costs(getOperation());
    for (FusedOp fused : listOps<FusedOp>(function))
      if (failed(checkWhole(fused, sizes)))
        return signalPassFailure();
    for (FusedOp fused : listOps<FusedOp>(function)) {
      eraseIdleWork(fused);
      cpu::Scheduler scheduler(fused, costs);
      scheduler.decideTile(sizes);
      scheduler.decideLanes();
      scheduler.decideJam();
      scheduler.record();
    }
  }
};

} // namespace
} // namespace pw
