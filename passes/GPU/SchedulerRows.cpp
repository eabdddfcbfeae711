// The scheduler's choice of where a row waits between its stages: in registers,
// in shared memory, or in the memory that it came from.

#include "passes/GPU/Scheduler.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

/// What CUDA keeps of the shared memory for each resident block.
constexpr int64_t reservedSharedBytes = 1 << 10;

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

} // namespace pw::gpu
