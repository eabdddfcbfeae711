// The scheduler's first step: axes, vectors, and where a row is kept.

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

/// What a thread's unrolled body may cost, and what is too cheap to keep enough
/// loads in flight with only one vector.
constexpr int64_t maxUnrolledCost = 4000, cheapCost = 256;
/// The scalars or vectors that a thread of a cheap map takes at once. They keep
/// enough bytes in flight to cover the memory's latency.
constexpr int64_t cheapScalars = 4, cheapVectors = 2;
/// No element is narrower in a vector than a half.
constexpr int64_t minLaneBytes = 2;
/// Up to this length, a thread or a few reduce across other axes on their own.
constexpr int64_t maxStridedRow = 64;
/// A narrower access takes more instructions than the ends of a skewed row do.
constexpr int64_t minUnskewedBytes = 8;
/// In a shorter row, every warp would have one of its ends.
constexpr int64_t minSkewedVectors = 2 * warpSize;
/// What a thread should ask for at once, where it then waits for a reduction.
constexpr int64_t wantedRowBytes = 32;
/// While one block waits for its row, another must have work.
constexpr int64_t minResident = 2;
/// What CUDA keeps of the shared memory for each resident block.
constexpr int64_t reservedSharedBytes = 1 << 10;

int64_t roundUpToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(count, 1)));
}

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
  bool isWide =
      layout.level == Level::device && footprint.stages == 1 &&
      across >= warpSize * target.processors * minResident &&
      layout.getKnownVectors(fused).value_or(INT64_MAX) <= blockThreads;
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

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// One value's elements may take a sixteenth of a thread's registers, before
/// the thread would spill.
static int64_t getMaxHeld(const Target &target) {
  int64_t registers = (target.vectorRegisters + 1) * target.vectorBits / 32;
  return std::min(registers / 16, maxCopies);
}

int64_t Scheduler::countMostVectors() const {
  return given.vectors.value_or(std::max<int64_t>(
      std::min(maxUnrolledCost / footprint.cost, getMaxHeld(target)) /
          layout.inner.lanes,
      1));
}

/// Half of the most leaves room for several blocks, if that is enough to load.
int64_t Scheduler::countUsualVectors() const {
  int64_t elements = getMaxHeld(target) / 2;
  if (!layout.isStrided() && layout.level == Level::device &&
      footprint.loadedBytes &&
      elements * footprint.loadedBytes < wantedRowBytes)
    elements *= 2;
  // Each vector of a running value is a scan across the threads. And where
  // nothing is kept, costly work hides the latency by itself.
  if (layout.level == Level::device && !hasSerialRow(fused) &&
      !fused.getOps<RunningOp>().empty())
    elements = std::min(elements, cheapVectors * layout.inner.lanes);
  if (isOneSweep() && layout.inner.lanes * footprint.cost > cheapCost)
    elements = layout.inner.lanes;
  // With many operands, fewer elements of each are as much in flight.
  while (footprint.stages == 1 && layout.level == Level::device &&
         elements > 1 &&
         countResident(maxBlockThreads,
                       footprint.countRegisters(elements, true)) < minResident)
    elements /= 2;
  return given.vectors.value_or(std::clamp<int64_t>(
      elements / layout.inner.lanes, 1, countMostVectors()));
}

/// The threads that would share a row in registers, or 0 if it is too long.
int64_t Scheduler::findHoldingThreads(int64_t vectors) const {
  int64_t most = countMostVectors(), widest = getMaxRowThreads();
  if (vectors > most * widest)
    return 0;
  auto needed = [&](int64_t each) {
    return roundUpToPowerOfTwo(llvm::divideCeilSigned(vectors, each));
  };
  int64_t threads =
      std::min(std::max(std::min(needed(countUsualVectors()), blockThreads),
                        needed(most)),
               widest);
  // Each of a row's threads would repeat the work that is done once for the
  // row.
  constexpr int64_t shortRow = 8, costlyRow = 48;
  if (vectors * layout.inner.lanes <= shortRow && vectors <= most &&
      footprint.rowCost >= costlyRow && layout.level == Level::device &&
      !isSmall())
    return 1;
  // A block's only row may as well have all of its threads.
  if (layout.level == Level::block && layout.inner.axes == layout.all)
    return std::min(needed(1), widest);
  // Up to a warp, more threads cost no barrier and make longer runs in memory.
  if (!layout.isStrided())
    threads = std::max(threads, std::min({needed(1), warpSize, widest}));
  return threads;
}

bool Scheduler::canShareRow() const {
  return layout.level == Level::device && !layout.isStrided() &&
         fused.getOps<RunningOp>().empty() &&
         footprint.rereadBytes + footprint.columnBytes > 0;
}

/// The elements of a row that fit while so many blocks are resident.
int64_t Scheduler::countSharedRoom(int64_t resident, bool withColumns) const {
  int64_t fixed = footprint.countSharedBytes(0, withColumns),
          each = footprint.countSharedBytes(1, withColumns) - fixed,
          room = (target.blockBytes + reservedSharedBytes) / resident -
                 reservedSharedBytes - fixed;
  return each ? std::clamp<int64_t>(room / each, 0, maxSharedRow) /
                    layout.inner.lanes * layout.inner.lanes
              : 0;
}

/// What shared memory should have of a row of this length, or 0. The rest of it
/// must stay in L2 from stage to stage, and so cannot be long.
int64_t Scheduler::chooseSharedLength(int64_t length,
                                      bool fitsRegisters) const {
  if (footprint.columnBytes && length <= countSharedRoom(1, true))
    return length;
  if (footprint.columnBytes && fitsRegisters)
    return 0;
  int64_t grain = getMaxThreads() * cheapVectors * layout.inner.lanes;
  for (int64_t resident : {minResident, int64_t{1}}) {
    int64_t room = countSharedRoom(resident, false);
    if (length <= room)
      return length;
    if (length <= room + room / resident)
      return room / grain * grain;
  }
  return 0;
}

void Scheduler::shareRow(Layout &shared, int64_t length) const {
  shared.streamsRow = true;
  shared.sharedRow = length;
  shared.sharesColumns =
      getVolume(pick(fused.getSizes(), layout.inner.axes)) <= length &&
      footprint.countSharedBytes(length, true) <= target.blockBytes;
  // Copies are all in flight anyway, so one whole vector at a time is enough,
  // unless a block is alone and has few warps to hide other waits.
  bool isAlone = length > countSharedRoom(minResident, shared.sharesColumns) &&
                 layout.inner.lanes * footprint.cost <= maxUnrolledCost / 2;
  shared.inner.vectors = given.vectors.value_or(
      layout.inner.lanes * getWidestElement() < maxVectorBytes
          ? countUsualVectors()
      : isAlone ? cheapVectors
                : 1);
}

/// A row stays in registers if enough blocks are then resident, or else in
/// shared memory. If that is too small, each stage reads it again.
void Scheduler::fitRow() {
  Split &inner = layout.inner;
  std::optional<int64_t> vectors = layout.getKnownVectors(fused);
  int64_t threads = vectors ? findHoldingThreads(*vectors) : 0;
  inner.vectors = countUsualVectors();
  layout.streamsRow = !given.held.value_or(threads > 0);
  if (given.shared)
    return shareRow(layout, given.shared);
  if (!vectors)
    return;
  int64_t each =
      threads ? std::max<int64_t>(llvm::divideCeilSigned(*vectors, threads), 1)
              : 0;
  if (!given.held && isOneSweep() &&
      (threads > warpSize || each > inner.vectors)) {
    layout.streamsRow = true;
  } else if (!given.held && canShareRow()) {
    bool isCrowded =
        threads >= blockThreads &&
        countResident(threads, footprint.countRegisters(each * inner.lanes,
                                                        false)) < minResident;
    // Registers past the row's end cost as much arithmetic as the others.
    bool isWasteful = threads >= blockThreads / 2 && !footprint.columnBytes &&
                      10 * *vectors < 7 * threads * each;
    if (int64_t length =
            !threads || isCrowded || isWasteful
                ? chooseSharedLength(*vectors * inner.lanes, threads)
                : 0)
      return shareRow(layout, length);
  }
  if (!layout.streamsRow && threads && !given.vectors)
    inner.vectors = each;
}

SmallVector<Scheduler::Form> Scheduler::listForms() const {
  if (isOneSweep())
    return {};
  int64_t lanes = layout.inner.lanes, threads = getMaxRowThreads();
  SmallVector<Form> forms{{layout, layout.inner.vectors * threads}};
  forms.front().layout.streamsRow = false;
  if (!canShareRow())
    return forms;
  // Sums down the columns need room for all of a row, and gain even from one
  // resident block. Without them, a row may be longer than its room.
  bool hasColumns = footprint.columnBytes;
  for (int64_t resident = minResident; resident >= minResident - hasColumns;
       --resident) {
    int64_t room = countSharedRoom(resident, true);
    if (room / lanes <= forms.back().maxVectors)
      continue;
    forms.push_back({layout, room / lanes * (hasColumns ? 1 : 4)});
    shareRow(forms.back().layout, room);
  }
  return forms;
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
