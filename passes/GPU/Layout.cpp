#include "passes/GPU/Layout.h"

#include "dialects/kernel/Order.h"
#include "dialects/kernel/Target.h"
#include "passes/GPU/Footprint.h"
#include "passes/GPU/ThreadBlock.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

bool hasRegisters(const Split &split) {
  return split.vectors > 1 || split.lanes > 1;
}

LogicalResult checkSplits(const Layout &layout, FusedOp fused) {
  const Split &batch = layout.batch, &inner = layout.inner;
  if (getSchedule(fused).layout.size() > 3 ||
      (layout.isRow ? inner.axes != getSchedule(fused).row.value_or(inner.axes)
                    : layout.isStrided()) ||
      (Order(fused).getRow() && inner.axes != Order(fused).getRow()))
    return fused.emitOpError("needs at most three splits, of which the last is "
                             "its row, or else has its last axis");
  if (hasRegisters(batch) || hasRegisters(layout.outer))
    return fused.emitOpError(
        "can have vectors and lanes in its last split only");
  if (!isOneInteger(batch.iterations) || !isOneInteger(batch.threads) ||
      (batch.blocks && getVolume(pick(fused.getSizes(), batch.axes)) == 0 &&
       !isZeroInteger(batch.blocks)))
    return fused.emitOpError(
        "needs a block for each position of the first of three splits");
  if (!layout.streamsRow && !isOneInteger(inner.iterations) &&
      (layout.isRow || hasColumnSums(fused, inner.axes)))
    return fused.emitOpError(
        "can have no iterations in its last split, since it holds its row or "
        "sums down its columns");
  auto isOuterSum = [&](ReduceOp reduce) {
    return reduce.getCombiner() == Combiner::add && reduce.getType().isF32() &&
           (toAxes(reduce.getOver()) & layout.outer.axes);
  };
  if (getConstantIntValue(layout.outer.iterations) > maxOuterSumIterations &&
      llvm::any_of(fused.getOps<ReduceOp>(), isOuterSum))
    return fused.emitOpError() << "would lose the accuracy of a sum in more "
                                  "than "
                               << maxOuterSumIterations << " iterations";
  return success();
}

LogicalResult checkThreads(const Layout &layout, FusedOp fused) {
  if (hasSerialRow(fused) && !isOneInteger(layout.inner.threads))
    return fused.emitOpError(
        "takes the terms of its row in order, so one thread must have the row");
  if (layout.sharedRow && !isOneInteger(layout.outer.threads))
    return fused.emitOpError("keeps its row in shared memory, so a block can "
                             "have only one at a time");
  std::optional<int64_t> threads =
      getVolume({layout.outer.threads, layout.inner.threads});
  if (layout.level == Level::device) {
    if (threads && (*threads < warpSize || *threads > maxBlockThreads))
      return fused.emitOpError() << "needs from " << warpSize << " to "
                                 << maxBlockThreads << " threads in a block";
  } else if (int64_t present = countThreadsAround(fused);
             threads.value_or(present) != present) {
    return fused.emitOpError() << "has a layout for " << *threads
                               << " threads, but its loop runs on " << present;
  }
  return success();
}

LogicalResult checkSharedRow(const Layout &layout, FusedOp fused) {
  if (!layout.streamsRow || layout.isStrided() ||
      layout.level != Level::device || !fused.getOps<RunningOp>().empty())
    return fused.emitOpError(
        "can keep in shared memory only a row that is not held, has the last "
        "axis and no running value, in a launch of its own");
  return success();
}

} // namespace

Layout::Layout(FusedOp fused)
    : all(firstAxes(fused.getRank())), level(getLevelAround(fused)) {
  Schedule given = getSchedule(fused);
  Size one = getAsIndexOpFoldResult(fused.getContext(), 1);
  batch = outer = inner = {0, given.layout.empty() ? Size() : one, one, one};
  for (auto [split, stated] : llvm::zip(std::array{&inner, &outer, &batch},
                                        llvm::reverse(given.layout)))
    *split = stated;
  isRow = given.row ? *given.row != 0 : Order(fused).getRow() || isStrided();
  streamsRow = isRow && !given.held.value_or(true);
  sharedRow = given.shared;
  isSkewed = given.skewed;
  resident = given.resident;
  prefetches = given.prefetch;
  if (sharedRow) {
    Axes row = given.row.value_or(Order(fused).getRow());
    sharesColumns = getVolume(pick(fused.getSizes(), row)) <= sharedRow &&
                    Footprint(fused, row).countSharedBytes(sharedRow, true) <=
                        Target::of(fused).blockBytes;
  }
}

LogicalResult Layout::check(FusedOp fused) const {
  if (isStrided() && inner.lanes > 1)
    return fused.emitOpError(
        "can have lanes only if its row has the last axis");
  if (isSkewed &&
      (inner.axes != getLastAxis() || hasColumnSums(fused, inner.axes) ||
       !fused.getOps<RunningOp>().empty()))
    return fused.emitOpError("can be skewed only along its last axis alone, "
                             "with no running value or sum down its columns");
  if (prefetches && !sharedRow && (loopsInner() || isSkewed))
    return fused.emitOpError("can prefetch only into shared memory, or where a "
                             "thread keeps its columns");
  if (sharedRow && failed(checkSharedRow(*this, fused)))
    return failure();
  if (isRow && !streamsRow) {
    int64_t threads =
        getConstantIntValue(inner.threads).value_or(maxBlockThreads);
    if (getKnownVectors(fused) > inner.vectors * threads)
      return fused.emitOpError()
             << "cannot hold its row in " << inner.vectors << " vectors of "
             << inner.lanes << " lanes for each of " << threads << " threads";
  }
  return success(getSchedule(fused).layout.empty() ||
                 (succeeded(checkSplits(*this, fused)) &&
                  succeeded(checkThreads(*this, fused))));
}

void Layout::writeTo(FusedOp fused) const {
  Schedule schedule{.row = isRow ? inner.axes : 0,
                    .held = isRow ? std::optional(!streamsRow) : std::nullopt,
                    .shared = sharedRow,
                    .skewed = isSkewed,
                    .prefetch = prefetches,
                    .resident = resident};
  if (batch.axes)
    schedule.layout.push_back(batch);
  if (batch.axes || outer.axes || !isOneInteger(outer.threads))
    schedule.layout.push_back(outer);
  schedule.layout.push_back(inner);
  setSchedule(fused, schedule);
}

bool Layout::serves(ReduceOp reduce) const {
  Axes over = toAxes(reduce.getOver());
  auto isAllOrNone = [&](Axes group) {
    return !(over & group) || (over & group) == group;
  };
  // A thread that streams its row has no register for each of its columns.
  return isAllOrNone(inner.axes) && isAllOrNone(outer.axes) &&
         !(over & ~(inner.axes | outer.axes)) &&
         !(streamsRow && !sharesColumns &&
           (toAxes(reduce.getPer()) & inner.axes));
}

bool Layout::mayOverflow(FusedOp fused) const {
  std::optional<int64_t> vectors = getKnownVectors(fused);
  return vectors ? *vectors > sharedRow / inner.lanes
                 : !hasColumnSums(fused, inner.axes);
}

Size Layout::countSharingBlocks(ReduceOp reduce, Sizes &sizes) const {
  Shape counts;
  for (const Split &split : {inner, outer})
    if (toAxes(reduce.getOver()) & split.axes)
      counts.push_back(split.blocks);
  return sizes.product(counts);
}

Size Layout::countVectors(ArrayRef<Size> shape, Sizes &sizes) const {
  Shape lengths = pick(shape, inner.axes);
  if (inner.lanes > 1) {
    Size &last = lengths.back(), lanes = sizes.constant(inner.lanes);
    if (isSkewed) {
      Size isOdd = sizes.min(sizes.modulo(last, lanes), sizes.constant(1));
      last = sizes.add(last,
                       sizes.multiply(isOdd, sizes.constant(inner.lanes - 1)));
    }
    last = sizes.ceilDivide(last, lanes);
  }
  return sizes.product(lengths);
}

std::optional<int64_t> Layout::getKnownVectors(FusedOp fused) const {
  Shape lengths = pick(fused.getSizes(), inner.axes);
  if (lengths.empty())
    return 1;
  std::optional<int64_t> last = getVolume(lengths.pop_back_val()),
                         others = getVolume(lengths);
  if (!last || !others)
    return std::nullopt;
  int64_t slack = isSkewed && *last % inner.lanes ? inner.lanes - 1 : 0;
  return llvm::divideCeilSigned(*last + slack, inner.lanes) * *others;
}

LogicalResult checkScheduled(FusedOp fused, const Layout &layout) {
  if (!layout.isComplete())
    return fused.emitOpError("needs --pw-gpu-schedule first");
  if (failed(layout.check(fused)))
    return failure();
  if (!fused.getOps<DotOp>().empty() ||
      !llvm::all_of(fused.getOps<ReduceOp>(),
                    [&](ReduceOp reduce) { return layout.serves(reduce); }))
    return fused.emitOpError(
        "needs --pw-gpu-split-products and --pw-gpu-split-kernels first");
  return success();
}

bool needsMerge(ReduceOp reduce, const Layout &layout, Sizes &sizes) {
  return !layout.isRowReduction(reduce) &&
         !isOneInteger(layout.countSharingBlocks(reduce, sizes)) &&
         llvm::any_of(reduce->getUsers(), [](Operation *user) {
           return !cast<StoreOp>(user).getPartial();
         });
}

bool hasColumnSums(FusedOp fused, Axes inner) {
  return llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return toAxes(reduce.getPer()) & inner;
  });
}

bool hasSerialRow(FusedOp fused) {
  return llvm::any_of(fused.getOps<RunningOp>(), [](RunningOp running) {
    return running.getFactor() || (running.getCombiner() == Combiner::mul &&
                                   running.getType().isFloat());
  });
}

} // namespace pw::gpu
