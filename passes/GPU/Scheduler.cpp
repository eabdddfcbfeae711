// The scheduler's first step: axes and vectors.

#include "passes/GPU/Scheduler.h"

#include "dialects/kernel/Order.h"
#include "passes/GPU/Records.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/Target/GpuTime.h"

#include <numeric>

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// No element is narrower in a vector than a half.
constexpr int64_t minLaneBytes = 2;
/// Up to this length, a thread or a few reduce across other axes on their own.
constexpr int64_t maxStridedRow = 64;
/// A narrower access takes more instructions than the ends of a skewed row do.
constexpr int64_t minUnskewedBytes = 8;
/// In a shorter row, every warp would have one of its ends.
constexpr int64_t minSkewedVectors = 2 * warpSize;

} // namespace

LogicalResult checkTargetIsGpu(func::FuncOp function) {
  if (Target::of(function).loopLevel == Level::thread)
    return success();
  return function.emitOpError("needs --pw-describe-target for a GPU first");
}

Scheduler::Scheduler(FusedOp fused)
    : layout(fused), fused(fused), given(getSchedule(fused)),
      target(CostModel(fused).target),
      blockThreads(
          layout.level == Level::device
              ? roundUpToPowerOfTwo(std::max(target.blockThreads, warpSize))
              : countThreadsAround(fused)),
      footprint(fused, findInnerAxes()) {
  Split &inner = layout.inner;
  if (!given.layout.empty()) {
    int64_t threads = getConstantIntValue(inner.threads).value_or(0);
    if (layout.isRow && !given.held)
      layout.streamsRow = layout.getKnownVectors(fused).value_or(INT64_MAX) >
                          inner.vectors * threads;
    return;
  }
  inner.axes = findInnerAxes();
  layout.isRow = given.row ? *given.row : findUsefulRow();
  layout.streamsRow = false;
  if (!layout.all)
    return;

  if (given.lanes)
    inner.lanes = *given.lanes;
  else
    chooseLanes();
  if (layout.isRow)
    fitRow();
  else
    inner.vectors = given.vectors.value_or(chooseMapVectors());
  // Until the second step, this is the most that it may choose.
  inner.threads =
      getAsIndexOpFoldResult(fused.getContext(), getMaxRowThreads());
  chooseOuterAxes();
}

//===----------------------------------------------------------------------===//
// What both steps ask
//===----------------------------------------------------------------------===//

bool Scheduler::hasTransposedAccess() const {
  return llvm::any_of(fused.getOps<AccessOpInterface>(), [](auto access) {
    Shape strides = access.getPosition().strides;
    return getBuffer(access) && strides.size() > 1 &&
           getConstantIntValue(strides.back()).value_or(INT64_MAX) > warpSize &&
           isOneInteger(strides[strides.size() - 2]);
  });
}

/// The threads of a block-level loop are there anyway, so each should have
/// work.
bool Scheduler::leavesThreadsIdle(int64_t elementsPerThread) const {
  return layout.level == Level::block &&
         getVolume(fused.getSizes()).value_or(INT64_MAX) <
             elementsPerThread * blockThreads;
}

bool Scheduler::isSmall() const {
  // Then a few arrays of f32 stay in the cache.
  constexpr int64_t bytesPerPoint = 16;
  return layout.level == Level::device &&
         getVolume(fused.getSizes()).value_or(INT64_MAX) <=
             target.deviceBytes / bytesPerPoint;
}

bool Scheduler::reducesAlong(Axes axes) const {
  return llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return toAxes(reduce.getOver()) & axes;
  });
}

bool Scheduler::isOneSweep() const {
  return layout.level == Level::device && !layout.isStrided() &&
         footprint.stages == 1 && !footprint.columnBytes;
}

int64_t Scheduler::getMaxThreads() const {
  bool mayGrow =
      layout.level == Level::device && layout.isRow && !layout.isStrided();
  return mayGrow ? std::min(2 * blockThreads, maxBlockThreads) : blockThreads;
}

int64_t Scheduler::getMaxRowThreads() const {
  if (layout.level == Level::thread || hasSerialRow(fused))
    return 1;
  if (!layout.isStrided())
    return getMaxThreads();
  // Where there are short rows enough, a warp reads whole lines of them.
  Axes rest = layout.all & ~layout.inner.axes;
  int64_t across = getVolume(pick(fused.getSizes(), rest)).value_or(0);
  bool isWide = layout.level == Level::device && footprint.stages == 1 &&
                across >= warpSize * target.processors * 3 / 2 &&
                layout.getKnownVectors(fused).value_or(INT64_MAX) <=
                    4 * target.processors;
  return isWide ? std::max<int64_t>(blockThreads / warpSize, 1) : warpSize;
}

int64_t Scheduler::countResident(int64_t threads, int64_t registers,
                                 int64_t sharedBytes) const {
  if (registers > TimeModel::getMaxRegisters(threads) ||
      sharedBytes > target.blockBytes)
    return 0;
  return TimeModel(target).getResidentBlocks(
      {.threads = threads, .registers = registers, .sharedBytes = sharedBytes});
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

/// The axes that all of the kernel's reductions are over, or 0.
static Axes findCommonAxes(FusedOp fused) {
  Axes over = 0;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    if (over && over != toAxes(reduce.getOver()))
      return 0;
    over = toAxes(reduce.getOver());
  }
  return over;
}

/// Short reductions across the outer axes would leave a block nearly idle. In a
/// loop, a row saves partial results and the kernel that merges them.
Axes Scheduler::findUsefulRow() const {
  if (Axes needed = Order(fused).getRow())
    return needed;
  Axes row = findCommonAxes(fused);
  bool isShort = getVolume(pick(fused.getSizes(), row)).value_or(INT64_MAX) <=
                 maxStridedRow;
  return layout.level != Level::device ||
                 (isShort && !(row & layout.getLastAxis()))
             ? row
             : 0;
}

Axes Scheduler::findInnerAxes() const {
  if (!given.layout.empty())
    return given.layout.back().axes;
  if (Axes row = given.row ? *given.row : findUsefulRow())
    return row;
  // In a sum for each channel, the threads go on from one image to the next, so
  // that none is idle at the end of each. That takes a division, which is cheap
  // only by a known size.
  Axes over = findCommonAxes(fused), last = layout.getLastAxis();
  bool isFlat = (over & last) && over != layout.all && !given.skewed &&
                getVolume(pick(fused.getSizes(), over & (over - 1)));
  return isFlat ? over : last;
}

/// Those of the first reduction that can be served, or else all that are left.
void Scheduler::chooseOuterAxes() {
  Axes rest = layout.all & ~layout.inner.axes;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    layout.outer.axes = toAxes(reduce.getOver()) & rest;
    layout.batch.axes = rest & ~layout.outer.axes;
    if (layout.outer.axes && layout.serves(reduce))
      return;
  }
  layout.outer.axes = rest;
  layout.batch.axes = 0;
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

/// Of the contiguous accesses that move the most, or 0 if there is none. An
/// operand that is broadcast may take several accesses for a vector.
int64_t Scheduler::getWidestElement() const {
  std::pair<int, int64_t> widest{0, 0};
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    if (getBuffer(access) &&
        std::abs(getConstantIntValue(position.strides.back()).value_or(0)) == 1)
      widest = std::max(
          widest,
          {getAxes(position) == layout.all,
           std::max(getByteWidth(getBuffer(access).getType()), minLaneBytes)});
  }
  return widest.second;
}

void Scheduler::chooseLanes() {
  int64_t &lanes = layout.inner.lanes, widest = getWidestElement();
  if (layout.isStrided() || layout.level == Level::thread || !widest ||
      !findRecords(fused, layout).empty())
    return;
  lanes = std::max<int64_t>(
      std::min(target.vectorBits / 8, maxVectorBytes) / widest, 1);
  auto isTooWide = [&] {
    if (lanes * footprint.cost > maxUnrolledCost || leavesThreadsIdle(lanes))
      return true;
    if (layout.level != Level::device || layout.isRow)
      return false;
    // Costly work on few points is spread over all multiprocessors.
    return (lanes * footprint.cost > cheapCost &&
            getVolume(fused.getSizes()).value_or(INT64_MAX) <
                lanes * target.processors * blockThreads / 2) ||
           (footprint.columnBytes &&
            countResident(blockThreads, footprint.countRegisters(
                                            lanes, false)) < minResident);
  };
  while (lanes > 1 && isTooWide())
    lanes /= 2;
  if (fused.getRank() == 1 || lanes == 1)
    return;

  // Unless the lanes divide its length, the next row starts at an odd address.
  Size last = fused.getSizes().back();
  int64_t even = std::gcd(Sizes::factorize(last).constant, lanes);
  std::optional<int64_t> length = getConstantIntValue(last);
  bool canSkew = layout.level == Level::device && !footprint.columnBytes &&
                 layout.inner.axes == layout.getLastAxis() &&
                 fused.getOps<RunningOp>().empty();
  if (!length)
    // It may well be even, and then a thread should keep its columns.
    layout.isSkewed |= canSkew && even < lanes && !footprint.invariantBytes;
  else if (canSkew && even < lanes && even * widest < minUnskewedBytes &&
           *length >= minSkewedVectors * lanes)
    layout.isSkewed = true;
  else if (!layout.isSkewed)
    lanes = even;
}

int64_t Scheduler::chooseMapVectors() const {
  int64_t lanes = layout.inner.lanes,
          vectors = lanes == 1 ? cheapScalars : cheapVectors;
  for (const Record &record : findRecords(fused, layout))
    vectors = std::clamp<int64_t>(2 * wantedRowBytes / record.getTileBytes(), 1,
                                  vectors);
  bool fillsDevice = layout.level != Level::device ||
                     getVolume(fused.getSizes()).value_or(INT64_MAX) >=
                         vectors * lanes * target.processors * blockThreads;
  bool gains = layout.level != Level::thread && fillsDevice &&
               lanes * footprint.cost <= cheapCost && !hasTransposedAccess() &&
               !leavesThreadsIdle(vectors * lanes) &&
               layout.getKnownVectors(fused).value_or(INT64_MAX) > warpSize &&
               countResident(blockThreads,
                             footprint.countRegisters(vectors * lanes, false)) >
                   (footprint.columnBytes ? minResident + 1 : minResident);
  return gains ? vectors : 1;
}

void Scheduler::recordChoices(FusedOp kernel) const {
  if (!given.layout.empty())
    return layout.writeTo(kernel);
  setSchedule(kernel, {.row = layout.isRow ? layout.inner.axes : 0,
                       .lanes = layout.inner.lanes,
                       .vectors = layout.inner.vectors,
                       .held = layout.isRow ? std::optional(!layout.streamsRow)
                                            : std::nullopt,
                       .shared = layout.sharedRow,
                       .skewed = layout.isSkewed,
                       .prefetch = layout.prefetches,
                       .resident = layout.resident});
}

} // namespace pw::gpu
