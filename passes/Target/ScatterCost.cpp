#include "passes/Target/ScatterCost.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {
namespace {

// An H100 measured the first three, with hand-written kernels: 15 ps for each
// sector that a warp's atomic touches, twice that if the sector is not in L2,
// and 14 ps for each key in a pass of a sort.
constexpr int64_t sectorBytes = 32, atomicCost = 45, missedAtomicCost = 90,
                  sortPassCost = 42;
/// An atomic in shared memory. That is an estimate, and no measurement.
constexpr int64_t cachedAtomicCost = 9;
/// A tag and a word.
constexpr int64_t slotBytes = 12;
/// What the hardware keeps for each resident block.
constexpr int64_t reservedBytes = 1 << 10;
constexpr int64_t indexBytes = 8, keyBytes = 4;

Size scale(Size size, int64_t factor, Sizes &sizes) {
  return sizes.multiply(size, sizes.constant(factor));
}

Size countSectors(const ScatterWork &work, int64_t bytes, Sizes &sizes) {
  return sizes.multiply(work.rows,
                        work.isContiguous
                            ? sizes.ceilDivide(scale(work.width, bytes, sizes),
                                               sizes.constant(sectorBytes))
                            : work.width);
}

} // namespace

Size countSortPasses(Size bits, Sizes &sizes) {
  return sizes.max(sizes.ceilDivide(bits, sizes.constant(maxSortDigitBits)),
                   sizes.constant(1));
}

Size ScatterCosts::getLaunchCost(Size launches, Sizes &sizes) const {
  // The host queues a kernel while the one before it runs, so it costs less
  // than a launch on its own.
  constexpr int64_t nanoseconds = 2000;
  return scale(launches, nanoseconds * target.bandwidth, sizes);
}

Size ScatterCosts::getAtomicCost(const ScatterWork &work,
                                 const AtomicWork &atomics,
                                 Sizes &sizes) const {
  Size busy = scale(work.count, atomics.busyWords, sizes);
  auto fits = [&](int64_t bytes, int64_t room) {
    return sizes.compare(arith::CmpIPredicate::sle, busy,
                         sizes.constant(room / bytes));
  };
  Size sectors = countSectors(work, atomics.wordBytes, sizes),
       inMemory = sizes.multiply(
           sectors,
           sizes.select(fits(atomics.wordBytes, target.deviceBytes / 2),
                        sizes.constant(atomicCost),
                        sizes.constant(missedAtomicCost))),
       cached = scale(sizes.multiply(work.rows, work.width), cachedAtomicCost,
                      sizes);
  Size adding = sizes.select(fits(slotBytes, getCacheRoom()),
                             sizes.min(cached, inMemory), inMemory),
       table = scale(sizes.multiply(work.count, atomics.words),
                     2 * atomics.wordBytes, sizes);
  return sizes.add(
      sizes.add(scale(adding, atomics.atomicsPerTerm, sizes), table),
      getLaunchCost(sizes.constant(2), sizes));
}

Size ScatterCosts::getStoringCost(const ScatterWork &work, Sizes &sizes) const {
  return sizes.add(scale(sizes.multiply(work.rows, work.width),
                         2 * (work.termBytes + indexBytes), sizes),
                   getLaunchCost(sizes.constant(1), sizes));
}

Size ScatterCosts::getSortCost(Size rows, Size bits, Sizes &sizes) const {
  Size each = sizes.add(scale(rows, sortPassCost, sizes),
                        getLaunchCost(sizes.constant(3), sizes)),
       keys = sizes.add(scale(rows, indexBytes + keyBytes, sizes),
                        getLaunchCost(sizes.constant(1), sizes));
  return sizes.add(keys, sizes.multiply(countSortPasses(bits, sizes), each));
}

Size ScatterCosts::getSegmentCost(const ScatterWork &work, Sizes &sizes) const {
  // A row is read from anywhere, and its total may be written anywhere.
  constexpr int64_t usualLevels = 4;
  Size terms =
      scale(countSectors(work, work.termBytes, sizes), 2 * sectorBytes, sizes);
  return sizes.add(terms, getLaunchCost(sizes.constant(usualLevels), sizes));
}

int64_t ScatterCosts::getCacheRoom() const {
  // With two resident blocks, one computes while the other waits.
  return (target.blockBytes - reservedBytes) / 2;
}

bool ScatterCosts::prefersWholeCache(int64_t busy,
                                     std::optional<int64_t> terms) const {
  // Each of the blocks should get a term for each slot, on average. A small
  // table costs no more than any other cache.
  constexpr int64_t fewElements = 2048;
  return busy <= getCacheRoom() / slotBytes &&
         (busy <= fewElements ||
          terms.value_or(INT64_MAX) / (2 * target.processors) >= busy);
}

int64_t ScatterCosts::countStreamingSlots(uint64_t terms) const {
  // To clear and empty the slots should cost a block little beside its terms.
  constexpr uint64_t fewest = 512, usual = 1024, most = 2048, termsPerSlot = 4;
  uint64_t each = terms / countCachingBlocks(0, false) / termsPerSlot;
  return static_cast<int64_t>(
      terms ? std::clamp(llvm::bit_floor(each), fewest, most) : usual);
}

int64_t ScatterCosts::countCachingBlocks(int64_t bytes, bool holdsTable) const {
  // Twelve for each multiprocessor fill its waves with 1, 2, 3, 4 or 6
  // resident.
  int64_t each = bytes > getCacheRoom() / 2 ? 2 : holdsTable ? 4 : 12;
  return each * target.processors;
}

} // namespace pw
