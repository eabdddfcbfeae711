// The scheduler's second step: threads, iterations and blocks.

#include "passes/GPU/Records.h"
#include "passes/GPU/Scheduler.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// The iterations that share what a map has loaded before its loop. As many
/// cost less than a merge of partial results.
constexpr int64_t fewIterations = 4;
/// With this many, the sums across a block and their merge take little time.
constexpr int64_t manyIterations = 16;
/// With fewer registers than this, `ptxas` would have to spill the simplest
/// loop along a row.
constexpr int64_t minRegisters = 64;
/// Twice what a multiprocessor must have in flight, since a thread that does
/// not prefetch has nothing in flight while it computes.
constexpr int64_t wantedBytesInFlight = 32 << 10;
/// A further resident block hides no more latency.
constexpr int64_t maxUsefulResident = 4;

/// The least power of two that reaches `size`, but at most `limit`.
Size fitPowerOfTwo(Size size, int64_t limit, Sizes &sizes) {
  Size power = sizes.constant(1);
  for (int64_t below = 1; below < limit; below *= 2)
    power = sizes.select(
        sizes.compare(arith::CmpIPredicate::sgt, size, sizes.constant(below)),
        sizes.constant(2 * below), power);
  return power;
}

Size clamp(Size size, Size least, Size most, Sizes &sizes) {
  return sizes.min(sizes.max(size, least), most);
}

/// An empty axis still has a block, to store the sum of no terms.
Size cover(Size count, Size each, Sizes &sizes) {
  return sizes.max(sizes.ceilDivide(count, each), sizes.constant(1));
}

} // namespace

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

/// A small kernel's blocks are narrow and tall, so that it has few partial sums
/// or none.
int64_t Scheduler::chooseColumnThreads() const {
  if (!isSmall())
    return warpSize;
  int64_t rows =
              getVolume(pick(fused.getSizes(), layout.outer.axes)).value_or(0),
          vectors = layout.getKnownVectors(fused).value_or(0),
          bytes = layout.inner.lanes * std::max<int64_t>(getWidestElement(), 1);
  auto spanning = [&](int64_t span) {
    return std::clamp<int64_t>(span / bytes, 1, warpSize);
  };
  // A line has two sectors, and no access moves less than one of them.
  int64_t least = spanning(target.lineBytes / 2);
  auto isWhole = [&](int64_t threads) {
    return rows <= fewIterations * blockThreads / threads;
  };
  if (!isWhole(least))
    return spanning(2 * target.lineBytes);
  int64_t threads = warpSize;
  while (threads > least && rows > blockThreads / threads &&
         (!isWhole(threads) ||
          vectors < threads * layout.inner.vectors * target.processors))
    threads /= 2;
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(threads));
}

/// The inner threads, if the outer axes are long enough to fill the block.
Size Scheduler::chooseLikedThreads(Size outerPoints, Sizes &sizes) const {
  Size warp = sizes.constant(warpSize);
  if (layout.isStrided())
    return sizes.constant(layout.streamsRow ? getMaxRowThreads()
                                            : getMaxThreads());
  if (layout.isRow && !(layout.streamsRow && isOneSweep()))
    return sizes.constant(getMaxThreads());
  if (layout.isRow || reducesAlong(layout.inner.axes)) {
    if (!isOneSweep())
      return sizes.constant(getMaxThreads());
    // A warp needs no barrier. More share a row only to fill the device.
    Size wanted = sizes.constant(target.processors * target.residentThreads);
    return sizes.max(
        fitPowerOfTwo(
            sizes.ceilDivide(wanted, sizes.max(outerPoints, sizes.constant(1))),
            getMaxThreads(), sizes),
        warp);
  }
  // A line has two sectors. So both sides of a transpose of f32 use whole ones.
  if (hasTransposedAccess())
    return sizes.constant(target.lineBytes / 2 / int64_t{sizeof(float)});
  return footprint.columnBytes ? sizes.constant(chooseColumnThreads()) : warp;
}

/// Where shared memory allows few blocks, each needs more warps. A short row
/// gives each thread a few vectors, to share the cost of its reductions.
void Scheduler::chooseSharingThreads(Sizes &sizes) {
  int64_t bytes =
      footprint.countSharedBytes(layout.sharedRow, layout.sharesColumns);
  int64_t registers = footprint.countRegisters(layout.countRegisters(), true),
          resident = countResident(blockThreads, registers, bytes),
          threads = blockThreads;
  if (resident <= 2 && countResident(getMaxThreads(), registers, bytes) >=
                           std::max<int64_t>(resident, 1))
    threads = getMaxThreads();
  while (!footprint.columnBytes && threads > 2 * warpSize &&
         layout.sharedRow < threads * layout.countRegisters() * fewIterations)
    threads /= 2;
  layout.inner.threads = sizes.constant(threads);
}

/// First come the inner threads that the kernel needs or likes. Outer threads
/// then fill the block, and if there are few, the inner ones grow again.
void Scheduler::chooseThreads(Size vectors, Size outerPoints, Sizes &sizes) {
  Size &inner = layout.inner.threads, &outer = layout.outer.threads;
  if (layout.sharedRow)
    return chooseSharingThreads(sizes);
  int64_t threads = blockThreads, tileBytes = 0;
  if (layout.inner.lanes == 1 && !layout.isRow)
    for (const Record &record : findRecords(fused, layout))
      tileBytes += layout.inner.vectors * record.getTileBytes();
  while (threads > 2 * warpSize && threads * tileBytes > maxTileBytes)
    threads /= 2;
  int64_t most = tileBytes ? threads : getMaxThreads();
  // Larger blocks leave fewer partial sums.
  if (isSmall() && layout.isRow && footprint.columnBytes &&
      countResident(most,
                    footprint.countRegisters(layout.countRegisters(), false)))
    threads = most;

  Size block = sizes.constant(threads);
  Size useful = fitPowerOfTwo(
      sizes.ceilDivide(vectors, sizes.constant(layout.inner.vectors)),
      hasSerialRow(fused) ? 1 : most, sizes);
  inner = sizes.min(useful, chooseLikedThreads(outerPoints, sizes));
  // Known threads make better code for a held row than a few idle ones cost.
  if (layout.isRow && !layout.isStrided() && !layout.streamsRow &&
      !getConstantIntValue(outerPoints))
    outerPoints = block;
  outer = sizes.min(fitPowerOfTwo(outerPoints, threads, sizes),
                    sizes.max(sizes.divide(block, inner), sizes.constant(1)));
  inner = sizes.max(inner, sizes.min(useful, sizes.divide(block, outer)));
  // A launch has whole warps, and a loop's kernels have all of its threads.
  Size least = layout.level == Level::device ? sizes.constant(warpSize) : block;
  outer = sizes.max(outer, sizes.divide(least, inner));
  if (hasSerialRow(fused) || layout.level == Level::thread)
    inner = sizes.constant(1);
}

/// Left alone, `ptxas` gives a loop that carries many totals so many registers
/// that one block is resident. And few threads have few bytes in flight, unless
/// they ask for a row while they work on the one before.
void Scheduler::chooseResidency() {
  if (layout.level != Level::device || layout.resident || isSmall() ||
      !(layout.sharedRow || footprint.columnBytes))
    return;
  int64_t threads = getVolume({layout.outer.threads, layout.inner.threads})
                        .value_or(getMaxThreads()),
          points = layout.countRegisters(),
          registers = footprint.countRegisters(points, layout.streamsRow);
  if (layout.sharedRow) {
    layout.resident =
        std::min(countResident(threads, std::max(registers, minRegisters),
                               footprint.countSharedBytes(
                                   layout.sharedRow, layout.sharesColumns)),
                 maxUsefulResident);
    layout.prefetches |= layout.resident == 1 || footprint.columnBytes;
    return;
  }
  int64_t asked = points * footprint.loadedBytes,
          resident = countResident(threads, registers),
          withNext = registers + asked / int64_t{sizeof(float)};
  if (asked && resident * threads * asked <= wantedBytesInFlight &&
      countResident(threads, withNext) >= std::clamp<int64_t>(resident, 1, 2)) {
    layout.prefetches = true;
    registers = withNext;
  }
  // A light kernel needs no limit, and a tight one would make it spill.
  if (registers > minRegisters)
    layout.resident =
        std::max(countResident(threads, registers + registers / 4),
                 std::min<int64_t>(countResident(threads, registers), 2));
}

//===----------------------------------------------------------------------===//
// Iterations and blocks
//===----------------------------------------------------------------------===//

/// `needed` iterations of one block would cover the inner axes. A thread that
/// sums along them shares the cost of the block's reduction among several.
void Scheduler::chooseInnerIterations(Size needed, Size otherBlocks,
                                      Sizes &sizes) {
  if (!isOneSweep() || !reducesAlong(layout.inner.axes))
    return;
  Size spare = sizes.divide(sizes.multiply(needed, otherBlocks),
                            sizes.constant(4 * target.wantedBlocks));
  Size some = clamp(spare, sizes.constant(1),
                    sizes.constant(maxInnerSumIterations), sizes);
  // A block that has all of the terms leaves nothing to merge.
  Value takesAll = sizes.compare(
      arith::CmpIPredicate::sle, needed,
      sizes.select(sizes.compare(arith::CmpIPredicate::sge, otherBlocks,
                                 sizes.constant(4 * target.processors)),
                   needed, sizes.max(some, sizes.constant(fewIterations))));
  layout.inner.iterations = sizes.select(takesAll, needed, some);
}

/// `needed` iterations of one block would cover the outer axes.
void Scheduler::chooseOuterIterations(Size needed, Size otherBlocks,
                                      Sizes &sizes) {
  bool reduces = reducesAlong(layout.outer.axes),
       keepsWork =
           footprint.invariantBytes && !layout.loopsInner() && !layout.isSkewed;
  if (!layout.outer.axes || !(reduces || keepsWork || layout.prefetches))
    return;
  Size &iterations = layout.outer.iterations, one = sizes.constant(1),
       work = sizes.multiply(needed, otherBlocks);
  auto leaving = [&](int64_t blocks) {
    return sizes.divide(work, sizes.constant(blocks));
  };
  Size few = sizes.constant(fewIterations),
       most = sizes.constant(maxOuterSumIterations);
  if (!reduces && !layout.prefetches) {
    iterations = clamp(leaving(target.wantedBlocks), one, few, sizes);
  } else if (layout.level != Level::device) {
    iterations = most;
  } else if (layout.isRow && !layout.isStrided() &&
             (footprint.columnBytes || layout.prefetches)) {
    // Each block leaves a whole row of partial sums, or waits for its first
    // row. So there are only as many as are resident together, in as few waves
    // as the sums' accuracy allows.
    Size wave =
        sizes.constant(target.processors * (layout.resident ? layout.resident
                                            : isSmall() ? 2
                                                        : maxUsefulResident));
    Size waves = cover(work, sizes.multiply(wave, most), sizes);
    iterations = cover(work, sizes.multiply(wave, waves), sizes);
    Size bytes =
        sizes.multiply(sizes.product(pick(sizes.getBounds(fused.getSizes()),
                                          layout.inner.axes)),
                       sizes.constant(footprint.columnBytes));
    Size forTail =
        cover(sizes.multiply(work, bytes), sizes.constant(maxTailBytes), sizes);
    iterations = sizes.max(iterations, sizes.min(forTail, few));
  } else {
    // Partial sums down the columns are written and read, so they must be few
    // beside the terms.
    Size least =
        footprint.columnBytes
            ? clamp(leaving(std::max<int64_t>(target.wantedBlocks / 2, 1)), few,
                    sizes.constant(manyIterations), sizes)
            : sizes.select(
                  sizes.compare(arith::CmpIPredicate::sle, needed, few), few,
                  one);
    iterations = clamp(leaving(2 * target.wantedBlocks), least, most, sizes);
  }
  iterations = sizes.min(iterations, needed);
}

void Scheduler::finish(Sizes &sizes) {
  Split &batch = layout.batch, &outer = layout.outer, &inner = layout.inner;
  // In a loop, the layout is that of the largest step.
  Shape shape = fused.getSizes(), bounds = sizes.getBounds(shape);
  Size vectors = layout.countVectors(bounds, sizes),
       outerPoints = sizes.product(pick(bounds, outer.axes)),
       batches = sizes.product(pick(bounds, batch.axes));
  bool isOpen = given.layout.empty();
  if (isOpen) {
    chooseThreads(vectors, outerPoints, sizes);
    chooseResidency();
  }

  Size along = cover(
           vectors,
           sizes.multiply(inner.threads, sizes.constant(inner.vectors)), sizes),
       down = cover(outerPoints, outer.threads, sizes);
  if (layout.streamsRow)
    inner.iterations = along;
  else if (isOpen && !layout.isRow)
    chooseInnerIterations(along, sizes.multiply(down, batches), sizes);
  inner.blocks = layout.isRow ? sizes.constant(1)
                              : sizes.ceilDivide(along, inner.iterations);
  if (isOpen)
    chooseOuterIterations(down, sizes.multiply(inner.blocks, batches), sizes);
  outer.blocks = sizes.ceilDivide(down, outer.iterations);
  batch.blocks = sizes.product(pick(shape, batch.axes));
  layout.writeTo(fused);
  if (isOpen && !getVolume({outer.threads, inner.threads}))
    fused->setAttr(maxThreadsAttrName,
                   Builder(fused).getI64IntegerAttr(getMaxThreads()));
}

} // namespace pw::gpu
